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
//! Nothing in `machine/` changes. Add a file beside `websocket.rs`, which is the shortest one to copy, and:
//!
//! 1. Implement [`TransportHandle`](connections::TransportHandle), by which the state machine's thread sends datagrams,
//!    closes the connection and learns its byte budget.
//! 2. For each new client, take a permit from the port's `AddressLimiter`, as `quic::accept` does. An HTTP route has one
//!    already: see `play` in `http.rs`. Then call [`Connections::reserve`], which gives a
//!    [`ConnectionSlot`](connections::ConnectionSlot).
//! 3. In a task for that client, call the slot's `open`, and write the frames that its receiver yields. Pass what you
//!    read to `on_frame` and `on_datagram`, with a `FrameLimiter` and a `DatagramLimiter` made for that client. Refuse
//!    frames over `MAX_CLIENT_FRAME`, ping every `KEEPALIVE`, and drop a client that is silent for `IDLE_TIMEOUT`.
//!    Carry the `Close` code both ways, and always finish by giving the client's to `on_closed`. Only `Close::Left`
//!    counts as a logout.
//! 4. In `metrics.rs`, add it to [`Transport`](metrics::Transport) and, in the same position, to `TRANSPORT_LABELS`.
//!    Give its backlog a gauge in `ConnectionSample`.
//! 5. If it begins as an HTTP request, give it a route in `http.rs`. Otherwise bind its socket in [`Port::bind`], start
//!    it in [`Port::listen`], and keep its task in `Listeners`. Both sockets of `--listen` are taken, so it needs a flag
//!    and a port in the deployment files. It must do its own TLS, with the port's `CertificateResolver`.
//! 6. Teach a client to dial it. In `client/web/src`, implement `Link` (`transport/link.js`), add it to `OPENERS` and
//!    the `auto` order in `dialler.js`, and add its name in `link.js`, `client.js`, `lobby.js` and `overlay.js`. The Rust
//!    client's `Connection` is written for QUIC alone.
//! 7. Test it in `cli/tests/cli/`, and describe it in the manual's `protocol.md`, `limits.md` and `telemetry.md`.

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
