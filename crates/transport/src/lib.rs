//! A connection between a client and a gateway, on any transport and at either end, for a thread that drives many.
//!
//! Nothing here waits, reads a clock or has a task. The thread reads its sockets, takes what each [`Session`] has
//! received, queues what it has to send, and flushes the session when it chooses. If it flushes once a tick, each
//! connection costs one packet in each direction, with the acknowledgements riding on it.
//!
//! QUIC is `quinn-proto`'s, HTTP/3's framing is `web-transport-proto`'s, and WebSocket is `tungstenite`'s. Without
//! the feature `sessions` there are only QUIC's settings, which is all that the Rust client needs.

mod config;
mod congestion;
#[cfg(feature = "sessions")]
mod frame_stream;
#[cfg(feature = "sessions")]
mod quic;
#[cfg(feature = "sessions")]
mod tcp;
#[cfg(feature = "sessions")]
mod udp;
#[cfg(feature = "sessions")]
mod websocket;
#[cfg(feature = "sessions")]
mod webtransport;

pub use config::transport_config;
#[cfg(feature = "sessions")]
pub use quic::QuicSession;
#[cfg(feature = "sessions")]
pub use tcp::{Carrier, TcpSocket};
#[cfg(feature = "sessions")]
pub use udp::{ReceiveBuffer, UdpPacket, UdpSocket};
#[cfg(feature = "sessions")]
pub use websocket::WebSocketSession;

use bytes::Bytes;
use std::time::{Duration, Instant};
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::{Close, MAX_CLIENT_FRAME, MAX_GATEWAY_FRAME};

/// Where both WebSocket and WebTransport connect.
pub const PLAY_PATH: &str = "/play";
/// The name of HTTP/3, and so of WebTransport, in the TLS handshake.
pub const WEBTRANSPORT_ALPN: &[u8] = b"h3";
/// A connection on which nothing arrives for this long is dropped.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a gateway makes sure that a quiet client is there.
pub const KEEPALIVE: Duration = Duration::from_secs(2);
/// How long a connection is kept once it is closed, so that its peer can learn why.
pub const CLOSE_WITHIN: Duration = Duration::from_secs(1);

/// How a client is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "that is what WebTransport is called")]
pub enum Transport {
    /// Raw QUIC.
    Quic,
    /// A session of HTTP/3.
    WebTransport,
    /// TCP.
    WebSocket,
}

/// Which end of a connection a session is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The one that dialled.
    Client,
    /// The one that accepted.
    Gateway,
}

impl End {
    /// The longest frame that this end takes.
    pub fn max_frame(self) -> usize {
        match self {
            Self::Client => MAX_GATEWAY_FRAME,
            Self::Gateway => MAX_CLIENT_FRAME,
        }
    }
}

/// What a session has received.
#[derive(Debug, PartialEq, Eq)]
pub enum Received {
    /// Its handshakes are done. This comes before any frame or datagram.
    Opened,
    /// Frames are reliable and in order.
    Frame(Bytes),
    /// Datagrams may be lost, repeated or reordered.
    Datagram(Bytes),
    /// A message that means nothing, but took time to read.
    Ping,
    /// The peer closed it, fell silent or broke the protocol. Nothing follows.
    Closed(Option<Close>),
}

/// What every transport's connection can do. Each is flushed by a method of its own, since they need different sockets.
pub trait Session {
    /// On QUIC this is known once the session is open.
    fn transport(&self) -> Transport;

    /// The next thing that has arrived. Call it until it gives `None`, after anything has been read for the session,
    /// and after a flush that returned true.
    fn receive(&mut self, now: Instant) -> Option<Received>;

    /// Queues a frame for the next flush. The caller keeps [`Self::unsent_bytes`] within a bound.
    fn send_frame(&mut self, frame: Bytes);

    /// Queues a datagram for the next flush. One that cannot be sent is lost like any other.
    fn send_datagram(&mut self, datagram: &[u8]);

    /// The datagrams that it has room for. That says nothing of what the network will carry.
    fn link(&mut self) -> Link;

    /// What is queued, and has not been handed to QUIC or to the system.
    fn unsent_bytes(&self) -> usize;

    /// Closes it at the next flush, unless it is closed already. It receives nothing more, not even
    /// [`Received::Closed`].
    fn close(&mut self, now: Instant, reason: Close);

    /// When it needs its next flush, if nothing is sent or received before that.
    fn next_timeout(&mut self) -> Option<Instant>;

    /// Whether it is closed and can be dropped.
    fn is_finished(&self, now: Instant) -> bool;
}
