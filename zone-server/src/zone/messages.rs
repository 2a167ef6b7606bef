//! Takes messages and inputs to the zone that owns their entity.
//!
//! A message is in one place at a time, and crosses each link exactly once, so a reliable one takes effect
//! once however its target moves. It goes to where the target last went, or else to the zone that mirrors
//! it here. For a target that is out of sight, every zone is asked.

use super::running::Running;
use std::collections::BTreeMap;
use worldmesh_model::{EntityId, Tick, ZoneId};
use worldmesh_proto::zone::v1::{Envelope, Inputs, transfer};

/// The most messages waiting for delivery here, and the most waiting for their target to be found.
pub(super) const MAX_WAITING: usize = 1 << 20;
/// The most input packets held for avatars that are about to arrive. Clients repeat what is dropped.
pub(super) const MAX_HELD_INPUTS: usize = 1 << 14;
const MAX_HOPS: u32 = 32;
/// A target that no zone admits to owning for this long, while all of them answer, is taken to be gone.
const SEARCH_S: f64 = 5.0;
/// How long a message waits for a zone that does not answer. It is then dropped, and counted.
const LONGEST_SEARCH_S: f64 = 60.0;
const ASK_EVERY_TICKS: u64 = 8;

#[derive(Debug)]
struct Search {
    asked: Tick,
    /// Each with [`Post::searched`] as it was when the message came.
    messages: Vec<(u64, Envelope)>,
}

#[derive(Debug, Default)]
pub(super) struct Post {
    inbox: Vec<Envelope>,
    searches: BTreeMap<EntityId, Search>,
    searching: usize,
    /// Counts the ticks in which every peer could have answered.
    searched: u64,
    pub(super) held_inputs: Vec<Inputs>,
    /// Messages dropped for want of room or of a way.
    pub(super) overflowed: u64,
    /// How many of those have been logged and counted.
    reported: u64,
}

impl Post {
    pub(super) fn is_empty(&self) -> bool {
        self.inbox.is_empty() && self.searches.is_empty()
    }

    /// The longer of its two queues, and the bound on each.
    pub(super) fn backlog(&self) -> [usize; 2] {
        [self.inbox.len().max(self.searching), MAX_WAITING]
    }
}

impl Post {
    pub(super) fn take_newly_dropped(&mut self) -> u64 {
        self.overflowed - std::mem::replace(&mut self.reported, self.overflowed)
    }
}

impl Running {
    fn is_here(&self, id: EntityId) -> bool {
        self.world.get(id).is_some() || self.handoffs.is_arriving(id)
    }

    pub(super) fn route(&mut self, envelope: Envelope) {
        let Some(target) = EntityId::from_bits(envelope.target).filter(|_| envelope.hops < MAX_HOPS) else {
            self.post.overflowed += 1;
            return;
        };
        if self.is_here(target) {
            match self.post.inbox.len() < MAX_WAITING {
                true => self.post.inbox.push(envelope),
                false => self.post.overflowed += 1,
            }
            return;
        }
        let mirrored = || self.view.table().get(target).map(|replica| replica.source);
        // A mirror can be stale, and two stale ones could pass a message back and forth.
        let known = self.handoffs.went_to(target).or_else(|| mirrored().filter(|_| envelope.hops == 0));
        match known.filter(|zone| self.peers.is_a_way(*zone)) {
            Some(zone) => self.forward(zone, envelope),
            None if self.post.searching >= MAX_WAITING => self.post.overflowed += 1,
            None => {
                if !self.post.searches.contains_key(&target) {
                    self.ask_for(target);
                }
                let search = Search { asked: self.tick(), messages: Vec::new() };
                self.post
                    .searches
                    .entry(target)
                    .or_insert(search)
                    .messages
                    .push((self.post.searched, envelope));
                self.post.searching += 1;
            }
        }
    }

    fn forward(&mut self, zone: ZoneId, mut envelope: Envelope) {
        envelope.hops += 1;
        match envelope.unreliable {
            true => {
                if let Some(frame) = self.peers.frame(zone) {
                    frame.unreliable.push(envelope);
                }
            }
            _ if self.peers.has_room(zone) => self.peers.transfer(zone, transfer::Body::Message(envelope)),
            _ => self.post.overflowed += 1,
        }
    }

    fn ask_for(&mut self, target: EntityId) {
        for zone in self.peers.zones() {
            if let Some(frame) = self.peers.frame(zone) {
                frame.sought.push(target.to_bits());
            }
        }
    }

    fn end_search(&mut self, target: EntityId) -> Vec<Envelope> {
        let messages = self.post.searches.remove(&target).map_or(Vec::new(), |search| search.messages);
        self.post.searching -= messages.len();
        messages.into_iter().map(|(_, envelope)| envelope).collect()
    }

    pub(super) fn answer_search(&mut self, zone: ZoneId, sought: &[u64], found: &[u64]) {
        for id in sought.iter().filter_map(|id| EntityId::from_bits(*id)) {
            // One that has just left may not have reached its next zone when that is asked.
            let reachable = self.is_here(id) || self.handoffs.left_since(id, self.tick() - 2);
            if let (true, Some(frame)) = (reachable, self.peers.frame(zone)) {
                frame.found.push(id.to_bits());
            }
        }
        for id in found.iter().filter_map(|id| EntityId::from_bits(*id)) {
            self.end_search(id).into_iter().for_each(|envelope| self.forward(zone, envelope));
        }
    }

    /// Delivers what was sent before `tick`, in an order that does not depend on the way it came.
    pub(super) fn deliver_messages(&mut self, tick: Tick) {
        let arrived: Vec<_> = self.post.searches.keys().copied().filter(|id| self.is_here(*id)).collect();
        for id in arrived {
            self.end_search(id).into_iter().for_each(|envelope| self.route(envelope));
        }
        let owned = |envelope: &Envelope| {
            EntityId::from_bits(envelope.target).and_then(|id| self.world.get(id)).is_some()
        };
        let mut due: Vec<_> =
            self.post.inbox.extract_if(.., |envelope| envelope.tick < tick.0 && owned(envelope)).collect();
        due.sort_by_key(|envelope| (envelope.tick, envelope.sender_seed, envelope.ordinal));
        due.iter().for_each(|envelope| self.world.deliver(envelope, tick, self.view.table()));
    }

    /// Sends on this tick's messages, and those whose target has just left.
    pub(super) fn route_messages(&mut self, tick: Tick) {
        let waiting = [std::mem::take(&mut self.post.inbox), std::mem::take(&mut self.world.effects.sent)];
        waiting.into_iter().flatten().for_each(|envelope| self.route(envelope));

        if self.post.searches.is_empty() {
            return;
        }
        let all_answer = self.peers.zones().into_iter().all(|zone| self.peers.is_responsive(zone, tick));
        self.post.searched += u64::from(all_answer);
        let (patience, mut unanswered) = (self.rules.catalog().settings().ticks(SEARCH_S), Vec::new());
        let longest = self.rules.catalog().settings().ticks(LONGEST_SEARCH_S);
        let Post { searches, searching, searched, overflowed, .. } = &mut self.post;
        searches.retain(|id, search| {
            if tick.since(search.asked) >= ASK_EVERY_TICKS {
                let hopeless = search.messages.partition_point(|(came, _)| *searched - came >= patience);
                *searching -= search.messages.drain(..hopeless).count();
                let overdue =
                    search.messages.extract_if(.., |(_, envelope)| envelope.tick + longest < tick.0).count();
                *searching -= overdue;
                *overflowed += overdue as u64;
                search.asked = tick;
                unanswered.extend(search.messages.first().map(|_| *id));
            }
            !search.messages.is_empty()
        });
        unanswered.into_iter().for_each(|id| self.ask_for(id));
    }

    pub(super) fn take_inputs(&mut self, inputs: Inputs) {
        let Some(id) = EntityId::from_bits(inputs.avatar) else { return };
        if self.handoffs.is_arriving(id) {
            if self.post.held_inputs.len() < MAX_HELD_INPUTS {
                self.post.held_inputs.push(inputs);
            }
        } else if !self.world.receive_inputs(&inputs, self.tick())
            && let Some(frame) = self.handoffs.went_to(id).and_then(|zone| self.peers.frame(zone))
        {
            frame.inputs.push(inputs);
        }
    }

    pub(super) fn queue_held_inputs(&mut self) {
        std::mem::take(&mut self.post.held_inputs).into_iter().for_each(|inputs| self.take_inputs(inputs));
    }
}
