//! Deer wander, and turn away from buildings. Wolves wander too, until they scent a player or are hurt by one.

use crate::footprints::Footprints;
use crate::timing::once_a_second;
use std::f64::consts::TAU;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

const WALK_M_PER_S: f64 = 2.5;
/// A player can outrun it.
const CHASE_M_PER_S: f64 = 4.5;
const WANDER_M: f64 = 40.0;
const SCENT_M: f64 = 9.0;
const BITE_REACH_M: f64 = 4.0;
/// A new world's animals rest until about this tick.
pub(crate) const FIRST_ACTIVE_TICK: u64 = 90;

pub(crate) fn build(game: &mut Game, radius_m: f64) {
    game.resource(Footprints::default);
    game.track::<Footprints, Structure>();
    let is_prey = |other: &Other| other.is::<Player>() && other.get::<Veiled>().is_none();
    game.on::<Bite, &mut Mind>(|cx, _, mut mind| {
        if mind.species == Species::Wolf {
            mind.prey = cx.sender();
        }
    });
    game.system::<&mut Mind>(Phase::Think, move |cx, mut mind| {
        if mind.species == Species::Wolf
            && mind.prey.is_none()
            && cx.tick().0 >= FIRST_ACTIVE_TICK
            && once_a_second(cx)
        {
            mind.prey = cx.near(SCENT_M).into_iter().find(is_prey).map(|prey| prey.id());
        }
    });
    game.system::<(&mut Motion, &mut Mind)>(Phase::Act, move |cx, (mut motion, mut mind)| {
        match cx.get(mind.prey).filter(is_prey) {
            Some(prey) => chase(cx, &mut motion, prey),
            None if mind.prey.is_some() => mind.prey = None,
            None => wander(cx, radius_m, motion, mind),
        }
    });
}

fn chase(cx: &mut Context, motion: &mut Motion, prey: Other) {
    let distance_m = prey.position().distance(*motion.position);
    if distance_m > BITE_REACH_M / 2.0 {
        walk_towards(motion, prey.position(), CHASE_M_PER_S * cx.dt());
    }
    if distance_m <= BITE_REACH_M && once_a_second(cx) {
        cx.send(prey.id(), Bite(10));
    }
}

fn wander(cx: &mut Context, radius_m: f64, mut motion: Mut<Motion>, mut mind: Mut<Mind>) {
    if cx.tick().0 < mind.rests_until {
        return;
    }
    let space = cx.space();
    let mut next = *motion;
    let has_arrived = walk_towards(&mut next, mind.goal, WALK_M_PER_S * cx.dt());
    let footprints = cx.resource::<Footprints>();
    // One that a chase has left inside may walk out.
    let is_blocked = footprints.covers(space, *next.position) && !footprints.covers(space, *motion.position);
    if !is_blocked {
        *motion = next;
    }
    if has_arrived || is_blocked {
        let mut rng = cx.rng();
        let offset = Angle(rng.range(0.0..TAU) as f32).direction() * rng.range(5.0..WANDER_M);
        mind.goal = (*motion.position + offset).clamp(DVec3::splat(-radius_m), DVec3::splat(radius_m));
        mind.rests_until = cx.tick().0 + rng.below(150);
    }
}
