//! Steps: how inputs move an entity's predicted components, and what others are shown while one is late.
//!
//! Only an input that has come changes state. In a tick with none, the entity is published with an *extrapolation*: how
//! far its last step would have taken it by now. Scenes and rewinds add that to its position, and nothing else does.

use super::World;
use crate::game::{Cause, Trigger};
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Command, EntityId, Progress, SessionNumber, Tick};
use worldmesh_proto::zone::v1 as proto;
use worldmesh_replication::Table;

/// An entity is drawn at most this many steps ahead.
const EXTRAPOLATED_STEPS: u32 = 3;
/// After this many ticks with no input it is drawn going back to where it is, a step in each tick.
const HOLD_TICKS: u64 = 10;
/// The most steps that an entity saves up. It is twice a client's, since orders bunch up between zones too.
const MAX_SAVED: u64 = 32;

#[derive(Debug, Default)]
pub(crate) struct InputState(pub(crate) proto::InputState);

impl InputState {
    pub(super) fn progress(&self) -> Progress {
        Progress { session: SessionNumber(self.0.session), applied: self.0.applied }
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

    /// Another client is in control. No step is gained by that.
    pub(super) fn start_again(&mut self) {
        self.0 = proto::InputState { spent: self.0.spent, ..proto::InputState::default() };
    }

    /// An input from its controller has come. Returns false if a crash has repeated it, or a later one overtook it.
    pub(super) fn reached(&mut self, session: u32, number: u32) -> bool {
        let is_new = (session, number) > (self.0.session, self.0.applied);
        if is_new {
            (self.0.session, self.0.applied) = (session, number);
        }
        is_new
    }

    /// Takes the time for a step in `tick`, if there is any. Each client keeps to its own allowance, but clients that
    /// take turns would add theirs up.
    fn spend(&mut self, tick: Tick) -> bool {
        if self.0.spent >= tick.0 {
            return false;
        }
        self.0.spent = self.0.spent.max(tick.0.saturating_sub(MAX_SAVED)) + 1;
        true
    }

    fn last_step(&self) -> DVec3 {
        DVec3::new(self.0.step_x, self.0.step_y, self.0.step_z)
    }

    fn set_last_step(&mut self, way: DVec3) {
        [self.0.step_x, self.0.step_y, self.0.step_z] = way.to_array();
    }

    /// The entity was put somewhere, so its last step says nothing of where it is going.
    pub(super) fn stop_extrapolating(&mut self) {
        self.set_last_step(DVec3::ZERO);
        self.0.steps_ahead = 0;
    }

    /// Gives the extrapolation at the end of `tick`, or `None` if there can be none until the next step.
    fn extrapolate(&mut self, tick: Tick) -> Option<DVec3> {
        let late_ticks = tick.since(Tick(self.0.stepped));
        if late_ticks > HOLD_TICKS {
            self.0.steps_ahead = self.0.steps_ahead.checked_sub(1)?;
        } else if late_ticks > 0 {
            self.0.steps_ahead = (self.0.steps_ahead + 1).min(EXTRAPOLATED_STEPS);
        }
        Some(self.last_step() * f64::from(self.0.steps_ahead))
    }
}

impl World {
    fn helm(&mut self, slot: u32) -> &mut InputState {
        self.entities[slot].helm.as_mut().expect("only what has a helm is steered")
    }

    /// A number that changes whenever the game flags a teleport of this entity.
    fn teleports(&self, slot: u32) -> u64 {
        let entity = &self.entities[slot];
        let mut sum = 0;
        for (index, part) in self.layout(entity).parts().iter().enumerate() {
            if let Some(word) = part.teleports {
                sum += self.with_part(entity, index, |words| words[word]);
            }
        }
        sum
    }

    /// Takes the step of an input, if it has one for this kind, and then calls its handlers.
    pub(super) fn apply_input(
        &mut self,
        id: EntityId,
        input: u16,
        words: &[u64],
        cause: Cause,
        now: (Tick, &Table),
    ) {
        let start = self.step(id, input, words, now);
        self.handle(id, (Trigger::Command(Command::Input(input)), false), now, cause, words);
        // A handler may have held the step back, as at a wall.
        if let (Some(start), Some(&slot)) = (start, self.slots.get(&id)) {
            let way = self.position(slot) - start;
            let helm = self.helm(slot);
            if way.length_squared() < helm.last_step().length_squared() {
                helm.set_last_step(way);
            }
        }
    }

    /// Gives the position from which the entity set out, if it took a step.
    fn step(&mut self, id: EntityId, input: u16, words: &[u64], now: (Tick, &Table)) -> Option<DVec3> {
        let (slot, tick) = (self.slots[&id], now.0);
        let trigger = Trigger::Step(self.entities[slot].identity.kind, input);
        if !self.rules.callbacks.iter().any(|callback| callback.trigger == trigger)
            || !self.helm(slot).spend(tick)
        {
            return None;
        }
        let start = self.position(slot);
        let teleports = self.teleports(slot);
        self.handle(id, (trigger, false), now, Cause::default(), words);
        // A step that panics ends its entity.
        self.slots.get(&id)?;
        self.steered.insert(id);
        let way = self.position(slot) - start;
        // So long a step is a jump, even if the game has not flagged it.
        let is_jump = way.length() > self.rules.catalog().settings().cell_size_m;
        let helm = self.helm(slot);
        helm.set_last_step(if is_jump { DVec3::ZERO } else { way });
        helm.0.stepped = tick.0;
        helm.0.teleports = teleports;
        // It takes the place of one that was drawn already, so the entity is never drawn going back.
        helm.0.steps_ahead = helm.0.steps_ahead.saturating_sub(1);
        Some(start)
    }

    /// Publishes the extrapolation of each entity that has lately taken a step. It follows all calls and travels.
    pub(super) fn extrapolate(&mut self, tick: Tick) {
        let mut steered = std::mem::take(&mut self.steered);
        steered.retain(|id| {
            let slot = self.slots[id];
            if self.attachments.parent_of(*id).is_some()
                || self.teleports(slot) != self.helm(slot).0.teleports
            {
                self.helm(slot).stop_extrapolating();
            }
            let way = self.helm(slot).extrapolate(tick);
            let point = self.rules.catalog().grid().point(way.unwrap_or_default());
            let entity = &mut self.entities[slot];
            if self.publisher.set_extrapolation(entity.handle, point) {
                entity.mark(slot, 0, &mut self.effects);
            }
            way.is_some()
        });
        self.steered = steered;
    }
}
