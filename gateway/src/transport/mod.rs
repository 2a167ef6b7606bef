//! How clients reach a gateway. There is a thread for each core, called a worker. Each owns a UDP socket, some
//! connections, and the shard that has their players, so a packet is read, answered and sent on one core.
//!
//! ```text
//!         ┌─ UDP: a socket for each worker ─────────────┐            ┌── events ───▶
//! port ───┤                                             ├─ workers ──┤               driver ── state machine
//!         └─ TCP: http, which hands WebSockets over ────┘            ◀── ticks, frames
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `worker` | One thread's loop. Start here |
//! | `workers` | The driver's side of all of them |
//! | `clients`, `connections` | What a worker does with what arrives; its table of connections, and when each is flushed |
//! | `quic`, `connection_ids` | Its QUIC endpoint, and how a packet finds the right worker |
//! | `admission`, `rate_limit` | Who gets a connection, and how much each may send |
//! | `port`, `http`, `certificates` | The sockets, and what is served over HTTP |
//!
//! # Adding a transport
//!
//! Nothing in `machine/` changes. A transport gives each client a reliable stream of frames, and datagrams that may be
//! lost.
//!
//! 1. In `crates/transport`, add it to `Transport`, and implement `Session`. `websocket.rs` is the shortest to copy.
//! 2. Add it to [`AnySession`](connections::AnySession), and have [`Worker::read`](worker::Worker::read) read it.
//! 3. If it begins as an HTTP request, give it a route in `http.rs`, which hands the connection to a worker. Otherwise
//!    bind its socket in [`Port::bind`], and take a permit from the port's `AddressLimiter` for each client, as `quic.rs`
//!    does. Both sockets of `--listen` are taken, so it needs a flag and a port in the deployment files.
//! 4. In `metrics.rs`, add its label to `TRANSPORT_LABELS`.
//! 5. Teach a client to dial it. In `client/web/src`, implement `Link` (`transport/link.js`), add it to `OPENERS` and
//!    the `auto` order in `dialler.js`, and add its name in `link.js`, `client.js`, `lobby.js` and `overlay.js`. The Rust
//!    client's `Connection` is written for QUIC alone.
//! 6. Test it in `cli/tests/cli/`, and describe it in the manual's `protocol.md`, `limits.md` and `telemetry.md`.

mod admission;
mod certificates;
mod clients;
mod connection_ids;
mod connections;
mod cost_meter;
mod http;
mod mailbox;
mod metrics;
mod port;
mod quic;
mod rate_limit;
mod worker;
mod workers;

pub use port::{Port, PortSecurity};
pub(crate) use worker::ClientOutput;
pub use workers::MAX_THREADS;
pub(crate) use workers::{Workers, thread_count};
