//! Checkers for the promises that can be judged only against the truth: what each zone ran in each tick.
//!
//! | Checker | Promise |
//! |---|---|
//! | [`Ownership`] | P1, one owner |
//! | [`Post`] | P3, once and in order |
//! | [`History::check_sample`], [`History::check_view`] | P4, exact replicas |
//! | [`Seams`] | P5, no seams; P7, need to know |

mod history;
mod ownership;
mod post;
mod seams;

pub use history::History;
pub use ownership::Ownership;
pub use post::{Piece, Post};
pub use seams::Seams;

use worldmesh_model::{EntityId, Generation, KindId, SpaceId, Tick, ZoneId};

/// One entity at the end of one tick, as its owner had it.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// The owner.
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
