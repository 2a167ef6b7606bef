//! For how long nothing has happened to the entities that park when idle, and to the keepers of empty instances.

use super::entities::Entities;
use crate::api::Rules;
use std::collections::BTreeMap;
use worldmesh_model::{EntityId, KindId, Tick};

#[derive(Default)]
pub(super) struct IdleTimes {
    seconds: BTreeMap<EntityId, u32>,
}

impl IdleTimes {
    /// Starts to count for an entity, if its kind needs that.
    pub(super) fn add(&mut self, id: EntityId, kind: KindId, rules: &Rules) {
        if rules.idle_s().contains_key(&kind) || rules.kinds().instancing(kind).is_some() {
            self.seconds.insert(id, 0);
        }
    }

    pub(super) fn remove(&mut self, id: EntityId) {
        self.seconds.remove(&id);
    }

    pub(super) fn reset(&mut self, id: EntityId) {
        if let Some(seconds) = self.seconds.get_mut(&id) {
            *seconds = 0;
        }
    }

    /// Counts a second for a keeper whose instance is empty, or else starts again. Gives the count, if the keeper is here.
    pub(super) fn count_instance(&mut self, keeper: EntityId, is_empty: bool) -> Option<u32> {
        let seconds = self.seconds.get_mut(&keeper)?;
        *seconds = if is_empty { seconds.saturating_add(1) } else { 0 };
        Some(*seconds)
    }

    /// Counts a second for the entities that park when idle, and gives the slots of those that are due.
    pub(super) fn count_second(&mut self, entities: &Entities, rules: &Rules, tick: Tick) -> Vec<u32> {
        let settings = rules.catalog().settings();
        let mut due = Vec::new();
        for (id, seconds) in &mut self.seconds {
            let slot = entities.slot(*id);
            let Some(&limit_s) = rules.idle_s().get(&entities[slot].identity.kind) else { continue };
            *seconds = seconds.saturating_add(1);
            // The first second may have been nearly over.
            if f64::from(*seconds) - 1.0 >= limit_s
                && entities.timers().of(*id).all(|(_, due)| due.since(tick) > settings.ticks(limit_s))
            {
                due.push(slot);
            }
        }
        due
    }
}
