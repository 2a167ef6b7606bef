//! Steps: how inputs move an entity's predicted components, and what happens while one is late.
//!
//! In a tick with no input, the last step is repeated as a *guess*, so that others see the entity move on. When the
//! input comes, the guesses are taken back first. The outcome is then exactly what the client predicted, and no client
//! gains a step by holding inputs back. If other code has written to those components meanwhile, the guesses cannot be
//! taken back, and stand in for the next inputs' steps. If no input comes, they are taken back after a while.

use super::World;
use crate::game::{Cause, Trigger};
use worldmesh_model::{EntityId, Progress, SessionNumber, Tick};
use worldmesh_proto::zone::v1 as proto;
use worldmesh_replication::Table;

const MAX_GUESSES: u64 = 3;
/// Guesses that were kept are forgiven after this many ticks, which is longer than a client can save steps up for.
const FORGIVEN: u64 = 20;
/// The most steps that an entity saves up. It is twice a client's, since orders bunch up between zones too.
const MAX_SAVED: u64 = 32;

#[derive(Debug, Default)]
pub(crate) struct Helm(pub(crate) proto::Helm);

impl Helm {
    pub(super) fn progress(&self) -> Progress {
        Progress {
            session: SessionNumber(self.0.session),
            applied: self.0.applied,
            guessing: self.0.guesses > 0,
        }
    }

    pub(super) fn controller(&self) -> Option<EntityId> {
        EntityId::from_bits(self.0.controller)
    }

    pub(super) fn give_to(&mut self, avatar: Option<EntityId>) {
        if self.controller() != avatar {
            self.start_again();
            self.0.controller = avatar.map_or(0, EntityId::to_bits);
        }
    }

    /// Another client is in control. Guesses stand, and no step is gained by that.
    pub(super) fn start_again(&mut self) {
        let spent = self.0.spent + u64::from(self.0.guesses + self.0.kept);
        self.0 = proto::Helm { spent, ..proto::Helm::default() };
    }

    /// An input from its controller has come. Returns false if a crash has repeated it, or a later one overtook it.
    pub(super) fn reached(&mut self, session: u32, number: u32) -> bool {
        let is_new = (session, number) > (self.0.session, self.0.applied);
        if is_new {
            (self.0.session, self.0.applied) = (session, number);
        }
        is_new
    }
}

impl World {
    fn helm(&mut self, slot: u32) -> &mut proto::Helm {
        &mut self.entities[slot].helm.as_mut().expect("only what has a helm is steered").0
    }

    fn predicted(&self, slot: u32) -> Vec<u64> {
        let entity = &self.entities[slot];
        self.words_of(entity, self.layout(entity).mask(|part| part.predicted))
    }

    /// Keeps the guesses for good if they can no longer be taken back.
    fn check_guesses(&mut self, slot: u32) {
        if self.helm(slot).guesses > 0 && self.predicted(slot) != self.helm(slot).after {
            let helm = self.helm(slot);
            (helm.kept, helm.input) = (helm.kept + std::mem::take(&mut helm.guesses), 0);
            self.entities[slot].mark(slot, 0, &mut self.effects);
        }
    }

    pub(super) fn take_back_guesses(&mut self, slot: u32) {
        self.check_guesses(slot);
        if std::mem::take(&mut self.helm(slot).guesses) > 0 {
            let (before, rules) = (std::mem::take(&mut self.helm(slot).before), self.rules.clone());
            let (layout, mut rest) = (&rules.catalog()[self.entities[slot].identity.kind], &before[..]);
            for (index, part) in layout.parts().iter().enumerate().filter(|(_, part)| part.predicted) {
                self.write(slot, index, rest.split_off(..part.words.len()));
            }
        }
    }

    /// Takes the step of an input, if it has one for this kind.
    pub(super) fn step(&mut self, id: EntityId, input: u16, words: &[u64], now: (Tick, &Table)) {
        let slot = self.slots[&id];
        let trigger = Trigger::Step(self.entities[slot].identity.kind, input);
        if !self.rules.callbacks.iter().any(|callback| callback.trigger == trigger) {
            return;
        }
        self.take_back_guesses(slot);
        self.steered.insert(id);
        let helm = self.helm(slot);
        // Each client keeps to its own allowance, but clients that take turns would add theirs up.
        if helm.spent >= now.0.0 {
            return;
        }
        helm.spent = helm.spent.max(now.0.0.saturating_sub(MAX_SAVED)) + 1;
        let owed = if now.0.since(Tick(helm.stepped)) > FORGIVEN { 0 } else { helm.kept };
        (helm.input, helm.stepped, helm.kept) = (input.into(), now.0.0, owed.saturating_sub(1));
        words.clone_into(&mut helm.words);
        if owed == 0 {
            self.handle(id, (trigger, false), now, Cause::default(), words);
        }
    }

    /// Repeats the last step of each entity that has had none in this tick.
    pub(crate) fn guess_steps(&mut self, tick: Tick, view: &Table) {
        for id in self.steered.iter().copied().collect::<Vec<_>>() {
            let slot = self.slots[&id];
            self.check_guesses(slot);
            let (is_carried, helm) = (self.attachments.parent_of(id).is_some(), self.helm(slot));
            if is_carried {
                (helm.input, helm.kept) = (0, 0);
            }
            match (helm.input, tick.since(Tick(helm.stepped))) {
                (1.., 0) => {}
                (1.., ..=MAX_GUESSES) => self.guess(id, slot, (tick, view)),
                _ if helm.guesses == 0 => _ = self.steered.remove(&id),
                (_, ..=FORGIVEN) => {}
                _ => self.take_back_guesses(slot),
            }
        }
    }

    fn guess(&mut self, id: EntityId, slot: u32, now: (Tick, &Table)) {
        let (before, kind, helm) = (self.predicted(slot), self.entities[slot].identity.kind, self.helm(slot));
        let (trigger, words) = (Trigger::Step(kind, helm.input as u16), helm.words.clone());
        self.handle(id, (trigger, false), now, Cause::default(), &words);
        let after = self.slots.get(&id).map(|slot| self.predicted(*slot)).filter(|after| *after != before);
        if let Some(after) = after {
            let helm = self.helm(slot);
            if helm.guesses == 0 {
                helm.before = before;
            }
            (helm.after, helm.guesses) = (after, helm.guesses + 1);
        }
    }
}
