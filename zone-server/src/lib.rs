//! The worldmesh zone server: runs a game's entities, and keeps them whole across borders and restarts.
//!
//! [`game`] is the API that games are written against. [`Zone`] is the server as a state machine with no
//! I/O, and [`serve`] drives it with real sockets, a real store and a real clock. Only [`game`] is stable.

mod driver;
mod ecs;
pub mod game;
mod store_figures;
mod watchdog;
mod world;
mod zone;

pub use driver::{RECORD_WITHIN, ZoneServer, serve};
pub use watchdog::{CallTracker, MAX_CALL, MAX_HANDLER, SLOW_TICK, Watchdog};
pub use zone::{Config, Event, GatewayKey, Output, Owned, Zone};
