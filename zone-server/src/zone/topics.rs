//! Events for topics. Every zone is sent each one, numbered by its sender, and offers it to its own avatars.
//!
//! An avatar can be handed off between the moments at which two zones get one. So it takes along how far its zone had
//! come with each sender's, and its next zone skips what it has had and makes up for what it has not.
//! A zone whose link is down or not yet up gets them late, and one that has only just become known gets those that are
//! kept.

use super::running::Running;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use worldmesh_model::{EntityId, Tick, Topic, ZoneId};
use worldmesh_proto::zone::v1::{Broadcast, Envelope, TopicCursor, transfer};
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
    fn is_news(&self, cursors: &[TopicCursor]) -> bool {
        !cursors.iter().any(|cursor| cursor.zone == self.from.zone && cursor.number >= self.from.number)
    }
}

/// A cursor must outlast every copy of its broadcast, which a live sender keeps until a broken link is mended.
fn is_needed(cursor: &TopicCursor, membership: &Membership, forgotten_before: Tick) -> bool {
    cursor.tick >= forgotten_before.0 || !membership.is_dead(ZoneId(cursor.zone))
}

#[derive(Debug, Default)]
pub(super) struct Broadcasts {
    sent: u64,
    waiting: Vec<Received>,
    /// By sender, each in order.
    offered: BTreeMap<u32, VecDeque<Received>>,
    /// By sender, the last that was offered.
    cursors: BTreeMap<u32, TopicCursor>,
}

impl Broadcasts {
    /// The longer of its two queues.
    pub(super) fn backlog(&self) -> usize {
        self.waiting.len().max(self.offered.values().map(VecDeque::len).sum())
    }
}

impl Running {
    pub(super) fn send_broadcasts(&mut self) {
        for (topic, envelope) in std::mem::take(&mut self.world.effects.published) {
            self.broadcasts.sent += 1;
            let broadcast =
                Broadcast { number: self.broadcasts.sent, topic: topic.0, envelope: Some(envelope) };
            for zone in self.peers.zones() {
                self.send_broadcast(zone, broadcast.clone());
            }
            self.take_broadcast(self.id, broadcast);
        }
    }

    fn send_broadcast(&mut self, zone: ZoneId, broadcast: Broadcast) {
        if self.peers.has_room(zone) {
            self.peers.transfer(zone, transfer::Body::Broadcast(broadcast));
        } else {
            self.post.overflowed += 1;
        }
    }

    /// Sends a new peer what this zone published before it knew of it. Avatars may have reached it by way of others.
    pub(super) fn repeat_broadcasts_to(&mut self, zone: ZoneId) {
        let Broadcasts { waiting, offered, .. } = &self.broadcasts;
        let kept = offered.get(&self.id.0).into_iter().flatten().chain(waiting);
        let own = kept.filter(|it| it.from.zone == self.id.0).map(|it| Broadcast {
            number: it.from.number,
            topic: it.topic.0,
            envelope: Some(it.envelope.clone()),
        });
        for broadcast in Vec::from_iter(own) {
            self.send_broadcast(zone, broadcast);
        }
    }

    pub(super) fn take_broadcast(&mut self, zone: ZoneId, Broadcast { number, topic, envelope }: Broadcast) {
        match envelope.filter(|_| self.broadcasts.waiting.len() < MAX_BROADCASTS) {
            Some(envelope) => {
                let from = TopicCursor { zone: zone.0, number, tick: envelope.tick };
                self.broadcasts.waiting.push(Received { from, topic: Topic(topic), envelope });
            }
            None => self.post.overflowed += 1,
        }
    }

    /// Offers what was sent before `tick`, in the order of messages.
    pub(super) fn deliver_broadcasts(&mut self, tick: Tick) {
        let (keep, Broadcasts { waiting, offered, cursors, .. }) =
            (self.rules.catalog().settings().ticks(KEEP_S), &mut self.broadcasts);
        let mut due: Vec<_> = waiting.extract_if(.., |received| received.from.tick < tick.0).collect();
        cursors.extend(due.iter().map(|received| (received.from.zone, received.from)));
        due.sort_by_key(|Received { envelope, .. }| (envelope.tick, envelope.sender_seed, envelope.ordinal));
        let mut listeners = FxHashMap::<Topic, Vec<EntityId>>::default();
        for id in self.world.avatars().take_while(|_| !due.is_empty()) {
            self.world.topics(id).into_iter().for_each(|topic| listeners.entry(topic).or_default().push(id));
        }
        for received in &due {
            for id in listeners.get(&received.topic).into_iter().flatten() {
                if self
                    .world
                    .get(*id)
                    .and_then(|it| it.avatar.as_ref())
                    .is_some_and(|it| received.is_news(&it.cursors))
                {
                    self.world.deliver_event(*id, &received.envelope);
                }
            }
        }
        due.sort_by_key(|received| received.from.number);
        for received in due {
            offered.entry(received.from.zone).or_default().push_back(received);
        }
        let share = MAX_BROADCASTS / offered.len().max(1);
        offered.retain(|_, kept| {
            kept.drain(..kept.len().saturating_sub(share));
            while kept.pop_front_if(|oldest| oldest.from.tick + keep < tick.0).is_some() {}
            !kept.is_empty()
        });
        cursors.retain(|_, cursor| is_needed(cursor, &self.membership, tick - 2 * keep));
    }

    /// Gives an avatar that has just been adopted what its last zone had not had.
    pub(super) fn make_up_broadcasts(&mut self, id: EntityId) {
        let Some(cursors) = self.world.get(id).and_then(|it| Some(&it.avatar.as_ref()?.cursors)) else {
            return;
        };
        let (topics, mut missed) = (self.world.topics(id), Vec::new());
        for (sender, latest) in &self.broadcasts.cursors {
            let had = cursors.iter().find(|cursor| cursor.zone == *sender).map(|cursor| cursor.number);
            let kept = self.broadcasts.offered.get(sender);
            let oldest =
                kept.and_then(VecDeque::front).map_or(latest.number + 1, |oldest| oldest.from.number);
            if !topics.is_empty() {
                self.post.overflowed += had.map_or(0, |had| oldest.saturating_sub(had + 1));
            }
            if let Some(kept) = kept {
                let first = kept.partition_point(|it| Some(it.from.number) <= had);
                missed.extend(
                    kept.range(first..).filter(|it| topics.contains(&it.topic)).map(|it| &it.envelope),
                );
            }
        }
        missed.sort_by_key(|envelope| (envelope.tick, envelope.sender_seed, envelope.ordinal));
        for envelope in missed {
            self.world.deliver_event(id, envelope);
        }
    }

    /// Brings the cursors of an avatar that leaves in `tick` up to this zone's.
    pub(super) fn advance_cursors(&self, cursors: &mut Vec<TopicCursor>, tick: Tick) {
        let keep = self.rules.catalog().settings().ticks(KEEP_S);
        cursors.extend(self.broadcasts.cursors.values());
        cursors.retain(|cursor| is_needed(cursor, &self.membership, tick - 2 * keep));
        cursors.sort_unstable_by_key(|cursor| (cursor.zone, !cursor.number));
        cursors.dedup_by_key(|cursor| cursor.zone);
    }
}
