//! Clients on QUIC: raw, or as WebTransport sessions. They share a socket, and say which they are by ALPN.

use crate::clients::{Carrier, Clients, IDLE_TIMEOUT, KEEPALIVE, Place};
use crate::machine::MAX_CLIENTS;
use crate::port::Face;
use crate::ration::Ration;
use crate::site::PLAY_PATH;
use crate::socket::Socket;
use crate::traffic::Transport;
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

/// Datagram bytes waiting for one client. Budgets keep it nearly empty; when it is full the oldest go.
pub(crate) const DATAGRAM_BUFFER: usize = 512 << 10;
/// How long the handshakes of QUIC and HTTP/3 may take together.
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(20);
/// Handshakes at once. A further one ends the oldest.
pub(crate) const MAX_HANDSHAKES: usize = 2048;
/// A first packet can bear anyone's address, so it counts against that only once its handshake is done. With this many
/// handshakes, or this many connections from the address, its sender must first show that it is there, at the cost of
/// a round trip.
const UNPROVEN_HANDSHAKES: usize = 64;
const UNPROVEN_PER_ADDRESS: u32 = 8;
const LOOK_SERVES_TICKS: u32 = 8;

pub(crate) fn endpoint(socket: UdpSocket, face: Arc<Face>) -> anyhow::Result<Endpoint> {
    let tls = server_tls(face, &[ALPN, web_transport_quinn::ALPN.as_bytes()]);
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
    let (socket, runtime) = (Arc::new(Socket::new(socket)?), Arc::new(quinn::TokioRuntime));
    Ok(Endpoint::new_with_abstract_socket(EndpointConfig::default(), Some(config), socket, runtime)?)
}

pub(crate) async fn accept(endpoint: Endpoint, quota: AddressLimiter, clients: Arc<Clients>) {
    let handshakes = EvictingPool::new(MAX_HANDSHAKES);
    while let Some(incoming) = endpoint.accept().await {
        let (address, is_proven) = (incoming.remote_address().ip(), incoming.remote_address_validated());
        if !is_proven
            && (handshakes.taken() >= UNPROVEN_HANDSHAKES || !quota.is_quiet(address, UNPROVEN_PER_ADDRESS))
        {
            _ = incoming.retry();
            continue;
        }
        let (clients, handshakes, quota) = (clients.clone(), handshakes.clone(), quota.clone());
        let share = is_proven.then(|| quota.take(address));
        if let Some(None) = share {
            clients.traffic.over_quota.add(1);
            incoming.refuse();
            continue;
        }
        let shaking = handshakes.enter().hold(tokio::time::timeout(HANDSHAKE_WITHIN, handshake(incoming)));
        clients.handshakes.set(handshakes.taken());
        tokio::spawn(async move {
            let shaken = shaking.await;
            clients.handshakes.set(handshakes.taken());
            let Some(Ok(Some((session, transport)))) = shaken else {
                return clients.traffic.failed_handshakes.add(1);
            };
            let share = share.unwrap_or_else(|| quota.take(address));
            clients.traffic.over_quota.add(share.is_none().into());
            match share.and_then(|share| clients.place(share.into())) {
                Some(place) => serve(place, session, transport).await,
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

async fn serve(place: Place, session: Session, transport: Transport) {
    let place = Arc::new(place);
    let outgoing =
        place.open(Quic { session: session.clone(), last_look: Mutex::default() }, transport).await;
    // In this task, each datagram would also cost a look at the stream.
    let datagrams = AbortOnDropHandle::new(tokio::spawn(datagrams(place.clone(), session.clone())));
    tokio::select! { _ = datagrams => {}, _ = stream(&place, &session, outgoing) => {} }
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
    place.end(code.and_then(Close::from_code)).await;
}

async fn datagrams(place: Arc<Place>, session: Session) {
    let mut ration = Ration::default();
    while let Ok(datagram) = session.read_datagram().await {
        place.datagram(&mut ration, datagram).await;
    }
}

async fn stream(place: &Place, session: &Session, mut outgoing: mpsc::Receiver<Bytes>) -> Option<()> {
    let (mut writer, reader) = session.accept_bi().await.ok()?;
    let mut frames = LengthDelimitedCodec::builder().max_frame_length(MAX_CLIENT_FRAME).new_read(reader);
    let read = async {
        let mut ration = Ration::default();
        loop {
            place.frame(&mut ration, frames.next().await?.ok()?.freeze()).await;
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

struct Quic {
    session: Session,
    last_look: Mutex<Option<Look>>,
}

/// What a connection could take when it was last asked. Asking takes three locks and several cache misses, so an answer
/// serves for a few ticks if little of it is used.
struct Look {
    link: Link,
    ticks: u32,
    sent: usize,
}

impl Quic {
    fn last_look(&self) -> MutexGuard<'_, Option<Look>> {
        self.last_look.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn look(&self, tick: Option<Duration>) -> Link {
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

impl Carrier for Quic {
    fn send_datagram(&self, datagram: Bytes) {
        let bytes = datagram.len();
        // One that is refused may show that the path now takes less.
        let is_sent = self.session.send_datagram(datagram).is_ok();
        let mut last = self.last_look();
        *last = last.take().filter(|_| is_sent).map(|look| Look { sent: look.sent + bytes, ..look });
    }

    fn close(&self, reason: Close) {
        close(&self.session, reason);
    }

    fn backlog(&self) -> usize {
        DATAGRAM_BUFFER.saturating_sub(self.session.datagram_send_buffer_space())
    }

    fn link(&self, tick: Option<Duration>) -> Link {
        let mut last = self.last_look();
        last.take_if(|look| look.ticks >= LOOK_SERVES_TICKS || look.sent >= look.link.bytes / 4);
        let look = last.get_or_insert_with(|| Look { link: self.look(tick), ticks: 0, sent: 0 });
        look.ticks += 1;
        look.link
    }
}
