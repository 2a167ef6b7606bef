//! Clients on QUIC: raw, or as WebTransport sessions. They share a socket, and say which they are by ALPN.

use super::certificates::CertificateResolver;
use super::connections::{ConnectionSlot, Connections, PLAY_PATH, TransportHandle};
use super::limits::{DATAGRAM_BUFFER, IDLE_TIMEOUT, KEEPALIVE, MAX_HANDSHAKES};
use super::metrics::Transport;
use super::rate_limit::{DatagramLimiter, FrameLimiter};
use super::udp_socket::BatchingSocket;
use crate::machine::MAX_CLIENTS;
use axum::http::StatusCode;
use bytes::Bytes;
use futures_util::StreamExt;
use quinn::crypto::rustls::{HandshakeData, QuicServerConfig};
use quinn::{Connection, ConnectionError, Endpoint, EndpointConfig, ServerConfig, TransportConfig, VarInt};
use std::net::UdpSocket;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::task::AbortOnDropHandle;
use web_transport_quinn::{Request, Session, SessionError, WebTransportError};
use worldmesh_net::{AddressLimiter, EvictingPool, server_tls};
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::{ALPN, Close, MAX_CLIENT_FRAME};

/// How long the handshakes of QUIC and HTTP/3 may take together.
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(20);
/// A first packet can bear anyone's address, so it counts against that only once its handshake is done. With this many
/// handshakes, or this many connections from the address, its sender must first show that it is there, at the cost of
/// a round trip.
const UNPROVEN_HANDSHAKES: usize = 64;
const UNPROVEN_PER_ADDRESS: u32 = 8;
/// The most ticks for which a [`CachedLink`] is used.
const LINK_CACHE_TICKS: u32 = 8;

pub(super) fn endpoint(
    socket: UdpSocket,
    certificates: Arc<CertificateResolver>,
) -> anyhow::Result<Endpoint> {
    let tls = server_tls(certificates, &[ALPN, web_transport_quinn::ALPN.as_bytes()]);
    let mut transport = TransportConfig::default();
    transport
        // The protocol has one stream. HTTP/3 adds one for the session, three one way, and sometimes a dummy.
        .max_concurrent_bidi_streams(2u8.into())
        .max_concurrent_uni_streams(4u8.into())
        .stream_receive_window(VarInt::from_u32(4 * MAX_CLIENT_FRAME as u32))
        .receive_window(VarInt::from_u32(4 * MAX_CLIENT_FRAME as u32))
        .datagram_receive_buffer_size(Some(32 << 10))
        .datagram_send_buffer_size(DATAGRAM_BUFFER)
        .max_idle_timeout(Some(IDLE_TIMEOUT.try_into()?))
        .keep_alive_interval(Some(KEEPALIVE));
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config.transport_config(transport.into()).max_incoming(MAX_CLIENTS);
    let socket = Arc::new(BatchingSocket::new(socket)?);
    let runtime = Arc::new(quinn::TokioRuntime);
    Ok(Endpoint::new_with_abstract_socket(EndpointConfig::default(), Some(config), socket, runtime)?)
}

pub(super) async fn accept(endpoint: Endpoint, quota: AddressLimiter, connections: Arc<Connections>) {
    let handshakes = EvictingPool::new(MAX_HANDSHAKES);
    while let Some(incoming) = endpoint.accept().await {
        let address = incoming.remote_address().ip();
        let mut early_permit = None;
        if incoming.remote_address_validated() {
            early_permit = quota.take(address);
            if early_permit.is_none() {
                connections.metrics().refused_over_quota.add(1);
                incoming.refuse();
                continue;
            }
        } else if handshakes.taken() >= UNPROVEN_HANDSHAKES || !quota.is_quiet(address, UNPROVEN_PER_ADDRESS)
        {
            _ = incoming.retry();
            continue;
        }
        let pending = handshakes.enter().run(tokio::time::timeout(HANDSHAKE_WITHIN, handshake(incoming)));
        connections.metrics().handshakes.set(handshakes.taken());
        let connections = connections.clone();
        let handshakes = handshakes.clone();
        let quota = quota.clone();
        tokio::spawn(async move {
            let outcome = pending.await;
            connections.metrics().handshakes.set(handshakes.taken());
            let Some(Ok(Some((session, transport)))) = outcome else {
                connections.metrics().failed_handshakes.add(1);
                return;
            };
            let Some(permit) = early_permit.or_else(|| quota.take(address)) else {
                connections.metrics().refused_over_quota.add(1);
                close(&session, Close::Full);
                return;
            };
            match connections.reserve(permit.into()) {
                Some(slot) => serve(slot, session, transport).await,
                None => close(&session, Close::Full),
            }
        });
    }
}

async fn handshake(incoming: quinn::Incoming) -> Option<(Session, Transport)> {
    let connection = incoming.await.ok()?;
    if connection.handshake_data()?.downcast::<HandshakeData>().ok()?.protocol? == ALPN {
        return Some((Session::raw(connection), Transport::Quic));
    }
    let request = Request::accept(connection).await.ok()?;
    if request.url.path() != PLAY_PATH {
        _ = request.reject(StatusCode::NOT_FOUND).await;
        return None;
    }
    Some((request.ok().await.ok()?, Transport::WebTransport))
}

async fn serve(slot: ConnectionSlot, session: Session, transport: Transport) {
    let slot = Arc::new(slot);
    let outgoing =
        slot.open(QuicHandle { session: session.clone(), cached_link: Mutex::default() }, transport).await;
    // In this task, each datagram would also cost a poll of the stream.
    let datagrams = AbortOnDropHandle::new(tokio::spawn(read_datagrams(slot.clone(), session.clone())));
    tokio::select! { _ = datagrams => {}, _ = serve_stream(&slot, &session, outgoing) => {} }
    // If the connection is still open, its stream ended or broke its bounds.
    close(&session, Close::Protocol);
    let code = match session.closed().await {
        SessionError::WebTransportError(WebTransportError::Closed(code, _)) => Some(code.into()),
        SessionError::ConnectionError(ConnectionError::ApplicationClosed(close)) => {
            Some(close.error_code.into())
        }
        SessionError::ConnectionError(ConnectionError::LocallyClosed) => Some(Close::Protocol as u64),
        _ => None,
    };
    slot.on_closed(code.and_then(Close::from_code)).await;
}

async fn read_datagrams(slot: Arc<ConnectionSlot>, session: Session) {
    let limiter = DatagramLimiter::new();
    while let Ok(datagram) = session.read_datagram().await {
        slot.on_datagram(&limiter, datagram).await;
    }
}

async fn serve_stream(
    slot: &ConnectionSlot,
    session: &Session,
    mut outgoing: mpsc::Receiver<Bytes>,
) -> Option<()> {
    let (mut writer, reader) = session.accept_bi().await.ok()?;
    let mut frames = LengthDelimitedCodec::builder().max_frame_length(MAX_CLIENT_FRAME).new_read(reader);
    let read = async {
        let limiter = FrameLimiter::new();
        loop {
            slot.on_frame(&limiter, frames.next().await?.ok()?.freeze()).await;
        }
    };
    let write = async {
        loop {
            let frame = outgoing.recv().await?;
            let length = Bytes::copy_from_slice(&(frame.len() as u32).to_be_bytes());
            writer.write_all_chunks(&mut [length, frame]).await.ok()?;
        }
    };
    tokio::select! { ended = read => ended, ended = write => ended }
}

fn close(session: &Session, reason: Close) {
    session.close(reason as u32, reason.to_string().as_bytes());
}

struct QuicHandle {
    session: Session,
    cached_link: Mutex<Option<CachedLink>>,
}

/// What a connection could take when it was last asked. Asking takes three locks and several cache misses, so an answer
/// serves for a few ticks if little of it is used.
struct CachedLink {
    link: Link,
    ticks: u32,
    sent_bytes: usize,
}

impl QuicHandle {
    fn cached_link(&self) -> MutexGuard<'_, Option<CachedLink>> {
        self.cached_link.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn measure_link(&self, tick: Option<Duration>) -> Link {
        let connection: &Connection = &self.session;
        let space = connection.datagram_send_buffer_space();
        let bytes = tick.map_or(space, |tick| {
            let path = connection.stats().path;
            // More than one window a round trip, because a window grows only while it is being filled.
            let carried =
                1.5 * path.cwnd as f64 * tick.div_duration_f64(path.rtt.max(Duration::from_millis(1)));
            (carried as usize).min(space).saturating_sub(DATAGRAM_BUFFER.saturating_sub(space))
        });
        Link { max_datagram: self.session.max_datagram_size().max(Link::MIN_DATAGRAM), bytes }
    }
}

impl TransportHandle for QuicHandle {
    fn send_datagram(&self, datagram: Bytes) {
        let bytes = datagram.len();
        // One that is refused may show that the path now takes less.
        let is_sent = self.session.send_datagram(datagram).is_ok();
        let mut cache = self.cached_link();
        match &mut *cache {
            Some(cached) if is_sent => cached.sent_bytes += bytes,
            _ => *cache = None,
        }
    }

    fn close(&self, reason: Close) {
        close(&self.session, reason);
    }

    fn backlog(&self) -> usize {
        DATAGRAM_BUFFER.saturating_sub(self.session.datagram_send_buffer_space())
    }

    fn link(&self, tick: Option<Duration>) -> Link {
        let mut cache = self.cached_link();
        cache
            .take_if(|cached| cached.ticks >= LINK_CACHE_TICKS || cached.sent_bytes >= cached.link.bytes / 4);
        let cached = cache.get_or_insert_with(|| CachedLink {
            link: self.measure_link(tick),
            ticks: 0,
            sent_bytes: 0,
        });
        cached.ticks += 1;
        cached.link
    }
}
