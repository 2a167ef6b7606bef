//! Walking, as pure functions, so that a client gets the same result as its zone to the last bit.

use crate::{Controls, Motion};
use worldmesh_model::prelude::*;

/// The map reaches this far from the origin along x and z.
pub const MAP_RADIUS_M: f64 = 512.0;
/// 6 m/s at 30 ticks a second.
pub(crate) const PLAYER_STEP_M: f64 = 0.2;

/// Moves a player by one input.
pub fn step(motion: &mut Motion, controls: Controls) {
    let moved = *motion.position + controls.heading.direction() * (f64::from(controls.pace) * PLAYER_STEP_M);
    *motion.position = moved.clamp(DVec3::splat(-MAP_RADIUS_M), DVec3::splat(MAP_RADIUS_M));
    motion.yaw = controls.heading;
}

/// Moves up to `distance_m` towards `goal`. Returns whether it has arrived.
pub fn walk_towards(motion: &mut Motion, goal: DVec3, distance_m: f64) -> bool {
    let way = goal - *motion.position;
    motion.yaw = Angle::towards(way.x, way.z);
    *motion.position = motion.position.move_towards(goal, distance_m);
    *motion.position == goal
}
