//! The worldmesh gateway: merges the feeds of all zones once, and sends each client its part as snapshots.
//!
//! [`Gateway`] is the server as a state machine with no I/O, and [`serve`] drives it with QUIC and gRPC. It
//! runs no game code, and holds nothing that cannot be rebuilt.

mod driver;
mod machine;
mod quic;

pub use driver::{GatewayServer, serve};
pub use machine::{ClientEvent, ClientKey, Event, Gateway, Output};
pub use quic::bind;
pub use quinn::Endpoint;
