//! The baseline for a gateway's cost: quinn with its default settings, exchanging datagrams of zeros.

use bytes::Bytes;
use quinn::rustls::RootCertStore;
use quinn::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn::{ClientConfig, Connection, Endpoint, EndpointConfig, ServerConfig, TokioRuntime};
use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const HOST: &str = "localhost";
/// The same as a gateway's.
const SOCKET_BUFFER: usize = 8 << 20;
/// The pause between connections, as for bots.
const STAGGER: Duration = Duration::from_millis(2);

/// One direction of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    /// Above 0.
    pub datagrams_per_s: f64,
    /// The size of each. It must fit in a datagram.
    pub bytes: usize,
}

impl Flow {
    /// Sends on all of `connections` at the same moments, as a tick does.
    async fn send(self, connections: Vec<Connection>) {
        let mut timer = interval(Duration::from_secs(1).div_f64(self.datagrams_per_s));
        timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let payload = Bytes::from(vec![0; self.bytes]);
        loop {
            timer.tick().await;
            for connection in &connections {
                _ = connection.send_datagram(payload.clone());
            }
        }
    }
}

async fn count(connection: Connection, count: Arc<AtomicU64>) {
    while connection.read_datagram().await.is_ok() {
        count.fetch_add(1, Ordering::Relaxed);
    }
}

/// A server and its clients, on loopback. They exchange datagrams until this is dropped.
pub struct BareServer {
    reached_clients: Arc<AtomicU64>,
    reached_server: Arc<AtomicU64>,
    _tasks: JoinSet<()>,
}

impl BareServer {
    /// The server runs on `server`, and the clients on the caller's runtime.
    pub async fn start(
        server: &Handle,
        clients: usize,
        down: Flow,
        up: Flow,
    ) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
        let certificate = identity.cert.der();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = ServerConfig::with_single_cert(vec![certificate.clone()], key.into())?;
        let socket = UdpSocket::bind(LOOPBACK)?;
        let buffers = socket2::SockRef::from(&socket);
        _ = buffers.set_recv_buffer_size(SOCKET_BUFFER);
        _ = buffers.set_send_buffer_size(SOCKET_BUFFER);
        let listen =
            async { Endpoint::new(EndpointConfig::default(), Some(config), socket, Arc::new(TokioRuntime)) };
        let endpoint = server.spawn(listen).await??;

        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let trust = ClientConfig::with_root_certificates(roots.into())?;
        let mut tasks = JoinSet::new();
        let mut accepted = Vec::new();
        let reached_clients = Arc::new(AtomicU64::new(0));
        let reached_server = Arc::new(AtomicU64::new(0));
        for _ in 0..clients {
            let connecting =
                Endpoint::client(LOOPBACK)?.connect_with(trust.clone(), endpoint.local_addr()?, HOST)?;
            let endpoint = endpoint.clone();
            let accepting = server.spawn(async move { endpoint.accept().await?.await.ok() });
            let client_side = connecting.await?;
            let server_side = accepting.await?.ok_or("a handshake failed")?;
            tasks.spawn(count(client_side.clone(), reached_clients.clone()));
            tasks.spawn(up.send(vec![client_side]));
            tasks.spawn_on(count(server_side.clone(), reached_server.clone()), server);
            accepted.push(server_side);
            sleep(STAGGER).await;
        }
        tasks.spawn_on(down.send(accepted), server);
        Ok(Self { reached_clients, reached_server, _tasks: tasks })
    }

    /// How many datagrams have reached the clients, and how many the server.
    pub fn delivered(&self) -> [u64; 2] {
        [&self.reached_clients, &self.reached_server].map(|count| count.load(Ordering::Relaxed))
    }
}
