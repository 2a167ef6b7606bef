//! Walking and driving, as pure functions, so that a client gets the same result as its zone to the last bit.

use crate::{Controls, Motion, Reins};
use worldmesh_model::prelude::*;

/// The map reaches this far from the origin along x and z.
pub const MAP_RADIUS_M: f64 = 512.0;
/// 6 m/s at 30 ticks a second.
pub(crate) const PLAYER_STEP_M: f64 = 0.2;
const CART_STEP_M: f64 = 0.3;

/// Moves a player by one input.
pub fn step(motion: &mut Motion, controls: Controls) {
    advance(motion, controls.heading, f64::from(controls.pace) * PLAYER_STEP_M);
}

/// Moves a cart by one input.
pub fn drive(motion: &mut Motion, reins: Reins) {
    advance(motion, reins.0, CART_STEP_M);
}

fn advance(motion: &mut Motion, heading: Angle, distance_m: f64) {
    let moved = *motion.position + heading.direction() * distance_m;
    *motion.position = moved.clamp(DVec3::splat(-MAP_RADIUS_M), DVec3::splat(MAP_RADIUS_M));
    motion.yaw = heading;
}

/// Moves up to `distance_m` towards `goal`. Returns whether it has arrived.
pub fn walk_towards(motion: &mut Motion, goal: DVec3, distance_m: f64) -> bool {
    let offset = goal - *motion.position;
    motion.yaw = Angle::towards(offset.x, offset.z);
    *motion.position = motion.position.move_towards(goal, distance_m);
    *motion.position == goal
}
