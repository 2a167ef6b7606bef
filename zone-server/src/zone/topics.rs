//! Events for topics. Every zone is sent each one, numbered by its sender, and offers it to its own avatars.
//!
//! An avatar can be handed off between the moments at which two zones get one. So it takes along how far its zone had
//! come with each sender's, and its next zone skips what it has had and makes up for what it has not.

use super::running::Running;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use worldmesh_model::{EntityId, Tick, Topic, ZoneId};
use worldmesh_proto::zone::v1::{Broadcast, Cursor, Envelope, transfer};

/// How long a broadcast is kept for avatars that are on their way here.
const KEEP_S: f64 = 5.0;
/// The most that are waiting, and the most that are kept.
pub(super) const MAX_BROADCASTS: usize = 1 << 16;

#[derive(Debug)]
struct Received {
    from: Cursor,
    topic: Topic,
    envelope: Envelope,
}

impl Received {
    fn is_news(&self, cursors: &[Cursor]) -> bool {
        !cursors.iter().any(|cursor| cursor.zone == self.from.zone && cursor.number >= self.from.number)
    }
}

#[derive(Debug, Default)]
pub(super) struct Broadcasts {
    sent: u64,
    waiting: Vec<Received>,
    offered: VecDeque<Received>,
    /// By sender, the last that was offered.
    cursors: BTreeMap<u32, Cursor>,
}

impl Broadcasts {
    /// The longer of its two queues.
    pub(super) fn backlog(&self) -> usize {
        self.waiting.len().max(self.offered.len())
    }
}

impl Running {
    pub(super) fn send_broadcasts(&mut self) {
        for (topic, envelope) in std::mem::take(&mut self.world.effects.published) {
            self.broadcasts.sent += 1;
            let broadcast =
                Broadcast { number: self.broadcasts.sent, topic: topic.0, envelope: Some(envelope) };
            for zone in self.peers.zones() {
                match self.peers.has_room(zone) {
                    true => self.peers.transfer(zone, transfer::Body::Broadcast(broadcast.clone())),
                    false => self.post.overflowed += 1,
                }
            }
            self.take_broadcast(self.id, broadcast);
        }
    }

    pub(super) fn take_broadcast(&mut self, zone: ZoneId, Broadcast { number, topic, envelope }: Broadcast) {
        match envelope.filter(|_| self.broadcasts.waiting.len() < MAX_BROADCASTS) {
            Some(envelope) => {
                let from = Cursor { zone: zone.0, number, tick: envelope.tick };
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
        for received in due {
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
            offered.push_back(received);
        }
        offered.drain(..offered.len().saturating_sub(MAX_BROADCASTS));
        while offered.pop_front_if(|oldest| oldest.from.tick + keep < tick.0).is_some() {}
        // A cursor must outlast every zone's copy of its broadcast.
        cursors.retain(|_, cursor| cursor.tick + 2 * keep >= tick.0);
    }

    /// Gives an avatar that has just been adopted what its last zone had not had.
    pub(super) fn make_up_broadcasts(&mut self, id: EntityId) {
        let Some(cursors) = self.world.get(id).and_then(|it| Some(it.avatar.as_ref()?.cursors.clone()))
        else {
            return;
        };
        let topics = self.world.topics(id);
        let missed =
            self.broadcasts.offered.iter().filter(|it| topics.contains(&it.topic) && it.is_news(&cursors));
        missed.for_each(|received| self.world.deliver_event(id, &received.envelope));
    }

    /// Brings the cursors of an avatar that leaves in `tick` up to this zone's.
    pub(super) fn advance_cursors(&self, cursors: &mut Vec<Cursor>, tick: Tick) {
        let keep = self.rules.catalog().settings().ticks(KEEP_S);
        cursors.extend(self.broadcasts.cursors.values());
        cursors.retain(|cursor| cursor.tick + 2 * keep >= tick.0);
        cursors.sort_unstable_by_key(|cursor| (cursor.zone, !cursor.number));
        cursors.dedup_by_key(|cursor| cursor.zone);
    }
}
