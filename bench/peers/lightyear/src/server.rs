//! The lightyear server and its game. Client `c` has walker `c` for its avatar.

use crate::clients_process::Setup;
use crate::protocol::{self, ANY_PORT, Details, Encoding, Field, TICK, TIMEOUT_S, Turn};
use bevy::prelude::*;
use bevy_replicon::prelude::EntityCommandsDiffExt;
use bevy_replicon::server::server_tick::ServerTick;
use lightyear::netcode::generate_key;
use lightyear::prelude::server::{NetcodeConfig, NetcodeServer, ServerPlugins, ServerUdpIo, Start};
use lightyear::prelude::{
    Connected, LinkOf, LocalAddr, MessageReceiver, NetworkTarget, PeerId, RemoteId, Replicate, Replicating,
    ReplicationSender, VisibilityExt,
};
use peer_world::{Health, Interest, Population, Position, Slots, View, Yaw};

/// The place, among the population's walkers, of an entity that moves.
#[derive(Component)]
struct Mover(usize);

/// On a client's link: its avatar's place among the walkers, and its last input.
#[derive(Component)]
struct Player {
    walker: usize,
    aim: Turn,
}

#[derive(Resource)]
struct Game {
    population: Population,
    /// The replication tick that the population has reached.
    tick: u32,
    interest: Interest,
    /// The entity of each walker.
    entities: Vec<Entity>,
    /// How many clients see each walker.
    watchers: Vec<u32>,
    players: usize,
    inputs: usize,
}

impl Game {
    fn view(&self, mover: &Mover) -> View {
        self.population.walkers[mover.0].view()
    }
}

pub struct Server(App);

impl Server {
    /// Listens on a free port of loopback. Also returns what the clients need to know.
    pub fn start(population: Population, clients: usize, encoding: Encoding) -> Result<(Self, Setup)> {
        let mut app = protocol::app(ServerPlugins { tick_duration: TICK }, encoding);
        app.add_observer(|link: On<Add, LinkOf>, mut commands: Commands| {
            commands.entity(link.entity).insert(ReplicationSender);
        });
        app.add_systems(
            Update,
            (admit, apply_inputs, step, write_positions, write_fields, write_details, update_visibility)
                .chain(),
        );

        let world = app.world_mut();
        let entities = spawn_walkers(world, &population, encoding);
        let private_key = generate_key();
        let config =
            NetcodeConfig { max_clients: clients, private_key, client_timeout_secs: TIMEOUT_S, ..default() };
        let entity =
            world.spawn((NetcodeServer::new(config), LocalAddr(ANY_PORT), ServerUdpIo::default())).id();
        world.trigger(Start { entity });
        world.flush();
        let address = world.get::<LocalAddr>(entity).ok_or("the server has no address")?.0;
        let setup =
            Setup { address, private_key, entities: entities.iter().map(|it| it.to_bits()).collect() };
        let interest = Interest::new(population.side_m, population.walkers.len(), clients);
        let watchers = vec![0; entities.len()];
        world.insert_resource(Game {
            population,
            tick: 0,
            interest,
            entities,
            watchers,
            players: 0,
            inputs: 0,
        });
        Ok((Self(app), setup))
    }

    pub fn tick(&mut self) {
        self.0.update();
    }

    /// How many clients are connected.
    pub fn players(&self) -> usize {
        self.0.world().resource::<Game>().players
    }

    /// How many inputs have been applied.
    pub fn inputs(&self) -> usize {
        self.0.world().resource::<Game>().inputs
    }
}

fn spawn_walkers(world: &mut World, population: &Population, encoding: Encoding) -> Vec<Entity> {
    let mut entities = Vec::new();
    for (index, (position, yaw, health, slots)) in population.views().into_iter().enumerate() {
        let mut entity = world.spawn((Replicate::to_clients(NetworkTarget::All), Field(position)));
        if encoding.grouped {
            entity.insert(Field((yaw, health, slots)));
        } else {
            entity.insert((Field(yaw), Field(health), Field(slots)));
        }
        if index < population.movers {
            entity.insert(Mover(index));
        }
        entities.push(entity.remove::<Replicating>().id());
    }
    entities
}

/// Lightyear shows a new client everything, so everything is hidden from it once.
fn admit(game: Res<Game>, links: Query<(Entity, &RemoteId), Added<Connected>>, mut commands: Commands) {
    for (link, remote) in &links {
        let PeerId::Netcode(client) = remote.0 else { continue };
        commands.entity(link).insert(Player { walker: client as usize, aim: Turn([0; 2]) });
        for &entity in &game.entities {
            commands.lose_visibility(entity, link);
        }
    }
}

fn apply_inputs(
    mut game: ResMut<Game>,
    mut players: Query<(&mut Player, &mut MessageReceiver<Turn>), With<Connected>>,
) {
    game.players = players.iter().len();
    for (mut player, mut inputs) in &mut players {
        for turn in inputs.receive() {
            player.aim = turn;
            game.inputs += 1;
        }
    }
}

/// The world follows the replication tick, so that clients can tell from that tick what they should hold.
fn step(mut game: ResMut<Game>, tick: Res<ServerTick>) {
    while game.tick < tick.get() {
        game.population.step();
        game.tick += 1;
    }
}

// Lightyear sends whatever was written, so these three leave alone a value that stayed the same.

fn write_positions(
    game: Res<Game>,
    encoding: Res<Encoding>,
    mut movers: Query<(Entity, &Mover, &mut Field<Position>)>,
    mut commands: Commands,
) {
    for (entity, mover, mut field) in &mut movers {
        let old = field.0;
        let new = game.population.walkers[mover.0].position();
        if new == old {
            continue;
        }
        if encoding.diffs {
            let diff = (new.x as i32 - old.x as i32, new.z as i32 - old.z as i32);
            commands.entity(entity).apply_diff::<Field<Position>>(diff);
        } else {
            field.0 = new;
        }
    }
}

type FieldsMut<'a> = (&'a mut Field<Yaw>, &'a mut Field<Health>, &'a mut Field<Slots>);

fn write_fields(game: Res<Game>, mut movers: Query<(&Mover, FieldsMut)>) {
    for (mover, (mut yaw, mut health, mut slots)) in &mut movers {
        let (_, new_yaw, new_health, new_slots) = game.view(mover);
        yaw.set_if_neq(Field(new_yaw));
        health.set_if_neq(Field(new_health));
        slots.set_if_neq(Field(new_slots));
    }
}

fn write_details(game: Res<Game>, mut movers: Query<(&Mover, &mut Field<Details>)>) {
    for (mover, mut details) in &mut movers {
        let (_, yaw, health, slots) = game.view(mover);
        details.set_if_neq(Field((yaw, health, slots)));
    }
}

/// Lightyear looks at every replicating entity for every client in every tick. So one that nobody sees is paused.
fn update_visibility(game: ResMut<Game>, players: Query<(Entity, &Player)>, mut commands: Commands) {
    let Game { population, interest, entities, watchers, .. } = game.into_inner();
    interest.begin((0..).zip(population.walkers.iter().map(|walker| walker.position())));
    for (link, player) in &players {
        interest.look(player.walker, population.walkers[player.walker].position(), |walker, is_visible| {
            let entity = entities[walker as usize];
            let watchers = &mut watchers[walker as usize];
            if is_visible {
                commands.gain_visibility(entity, link);
                *watchers += 1;
                if *watchers == 1 {
                    commands.entity(entity).insert(Replicating);
                }
            } else {
                commands.lose_visibility(entity, link);
                *watchers -= 1;
                if *watchers == 0 {
                    commands.entity(entity).remove::<Replicating>();
                }
            }
        });
    }
}
