//! A worldmesh cluster in one thread, in virtual time.
//!
//! It drives the same state machines as the real servers, on an in-memory store, and checks the promises as it goes.
//! Games use it as `worldmesh::sim`.
//!
//! A run depends only on its seed. So nothing here reads a real clock, apart from the profiler, and the order in which
//! events are scheduled and random numbers are drawn is part of the behaviour. Start reading at `cluster/event_loop.rs`.

mod bot;
mod bug;
mod checkers;
mod clock;
mod cluster;
mod entity;
mod launcher;
mod machine;
mod network;
mod node;
mod options;
mod outside;
mod payload;
mod process;
mod profiler;
mod real_store;
mod scheduler;
mod settle;
mod store;
mod storm;
mod subscriber;
mod watchdog;
mod work;

pub use cluster::{Cluster, Replica, Who};
pub use entity::Entity;
pub use node::{BotId, Node};
pub use options::{Bottleneck, ClientLink, Options};
pub use outside::Emitted;
pub use storm::{Outcome, storm, storm_on, storm_with_patch};
pub use work::spend;
pub use worldmesh_model::{Cell, SpaceId, ZoneId};
pub use worldmesh_testkit::Violations;

/// What the benchmarks need in order to measure a cluster. It is not part of a game's API.
#[doc(hidden)]
pub mod measure {
    pub use crate::cluster::Measure;
    pub use crate::profiler::{Profile, TickOutput, TickTiming};
    pub use crate::store::StoreExchange;
    pub use crate::subscriber::{FeedSubscriber, SubscriberMode};
}
