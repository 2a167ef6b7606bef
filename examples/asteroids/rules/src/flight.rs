//! Flying, as pure functions, so that a client gets the same result as its zone to the last bit.

use crate::{Flight, Stick};
use worldmesh_model::prelude::*;

/// A ship's top speed, in metres a tick.
const MAX_SPEED_M: f32 = 1.5;
const THRUST_M: f32 = 0.05;
const DRAG: f32 = 0.98;
/// In radians a tick.
const TURN: f32 = 0.08;

/// The way that a ship points.
pub fn forward(rotation: Quat) -> Vec3 {
    rotation * Vec3::X
}

/// A cube around the origin.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// The length of its side.
    pub size_m: f64,
}

impl Level {
    /// The name of the setting that has its side.
    pub const SETTING: &str = "level_size_m";

    /// The level of the world with these settings.
    pub fn of(settings: &Settings) -> Option<Self> {
        settings.get(Self::SETTING).map(|size_m| Self { size_m })
    }

    /// Moves something on by one tick. It bounces off the walls.
    pub fn drift(self, position: &mut Position, velocity: &mut Vec3) {
        **position += velocity.as_dvec3();
        for axis in 0..3 {
            if position[axis].abs() > self.size_m / 2.0 {
                position[axis] = (self.size_m / 2.0).copysign(position[axis]);
                velocity[axis] = -velocity[axis].copysign(position[axis] as f32);
            }
        }
    }

    /// Moves a ship by one input.
    pub fn fly(self, flight: &mut Flight, stick: Stick) {
        if !flight.dead {
            flight.rotation = (flight.rotation * Quat::from_scaled_axis(stick.turn * TURN)).normalize();
            let thrust = forward(flight.rotation) * if stick.thrust { THRUST_M } else { 0.0 };
            flight.velocity = ((flight.velocity + thrust) * DRAG).clamp_length_max(MAX_SPEED_M);
            self.drift(&mut flight.position, &mut flight.velocity);
        }
    }

    /// A random point in it.
    pub fn anywhere(self, rng: &mut Rng) -> Position {
        let mut coordinate = || (rng.unit() - 0.5) * self.size_m;
        Position::new(coordinate(), coordinate(), coordinate())
    }
}
