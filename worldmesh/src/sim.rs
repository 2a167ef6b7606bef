//! A whole cluster in a test: the real servers in one thread, in virtual time, with the promises checked as they run.
//!
//! Everything follows from [`Options::seed`], so a run repeats exactly. A test can script its own faults on a
//! [`Cluster`], or have [`storm`] pick them.
//!
//! ```
//! use std::time::Duration;
//! use worldmesh::prelude::*;
//! use worldmesh::sim::{Cluster, Options, Rules};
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
//! let before = cluster.avatar(ada).unwrap();
//! cluster.crash(before.zone);
//! cluster.run_for(Duration::from_secs(5));
//! assert!(cluster.avatar(ada).unwrap().position().x > before.position().x);
//! cluster.assert_sound();
//! # Ok::<(), worldmesh::game::SchemaError>(())
//! ```

#[doc(no_inline)]
pub use crate::game::{Audit, Rules};
#[doc(inline)]
pub use worldmesh_sim::{
    BotId, Bottleneck, Cell, ClientLink, Cluster, Emitted, Entity, Node, Options, Outcome, SpaceId,
    Violations, Who, ZoneId, spend, storm, storm_with_patch,
};
