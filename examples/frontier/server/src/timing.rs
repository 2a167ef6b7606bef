//! Work that a system does now and then, and not in every tick.

use worldmesh::prelude::*;

/// True once a second on average. That needs no timer, and spreads the work over the ticks.
pub(crate) fn once_a_second(cx: &mut Context) -> bool {
    cx.rng().chance(cx.dt())
}
