//! The clients. Every fiftieth is a real replicon app, checked against brute force; the rest only acknowledge.
//!
//! A wrong acknowledgement would have replicon resend for ever, and look worse than it is. So the real apps'
//! acknowledgements must equal, byte for byte, those that are made here for all clients.

use crate::protocol::{self, CLIENTS, Field, Message};
use bevy::prelude::{App, Entity, NextState, PluginGroup};
use bevy_replicon::postcard_utils;
use bevy_replicon::prelude::*;
use bevy_replicon::shared::backend::channels::{ClientChannel, ServerChannel};
use bevy_replicon::shared::server_entity_map::ServerEntityMap;
use bytes::Bytes;
use peer_world::{Population, RADIUS_CM, View};
use std::collections::VecDeque;

const ACK_DELAY_TICKS: u32 = 3;
const CHECK_EVERY: usize = 50;

pub struct Clients {
    apps: Vec<App>,
    /// Acknowledgements, by the tick at which they arrive.
    upstream: VecDeque<(u32, Message)>,
    violations: Vec<String>,
}

impl Clients {
    pub fn new() -> Self {
        let apps = (0..CLIENTS).step_by(CHECK_EVERY).map(|_| connected_app()).collect();
        Self { apps, upstream: VecDeque::new(), violations: Vec::new() }
    }

    pub fn acks_due(&mut self, tick: u32) -> impl Iterator<Item = Message> {
        std::iter::from_fn(move || self.upstream.pop_front_if(|(due, _)| *due <= tick)).map(|(_, ack)| ack)
    }

    pub fn receive(&mut self, tick: u32, downstream: impl Iterator<Item = Message>) {
        // One message from each client lists all the mutate messages that it got in the tick.
        let mut acks = vec![Vec::new(); CLIENTS];
        for Message { client, channel, payload } in downstream {
            if channel == usize::from(ServerChannel::Mutations) {
                acks[client].extend(mutate_index(payload.clone()));
            }
            if client % CHECK_EVERY == 0 {
                let world = self.apps[client / CHECK_EVERY].world_mut();
                world.resource_mut::<ClientMessages>().insert_received(channel, payload);
            }
        }
        for (client, app) in (0..).step_by(CHECK_EVERY).zip(&mut self.apps) {
            app.update();
            let mut messages = app.world_mut().resource_mut::<ClientMessages>();
            if !messages.drain_sent().flat_map(|(_, payload)| payload).eq(acks[client].iter().copied()) {
                self.violations.push(format!("client {client} acknowledges otherwise at tick {tick}"));
            }
        }
        for (client, ack) in acks.into_iter().enumerate().filter(|(_, ack)| !ack.is_empty()) {
            let ack = Message { client, channel: ClientChannel::MutationAcks.into(), payload: ack.into() };
            self.upstream.push_back((tick + ACK_DELAY_TICKS, ack));
        }
    }

    /// Compares what the real apps hold with brute force. `entities` has the server's entity of each walker.
    pub fn check(&mut self, tick: u32, population: &Population, entities: &[Entity]) {
        for (client, app) in (0..).step_by(CHECK_EVERY).zip(&mut self.apps) {
            let centre = population.walkers[client].position();
            let near: Vec<_> = std::iter::zip(&population.walkers, entities)
                .filter(|(walker, _)| walker.position().is_within(RADIUS_CM, centre))
                .collect();
            let held = app.world_mut().query::<&Replicated>().iter(app.world()).len();
            let is_exact = near.iter().all(|&(walker, &entity)| view_of(app, entity) == Some(walker.view()));
            if held != near.len() || !is_exact {
                self.violations.push(format!("client {client} differs from brute force at tick {tick}"));
            }
        }
    }

    pub fn violations(&self) -> &[String] {
        &self.violations
    }
}

fn connected_app() -> App {
    let mut app =
        protocol::app(RepliconPlugins.build().disable::<ServerPlugin>().disable::<ServerMessagePlugin>());
    app.world_mut().resource_mut::<NextState<ClientState>>().set(ClientState::Connected);
    app.update();
    app
}

/// The two bytes that acknowledge a mutate message. They follow the tick of the last update, and its own.
fn mutate_index(mut message: Bytes) -> [u8; 2] {
    let (_, _, index): (RepliconTick, RepliconTick, _) =
        postcard_utils::from_buf(&mut message).expect("replicon wrote the header");
    index
}

fn view_of(app: &App, server_entity: Entity) -> Option<View> {
    let entity = *app.world().resource::<ServerEntityMap>().to_client().get(&server_entity)?;
    let (position, yaw, health, slots) =
        app.world()
            .get_entity(entity)
            .ok()?
            .get_components::<(&Field<_>, &Field<_>, &Field<_>, &Field<_>)>()?;
    Some((position.0, yaw.0, health.0, slots.0))
}
