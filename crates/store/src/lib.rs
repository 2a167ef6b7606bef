//! The store: it keeps a worldmesh world, and decides which zone owns each entity.
//!
//! Servers speak to a [`Store`] in [`Request`]s, each of which is safe to repeat. [`SqliteStore`] keeps a
//! world in a file that the processes of one host share, and [`MemoryStore`] keeps one for the simulator.
//! A [`Location`] names a store on the command line, which may also be a PostgreSQL database that many hosts
//! share. A [`Worker`] runs a store beside async code, and [`backup`] copies a world out of one store and into another.
//!
//! The store knows nothing of games: an entity's state is opaque bytes.
//!
//! | Module | Job |
//! |---|---|
//! | `contract` | What each request means |
//! | `rules` | Decides what a request reads and writes. It is the same code for every store |
//! | `database` | What the rules need of a database: some reads, and one atomic write with conditions |
//! | `postgres` | That, in SQL |
//! | `local` | That, for `sqlite` and `memory`, which run in the caller's process |
//! | `encoding` | The bytes of the log, of events and of strikes |
//!
//! PostgreSQL needs the Cargo feature `postgres`, which is on by default.
//!
//! ```
//! use worldmesh_store::{MemoryStore, Reply, Request, Store, WorldRecord};
//!
//! let mut store = MemoryStore::default();
//! let world = WorldRecord { id: 7, epoch: 1, created_unix_us: 0, schema: "{}".into(), history: String::new() };
//! store.execute(&Request::CreateWorld(world, Vec::new()))?;
//!
//! let Reply::Registered(zone, membership, _) = store.execute(&Request::Register)? else { unreachable!() };
//! assert_eq!(membership.live, [zone]);
//! # Ok::<(), worldmesh_store::StoreError>(())
//! ```

pub mod backup;
mod contract;
mod database;
mod encoding;
mod fsync;
pub mod ids;
mod if_missing;
mod local;
mod location;
mod memory;
#[cfg(not(feature = "postgres"))]
mod no_postgres;
#[cfg(feature = "postgres")]
mod postgres;
mod rules;
mod sqlite;
mod worker;

pub use contract::*;
pub use location::Location;
pub use memory::MemoryStore;
pub use sqlite::SqliteStore;
pub use worker::{SharedStore, Worker};
