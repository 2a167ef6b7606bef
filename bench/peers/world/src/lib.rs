//! The worlds that every peer replicates, and who sees what in them.
//!
//! The peers use different versions of bevy, so this crate uses none.

mod interest;
mod values;
mod workload;

pub use interest::Interest;
pub use values::{Health, Position, Slots, View, Yaw};
pub use workload::{Population, RADIUS_CM, Rng, TICK_RATE, Walker, Workload};
