//! What the server and the clients agree on: the replicated components, and the app that registers them.
//!
//! Replicon sends a changed component whole, so values that change at different rates get one each.

use bevy::app::PluginGroupBuilder;
use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy::time::{TimePlugin, TimeUpdateStrategy};
use bevy_replicon::prelude::*;
use bytes::Bytes;
use peer_world::{Health, Position, Slots, TICK_RATE, View, Yaw};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Client `c` follows walker `c`.
pub const CLIENTS: usize = 500;
/// The datagram limit of a new QUIC connection, as on our side.
pub const MAX_PACKET_BYTES: usize = 1162;

/// Makes a component of one of an entity's values.
#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Field<T>(pub T);

pub type Fields = (Field<Position>, Field<Yaw>, Field<Health>, Field<Slots>);

pub fn fields((position, yaw, health, slots): View) -> Fields {
    (Field(position), Field(yaw), Field(health), Field(slots))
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
        .replicate::<Field<Position>>()
        .replicate::<Field<Yaw>>()
        .replicate::<Field<Health>>()
        .replicate::<Field<Slots>>()
        .finish();
    app
}
