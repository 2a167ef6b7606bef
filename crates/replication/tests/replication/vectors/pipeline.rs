//! One zone and one gateway with one client, for a game of any schema: the real path from state to packets.

use std::collections::{BTreeMap, VecDeque};

use std::sync::Arc;
use worldmesh_model::Time;
use worldmesh_model::prelude::*;
use worldmesh_model::{CLAIM_LANE, Catalog, Generation, Point, Role, SpaceId, ZoneId};
use worldmesh_replication::feed::{Batch, Handle, Identity, Publisher, Removal, Subscriber};
use worldmesh_replication::snapshot::{Ack, Encoder, Link, Route, Viewer};

const ZONE: ZoneId = ZoneId(1);

pub struct Pipeline {
    pub catalog: Arc<Catalog>,
    pub tick: Tick,
    pub viewer: Viewer,
    pub link: Link,
    /// The trailer of every Autonomous view.
    pub progress: [u32; 2],
    /// By how many ticks the zone's feed is held up, so that states are older than their packets.
    pub lag: usize,
    batches: VecDeque<Batch>,
    publisher: Publisher<()>,
    feeds: Subscriber,
    encoder: Encoder,
    entities: BTreeMap<EntityId, (Handle, Identity, Vec<u64>)>,
    extrapolations: BTreeMap<EntityId, Point>,
}

impl Pipeline {
    pub fn new(schema: Schema, tick: Tick, avatar: EntityId) -> Self {
        let catalog = Arc::new(Catalog::new(schema).unwrap());
        let mut feeds = Subscriber::new(catalog.clone(), Role::Client);
        feeds.connect(ZONE, true);
        feeds.want_avatar(avatar, true);
        Self {
            tick,
            viewer: Viewer::new(avatar),
            link: Link { max_datagram: 1200, bytes: usize::MAX },
            progress: [1, 0],
            lag: 0,
            batches: VecDeque::new(),
            publisher: Publisher::new(catalog.clone()),
            feeds,
            encoder: Encoder::new(catalog.clone()).following_links(false),
            entities: BTreeMap::new(),
            extrapolations: BTreeMap::new(),
            catalog,
        }
    }

    pub fn spawn<K: Kind>(&mut self, id: EntityId, space: SpaceId, state: &K, claim: u16) {
        let identity = Identity { id, kind: K::ID, generation: Generation(0), space, seed: 0, claim };
        let words = state.words();
        self.catalog[K::ID].check(&words).unwrap();
        let handle = self.publisher.insert(identity, &words, Some(self.progress));
        self.entities.insert(id, (handle, identity, words));
    }

    /// An entity takes one write a tick.
    pub fn write<K: Kind>(&mut self, id: EntityId, state: &K) {
        let (handle, _, words) = self.entities.get_mut(&id).unwrap();
        let layout = &self.catalog[K::ID];
        *words = state.words();
        layout.check(words).unwrap();
        self.publisher.update(*handle, layout.mask(|_| true), self.progress, |part, into| {
            into.copy_from_slice(&words[layout.parts()[part].words.clone()]);
        });
        self.publisher.set_controller(*handle, layout.read::<Controller>(words).and_then(|it| it.0));
    }

    /// It takes effect with the entity's next write.
    pub fn extrapolate(&mut self, id: EntityId, way: Point) {
        self.publisher.set_extrapolation(self.entities[&id].0, way);
        self.extrapolations.insert(id, way);
    }

    /// It must be written next, at the origin.
    pub fn travel(&mut self, id: EntityId, space: SpaceId) {
        let (handle, identity, _) = self.entities.get_mut(&id).unwrap();
        *identity = self.publisher.travel(*handle, space, [0; 3]);
    }

    pub fn despawn(&mut self, id: EntityId) {
        self.publisher.remove(self.entities.remove(&id).unwrap().0, Removal::Despawned);
    }

    /// The lanes that a client should have of an entity, from the zone's own state.
    pub fn truth(&self, id: EntityId, role: Role) -> Vec<u32> {
        let (_, identity, words) = &self.entities[&id];
        let layout = &self.catalog[identity.kind];
        let mut lanes = layout.pack(role, words);
        lanes[layout.view(role).private()].fill(0);
        lanes[CLAIM_LANE] = identity.claim.into();
        layout
            .view(role)
            .set_extrapolation(&mut lanes, self.extrapolations.get(&id).copied().unwrap_or_default());
        if role == Role::Autonomous {
            *lanes.last_chunk_mut().unwrap() = self.progress;
        }
        lanes
    }

    pub fn acknowledge(&mut self, ack: &Ack) {
        self.encoder.acknowledge(Time::ZERO, &mut self.viewer, ack);
    }

    /// Ends the tick, and gives its packets.
    pub fn step(&mut self) -> Vec<(Route, Vec<u8>)> {
        let Self { publisher, feeds, encoder, batches, .. } = self;
        feeds.poll_requests(|_, request| publisher.request((), Role::Client, &request).unwrap());
        publisher.publish(self.tick, |(), batch| batches.push_back(batch));
        for batch in batches.drain(..batches.len().saturating_sub(self.lag)) {
            let on_time = batch.tick == self.tick;
            feeds.receive(ZONE, batch, on_time).unwrap();
        }
        assert_eq!(feeds.advance(self.tick), []);
        let mut packets = Vec::new();
        let viewer = [((), &mut self.viewer, self.link)];
        encoder.build(Time::ZERO, self.tick, feeds, viewer, |(), route, packet| {
            packets.push((route, packet.to_vec()))
        });
        feeds.follow_for_clients(&encoder.take_follow_changes());
        self.tick = self.tick + 1;
        packets
    }
}
