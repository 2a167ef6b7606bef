//! The bounds that several transports share, or that both a transport and its metrics need.

use std::time::Duration;

/// A connection on which nothing arrives for this long is dropped.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const KEEPALIVE: Duration = Duration::from_secs(2);
/// Events waiting for the state machine. When it is full, datagrams are dropped and frames wait.
pub(super) const EVENT_QUEUE: usize = 16_384;
/// Frames waiting for one client. A client that lets it fill is closed.
pub(super) const FRAME_QUEUE: usize = 64;
/// Datagram bytes waiting for one client on QUIC. Budgets keep it nearly empty; when it is full the oldest go.
pub(super) const DATAGRAM_BUFFER: usize = 512 << 10;
/// Datagrams waiting for one client on WebSocket. When it is full, new ones are dropped.
pub(super) const DATAGRAM_QUEUE: usize = 256;
/// QUIC handshakes at once. A further one ends the oldest.
pub(super) const MAX_HANDSHAKES: usize = 2048;
