//! The clients' process. Each client is a lightyear app with a socket of its own, and applies all that it receives.

use crate::Options;
use crate::clients_process::{Results, Setup};
use crate::network::Network;
use crate::protocol::{self, ANY_PORT, Details, Field, InputChannel, TICK, TIMEOUT_S, Turn};
use crate::truth::{Held, Sample, Truth};
use bevy::ecs::entity::EntityHashMap;
use bevy::prelude::*;
use bevy_replicon::shared::server_entity_map::ServerEntityMap;
use lightyear::prelude::client::{ClientPlugins, NetcodeClient, NetcodeConfig};
use lightyear::prelude::{
    Authentication, ConfirmHistory, Connect, Connected, LocalAddr, MessageSender, ReplicationReceiver, UdpIo,
};
use peer_world::{Population, View};
use std::io::BufRead;
use std::mem;

const CHECK_EVERY: usize = 10;
/// About 0.1 radians.
const TURN_PER_TICK: u16 = 1043;

struct Client {
    app: App,
    link: Entity,
    aim: u16,
}

impl Client {
    fn connect(client_id: u64, setup: &Setup, options: &Options) -> Result<Self> {
        let mut app = protocol::app(ClientPlugins { tick_duration: TICK }, options.encoding);
        Network::install(&mut app, client_id, options.loss);
        let &Setup { address: server_addr, private_key, .. } = setup;
        let netcode = NetcodeClient::new(
            Authentication::Manual { server_addr, client_id, private_key, protocol_id: 0 },
            NetcodeConfig { client_timeout_secs: TIMEOUT_S, token_expire_secs: TIMEOUT_S, ..default() },
        )?;
        let world = app.world_mut();
        let link = world.spawn((netcode, LocalAddr(ANY_PORT), UdpIo::default(), ReplicationReceiver)).id();
        world.flush();
        world.trigger(Connect { entity: link });
        Ok(Self { app, link, aim: 0 })
    }

    /// Receives, and sends an input for each of `ticks`. Returns the bytes that went down and up.
    fn update(&mut self, ticks: usize) -> [usize; 2] {
        let mut link = self.app.world_mut().entity_mut(self.link);
        if link.contains::<Connected>() {
            let mut sender = link.get_mut::<MessageSender<Turn>>().expect("a client has its senders");
            for _ in 0..ticks {
                self.aim = self.aim.wrapping_add(TURN_PER_TICK);
                sender.send::<InputChannel>(Turn(self.aim.to_le_bytes()));
            }
        }
        self.app.update();
        mem::take(&mut self.app.world_mut().resource_mut::<Network>().bytes)
    }

    /// `walkers` has the walker of each of the server's entities.
    fn held(&self, walkers: &EntityHashMap<usize>) -> Vec<Held> {
        let world = self.app.world();
        let mut held = Vec::new();
        for (server_entity, &entity) in world.resource::<ServerEntityMap>().to_client() {
            let entity = world.entity(entity);
            let tick = entity.get::<ConfirmHistory>().map_or(0, |history| history.last_tick().get());
            held.push(Held { walker: walkers[server_entity], tick, view: view_of(entity) });
        }
        held
    }
}

fn view_of(entity: EntityRef) -> Option<View> {
    let (yaw, health, slots) = match entity.get::<Field<Details>>() {
        Some(details) => details.0,
        None => (entity.get::<Field<_>>()?.0, entity.get::<Field<_>>()?.0, entity.get::<Field<_>>()?.0),
    };
    Some((entity.get::<Field<_>>()?.0, yaw, health, slots))
}

/// Plays until the server's process closes this one's input.
pub fn play(options: &Options) -> Result {
    let mut input = std::io::stdin().lock();
    let mut line = String::new();
    input.read_line(&mut line)?;
    let setup: Setup = serde_json::from_str(&line)?;
    let walkers = setup.entities.iter().map(|&bits| Entity::from_bits(bits)).zip(0..).collect();
    let clients = (0..options.clients).map(|id| Client::connect(id.into(), &setup, options));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;

    let mut truth = Truth::new(Population::new(options.workload), clients.len());
    let mut bytes = [0; 2];
    let mut sample = Sample { clients: clients.len().div_ceil(CHECK_EVERY), ..default() };
    // Clients that have fallen behind take all the waiting ticks in one update.
    while let ticks @ [.., last] = input.fill_buf()? {
        let is_measured = *last == 1;
        let ticks = ticks.len();
        input.consume(ticks);
        for client in &mut clients {
            let [down, up] = client.update(ticks);
            if is_measured {
                bytes[0] += down;
                bytes[1] += up;
            }
        }
        for (index, client) in clients.iter().enumerate().step_by(CHECK_EVERY) {
            let mut unmeasured = Sample::default();
            truth.check(
                index,
                &client.held(&walkers),
                if is_measured { &mut sample } else { &mut unmeasured },
            );
        }
    }
    let results: Results = (bytes, sample);
    println!("{}", serde_json::to_string(&results)?);
    Ok(())
}
