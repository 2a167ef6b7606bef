//! The values that clients see, at the precision that worldmesh's side has.
//!
//! Both peers write integers as varints. So coordinates are unsigned, to save the sign's bit, and random words are
//! pairs of bytes, since most would take three as a varint.

use glam::DVec2;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

const YAW_STEPS: i32 = 1 << 10;

/// All that a client sees of one entity.
pub type View = (Position, Yaw, Health, Slots);

/// In centimetres.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Position {
    pub fn on_ground(metres: DVec2) -> Self {
        let nearest = metres * 100.0 + 0.5;
        Self { x: nearest.x as u32, y: 0, z: nearest.y as u32 }
    }

    pub fn is_within(self, radius_cm: u32, other: Self) -> bool {
        let square = |a: u32, b: u32| u64::from(a.abs_diff(b)).pow(2);
        square(self.x, other.x) + square(self.y, other.y) + square(self.z, other.z) <= square(radius_cm, 0)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Yaw(u16);

impl Yaw {
    pub fn new(radians: f64) -> Self {
        // A whole turn is added so that the cast, which truncates, rounds negative angles too.
        Self((((radians / TAU + 1.0) * f64::from(YAW_STEPS) + 0.5) as i32 % YAW_STEPS) as u16)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Health([u8; 2]);

impl Health {
    pub fn new(health: u16) -> Self {
        Self(health.to_le_bytes())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slots([[u8; 2]; 9]);

impl Slots {
    pub fn new(slots: [u16; 9]) -> Self {
        Self(slots.map(u16::to_le_bytes))
    }
}
