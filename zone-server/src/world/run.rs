//! Runs game code for a tick, and then acts on what it did.

use super::{Origin, World};
use crate::ecs::SystemId;
use crate::game::{Callback, Scene, Spawn, Trigger};
use worldmesh_model::{EntityId, Generation, Tick};
use worldmesh_proto::zone::v1::{Envelope, Inputs};
use worldmesh_replication::Table;
use worldmesh_replication::feed::{Identity, Removal};

/// Who a callback is for.
enum Target {
    Matching(SystemId),
    One(u32),
}

impl World {
    fn call(
        &mut self,
        callback: &Callback,
        target: Target,
        (tick, view): (Tick, &Table),
        sender: Option<EntityId>,
        words: &[u64],
    ) {
        let (catalog, zone, room) = (&**self.rules.catalog(), self.zone, self.room());
        let Self { ecs, entities, effects, publisher, .. } = self;
        let mut scene = Scene { catalog, zone, tick, sender, room, view, publisher, entities, effects };
        match target {
            Target::Matching(system) => {
                ecs.run(system, |columns| (callback.call)(columns, &mut scene, words))
            }
            Target::One(slot) => {
                if let Some(columns) = ecs.columns(&scene.entities[slot].key, &callback.components) {
                    (callback.call)(columns, &mut scene, words);
                }
            }
        }
        while let Some(slot) = self.effects.despawns.pop() {
            let (identity, standing, _) = self.remove(slot, Removal::Despawned);
            self.ledger.delete(&identity, &standing);
        }
    }

    /// Calls each handler of `trigger`, for as long as the entity lives.
    fn handle(
        &mut self,
        id: EntityId,
        trigger: Trigger,
        now: (Tick, &Table),
        sender: Option<EntityId>,
        words: &[u64],
    ) {
        for callback in self.rules.clone().callbacks.iter().filter(|callback| callback.trigger == trigger) {
            if let Some(&slot) = self.slots.get(&id) {
                self.call(callback, Target::One(slot), now, sender, words);
            }
        }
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
                match self.rules.catalog().read_input(&input) {
                    Ok((input, words)) => self.handle(id, Trigger::Input(input), (tick, view), None, &words),
                    // It counts as applied, so that a bad input cannot block the good ones behind it.
                    Err(error) => tracing::debug!(%id, %error, "an input was refused"),
                }
            }
        }
    }

    pub(crate) fn deliver(&mut self, envelope: &Envelope, tick: Tick, view: &Table) {
        let catalog = self.rules.catalog().clone();
        let message = u16::try_from(envelope.message).ok().and_then(|id| Some((id, catalog.message(id)?.0)));
        let (Some((id, record)), Some(target)) = (message, EntityId::from_bits(envelope.target)) else {
            return;
        };
        let mut words = vec![0; record.words()];
        match record.read_tagged(&envelope.body, &mut words) {
            Ok(()) => self.handle(
                target,
                Trigger::Message(id),
                (tick, view),
                EntityId::from_bits(envelope.sender),
                &words,
            ),
            Err(error) => tracing::error!(%target, %error, "a message from another zone cannot be read"),
        }
    }

    pub(crate) fn run_systems(&mut self, tick: Tick, view: &Table) {
        let rules = self.rules.clone();
        for index in 0..self.systems.len() {
            let (system, callback) = self.systems[index];
            self.call(&rules.callbacks[callback], Target::Matching(system), (tick, view), None, &[]);
        }
    }

    /// Packs what was written, tells the ledger, and makes the spawns.
    pub(crate) fn settle(&mut self, tick: Tick) {
        // No slot is reused between a write and here, so one that is missing was despawned.
        for slot in self.effects.written.drain(..) {
            let Some(entity) = self.entities.get_mut(slot) else { continue };
            let (kind, written) = (&self.kinds[&entity.identity.kind], std::mem::take(&mut entity.written));
            entity.listed = false;
            let progress = entity.avatar.as_ref().map(|avatar| avatar.progress());
            let read =
                |part: usize, words: &mut [u64]| self.ecs.read(&entity.key, kind.components[part], words);
            if self.publisher.update(entity.handle, written, progress.unwrap_or_default(), read) {
                self.moved.push(entity.identity.id);
            }
            if written & kind.durable != 0 {
                self.ledger.save_now(entity.identity.id, &mut entity.standing);
            } else if written & kind.loose != 0 || progress.is_some() {
                self.ledger.save_soon(entity.identity.id, &mut entity.standing, progress.is_some(), tick);
            }
        }
        for Spawn { id, kind, space, seed, words } in std::mem::take(&mut self.effects.spawns) {
            self.add(
                Identity { id, kind, generation: Generation(0), space, seed },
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
            let entity = &self.entities[self.slots[&id]];
            let row = self.row(entity, &self.words(entity));
            self.remove(self.slots[&id], Removal::Despawned);
            self.ledger.park(row);
        }
    }
}
