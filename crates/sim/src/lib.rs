//! A worldmesh cluster in one thread, in virtual time.
//!
//! It drives the same state machines as the real servers, on an in-memory store, and checks the promises as it goes.
//! Games use it as `worldmesh::sim`.

mod admin;
mod checks;
mod clients;
mod cluster;
mod faults;
mod inspect;
mod judge;
mod links;
mod names;
mod network;
mod operations;
mod options;
mod outside;
#[doc(hidden)]
pub mod probe;
mod process;
mod rollback;
mod sabotage;
mod servers;
mod storage;
mod storm;
mod watcher;
mod work;

pub use clients::BotId;
pub use cluster::Cluster;
pub use inspect::Entity;
pub use names::Who;
pub use network::Node;
pub use options::{ClientLink, Options};
pub use outside::Emitted;
pub use rollback::Replica;
pub use storm::{Outcome, storm, storm_with_patch};
pub use work::spend;
pub use worldmesh_model::{Cell, SpaceId, ZoneId};
pub use worldmesh_testkit::Violations;
