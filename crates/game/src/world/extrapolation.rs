//! Publishes how far ahead to draw each entity whose inputs are late. [`InputState`](crate::InputState) has the rule.

use super::entities::Entities;
use std::collections::BTreeSet;
use worldmesh_model::{EntityId, Tick};

#[derive(Default)]
pub(super) struct Extrapolator {
    /// The entities that are drawn ahead, or would be if their next input were late.
    active: BTreeSet<EntityId>,
}

impl Extrapolator {
    /// An entity has taken a step, or has come with an input state.
    pub(super) fn add(&mut self, id: EntityId) {
        self.active.insert(id);
    }

    pub(super) fn remove(&mut self, id: EntityId) {
        self.active.remove(&id);
    }

    /// It follows all calls and travels.
    pub(super) fn publish(&mut self, entities: &mut Entities, tick: Tick) {
        self.active.retain(|id| {
            let slot = entities.slot(*id);
            if entities.attachments().parent_of(*id).is_some()
                || entities.teleports(slot) != entities.input_state(slot).teleports
            {
                entities.input_state(slot).stop_extrapolating();
            }
            let offset = entities.input_state(slot).extrapolate(tick);
            entities.set_extrapolation(slot, offset.unwrap_or_default());
            offset.is_some()
        });
    }
}
