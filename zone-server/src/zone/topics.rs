//! Events for topics. Every zone is sent each one, numbered by its sender, and offers it to its own avatars.
//!
//! An avatar can be handed off between the moments at which two zones get one. So it takes along how far its zone had
//! come with each sender's, and its next zone skips what it has had and makes up for what it has not.
//! A zone whose link is down or not yet up gets them late, and one that has only just become known gets those that are
//! kept.

use super::peers::Peers;
use crate::convert::wire::{decode_envelope, encode_envelope};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use worldmesh_game::{Entity, Envelope, TopicCursor, World};
use worldmesh_model::{EntityId, Settings, Tick, Topic, Topics, ZoneId};
use worldmesh_proto::zone::v1::{Broadcast, transfer};
use worldmesh_store::Membership;

/// How long a broadcast is kept for avatars that come here from a zone that has not had it.
const KEEP_S: f64 = 60.0;
/// The most that are waiting, and the most that are kept.
pub(super) const MAX_BROADCASTS: usize = 1 << 16;

#[derive(Debug)]
struct Received {
    from: TopicCursor,
    topic: Topic,
    envelope: Envelope,
}

impl Received {
    fn encode(&self) -> transfer::Body {
        let envelope = Some(encode_envelope(self.envelope.clone()));
        transfer::Body::Broadcast(Broadcast { number: self.from.number, topic: self.topic.0, envelope })
    }

    fn is_new_to(&self, cursors: &[TopicCursor]) -> bool {
        !cursors.iter().any(|cursor| cursor.zone == self.from.zone && cursor.number >= self.from.number)
    }
}

/// A cursor must outlast every copy of its broadcast, which a live sender keeps until a broken link is mended.
fn is_needed(cursor: &TopicCursor, membership: &Membership, forgotten_before: Tick) -> bool {
    cursor.tick >= forgotten_before || !membership.is_dead(cursor.zone)
}

fn topics_of(world: &World, entity: &Entity) -> Vec<Topic> {
    world.entities().component::<Topics>(entity).map_or(Vec::new(), |topics| topics.iter().collect())
}

#[derive(Debug)]
pub(super) struct Broadcasts {
    zone: ZoneId,
    keep_ticks: u64,
    sent: u64,
    waiting: Vec<Received>,
    /// By sender, each in order.
    offered: BTreeMap<ZoneId, VecDeque<Received>>,
    /// By sender, the last that was offered.
    cursors: BTreeMap<ZoneId, TopicCursor>,
    dropped: u64,
}

impl Broadcasts {
    pub(super) fn new(zone: ZoneId, settings: &Settings) -> Self {
        Self {
            zone,
            keep_ticks: settings.ticks(KEEP_S),
            sent: 0,
            waiting: Vec::new(),
            offered: BTreeMap::new(),
            cursors: BTreeMap::new(),
            dropped: 0,
        }
    }

    /// The longer of its two queues.
    pub(super) fn backlog(&self) -> usize {
        self.waiting.len().max(self.offered.values().map(VecDeque::len).sum())
    }

    /// How many have ever been dropped for want of room.
    pub(super) fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Sends what this zone's entities have published to every zone, this one included.
    pub(super) fn send(&mut self, published: Vec<(Topic, Envelope)>, peers: &mut Peers) {
        for (topic, envelope) in published {
            self.sent += 1;
            let from = TopicCursor { zone: self.zone, number: self.sent, tick: envelope.tick };
            let broadcast = Received { from, topic, envelope };
            for zone in peers.zones() {
                self.dropped += u64::from(!peers.try_transfer(zone, broadcast.encode()));
            }
            self.queue(broadcast);
        }
    }

    /// Sends a new peer what this zone published before it knew of it. Avatars may have reached it by way of others.
    pub(super) fn repeat_to(&mut self, zone: ZoneId, peers: &mut Peers) {
        let kept = self.offered.get(&self.zone).into_iter().flatten().chain(&self.waiting);
        for broadcast in kept.filter(|it| it.from.zone == self.zone) {
            self.dropped += u64::from(!peers.try_transfer(zone, broadcast.encode()));
        }
    }

    pub(super) fn receive(&mut self, zone: ZoneId, Broadcast { number, topic, envelope }: Broadcast) {
        match envelope.map(decode_envelope) {
            Some(envelope) => {
                let from = TopicCursor { zone, number, tick: envelope.tick };
                self.queue(Received { from, topic: Topic(topic), envelope });
            }
            None => self.dropped += 1,
        }
    }

    fn queue(&mut self, broadcast: Received) {
        if self.waiting.len() < MAX_BROADCASTS {
            self.waiting.push(broadcast);
        } else {
            self.dropped += 1;
        }
    }

    /// Offers what was sent before `tick`, in the order of messages.
    pub(super) fn deliver(&mut self, world: &mut World, membership: &Membership, tick: Tick) {
        let mut due: Vec<_> = self.waiting.extract_if(.., |received| received.from.tick < tick).collect();
        self.cursors.extend(due.iter().map(|received| (received.from.zone, received.from)));
        if !due.is_empty() {
            due.sort_by_key(|received| received.envelope.delivery_key());
            offer(world, &due);
        }
        due.sort_by_key(|received| received.from.number);
        for received in due {
            self.offered.entry(received.from.zone).or_default().push_back(received);
        }
        let share = MAX_BROADCASTS / self.offered.len().max(1);
        self.offered.retain(|_, kept| {
            kept.drain(..kept.len().saturating_sub(share));
            while kept.pop_front_if(|oldest| oldest.from.tick + self.keep_ticks < tick).is_some() {}
            !kept.is_empty()
        });
        self.cursors.retain(|_, cursor| is_needed(cursor, membership, tick - 2 * self.keep_ticks));
    }

    /// Gives an avatar that has just been adopted what its last zone had not had.
    pub(super) fn catch_up(&mut self, id: EntityId, world: &mut World) {
        let Some(entity) = world.entities().get(id) else { return };
        let Some(avatar) = entity.avatar() else { return };
        let topics = topics_of(world, entity);
        let mut missed = Vec::new();
        for (sender, latest) in &self.cursors {
            let had = avatar
                .topic_cursors()
                .iter()
                .find(|cursor| cursor.zone == *sender)
                .map(|cursor| cursor.number);
            let kept = self.offered.get(sender);
            let oldest =
                kept.and_then(VecDeque::front).map_or(latest.number + 1, |oldest| oldest.from.number);
            if !topics.is_empty() {
                self.dropped += had.map_or(0, |had| oldest.saturating_sub(had + 1));
            }
            if let Some(kept) = kept {
                let first = kept.partition_point(|it| Some(it.from.number) <= had);
                missed.extend(
                    kept.range(first..).filter(|it| topics.contains(&it.topic)).map(|it| &it.envelope),
                );
            }
        }
        missed.sort_by_key(|envelope| envelope.delivery_key());
        for envelope in missed {
            world.deliver_event(id, envelope);
        }
    }

    /// Brings the cursors of an avatar that leaves in `tick` up to this zone's.
    pub(super) fn advance_cursors(
        &self,
        cursors: &mut Vec<TopicCursor>,
        membership: &Membership,
        tick: Tick,
    ) {
        cursors.extend(self.cursors.values());
        cursors.retain(|cursor| is_needed(cursor, membership, tick - 2 * self.keep_ticks));
        cursors.sort_unstable_by_key(|cursor| (cursor.zone, !cursor.number));
        cursors.dedup_by_key(|cursor| cursor.zone);
    }
}

/// Gives each broadcast to the avatars that listen to its topic, unless an earlier zone has.
fn offer(world: &mut World, due: &[Received]) {
    let mut listeners = FxHashMap::<Topic, Vec<EntityId>>::default();
    for entity in world.entities().avatars() {
        for topic in topics_of(world, entity) {
            listeners.entry(topic).or_default().push(entity.identity().id);
        }
    }
    for received in due {
        for id in listeners.get(&received.topic).into_iter().flatten() {
            let avatar = world.entities().get(*id).and_then(Entity::avatar);
            if avatar.is_some_and(|avatar| received.is_new_to(avatar.topic_cursors())) {
                world.deliver_event(*id, &received.envelope);
            }
        }
    }
}
