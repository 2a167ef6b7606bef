//! Runs game code for a tick, and then acts on what it did.

use super::costs::{CYCLE, WRITE_NS};
use super::{Origin, World};
use crate::ecs::SystemId;
use crate::game::{Callback, Ending, Outcome, Scene, Spawn, Told, Trigger};
use worldmesh_model::{Command, EntityId, Generation, Tick};
use worldmesh_proto::zone::v1::{self as proto, Envelope, Inputs};
use worldmesh_replication::Table;
use worldmesh_replication::feed::{Identity, Removal};
use worldmesh_store::{Mail, Write};

/// Events that a client has not heard after this long are sent again.
const RESEND_EVENTS_S: f64 = 1.0;

/// Who a callback is for.
enum Target {
    Matching(SystemId),
    One(u32),
}

impl World {
    /// Gives `None` if the one target lacks a component that the callback asks for.
    fn call(
        &mut self,
        callback: &Callback,
        target: Target,
        (tick, view): (Tick, &Table),
        sender: Option<EntityId>,
        words: &[u64],
    ) -> Option<Outcome> {
        let (catalog, keyed, zone, room) =
            (&**self.rules.catalog(), &self.rules.keyed, self.zone, self.room());
        let (outcome, turn, stopwatch) = (Outcome::Kept, self.costs.turn, self.stopwatch);
        let Self { ecs, entities, effects, publisher, .. } = self;
        let mut scene = Scene {
            catalog,
            keyed,
            zone,
            tick,
            sender,
            room,
            view,
            publisher,
            entities,
            effects,
            outcome,
            turn,
            stopwatch,
        };
        match target {
            Target::Matching(system) => {
                ecs.run(system, |columns| (callback.call)(columns, &mut scene, words))
            }
            Target::One(slot) => {
                let columns = ecs.columns(&scene.entities[slot].key, &callback.components)?;
                (callback.call)(columns, &mut scene, words);
            }
        }
        Some(scene.outcome)
    }

    /// Acts on what cannot wait for the end of the tick. It follows each [`Self::call`].
    fn after_call(&mut self) {
        for Told { slot, event, committed } in self.effects.told.drain(..) {
            let entity = &mut self.entities[slot];
            let outbox = &mut entity.avatar.as_mut().expect("only avatars tell").outbox;
            let commit = committed.then_some(self.ledger.number() + 1);
            self.mishaps.dropped_events += u64::from(!outbox.push(event, entity.identity.generation, commit));
        }
        while let Some((slot, ending)) = self.effects.endings.pop() {
            self.end(slot, ending);
        }
    }

    fn end(&mut self, slot: u32, ending: Ending) {
        let entity = &self.entities[slot];
        let row = (!matches!(ending, Ending::Despawn)).then(|| self.row(entity, &self.words(entity)));
        let (identity, standing, _) = self.remove(slot, Removal::Despawned);
        match (row, ending) {
            (None, _) => self.ledger.delete(&identity, &standing),
            (Some(row), Ending::Quarantine(cause)) => {
                self.mishaps.quarantine(identity.id, &cause);
                self.ledger.put_away(row, &standing, |row| Write::Quarantine(row, cause));
            }
            (Some(row), _) => self.ledger.put_away(row, &standing, Write::Park),
        }
    }

    /// Calls each handler of `trigger` that fits, for as long as the entity lives, or only the first. Gives the
    /// outcome of the last.
    fn handle(
        &mut self,
        id: EntityId,
        (trigger, only_first): (Trigger, bool),
        now: (Tick, &Table),
        sender: Option<EntityId>,
        words: &[u64],
    ) -> Option<Outcome> {
        let mut last = None;
        for callback in self.rules.clone().callbacks.iter().filter(|callback| callback.trigger == trigger) {
            let Some(&slot) = self.slots.get(&id).filter(|_| !only_first || last.is_none()) else { break };
            last = self.call(callback, Target::One(slot), now, sender, words).or(last);
            self.after_call();
        }
        last
    }

    /// Queues inputs. Returns false if the avatar is not here.
    pub(crate) fn receive_inputs(&mut self, inputs: &Inputs, tick: Tick) -> bool {
        let Some(&slot) = EntityId::from_bits(inputs.avatar).and_then(|id| self.slots.get(&id)) else {
            return false;
        };
        let entity = &mut self.entities[slot];
        if entity.avatar.as_mut().is_some_and(|avatar| avatar.receive(inputs, tick)) {
            entity.mark(slot, 0, &mut self.effects);
        }
        true
    }

    /// Lets go of the events whose commits have been answered.
    pub(crate) fn release_events(&mut self) {
        for id in &self.avatars {
            let entity = &mut self.entities[self.slots[id]];
            let outbox = &mut entity.avatar.as_mut().expect("it is listed as one").outbox;
            outbox.release(self.ledger.answered(), entity.identity.generation);
        }
    }

    /// Whether every client has heard all that its avatar has told it.
    pub(crate) fn is_heard(&self) -> bool {
        self.avatars
            .iter()
            .filter_map(|id| self.get(*id)?.avatar.as_ref())
            .all(|avatar| avatar.outbox.is_empty())
    }

    /// The events to send at the end of `tick`.
    pub(crate) fn due_events(&mut self, tick: Tick) -> Vec<(EntityId, proto::Events)> {
        let patience = self.rules.catalog().settings().ticks(RESEND_EVENTS_S);
        let due = self.avatars.iter().filter_map(|id| {
            let avatar = self.entities[self.slots[id]].avatar.as_mut().expect("it is listed as one");
            let events = avatar.outbox.due(tick, patience)?.encode();
            Some((*id, proto::Events { avatar: id.to_bits(), session: avatar.session().0, events }))
        });
        due.collect()
    }

    /// Applies each avatar's share of its inputs. `elapsed` is the ticks since the last one that ran.
    pub(crate) fn apply_inputs(&mut self, tick: Tick, elapsed: u64, view: &Table) {
        for id in self.avatars.clone() {
            let slot = self.slots[&id];
            let entity = &mut self.entities[slot];
            let inputs = entity.avatar.as_mut().expect("it is listed as one").take(elapsed);
            if !inputs.is_empty() {
                entity.mark(slot, 0, &mut self.effects);
            }
            for input in inputs {
                match self.rules.catalog().read_command(&input) {
                    Ok((command, words)) => {
                        let sent = self.effects.sent.len();
                        self.handle(id, (Trigger::Command(command), false), (tick, view), None, &words);
                        // Until the row records this RPC, a crash would have it send those messages again.
                        if let (Command::Rpc(_), true) = (command, self.effects.sent.len() > sent)
                            && let Some(entity) = self.entities.get_mut(slot)
                        {
                            entity.lasting = true;
                        }
                    }
                    // It counts as applied, so that a bad input cannot block the good ones behind it.
                    Err(error) => tracing::debug!(%id, %error, "an input was refused"),
                }
            }
        }
    }

    pub(crate) fn deliver(&mut self, envelope: &Envelope, tick: Tick, view: &Table) {
        let (Ok(message), Some(target)) =
            (u16::try_from(envelope.message), EntityId::from_bits(envelope.target))
        else {
            return;
        };
        match self.rules.read_message(message, &envelope.body) {
            Ok(words) => {
                let sender = EntityId::from_bits(envelope.sender);
                self.handle(target, (Trigger::Message(message), false), (tick, view), sender, &words);
            }
            Err(error) => tracing::error!(%target, %error, "a message from another zone cannot be read"),
        }
    }

    /// Consumes mail for an entity that is here. Whatever came of it goes in one commit with its deletion.
    pub(crate) fn deliver_mail(&mut self, mail: &Mail, tick: Tick, view: &Table) {
        let (trigger, sender) = match mail.returned {
            true => (Trigger::Bounce(mail.letter.message), mail.returned_by),
            false => (Trigger::Message(mail.letter.message), Some(mail.letter.sender)),
        };
        let slot = self.slots[&mail.to];
        self.entities[slot].lasting = true;
        self.entities[slot].mark(slot, 0, &mut self.effects);
        let outcome = match self.rules.read_message(mail.letter.message, &mail.letter.body) {
            Ok(words) => self.handle(mail.to, (trigger, true), (tick, view), sender, &words),
            Err(error) => {
                tracing::error!(target = %mail.to, %error, "mail that cannot be read is refused");
                None
            }
        };
        // Mail that its receiver panicked on waits with it, for a game that has been put right.
        if outcome != Some(Outcome::Panicked) {
            self.ledger.consumed.push((mail.id, outcome == Some(Outcome::Kept)));
        }
    }

    pub(crate) fn run_systems(&mut self, tick: Tick, view: &Table) {
        let rules = self.rules.clone();
        for index in 0..self.systems.len() {
            let (system, callback) = self.systems[index];
            self.call(&rules.callbacks[callback], Target::Matching(system), (tick, view), None, &[]);
            self.after_call();
        }
    }

    /// Packs what was written, tells the ledger, and makes the spawns.
    pub(crate) fn settle(&mut self, tick: Tick) {
        // flecs' order is shuffled by each entity that leaves, while everything from here on is kept by slot.
        self.effects.written.sort_unstable();
        // No slot is reused between a write and here, so one that is missing was despawned.
        for slot in self.effects.written.drain(..) {
            let Some(entity) = self.entities.get_mut(slot) else { continue };
            let (kind, written) = (&self.kinds[&entity.identity.kind], std::mem::take(&mut entity.written));
            entity.listed = false;
            if slot % CYCLE == self.costs.turn {
                entity.spent_ns = entity.spent_ns.saturating_add(WRITE_NS);
            }
            let progress = entity.avatar.as_ref().map(|avatar| avatar.progress());
            let read =
                |part: usize, words: &mut [u64]| self.ecs.read(&entity.key, kind.components[part], words);
            if self.publisher.update(entity.handle, written, progress.unwrap_or_default(), read) {
                self.moved.push(entity.identity.id);
            }
            if std::mem::take(&mut entity.lasting) || written & kind.durable != 0 {
                self.ledger.save_now(entity.identity.id, &mut entity.standing);
            } else if written & kind.loose != 0 || progress.is_some() {
                self.ledger.save_soon(entity.identity.id, &mut entity.standing, progress.is_some(), tick);
            }
        }
        for Spawn { id, kind, space, seed, words } in std::mem::take(&mut self.effects.spawns) {
            self.add(
                Identity { id, kind, generation: Generation(0), space, seed, claim: 0 },
                &words,
                None,
                Origin::Spawn,
            );
        }
    }

    /// Parks the avatars whose sessions are over. Call it after [`Self::settle`].
    pub(crate) fn park_idle(&mut self, tick: Tick) {
        let settings = self.rules.catalog().settings();
        let is_idle = |id: &&EntityId| {
            self.get(**id)
                .and_then(|entity| entity.avatar.as_ref())
                .is_some_and(|avatar| avatar.is_idle(tick, settings))
        };
        for id in self.avatars.iter().filter(is_idle).copied().collect::<Vec<_>>() {
            self.end(self.slots[&id], Ending::Park);
        }
    }
}
