//! The worldmesh orchestrator: membership, the cluster clock, the cell map with its balancer, logins, the
//! console and the outside API. It runs no game code.
//!
//! [`Orchestrator`] is the server as a state machine with no I/O, and [`serve`] drives it. It holds nothing
//! that cannot be rebuilt from the store and its members, and the world runs on without it. Of several on
//! one store, one leads and the others stand by.

pub mod balancer;
mod bearer;
mod console;
mod demand;
mod driver;
mod legend;
mod liveness;
mod machine;
mod members;
mod observation;
mod office;
mod outside;
mod timekeeper;
mod timeline;
mod warnings;

pub use bearer::BearerToken;
pub use console::{ConsoleOptions, DevOrder, DevRequest};
pub use driver::{OrchestratorServer, serve};
pub use legend::RowDecoder;
pub use machine::{Edit, Edited, Event, Orchestrator, Output, Refusal, StoreLane, StoreTag};
pub use members::MemberKey;
pub use observation::Observation;
pub use outside::OutsideApi;
pub use timeline::{Entry, Topic};
pub use warnings::{Trouble, Warning};
