//! Checkers for the promises that can be checked only against the true state: what each zone ran in each tick.
//!
//! | Checker | Promise |
//! |---|---|
//! | [`OwnershipChecker`] | P1, one owner |
//! | [`MailChecker`] | P3, once and in order |
//! | [`StateHistory::check_sample`], [`StateHistory::check_view`] | P4, exact replicas |
//! | [`VisibilityChecker`] | P5, no seams; P7, need to know |

mod history;
mod mail;
mod ownership;
mod visibility;

pub use history::StateHistory;
pub use mail::{MailChecker, PendingMail};
pub use ownership::OwnershipChecker;
pub use visibility::VisibilityChecker;

use worldmesh_model::{EntityId, Generation, KindId, SpaceId, Tick, ZoneId};

/// One entity at the end of one tick, as its owner had it.
#[derive(Clone, Copy, Debug)]
pub struct EntityTick<'a> {
    /// The zone that ran it.
    pub zone: ZoneId,
    /// The tick.
    pub tick: Tick,
    /// The entity.
    pub id: EntityId,
    /// Its kind.
    pub kind: KindId,
    /// Its generation.
    pub generation: Generation,
    /// The low bits of the generation at which it was last claimed.
    pub claim: u16,
    /// Its space.
    pub space: SpaceId,
    /// Its components at full precision.
    pub words: &'a [u64],
    /// The trailer of its Autonomous view, if it has one.
    pub progress: Option<[u32; 2]>,
}
