//! What the server and the clients agree on: the replicated components, and the app that registers them.
//!
//! Replicon sends a changed component whole, so values that change at different rates get one each. Its format
//! writes integers as varints: coordinates are unsigned to save the sign's bit, and random words are pairs of
//! bytes, since most would take three as a varint.

use crate::workload::TICK_RATE;
use bevy::app::PluginGroupBuilder;
use bevy::math::DVec2;
use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy::time::{TimePlugin, TimeUpdateStrategy};
use bevy_replicon::prelude::*;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;
use std::time::Duration;

/// The datagram limit of a new QUIC connection, as on our side.
pub const MAX_PACKET_BYTES: usize = 1162;
const YAW_STEPS: i32 = 1 << 10;

/// All that a client sees of one entity.
pub type View = (Position, Yaw, Health, Slots);

/// In centimetres.
#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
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

#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Yaw(u16);

impl Yaw {
    pub fn new(radians: f64) -> Self {
        // A whole turn is added so that the cast, which truncates, rounds negative angles too.
        Self((((radians / TAU + 1.0) * f64::from(YAW_STEPS) + 0.5) as i32 % YAW_STEPS) as u16)
    }
}

#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Health([u8; 2]);

impl Health {
    pub fn new(health: u16) -> Self {
        Self(health.to_le_bytes())
    }
}

#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slots([[u8; 2]; 9]);

impl Slots {
    pub fn new(slots: [u16; 9]) -> Self {
        Self(slots.map(u16::to_le_bytes))
    }
}

/// What a transport would carry, in either direction.
pub struct Message {
    pub client: usize,
    pub channel: usize,
    pub payload: Bytes,
}

/// An app with `replicon`, which is one side's share of [`RepliconPlugins`], and little else.
pub fn app(replicon: PluginGroupBuilder) -> App {
    let mut app = App::new();
    app.add_plugins((TimePlugin, StatesPlugin))
        .add_plugins(replicon.set(RepliconSharedPlugin { auth_method: AuthMethod::None }))
        // On the wall clock, slow ticks would make replicon give up on messages that are about to be acknowledged.
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_secs_f64(1.0 / TICK_RATE)))
        .replicate::<Position>()
        .replicate::<Yaw>()
        .replicate::<Health>()
        .replicate::<Slots>()
        .finish();
    app
}
