//! The worldmesh gateway: merges the feeds of all zones once, and sends each client its part as snapshots.
//!
//! [`Gateway`] is the server as a state machine with no I/O, and [`serve`] drives it with gRPC on one side, and
//! QUIC, WebTransport and WebSocket on the other. It runs no game code, and holds nothing that cannot be rebuilt.

mod certificates;
mod clients;
mod door;
mod driver;
mod machine;
mod outbox;
mod port;
mod quic;
mod ration;
mod site;
mod socket;
mod traffic;
mod websocket;

pub use door::{Authenticator, Guests};
pub use driver::{GatewayServer, serve};
pub use machine::{ClientEvent, ClientKey, Event, Gateway, Output};
pub use port::{Front, Port};
