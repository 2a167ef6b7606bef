//! The least that a QUIC server can cost: quinn with its default settings, exchanging datagrams that mean nothing.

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
/// As a gateway's.
const SOCKET_BUFFER: usize = 8 << 20;
/// As between bots.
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
        let (mut timer, payload) =
            (interval(Duration::from_secs(1).div_f64(self.datagrams_per_s)), vec![0; self.bytes]);
        timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let payload = Bytes::from(payload);
        loop {
            timer.tick().await;
            connections.iter().for_each(|connection| _ = connection.send_datagram(payload.clone()));
        }
    }
}

async fn count(connection: Connection, count: Arc<AtomicU64>) {
    while connection.read_datagram().await.is_ok() {
        count.fetch_add(1, Ordering::Relaxed);
    }
}

/// A server and its clients, on loopback. They exchange datagrams until this is dropped.
pub struct Bare {
    delivered: [Arc<AtomicU64>; 2],
    _tasks: JoinSet<()>,
}

impl Bare {
    /// The server runs on `server`, and the clients on the caller's runtime.
    pub async fn start(
        server: &Handle,
        clients: usize,
        down: Flow,
        up: Flow,
    ) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
        let (certificate, key) =
            (identity.cert.der(), PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der()));
        let config = ServerConfig::with_single_cert(vec![certificate.clone()], key.into())?;
        let socket = UdpSocket::bind(LOOPBACK)?;
        let buffers = socket2::SockRef::from(&socket);
        _ = (buffers.set_recv_buffer_size(SOCKET_BUFFER), buffers.set_send_buffer_size(SOCKET_BUFFER));
        let listen =
            async { Endpoint::new(EndpointConfig::default(), Some(config), socket, Arc::new(TokioRuntime)) };
        let endpoint = server.spawn(listen).await??;

        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let trust = ClientConfig::with_root_certificates(roots.into())?;
        let (mut tasks, mut accepted, delivered) =
            (JoinSet::new(), Vec::new(), <[Arc<AtomicU64>; 2]>::default());
        for _ in 0..clients {
            let connecting =
                Endpoint::client(LOOPBACK)?.connect_with(trust.clone(), endpoint.local_addr()?, HOST)?;
            let endpoint = endpoint.clone();
            let accepting = server.spawn(async move { endpoint.accept().await?.await.ok() });
            let (near, far) = (connecting.await?, accepting.await?.ok_or("a handshake failed")?);
            tasks.spawn(count(near.clone(), delivered[0].clone()));
            tasks.spawn(up.send(vec![near]));
            tasks.spawn_on(count(far.clone(), delivered[1].clone()), server);
            accepted.push(far);
            sleep(STAGGER).await;
        }
        tasks.spawn_on(down.send(accepted), server);
        Ok(Self { delivered, _tasks: tasks })
    }

    /// How many datagrams have reached the clients, and how many the server.
    pub fn delivered(&self) -> [u64; 2] {
        self.delivered.each_ref().map(|count| count.load(Ordering::Relaxed))
    }
}
