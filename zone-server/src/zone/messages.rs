//! Takes messages and inputs to the zone that owns their entity.
//!
//! A message is in one place at a time, and crosses each link exactly once, so a reliable one takes effect
//! once however its target moves. It goes to where the target last went, or else to the zone that mirrors
//! it here. For a target that is out of sight, every zone is asked.

use super::handoff::Handoffs;
use super::peers::Peers;
use crate::convert::wire::{decode_actions, encode_envelope};
use std::collections::BTreeMap;
use worldmesh_game::{Envelope, World};
use worldmesh_model::{EntityId, Tick, ZoneId};
use worldmesh_proto::zone::v1::{Inputs, transfer};
use worldmesh_replication::Table;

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

/// What tells a [`Router`] where entities are, and the ways to them.
pub(super) struct Routes<'a> {
    pub(super) world: &'a mut World,
    pub(super) handoffs: &'a Handoffs,
    pub(super) view: &'a Table,
    pub(super) peers: &'a mut Peers,
    /// The tick that is running, or that ran last.
    pub(super) tick: Tick,
}

impl Routes<'_> {
    fn is_here(&self, id: EntityId) -> bool {
        self.world.entities().contains(id) || self.handoffs.is_arriving(id)
    }

    fn ask_all_for(&mut self, target: EntityId) {
        for zone in self.peers.zones() {
            if let Some(frame) = self.peers.frame(zone) {
                frame.sought.push(target.to_bits());
            }
        }
    }
}

/// The messages for one entity whose zone is unknown.
#[derive(Debug)]
struct Search {
    asked: Tick,
    /// Each with [`Router::searched_ticks`] as it was when the message came.
    messages: Vec<(u64, Envelope)>,
}

#[derive(Debug, Default)]
pub(super) struct Router {
    inbox: Vec<Envelope>,
    searches: BTreeMap<EntityId, Search>,
    /// How many messages those hold.
    searching: usize,
    /// Counts the ticks in which every peer could have answered.
    searched_ticks: u64,
    held_inputs: Vec<Inputs>,
    dropped: u64,
}

impl Router {
    pub(super) fn is_empty(&self) -> bool {
        self.inbox.is_empty() && self.searches.is_empty()
    }

    /// The longer of its two queues of messages.
    pub(super) fn backlog(&self) -> usize {
        self.inbox.len().max(self.searching)
    }

    pub(super) fn held_inputs(&self) -> usize {
        self.held_inputs.len()
    }

    /// How many messages have ever been dropped, for want of room or of a route.
    pub(super) fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(super) fn route(&mut self, routes: &mut Routes<'_>, envelope: Envelope) {
        let Some(target) = envelope.target.filter(|_| envelope.hops < MAX_HOPS) else {
            self.dropped += 1;
            return;
        };
        if routes.is_here(target) {
            if self.inbox.len() < MAX_WAITING {
                self.inbox.push(envelope);
            } else {
                self.dropped += 1;
            }
            return;
        }
        let mirrored = || routes.view.get(target).map(|replica| replica.source);
        // A mirror can be stale, and two stale ones could pass a message back and forth.
        let known = routes.handoffs.went_to(target).or_else(|| mirrored().filter(|_| envelope.hops == 0));
        match known.filter(|zone| routes.peers.can_forward(*zone)) {
            Some(zone) => self.forward(routes.peers, zone, envelope),
            None if self.searching >= MAX_WAITING => self.dropped += 1,
            None => {
                let search = self.searches.entry(target).or_insert_with(|| {
                    routes.ask_all_for(target);
                    Search { asked: routes.tick, messages: Vec::new() }
                });
                search.messages.push((self.searched_ticks, envelope));
                self.searching += 1;
            }
        }
    }

    fn forward(&mut self, peers: &mut Peers, zone: ZoneId, mut envelope: Envelope) {
        envelope.hops += 1;
        let envelope = encode_envelope(envelope);
        if envelope.unreliable {
            if let Some(frame) = peers.frame(zone) {
                frame.unreliable.push(envelope);
            }
        } else if !peers.try_transfer(zone, transfer::Body::Message(envelope)) {
            self.dropped += 1;
        }
    }

    fn end_search(&mut self, target: EntityId) -> Vec<Envelope> {
        let messages = self.searches.remove(&target).map_or(Vec::new(), |search| search.messages);
        self.searching -= messages.len();
        messages.into_iter().map(|(_, envelope)| envelope).collect()
    }

    /// Tells `zone` which of the entities that it has `sought` are here, and sends it the messages for those it has `found`.
    pub(super) fn answer_search(
        &mut self,
        routes: &mut Routes<'_>,
        zone: ZoneId,
        sought: &[u64],
        found: &[u64],
    ) {
        for id in sought.iter().filter_map(|id| EntityId::from_bits(*id)) {
            // One that has just left may not have reached its next zone when that is asked.
            let is_reachable = routes.is_here(id) || routes.handoffs.left_since(id, routes.tick - 2);
            if let Some(frame) = routes.peers.frame(zone)
                && is_reachable
            {
                frame.found.push(id.to_bits());
            }
        }
        for id in found.iter().filter_map(|id| EntityId::from_bits(*id)) {
            for envelope in self.end_search(id) {
                self.forward(routes.peers, zone, envelope);
            }
        }
    }

    /// Takes what was sent to this zone's entities before this tick, in an order that does not depend on the way it came.
    pub(super) fn take_due(&mut self, routes: &mut Routes<'_>) -> Vec<Envelope> {
        let arrived: Vec<_> = self.searches.keys().copied().filter(|id| routes.is_here(*id)).collect();
        for id in arrived {
            for envelope in self.end_search(id) {
                self.route(routes, envelope);
            }
        }
        let is_due = |envelope: &mut Envelope| {
            envelope.tick < routes.tick
                && envelope.target.is_some_and(|id| routes.world.entities().contains(id))
        };
        let mut due: Vec<_> = self.inbox.extract_if(.., is_due).collect();
        due.sort_by_key(Envelope::delivery_key);
        due
    }

    /// Sends on this tick's messages, and those whose target has just left.
    pub(super) fn route_all(&mut self, routes: &mut Routes<'_>) {
        for envelope in std::mem::take(&mut self.inbox).into_iter().chain(routes.world.take_sent()) {
            self.route(routes, envelope);
        }
        if !self.searches.is_empty() {
            self.continue_searches(routes);
        }
    }

    fn continue_searches(&mut self, routes: &mut Routes<'_>) {
        let tick = routes.tick;
        if routes.peers.zones().into_iter().all(|zone| routes.peers.is_responsive(zone, tick)) {
            self.searched_ticks += 1;
        }
        let settings = routes.world.rules().catalog().settings();
        let search_ticks = settings.ticks(SEARCH_S);
        let longest_ticks = settings.ticks(LONGEST_SEARCH_S);
        self.searches.retain(|id, Search { asked, messages }| {
            if tick.since(*asked) >= ASK_EVERY_TICKS {
                let expired =
                    messages.partition_point(|(came, _)| self.searched_ticks - came >= search_ticks);
                messages.drain(..expired);
                let overdue =
                    messages.extract_if(.., |(_, envelope)| envelope.tick + longest_ticks < tick).count();
                self.searching -= expired + overdue;
                self.dropped += overdue as u64;
                *asked = tick;
                if !messages.is_empty() {
                    routes.ask_all_for(*id);
                }
            }
            !messages.is_empty()
        });
    }

    pub(super) fn route_inputs(&mut self, routes: &mut Routes<'_>, inputs: Inputs) {
        let Some(id) = EntityId::from_bits(inputs.avatar) else { return };
        if routes.handoffs.is_arriving(id) {
            if self.held_inputs.len() < MAX_HELD_INPUTS {
                self.held_inputs.push(inputs);
            }
        } else if routes.world.entities().contains(id) {
            routes.world.receive_actions(id, decode_actions(inputs), routes.tick);
        } else if let Some(frame) = routes.handoffs.went_to(id).and_then(|zone| routes.peers.frame(zone)) {
            frame.inputs.push(inputs);
        }
    }

    /// It follows the tick's adoptions.
    pub(super) fn route_held_inputs(&mut self, routes: &mut Routes<'_>) {
        for inputs in std::mem::take(&mut self.held_inputs) {
            self.route_inputs(routes, inputs);
        }
    }
}
