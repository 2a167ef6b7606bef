//! A worldmesh cluster in one thread, in virtual time.
//!
//! It drives the same state machines as the real servers, on an in-memory store, and checks the promises
//! as it goes. Everything follows from [`Options::seed`], so a run repeats exactly. A test can script its
//! own faults on a [`Cluster`], or have [`storm`] pick them.
//!
//! ```
//! use std::time::Duration;
//! use worldmesh_model::prelude::*;
//! use worldmesh_sim::{Cluster, Options};
//! use worldmesh_zone_server::game::{Phase, Rules};
//!
//! #[derive(Component, Clone, Copy, Default)]
//! #[net(id = 1)]
//! struct Place(Position);
//!
//! #[derive(Kind, Default)]
//! #[net(id = 1)]
//! struct Runner(Place);
//!
//! let rules = Rules::new(|game| {
//!     game.avatar(|_| Runner::default());
//!     game.system::<&mut Place>(Phase::Act, |_, mut place| place.0.x += 1.0);
//! })?;
//! let mut cluster = Cluster::new(rules, Options::default());
//! cluster.add_zones(3);
//! let ada = cluster.add_bot("ada", ());
//! cluster.run_for(Duration::from_secs(5));
//!
//! assert!(cluster.bot(ada).client().avatar().unwrap().position().x > 100.0);
//! assert_eq!(cluster.violations().examples, [""; 0]);
//! # Ok::<(), worldmesh_model::SchemaError>(())
//! ```

mod admin;
#[doc(hidden)]
pub mod bench;
mod checks;
mod clients;
mod cluster;
mod faults;
mod inspect;
mod judge;
mod links;
mod network;
mod options;
mod outside;
mod probe;
mod process;
mod servers;
mod storage;
mod storm;
mod watcher;
mod work;

pub use clients::BotId;
pub use cluster::Cluster;
pub use inspect::Entity;
pub use network::Node;
pub use options::{ClientLink, Options};
pub use outside::Emitted;
pub use storm::{Build, Outcome, storm, storm_with_patch};
pub use work::spend;
pub use worldmesh_model::{Cell, SpaceId, ZoneId};
