//! The replicon server. [`Server::tick`] is all that is timed.

use crate::protocol::{self, CLIENTS, Field, MAX_PACKET_BYTES, Message, fields};
use bevy::ecs::entity::EntityHashMap;
use bevy::prelude::*;
use bevy_replicon::prelude::*;
use peer_world::{Health, Interest, Population, Position, Slots, Yaw};

/// An entity's place among the population's walkers.
#[derive(Component)]
struct WalkerIndex(u32);

#[derive(Component)]
struct Mover;

#[derive(Component)]
struct ClientIndex(usize);

#[derive(Resource)]
struct Game {
    population: Population,
    interest: Interest,
    /// The entity of each walker.
    entities: Vec<Entity>,
}

pub struct Server {
    app: App,
    /// The entity that stands for each client, and the way back.
    connections: Vec<Entity>,
    clients: EntityHashMap<usize>,
}

impl Server {
    pub fn new(population: Population) -> Self {
        let plugin =
            ServerPlugin { visibility_policy: VisibilityPolicy::Whitelist, ..ServerPlugin::new(PostUpdate) };
        let mut app = protocol::app(
            RepliconPlugins.build().set(plugin).disable::<ClientPlugin>().disable::<ClientMessagePlugin>(),
        );
        app.add_systems(Update, (write_changes, update_whitelists).chain());

        // Walkers are spawned before clients, because low entity numbers are shorter on the wire.
        let world = app.world_mut();
        let entities = population.walkers.iter().enumerate().map(|(index, walker)| {
            let mut entity = world.spawn((Replicated, WalkerIndex(index as u32), fields(walker.view())));
            if index < population.movers {
                entity.insert(Mover);
            }
            entity.id()
        });
        let entities = entities.collect();
        let connections: Vec<_> = (0..CLIENTS)
            .map(|client| {
                world.spawn((ConnectedClient { max_size: MAX_PACKET_BYTES }, ClientIndex(client))).id()
            })
            .collect();
        let interest = Interest::new(population.side_m, population.walkers.len(), CLIENTS);
        world.insert_resource(Game { population, interest, entities });
        world.resource_mut::<NextState<ServerState>>().set(ServerState::Running);
        Self { app, clients: connections.iter().copied().zip(0..).collect(), connections }
    }

    /// Takes the acknowledgements and the population's new values, and adds the tick's messages to `downstream`.
    pub fn tick(&mut self, acks: impl Iterator<Item = Message>, downstream: &mut Vec<Message>) {
        let mut messages = self.app.world_mut().resource_mut::<ServerMessages>();
        for Message { client, channel, payload } in acks {
            messages.insert_received(self.connections[client], channel, payload);
        }
        self.app.update();
        for (connection, channel, payload) in
            self.app.world_mut().resource_mut::<ServerMessages>().drain_sent()
        {
            downstream.push(Message { client: self.clients[&connection], channel, payload });
        }
    }

    pub fn population(&self) -> &Population {
        &self.app.world().resource::<Game>().population
    }

    pub fn population_mut(&mut self) -> &mut Population {
        &mut self.app.world_mut().resource_mut::<Game>().into_inner().population
    }

    pub fn interest(&self) -> &Interest {
        &self.app.world().resource::<Game>().interest
    }

    /// The entity of each walker.
    pub fn entities(&self) -> &[Entity] {
        &self.app.world().resource::<Game>().entities
    }
}

type ViewMut<'a> = (&'a mut Field<Position>, &'a mut Field<Yaw>, &'a mut Field<Health>, &'a mut Field<Slots>);

/// Replicon sends whatever was written, so a value that stayed the same is left alone.
fn write_changes(game: Res<Game>, mut movers: Query<(&WalkerIndex, ViewMut), With<Mover>>) {
    for (index, (mut position, mut yaw, mut health, mut slots)) in &mut movers {
        let (new_position, new_yaw, new_health, new_slots) =
            fields(game.population.walkers[index.0 as usize].view());
        position.set_if_neq(new_position);
        yaw.set_if_neq(new_yaw);
        health.set_if_neq(new_health);
        slots.set_if_neq(new_slots);
    }
}

fn update_whitelists(
    game: ResMut<Game>,
    walkers: Query<(&WalkerIndex, &Field<Position>)>,
    mut clients: Query<(&ClientIndex, &mut ClientVisibility)>,
) {
    let Game { interest, entities, .. } = game.into_inner();
    interest.begin(walkers.iter().map(|(index, position)| (index.0, position.0)));
    for (&ClientIndex(client), mut whitelist) in &mut clients {
        let (_, centre) = walkers.get(entities[client]).expect("walkers are never despawned");
        interest.look(client, centre.0, |walker, visible| {
            whitelist.set_visibility(entities[walker as usize], visible);
        });
    }
}
