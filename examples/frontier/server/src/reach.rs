//! Whether a player can touch something.

use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Motion, REACH_M};

/// The entity with this id, if one who is at `motion` can touch it.
pub(crate) fn within_reach<'tick>(
    cx: &Context<'_, 'tick>,
    motion: &Motion,
    id: Option<EntityId>,
) -> Option<Other<'tick>> {
    cx.get(id).filter(|other| other.position().distance(*motion.position) <= REACH_M)
}
