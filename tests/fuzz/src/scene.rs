//! A short scene, played through a real publisher, subscriber and encoder. All that passes between them is kept.

use super::game::CATALOG;
use super::kinds::*;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use worldmesh_model::Time;
use worldmesh_model::prelude::*;
use worldmesh_model::{Cell, Generation, Role, ZoneId};
use worldmesh_replication::feed::{Batch, Handle, Identity, Publisher, Removal, Subscriber};
use worldmesh_replication::snapshot::{Ack, Change, Decoder, Encoder, Link, Route, Viewer};

pub const ZONE: ZoneId = ZoneId(1);
/// The tick before the first. The short tick in snapshots wraps during the scene.
pub const START: Tick = Tick((1 << 24) - 8);
const TICKS: u64 = 16;
/// Small enough for the largest entity to go by stream.
const LINK: Link = Link { max_datagram: 160, bytes: usize::MAX };

/// The avatar is the first.
pub fn id(serial: u64) -> EntityId {
    EntityId::new(ZONE, serial)
}

/// The publishing side, with a feed for each role.
pub struct Zone {
    pub publisher: Publisher<Role>,
    handles: BTreeMap<u64, Handle>,
}

impl Default for Zone {
    fn default() -> Self {
        Self { publisher: Publisher::new(CATALOG.clone()), handles: BTreeMap::new() }
    }
}

impl Zone {
    fn put<K: Kind>(&mut self, tick_index: u64, serial: u64, state: &K) {
        let words = state.words();
        let layout = &CATALOG[K::ID];
        let progress = [1, tick_index as u32 / 4];
        if let Some(handle) = self.handles.get(&serial) {
            self.publisher.update(*handle, layout.mask(|_| true), progress, |part, into| {
                into.copy_from_slice(&words[layout.parts()[part].words.clone()]);
            });
            return;
        }
        let generation = Generation(tick_index);
        let space = SpaceId::OPEN;
        let identity = Identity { id: id(serial), kind: K::ID, generation, space, seed: serial, claim: 0 };
        let handle = self.publisher.insert(identity, &words, Some(progress));
        self.publisher.set_controller(handle, layout.read::<Controller>(&words).and_then(|it| it.0));
        self.handles.insert(serial, handle);
    }

    /// Updates the entities for this tick of the scene, counted from 0.
    pub fn act(&mut self, tick_index: u64) {
        let rng = &mut Rng::new(tick_index);
        let at = |speed: f64| Position::new(speed * (tick_index as f64 - 4.0), 0.0, 3.0);
        let motion =
            |speed| Motion { position: at(speed), yaw: Angle(tick_index as f32), ..Motion::default() };
        let mut avatar = Walker { motion: motion(0.5), ..Walker::default() };
        avatar.stunned = (tick_index % 5 == 2).then_some(Stunned);
        avatar.sight.set_relevant(id(5), (3..7).contains(&tick_index)).unwrap();
        avatar.sight.set_camera((tick_index > 13).then_some(DVec3::X));
        self.put(tick_index, 1, &avatar);
        if tick_index == 9 {
            self.publisher.remove(self.handles.remove(&2).unwrap(), Removal::HandedOff);
        } else {
            self.put(tick_index, 2, &Walker { motion: motion(-14.0), ..Walker::default() });
        }
        let flight = Flight { position: at(1.0), rotation: rotation(rng) };
        self.put(tick_index, 3, &Drone(Controller((tick_index < 12).then_some(id(1))), flight, None));
        match tick_index {
            ..7 => self.put(
                tick_index,
                4,
                &Rider(motion(1.0), Attachment { parent: Some(id(3)), offset: Vec3::Y }),
            ),
            7 => self.publisher.remove(self.handles.remove(&4).unwrap(), Removal::Despawned),
            _ => {}
        }
        if tick_index.is_multiple_of(10) {
            let integers = Integers::any(rng);
            let floats = Floats::any(rng);
            self.put(
                tick_index,
                5,
                &Everything(flight, integers, floats, Containers::any(rng, 140), Fuse::default()),
            );
        }
    }
}

/// A subscriber that asks for the cells of the scene.
pub fn subscriber(role: Role) -> Subscriber {
    let mut feeds = Subscriber::new(CATALOG.clone(), role);
    for cell in Cell::default().around(1) {
        feeds.want_cell(cell, true);
    }
    feeds.want_avatar(id(1), role == Role::Client);
    feeds.connect(ZONE, false);
    feeds
}

/// A gateway's part, with an honest client that loses nothing.
pub struct Gateway {
    pub feeds: Subscriber,
    pub encoder: Encoder,
    /// When the last tick was built.
    pub now: Time,
    viewer: Viewer,
    view: Decoder,
}

impl Default for Gateway {
    fn default() -> Self {
        Self {
            feeds: subscriber(Role::Client),
            encoder: Encoder::new(CATALOG.clone()),
            now: Time::ZERO,
            viewer: Viewer::new(id(1)),
            view: Decoder::new(CATALOG.clone(), START),
        }
    }
}

impl Gateway {
    /// Builds `tick`, for `other` too. The honest client must decode its packets to exactly what the table has.
    pub fn build(&mut self, tick: Tick, other: Option<&mut Viewer>) -> Vec<(Route, Bytes)> {
        let mut packets = Vec::new();
        let viewers =
            other.map(|other| (false, other, LINK)).into_iter().chain([(true, &mut self.viewer, LINK)]);
        self.now = worldmesh_model::clock::start_of(tick, CATALOG.settings().tick_rate);
        self.encoder.build(self.now, tick, &self.feeds, viewers, |is_honest, route, packet| {
            if is_honest {
                packets.push((route, Bytes::copy_from_slice(packet)));
            }
        });
        self.feeds.follow_for_clients(&self.encoder.take_follow_changes());
        let table = self.feeds.table();
        for (route, packet) in &packets {
            let check = |change: Change<'_>| {
                let (Change::Entered(seen) | Change::Changed(seen)) = change else { return };
                let row = match seen.controlled() {
                    Some(_) => table.get_autonomous(seen.id()),
                    None => table.get(seen.id()),
                };
                assert_eq!(Some(seen.lanes()), row.map(|row| &row.lanes[..]));
            };
            assert_eq!(self.view.receive(*route, packet, check), Ok(true));
        }
        self.encoder.acknowledge(self.now, &mut self.viewer, self.view.ack());
        packets
    }

    /// Lets the clients go, after which no sample may be held.
    pub fn close(mut self, tick: Tick, other: Option<Viewer>) {
        if let Some(other) = other {
            self.encoder.close(other);
        }
        self.encoder.close(self.viewer);
        self.encoder.build(self.now, tick, &self.feeds, [], |(), _, _| {});
        assert_eq!(self.encoder.stats().samples, 0);
    }
}

/// What passed in one tick.
pub struct SceneTick {
    pub requests: Vec<Bytes>,
    pub gateway_batch: Batch,
    /// For another zone.
    pub mirror_batch: Batch,
    pub packets: Vec<(Route, Bytes)>,
    /// The client's, after those packets.
    pub ack: Ack,
}

pub static SCENE: LazyLock<Vec<SceneTick>> = LazyLock::new(|| {
    let mut zone = Zone::default();
    let mut gateway = Gateway::default();
    let mut mirrors = subscriber(Role::Server);
    let play_tick = |tick_index| {
        let tick = START + 1 + tick_index;
        let mut requests = Vec::new();
        let mut batches = Vec::new();
        for (role, feeds) in [(Role::Client, &mut gateway.feeds), (Role::Server, &mut mirrors)] {
            feeds.want_cell(Cell { x: -1, ..Cell::default() }, tick_index != 6);
            feeds.poll_requests(|_, request| {
                zone.publisher.request(role, role, &request).unwrap();
                requests.push(request.encode());
            });
        }
        zone.act(tick_index);
        zone.publisher.publish(tick, |_, batch| batches.push(batch));
        for (feeds, batch) in [&mut gateway.feeds, &mut mirrors].into_iter().zip(&batches) {
            feeds.receive(ZONE, batch.clone(), true).unwrap();
            assert_eq!(feeds.advance(tick), []);
        }
        if tick_index == 5 {
            let sparked = worldmesh_model::to_words(&Sparked(Some(id(2)), Angle(1.0)));
            gateway.viewer.queue_unreliable_event(CATALOG.write_event(Sparked::ID, &sparked).unwrap().into());
        }
        let [gateway_batch, mirror_batch] = batches.try_into().expect("there is a batch for each feed");
        SceneTick {
            requests,
            gateway_batch,
            mirror_batch,
            packets: gateway.build(tick, None),
            ack: gateway.view.ack().clone(),
        }
    };
    (0..TICKS).map(play_tick).collect()
});
