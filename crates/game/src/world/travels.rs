//! Travel between spaces. A call only asks for it, and it is made at the end of the tick.

use super::entities::Entities;
use super::tracking::TrackedChanges;
use crate::api::Rules;
use std::collections::BTreeMap;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{EntityId, SpaceId};

#[derive(Default)]
pub(super) struct Travels {
    goals: BTreeMap<EntityId, (SpaceId, DVec3)>,
}

impl Travels {
    pub(super) fn request(&mut self, id: EntityId, space: SpaceId, position: DVec3) {
        self.goals.insert(id, (space, position));
    }

    pub(super) fn cancel(&mut self, id: EntityId) {
        self.goals.remove(&id);
    }

    /// The space that an entity has asked to go to.
    pub(super) fn destination(&self, id: EntityId) -> Option<SpaceId> {
        self.goals.get(&id).map(|(space, _)| *space)
    }

    /// Nothing may look around it from then until the tick is packed.
    pub(super) fn make_all(&mut self, entities: &mut Entities, tracked: &mut TrackedChanges, rules: &Rules) {
        let travellers: Vec<_> = self.goals.keys().copied().collect();
        // Or one would go with its parent first, and so travel twice.
        for id in &travellers {
            entities.detach(*id);
        }
        for id in travellers {
            self.make(id, entities, tracked, rules);
        }
    }

    /// Moves one entity and all that is attached to it, if it has asked.
    pub(super) fn make(
        &mut self,
        root: EntityId,
        entities: &mut Entities,
        tracked: &mut TrackedChanges,
        rules: &Rules,
    ) {
        let Some((space, goal)) = self.goals.remove(&root) else { return };
        let Some(slot) = entities.find(root) else { return };
        entities.detach(root);
        let start = entities.position(slot);
        let edge = DVec3::splat(rules.catalog().grid().edge_m());
        for id in entities.attachments().joined_family(root) {
            let slot = entities.slot(id);
            let kind = entities[slot].identity.kind;
            // A keeper stays, and comes off.
            let Some(pose) =
                rules.catalog()[kind].pose().filter(|_| rules.kinds().instancing(kind).is_none())
            else {
                continue;
            };
            let position = (goal + (entities.position(slot) - start)).clamp(-edge, edge);
            if let Some(input_state) = &mut entities[slot].input_state {
                input_state.stop_extrapolating();
            }
            let mut words = entities.words_of(&entities[slot], 1 << pose.part);
            pose.set_position(&mut words, position);
            entities.write(slot, pose.part, Some(&words));
            entities.relocate(slot, space, position);
            tracked.note(id, kind);
        }
    }
}
