//! Runs game code for a tick, and then acts on what it did.

use super::costs::{CYCLE, WRITE_NS};
use super::parts::read_part;
use super::{Origin, World};
use crate::ecs::SystemId;
use crate::game::{
    Blame, Callback, Cause, Deed, Ending, HandlerId, MAX_MESSAGES, Outcome, Scene, Spawn, Trigger, Undo,
};
use worldmesh_model::{EntityId, Generation, Persistence, Tick};
use worldmesh_proto::zone::v1::{Envelope, EnvelopeKind};
use worldmesh_replication::Table;
use worldmesh_replication::feed::{Identity, LOOK_AHEAD, Removal};
use worldmesh_store::{Caller, Write};

/// Who a callback is for.
enum Target {
    Matching(SystemId),
    One(u32),
}

fn blame(caller: Option<Caller>, target: EntityId) -> Blame {
    caller.map_or(Blame::Entity(target), |caller| Blame::Client(caller.avatar))
}

impl World {
    /// Makes the calls, and acts on what cannot wait for the end of the tick. Gives `None` if the one target lacks a
    /// component that the callback asks for.
    fn call(
        &mut self,
        callback: &Callback,
        target: Target,
        (tick, view): (Tick, &Table),
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        if !self.breakers.allows(callback.id, self.caller) {
            if let Target::One(slot) = target {
                self.ecs.columns(&self.entities[slot].key, &callback.components)?;
            }
            self.effects.undo = Undo::Deferred;
            return Some(Outcome::Undone);
        }
        let mut outcome = self.run_calls(callback, target, (tick, view), cause, words)?;
        if !self.effects.panics.is_empty() && !self.judge_panics(callback.id, tick) {
            self.effects.undo = Undo::Deferred;
            outcome = Outcome::Undone;
        }
        self.after_call();
        Some(outcome)
    }

    fn run_calls(
        &mut self,
        callback: &Callback,
        target: Target,
        (tick, view): (Tick, &Table),
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        let (catalog, rules, zone, room) = (&**self.rules.catalog(), &*self.rules, self.zone, self.room());
        let (outcome, turn, stopwatch) = (Outcome::Kept, self.costs.turn, self.stopwatch);
        let calls = &*self.calls;
        let caller = self.caller;
        let Self { ecs, kinds, entities, effects, publisher, resources, .. } = self;
        let mut scene = Scene {
            catalog,
            rules,
            handler: callback.id,
            calls,
            before_call: self.before_call,
            zone,
            tick,
            cause,
            caller,
            room,
            view,
            publisher,
            kinds,
            entities,
            effects,
            resources: &mut resources.made,
            outcome,
            turn,
            stopwatch,
            visits: 0,
        };
        match target {
            Target::Matching(system) => calls.watch(callback.id, Blame::Nobody, || {
                ecs.run(system, |columns| (callback.call)(columns, &mut scene, words))
            }),
            Target::One(slot) => {
                let columns = ecs.columns(&scene.entities[slot].key, &callback.components)?;
                let blame = blame(caller, scene.entities[slot].identity.id);
                calls.watch(callback.id, blame, || (callback.call)(columns, &mut scene, words));
            }
        }
        Some(scene.outcome)
    }

    /// Counts the panics of a handler against it, and quarantines their entities unless it is to blame. Returns whether
    /// any was.
    #[cold]
    fn judge_panics(&mut self, handler: HandlerId, tick: Tick) -> bool {
        let (panics, caller) =
            (std::mem::take(&mut self.effects.panics), self.caller.map(|caller| caller.avatar));
        for (slot, problem) in &panics {
            let blame = blame(self.caller, self.entities[*slot].identity.id);
            self.breakers.strike(handler, self.rules.strike(handler, blame, tick, problem));
        }
        let mut has_quarantined = false;
        for (slot, problem) in panics {
            let (id, cause) = (self.entities[slot].identity.id, self.rules.locate(handler, tick, &problem));
            // No player may put another entity out of play by what they ask of it.
            if self.breakers.excuses(handler, caller.is_some()) || caller.is_some_and(|avatar| avatar != id) {
                self.mishaps.excused.0 += 1;
                self.mishaps.excused.1.get_or_insert((id, cause));
            } else {
                self.effects.endings.push((slot, Ending::Quarantine(cause)));
                has_quarantined = true;
            }
        }
        has_quarantined
    }

    fn after_call(&mut self) {
        if !self.effects.deeds.is_empty() {
            std::mem::take(&mut self.effects.deeds)
                .into_iter()
                .for_each(|(slot, deed)| self.perform(slot, deed));
        }
        while let Some((slot, ending)) = self.effects.endings.pop() {
            self.end(slot, ending);
        }
    }

    fn perform(&mut self, slot: u32, deed: Deed) {
        let entity = &mut self.entities[slot];
        match deed {
            Deed::Tell(event, delivery) => self.tell(slot, event, delivery),
            Deed::TellController(envelope) => {
                if let Some(avatar) = entity.helm.as_ref().and_then(|helm| helm.controller()) {
                    self.send(Envelope { target: avatar.to_bits(), ..envelope });
                }
            }
            Deed::Announce(envelope, hearers) => self.announce(slot, envelope, hearers),
            Deed::Publish(envelope, topic) if self.effects.published.len() < MAX_MESSAGES => {
                self.effects.published.push((topic, envelope));
            }
            Deed::Publish(..) => self.mishaps.dropped_events += 1,
            Deed::Kick(reason) => entity.avatar.as_mut().expect("only avatars kick").kick(reason),
            Deed::Travel(space, position) => _ = self.travels.insert(entity.identity.id, (space, position)),
            Deed::Reshape(part, words) => self.write(slot, part, words.as_deref()),
            Deed::Review => self.review(slot),
        }
    }

    pub(super) fn end(&mut self, slot: u32, ending: Ending) {
        let (id, mut wakes) = (self.entities[slot].identity.id, None);
        if matches!(ending, Ending::Park) {
            let goal = self.travels.get(&id).map_or(self.entities[slot].identity.space, |(space, _)| *space);
            // Only a login would bring it back to be turned out.
            if goal.keeper().is_some() && self.entities[slot].avatar.is_none() {
                return;
            }
            // One that a timer's handler parks must not hear that timer again when it wakes.
            self.stop_ringing();
            let parts = self.layout(&self.entities[slot]).parts();
            let saved =
                self.timers.of(id).filter(|(part, _)| parts[*part].persistence != Persistence::Transient);
            wakes = saved.map(|(_, due)| due).min().filter(|_| self.entities[slot].avatar.is_none());
        }
        self.detach_from(id);
        // The calls before the one that ended it stand, and its travel is one of their effects.
        if !matches!(ending, Ending::Despawn) {
            self.make_travel(id);
        }
        let entity = &self.entities[slot];
        let row = (!matches!(ending, Ending::Despawn)).then(|| self.row(entity, &self.words(entity), true));
        if entity.written & self.kinds.of(entity.identity.kind).durable != 0 {
            self.ledger.retried.insert(id);
        }
        let (identity, standing, _) = self.remove(slot, Removal::Despawned);
        match (row, ending) {
            (None, _) => self.ledger.delete(&identity, &standing),
            (Some(row), Ending::Quarantine(cause)) => {
                self.mishaps.quarantine(identity.id, &cause);
                self.ledger.put_away(row, &standing, |row| Write::Quarantine(row, cause));
            }
            (Some(row), _) => self.ledger.put_away(row, &standing, |row| Write::Park(row, wakes)),
        }
    }

    /// Calls each handler of `trigger` that fits, for as long as the entity lives, or only the first. Gives
    /// `Kept` if any was kept, and else the outcome of the last.
    pub(super) fn handle(
        &mut self,
        id: EntityId,
        (trigger, only_first): (Trigger, bool),
        now: (Tick, &Table),
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        let mut last = None;
        if !self.rules.idle_s.is_empty()
            && self.get(id).is_some_and(|entity| self.rules.idle_s.contains_key(&entity.identity.kind))
        {
            self.idle.insert(id, 0);
        }
        for callback in self.rules.clone().callbacks.iter().filter(|callback| callback.trigger == trigger) {
            let Some(&slot) = self.slots.get(&id).filter(|_| !only_first || last.is_none()) else { break };
            let outcome = self.call(callback, Target::One(slot), now, cause, words);
            last = last.filter(|last| *last == Outcome::Kept).or(outcome).or(last);
        }
        last
    }

    pub(super) fn send(&mut self, envelope: Envelope) {
        match self.effects.sent.len() < MAX_MESSAGES {
            true => self.effects.sent.push(envelope),
            false => self.mishaps.dropped_events += 1,
        }
    }

    pub(crate) fn deliver(&mut self, envelope: &Envelope, tick: Tick, view: &Table) {
        // An earlier message of this tick may have been its last.
        let Some(target) = EntityId::from_bits(envelope.target).filter(|id| self.slots.contains_key(id))
        else {
            return;
        };
        let outcome = match envelope.kind() {
            EnvelopeKind::Event | EnvelopeKind::NearbyEvent => return self.deliver_event(target, envelope),
            EnvelopeKind::Proof => return self.take_proof(target, envelope.message, tick),
            EnvelopeKind::Action => {
                self.deliver_order(target, envelope, (tick, view)).map_err(|error| error.to_string())
            }
            EnvelopeKind::Unspecified => {
                let (message, sender) =
                    (u16::try_from(envelope.message).unwrap_or(0), EntityId::from_bits(envelope.sender));
                self.rules.read_message(message, &envelope.body).map(|words| {
                    self.caller = EntityId::from_bits(envelope.caller)
                        .map(|avatar| Caller { avatar, proven_at: envelope.proven_at });
                    self.handle(
                        target,
                        (Trigger::Message(message), false),
                        (tick, view),
                        Cause { sender, seen: None },
                        &words,
                    );
                    self.caller = None;
                })
            }
        };
        outcome.unwrap_or_else(
            |error| tracing::error!(%target, %error, "a message from another zone cannot be read"),
        );
    }

    pub(crate) fn run_systems(&mut self, tick: Tick, view: &Table) {
        let rules = self.rules.clone();
        for index in 0..self.systems.len() {
            let (system, callback) = self.systems[index];
            self.call(
                &rules.callbacks[callback],
                Target::Matching(system),
                (tick, view),
                Cause::default(),
                &[],
            );
        }
    }

    /// Makes the travels, packs what was written, tells the ledger, and makes the spawns.
    pub(crate) fn settle(&mut self, tick: Tick) {
        self.make_travels();
        self.extrapolate(tick);
        // flecs' order is shuffled by each entity that leaves, while everything from here on is kept by slot.
        self.effects.written.sort_unstable();
        let mut written = std::mem::take(&mut self.effects.written);
        for (at, slot) in written.iter().enumerate() {
            self.prefetch_written(&written[at..]);
            self.pack(*slot, tick);
        }
        written.clear();
        self.effects.written = written;
        std::mem::take(&mut self.effects.spawns).into_iter().for_each(|spawn| self.make_spawn(spawn));
    }

    pub(crate) fn make_spawn(&mut self, Spawn { id, kind, space, seed, words }: Spawn) {
        let identity = Identity { id, kind, generation: Generation(0), space, seed, claim: 0 };
        self.add(identity, &words, (None, None), Origin::Spawn);
    }

    /// Starts to bring into the cache what packing some of the later of `slots` will need.
    #[inline]
    fn prefetch_written(&self, slots: &[u32]) {
        slots.get(LOOK_AHEAD * 4 / 3).inspect(|slot| self.entities.prefetch(**slot));
        let later = |places: usize| self.entities.get(*slots.get(places)?);
        self.publisher.prefetch(|places| Some(later(places)?.handle));
        later(LOOK_AHEAD).inspect(|entity| entity.key.prefetch());
        if let Some(entity) = later(LOOK_AHEAD / 2) {
            let components = &self.kinds.of(entity.identity.kind).components;
            if let Some(component) = components.get(entity.written.trailing_zeros() as usize) {
                self.ecs.prefetch(&entity.key, *component);
            }
        }
    }

    #[inline]
    fn pack(&mut self, slot: u32, tick: Tick) {
        // No slot is reused between a write and here, so one that is missing was despawned.
        let Some(entity) = self.entities.get_mut(slot) else { return };
        let (kind, written) = (self.kinds.of(entity.identity.kind), std::mem::take(&mut entity.written));
        entity.listed = false;
        if slot % CYCLE == self.costs.turn {
            entity.spend(slot, WRITE_NS, &mut self.effects.timed);
        }
        let (layout, is_avatar) = (&self.rules.catalog()[entity.identity.kind], entity.avatar.is_some());
        let read = |part: usize, words: &mut [u64]| read_part(&self.ecs, kind, layout, entity, part, words);
        if self.publisher.update(entity.handle, written, entity.progress().unwrap_or_default(), read) {
            self.moved.push(entity.identity.id);
        }
        if written & kind.durable != 0 {
            self.ledger.retried.insert(entity.identity.id);
        }
        if std::mem::take(&mut entity.lasting) || written & kind.durable != 0 {
            self.ledger.save_now(entity.identity.id, &mut entity.standing);
        } else if written & kind.loose != 0 || is_avatar {
            self.ledger.save_soon(entity.identity.id, &mut entity.standing, is_avatar, tick);
        }
    }
}
