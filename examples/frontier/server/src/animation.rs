//! What players are seen to be doing. Each animation stays in a list for a moment, for clients to play.

use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Action, Actions};

const ANIMATION_S: f64 = 0.5;

pub(crate) fn build(game: &mut Game) {
    game.on_timer::<Actions, &mut Actions>(|cx, mut actions| {
        actions.current = actions.current[1..].try_into().expect("it is shorter");
        actions.ends = if actions.current.is_empty() { Timer::OFF } else { cx.timer(ANIMATION_S) };
    });
}

/// Adds an animation, unless the list is full.
pub(crate) fn animate(cx: &Context, actions: &mut Actions, action: Action) {
    if actions.current.push(action).is_ok() && actions.ends == Timer::OFF {
        actions.ends = cx.timer(ANIMATION_S);
    }
}
