//! How entities' state gets from zones to other zones, gateways and clients, with no I/O and no clock.
//!
//! ```text
//! zone: Publisher ── feed ──▶ Subscriber ─▶ Table ─▶ Encoder ── snapshots ──▶ Decoder: client
//!                             (gateways, and zones for mirrors)  (gateways)
//! ```
//!
//! [`feed`] runs over reliable, ordered links between servers. [`snapshot`] runs over datagrams that may
//! be lost, reordered or repeated. [`wire`] is the rest of the client protocol.

pub mod feed;
mod prefetch;
mod prefetch_slab;
pub mod snapshot;
mod table;
mod view_key;
pub mod wire;

pub use prefetch::{prefetch, prefetch_lines};

pub use table::{Lanes, Replica, Table};
