//! How clients reach a gateway. A transport gives each client a reliable stream of frames, and datagrams that may be
//! lost. The state machine sees only those, as [`ClientEvent`](crate::ClientEvent)s, and never which transport it is.
//!
//! ```text
//!         ┌─ UDP: quic (raw QUIC, WebTransport) ─┐
//! port ───┤                                      ├─ connections ── driver ── state machine
//!         └─ TCP: http ── websocket ─────────────┘
//! ```
//!
//! # Adding a transport
//!
//! Add a file beside `websocket.rs`, which is the shortest one to copy. In it:
//!
//! 1. Implement [`TransportHandle`](connections::TransportHandle), by which the state machine's thread sends datagrams,
//!    closes the connection and learns its byte budget.
//! 2. For each new client, take a permit from the port's `AddressLimiter`, and call
//!    [`Connections::reserve`]. That gives a [`ConnectionSlot`](connections::ConnectionSlot).
//! 3. In a task for that client, call the slot's `open`, and write the frames that its receiver yields. Pass what you
//!    read to `on_frame` and `on_datagram`, which authenticate it and limit its rate. Refuse frames over
//!    `MAX_CLIENT_FRAME`, and drop a client that is silent for `IDLE_TIMEOUT`. Always finish with `on_closed`.
//!
//! Then add it to [`Transport`](metrics::Transport), which labels its metrics. Start its listener in [`Port::listen`],
//! or give it a route in `http.rs` if it begins as an HTTP request. Nothing in `machine/` changes.

mod certificates;
mod connections;
mod datagram_batcher;
mod http;
mod limits;
mod metrics;
mod port;
mod quic;
mod rate_limit;
mod udp_socket;
mod websocket;

pub(crate) use connections::{ClientEvents, Connections};
pub(crate) use datagram_batcher::DatagramBatcher;
pub use port::{Port, PortSecurity};
