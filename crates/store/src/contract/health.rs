//! The health report: what an operator may have to repair.

use super::Strike;
use worldmesh_model::{EntityId, ZoneId};

/// The most quarantined rows that a [`HealthReport`] names, and the most dead letters that it counts.
pub const MAX_QUARANTINED: usize = 1000;

/// The entities that should be running and are not, and the mail and game code that have failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthReport {
    /// The first [`MAX_QUARANTINED`] entities that are in quarantine, in id order.
    pub quarantined: Vec<EntityId>,
    /// The dead zones that still own rows, in id order.
    pub unclaimed: Vec<ZoneId>,
    /// How many dead letters there are, up to [`MAX_QUARANTINED`].
    pub dead_letters: u64,
    /// The strikes against the build that was last announced, oldest first.
    pub strikes: Vec<Strike>,
}
