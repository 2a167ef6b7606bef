//! Clients' QUIC connections: a task for each, which turns it into events for the state machine.

use crate::machine::MAX_CLIENTS;
use crate::{ClientEvent, ClientKey};
use bytes::Bytes;
use dashmap::DashMap;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Connection, Endpoint, EndpointConfig, ServerConfig, TransportConfig, VarInt};
use rustls::crypto::ring::kx_group;
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::net::{ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_util::codec::LengthDelimitedCodec;
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::{ALPN, Close, MAX_CLIENT_FRAME};

/// Events waiting for the state machine. When it is full, datagrams are dropped and streams wait.
const EVENT_QUEUE: usize = 16_384;
/// The most datagrams from one client, and the most frames, so that it cannot crowd others out of that queue.
/// Further datagrams are dropped, and further frames wait.
const MAX_PER_WINDOW: u32 = 32;
const RATE_WINDOW: Duration = Duration::from_millis(100);
/// Frames waiting for one client's stream. A client that lets it fill is closed.
const FRAME_QUEUE: usize = 64;
/// Datagram bytes waiting for one client. Budgets keep it nearly empty; when it is full the oldest go.
const DATAGRAM_BUFFER: usize = 512 << 10;
const SOCKET_BUFFER: usize = 8 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Listens for QUIC on `address`, with a self-signed certificate.
pub fn bind(address: &str) -> anyhow::Result<Endpoint> {
    let socket =
        address.to_socket_addrs().and_then(|addresses| UdpSocket::bind(&addresses.collect::<Vec<_>>()[..]));
    let socket =
        socket.map_err(|error| worldmesh_service::describe_bind_error("--listen", address, &error))?;
    // The system may allow less, which only means more loss in a burst.
    let buffers = socket2::SockRef::from(&socket);
    _ = (buffers.set_recv_buffer_size(SOCKET_BUFFER), buffers.set_send_buffer_size(SOCKET_BUFFER));

    // rcgen's default curve, P-384, makes each handshake cost several milliseconds.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new(["localhost".to_owned()])?.self_signed(&key)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The default puts P-384 first, at several times the cost.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    let mut tls = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into())?;
    tls.alpn_protocols = vec![ALPN.to_vec()];

    let mut transport = TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(1u8.into())
        .max_concurrent_uni_streams(0u8.into())
        .stream_receive_window(VarInt::from_u32(4 * MAX_CLIENT_FRAME as u32))
        .receive_window(VarInt::from_u32(4 * MAX_CLIENT_FRAME as u32))
        .datagram_receive_buffer_size(Some(32 << 10))
        .datagram_send_buffer_size(DATAGRAM_BUFFER)
        .max_idle_timeout(Some(IDLE_TIMEOUT.try_into()?))
        .keep_alive_interval(Some(IDLE_TIMEOUT / 5));
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config.transport_config(transport.into()).max_incoming(MAX_CLIENTS);
    Ok(Endpoint::new(EndpointConfig::default(), Some(config), socket, Arc::new(quinn::TokioRuntime))?)
}

/// Counts what one client has sent in the present window.
#[derive(Default)]
struct Ration(Option<(Instant, u32)>);

impl Ration {
    /// Returns whether there is room for one more.
    fn take(&mut self, now: Instant) -> bool {
        self.0.take_if(|(began, _)| now - *began >= RATE_WINDOW);
        let (_, count) = self.0.get_or_insert((now, 0));
        *count = count.saturating_add(1);
        *count <= MAX_PER_WINDOW
    }
}

struct Open {
    connection: Connection,
    frames: mpsc::Sender<Bytes>,
}

/// The open connections, shared by their tasks and the state machine's thread.
#[derive(Clone)]
pub(crate) struct Clients {
    open: Arc<DashMap<ClientKey, Open>>,
    events: mpsc::Sender<(ClientKey, ClientEvent)>,
}

impl Clients {
    pub(crate) fn new() -> (Self, mpsc::Receiver<(ClientKey, ClientEvent)>) {
        let (events, receiver) = mpsc::channel(EVENT_QUEUE);
        (Self { open: Arc::default(), events }, receiver)
    }

    pub(crate) async fn accept(self, endpoint: Endpoint) {
        for key in (0..).map(ClientKey) {
            match endpoint.accept().await {
                // A little above the state machine's limit, so that most who are turned away learn why.
                Some(incoming) if endpoint.open_connections() > MAX_CLIENTS + MAX_CLIENTS / 10 => {
                    incoming.refuse()
                }
                Some(incoming) => drop(tokio::spawn(self.clone().serve(key, incoming))),
                None => return,
            }
        }
    }

    async fn serve(self, key: ClientKey, incoming: quinn::Incoming) {
        let Ok(connection) = incoming.await else { return };
        let (frames, outgoing) = mpsc::channel(FRAME_QUEUE);
        self.open.insert(key, Open { connection: connection.clone(), frames });
        _ = self.events.send((key, ClientEvent::Connected)).await;
        let datagrams = async {
            let mut ration = Ration::default();
            while let Ok(datagram) = connection.read_datagram().await {
                if ration.take(Instant::now()) {
                    _ = self.events.try_send((key, ClientEvent::Datagram(datagram)));
                }
            }
        };
        tokio::select! { () = datagrams => {}, _ = self.stream(key, &connection, outgoing) => {} }
        let left = matches!(connection.close_reason(), Some(quinn::ConnectionError::ApplicationClosed(close))
            if Close::from_code(close.error_code.into()) == Some(Close::Left));
        // If the connection is still open, its stream ended or broke its bounds.
        self.close(key, Close::Protocol);
        self.open.remove(&key);
        _ = self.events.send((key, if left { ClientEvent::Left } else { ClientEvent::Gone })).await;
    }

    async fn stream(
        &self,
        key: ClientKey,
        connection: &Connection,
        mut outgoing: mpsc::Receiver<Bytes>,
    ) -> Option<()> {
        let (mut writer, reader) = connection.accept_bi().await.ok()?;
        let mut frames = LengthDelimitedCodec::builder().max_frame_length(MAX_CLIENT_FRAME).new_read(reader);
        let read = async {
            let mut ration = Ration::default();
            loop {
                let frame = frames.next().await?.ok()?.freeze();
                while !ration.take(Instant::now()) {
                    tokio::time::sleep(RATE_WINDOW / 4).await;
                }
                self.events.send((key, ClientEvent::Frame(frame))).await.ok()?;
            }
        };
        let write = async {
            loop {
                let frame = outgoing.recv().await?;
                writer
                    .write_all_chunks(&mut [Bytes::from((frame.len() as u32).to_be_bytes().to_vec()), frame])
                    .await
                    .ok()?;
            }
        };
        tokio::select! { ended = read => ended, ended = write => ended }
    }

    pub(crate) fn send_frame(&self, key: ClientKey, frame: Bytes) {
        if self.open.get(&key).is_some_and(|open| open.frames.try_send(frame).is_err()) {
            self.close(key, Close::TooSlow);
        }
    }

    pub(crate) fn send_datagram(&self, key: ClientKey, datagram: Bytes) {
        // One that cannot be sent is lost like any other.
        _ = self.open.get(&key).map(|open| open.connection.send_datagram(datagram));
    }

    pub(crate) fn close(&self, key: ClientKey, reason: Close) {
        if let Some(open) = self.open.get(&key) {
            open.connection.close(VarInt::from_u32(reason as u32), reason.to_string().as_bytes());
        }
    }

    /// What the client's connection can take in a tick of this length, or all that it can queue.
    pub(crate) fn link(&self, key: ClientKey, tick: Option<Duration>) -> Link {
        let Some(open) = self.open.get(&key) else {
            return Link { max_datagram: Link::MIN_DATAGRAM, bytes: 0 };
        };
        let (connection, space) = (&open.connection, open.connection.datagram_send_buffer_space());
        let bytes = tick.map_or(space, |tick| {
            let path = connection.stats().path;
            // More than one window a round trip, because a window grows only while it is being filled.
            let carried =
                1.5 * path.cwnd as f64 * tick.div_duration_f64(path.rtt.max(Duration::from_millis(1)));
            (carried as usize).min(space).saturating_sub(DATAGRAM_BUFFER.saturating_sub(space))
        });
        Link { max_datagram: connection.max_datagram_size().unwrap_or(0).max(Link::MIN_DATAGRAM), bytes }
    }
}
