//! Three zones, one subscriber, and clients behind it, joined in memory.
//!
//! Every step checks what must always hold: each row of the table and each sample at a client is exactly
//! the entity's state at its tick and never older than before, everything decodes, and datagrams fit.

mod client;
mod history;
mod kinds;
mod network_model;
mod seeds;

pub use client::{Path, Tally};
pub use kinds::*;
pub use network_model::{Measured, Network, NetworkModel};
pub use seeds::{for_seeds, pick, somewhere};

use client::Client;
use history::{Exactness, History};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use std::sync::Arc;
use worldmesh_model::prelude::*;
use worldmesh_model::{Catalog, Cell, Generation, Point, Role, SpaceId, ZoneId, distance_squared, point_of};
use worldmesh_replication::feed::{Batch, Handle, Identity, Publisher, Removal, Request, Subscriber};
use worldmesh_replication::snapshot::Encoder;

pub const A: usize = 0;
pub const B: usize = 1;
pub const C: usize = 2;
/// How long removals are remembered and frozen rows are kept: 5 s.
pub const MEMORY_TICKS: u64 = 150;
/// In the cell [`HOME`].
pub const HERE: [f64; 3] = [10.0, 0.0, 10.0];
/// In the cell [`NEXT`], and within sight of [`HERE`].
pub const NEXT_DOOR: [f64; 3] = [70.0, 0.0, 10.0];
pub const FAR_AWAY: [f64; 3] = [5000.0, 0.0, 10.0];
pub const HOME: Cell = Cell { space: SpaceId::OPEN, x: 0, z: 0 };
pub const NEXT: Cell = Cell { space: SpaceId::OPEN, x: 1, z: 0 };
const PROGRESS: [u32; 2] = [1, 7];

pub fn zone_id(zone: usize) -> ZoneId {
    ZoneId(zone as u32 + 1)
}

pub struct Zone {
    pub publisher: Publisher<()>,
    /// While set, batches wait in `batches`.
    pub stalled: bool,
    /// While set, requests wait.
    pub ignores_requests: bool,
    pub batches: VecDeque<Batch>,
    /// The bytes of records that it has published.
    pub bytes: usize,
    requests: VecDeque<Request>,
}

struct Entity {
    identity: Identity,
    zone: usize,
    /// `None` from a handoff until the end of that tick.
    handle: Option<Handle>,
    words: Vec<u64>,
    avatar: bool,
}

pub fn time_of(tick: Tick) -> worldmesh_model::Time {
    worldmesh_model::clock::start_of(tick, 30)
}

fn counted(allocations: &mut u64, work: impl FnOnce()) {
    *allocations += allocation_counter::measure(work).count_total;
}

pub struct Rig {
    pub catalog: Arc<Catalog>,
    /// The tick that writes take effect in, and that the next step ends.
    pub tick: Tick,
    pub zones: [Zone; 3],
    pub feeds: Subscriber,
    pub encoder: Encoder,
    pub clients: Vec<Client>,
    /// Seeds the networks of the clients that join.
    pub rng: Rng,
    /// What the publishers, the subscriber and the encoder have allocated on this thread.
    pub allocations: u64,
    role: Role,
    everywhere: bool,
    entities: BTreeMap<EntityId, Entity>,
    spawned: u64,
    history: History,
    exactness: Exactness,
}

impl Rig {
    /// A gateway that is fed every cell.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        Self::build(adjust, Role::Client, true)
    }

    /// A subscriber that is fed the cells it names, at first `cells`.
    pub fn watching(role: Role, cells: &[Cell]) -> Self {
        let mut rig = Self::build(|_| {}, role, false);
        for cell in cells.iter() {
            rig.feeds.want_cell(*cell, true);
        }
        rig.step();
        rig
    }

    fn build(adjust: impl FnOnce(&mut Settings), role: Role, everywhere: bool) -> Self {
        let schema = Schema::of(|schema| {
            schema.kind::<Unit>();
            schema.kind::<Gadget>();
            schema.kind::<Boss>();
            adjust(schema.settings());
        });
        let catalog = Arc::new(Catalog::new(schema).unwrap());
        let zones = [A, B, C].map(|_| Zone {
            publisher: Publisher::new(catalog.clone()),
            stalled: false,
            ignores_requests: false,
            batches: VecDeque::new(),
            bytes: 0,
            requests: VecDeque::new(),
        });
        let feeds = Subscriber::new(catalog.clone(), role);
        let encoder = Encoder::new(catalog.clone());

        let tick = Tick(1);
        let rng = Rng::new(0);
        let mut rig = Self {
            catalog,
            tick,
            zones,
            feeds,
            encoder,
            clients: Vec::new(),
            rng,
            allocations: 0,
            role,
            everywhere,
            entities: BTreeMap::new(),
            spawned: 0,
            history: History::default(),
            exactness: Exactness::default(),
        };
        for zone in [A, B, C] {
            rig.connect(zone);
        }
        rig
    }

    /// Opens a new link to `zone`.
    pub fn connect(&mut self, zone: usize) {
        self.disconnect(zone);
        self.feeds.connect(zone_id(zone), self.everywhere);
    }

    pub fn disconnect(&mut self, zone: usize) {
        self.feeds.disconnect(zone_id(zone));
        let zone = &mut self.zones[zone];
        zone.publisher.close(());
        zone.batches.clear();
        zone.requests.clear();
    }

    /// Spawns a unit in zone A.
    pub fn spawn(&mut self, position: [f64; 3]) -> EntityId {
        self.spawn_in(A, SpaceId::OPEN, &Unit::at(position), false)
    }

    pub fn spawn_in<K: Kind>(&mut self, zone: usize, space: SpaceId, state: &K, avatar: bool) -> EntityId {
        self.spawned += 1;
        let id = EntityId::new(zone_id(zone), self.spawned);
        let identity =
            Identity { id, kind: K::ID, generation: Generation(0), space, seed: id.to_bits(), claim: 0 };
        self.entities.insert(id, Entity { identity, zone, handle: None, words: state.words(), avatar });
        self.insert(id);
        id
    }

    /// Spawns an avatar in zone A, and adds its client.
    pub fn join(&mut self, position: [f64; 3]) -> EntityId {
        let avatar = self.spawn_in(A, SpaceId::OPEN, &Unit::at(position), true);
        self.control(avatar);
        avatar
    }

    pub fn control(&mut self, avatar: EntityId) {
        self.feeds.want_avatar(avatar, true);
        self.clients.push(Client::new(self.catalog.clone(), avatar, self.tick, Rng::new(self.rng.bits())));
    }

    /// The first client.
    pub fn client(&mut self) -> &mut Client {
        &mut self.clients[0]
    }

    pub fn move_to(&mut self, id: EntityId, position: [f64; 3]) {
        self.set(id, Body::at(position));
    }

    /// Writes one component. An entity takes one write a tick.
    pub fn set<T: Component>(&mut self, id: EntityId, component: T) {
        let entity = self.entities.get_mut(&id).unwrap();
        let layout = &self.catalog[entity.identity.kind];
        let part = layout.part(T::ID).unwrap();
        component.write(&mut entity.words[layout.parts()[part].words.clone()]);
        self.update(id, 1 << part);
    }

    /// Writes every component.
    pub fn replace(&mut self, id: EntityId, state: &impl Kind) {
        let entity = self.entities.get_mut(&id).unwrap();
        entity.words = state.words();
        let parts = self.catalog[entity.identity.kind].parts().len();
        self.update(id, (1 << parts) - 1);
    }

    pub fn despawn(&mut self, id: EntityId) {
        let entity = self.entities.remove(&id).unwrap();
        self.zones[entity.zone].publisher.remove(entity.handle.unwrap(), Removal::Despawned);
        self.history.record(id, self.tick, None);
    }

    /// Zone `to` runs the entity from the next tick.
    pub fn hand_off(&mut self, id: EntityId, to: usize) {
        let entity = self.entities.get_mut(&id).unwrap();
        self.zones[entity.zone].publisher.remove(entity.handle.take().unwrap(), Removal::HandedOff);
        entity.zone = to;
        entity.identity.generation = entity.identity.generation.handed_off();
    }

    /// Hands the entity off to the same point of another space.
    pub fn travel(&mut self, id: EntityId, to: usize, space: SpaceId) {
        self.hand_off(id, to);
        self.entities.get_mut(&id).unwrap().identity.space = space;
    }

    fn insert(&mut self, id: EntityId) {
        let entity = self.entities.get_mut(&id).unwrap();
        let publisher = &mut self.zones[entity.zone].publisher;
        entity.handle =
            Some(publisher.insert(entity.identity, &entity.words, entity.avatar.then_some(PROGRESS)));
        self.record(id);
    }

    fn update(&mut self, id: EntityId, parts: u64) {
        let entity = &self.entities[&id];
        let layout = &self.catalog[entity.identity.kind];
        counted(&mut self.allocations, || {
            self.zones[entity.zone].publisher.update(
                entity.handle.unwrap(),
                parts,
                PROGRESS,
                |part, words| {
                    words.copy_from_slice(&entity.words[layout.parts()[part].words.clone()]);
                },
            );
        });
        self.record(id);
    }

    fn record(&mut self, id: EntityId) {
        let Entity { identity, words, .. } = &self.entities[&id];
        let layout = &self.catalog[identity.kind];
        layout.check(words).unwrap();
        let [client, mut own, mut server] = Role::ALL.map(|role| layout.pack(role, words));
        *own.last_chunk_mut().unwrap() = PROGRESS;
        *server.last_chunk_mut().unwrap() = [identity.seed as u32, (identity.seed >> 32) as u32];
        self.history.record(id, self.tick, Some([client, own, server]));
    }

    /// Each step does this just before publishing. Call it to have requests arrive ahead of the tick's writes.
    pub fn send_requests(&mut self) {
        self.feeds.poll_requests(|zone, request| {
            self.zones[zone.0 as usize - 1].requests.push_back(Request::decode(&request.encode()).unwrap());
        });
        for zone in self.zones.iter_mut().filter(|zone| !zone.ignores_requests) {
            for request in zone.requests.drain(..) {
                zone.publisher.request((), self.role, &request).unwrap();
            }
        }
    }

    /// Ends the tick in the zones, and delivers what is not stalled.
    pub fn publish(&mut self) {
        self.send_requests();
        for (index, zone) in self.zones.iter_mut().enumerate() {
            counted(&mut self.allocations, || {
                zone.publisher.publish(self.tick, |(), batch| {
                    zone.bytes += batch.records.len();
                    zone.batches.push_back(batch);
                });
            });
            while let Some(batch) = zone.batches.pop_front_if(|_| !zone.stalled) {
                let on_time = batch.tick == self.tick;
                self.feeds.receive(zone_id(index), batch, on_time).unwrap();
            }
        }
    }

    /// Ends a published tick at the gateway and the clients, and starts the next.
    pub fn advance(&mut self) {
        counted(&mut self.allocations, || assert_eq!(self.feeds.advance(self.tick), []));
        let table = self.feeds.table();
        for row in self.history.ids().flat_map(|id| [table.get(id), table.get_autonomous(id)]).flatten() {
            self.exactness.check(&self.history, row.id, row.role, self.feeds.as_of(row), &row.lanes);
        }
        for client in &mut self.clients {
            client.acknowledge(self.tick, &mut self.encoder);
        }
        let mut sent = vec![Vec::new(); self.clients.len()];
        let viewers =
            self.clients.iter_mut().zip(0..).map(|(client, at)| (at, &mut client.viewer, client.link));
        counted(&mut self.allocations, || {
            self.encoder.build(
                time_of(self.tick),
                self.tick,
                &self.feeds,
                viewers,
                |at: usize, route, packet| sent[at].push((route, bytes::Bytes::copy_from_slice(packet))),
            );
            self.feeds.follow_for_clients(&self.encoder.take_follow_changes());
        });
        for (client, sent) in self.clients.iter_mut().zip(sent) {
            client.step(self.tick, sent, &self.history);
        }
        self.tick = self.tick + 1;
        let in_transit = self.entities.iter().filter(|(_, entity)| entity.handle.is_none());
        let in_transit: Vec<_> = in_transit.map(|(id, _)| *id).collect();
        for id in in_transit {
            self.insert(id);
        }
    }

    pub fn step(&mut self) {
        self.publish();
        self.advance();
    }

    pub fn run(&mut self, ticks: u64) {
        for _ in 0..ticks {
            self.step();
        }
    }

    pub fn alive(&self) -> Vec<EntityId> {
        self.entities.keys().copied().collect()
    }

    pub fn zone_of(&self, id: EntityId) -> usize {
        self.entities[&id].zone
    }

    pub fn place_of(&self, id: EntityId) -> (SpaceId, Point) {
        (self.entities[&id].identity.space, point_of(self.lanes(id, Role::Client)))
    }

    /// A living entity's true state.
    pub fn lanes(&self, id: EntityId, role: Role) -> &[u32] {
        self.history.lanes(id, role, self.tick).unwrap()
    }

    /// By brute force, the entities in the space of `centre` and at most `radius_m` from it.
    pub fn within(&self, centre: EntityId, radius_m: f64) -> BTreeSet<EntityId> {
        let (space, centre) = self.place_of(centre);
        let radius = self.catalog.grid().steps(radius_m) as u64;
        let reached = |(other, point)| {
            other == space && (radius_m.is_infinite() || distance_squared(point, centre) <= radius * radius)
        };
        self.alive().into_iter().filter(|id| reached(self.place_of(*id))).collect()
    }

    /// Whether the table has a public row for `id`.
    pub fn has(&self, id: EntityId) -> bool {
        self.feeds.table().get(id).is_some()
    }

    /// Whether the table has the present state of `id`.
    pub fn is_current(&self, id: EntityId) -> bool {
        self.feeds.table().get(id).is_some_and(|row| *row.lanes == *self.lanes(id, self.role))
    }

    /// A client holds all that is within its radius, nothing beyond the margin, and only present states.
    pub fn assert_converged(&self, client: usize) {
        let client = &self.clients[client];
        let settings = self.catalog.settings();
        let radius_m =
            Some(settings.interest_radius_m).filter(|radius| *radius > 0.0).unwrap_or(f64::INFINITY);
        let [inner, outer] =
            [0.0, settings.interest_margin_m].map(|by| self.within(client.avatar, radius_m + by));
        assert_eq!(inner.difference(&client.view).next(), None, "an entity is missing");
        assert_eq!(client.view.difference(&outer).next(), None, "an entity should have left");
        for seen in client.decoder.entities() {
            assert_eq!(seen.lanes(), self.lanes(seen.id(), seen.role()), "{:?} is stale", seen.id());
        }
    }

    /// Closes every client, after which the encoder must hold nothing.
    pub fn assert_closes_cleanly(&mut self) {
        for client in self.clients.drain(..) {
            self.encoder.close(client.viewer);
        }
        self.step();
        assert_eq!(self.encoder.stats().samples, 0);
    }
}
