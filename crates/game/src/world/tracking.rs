//! The entities that have come, gone or travelled since each resource was last told.

use super::entities::Entities;
use crate::api::ResourceType;
use std::collections::BTreeSet;
use worldmesh_model::{EntityId, KindId};

struct Changes {
    tracked: Vec<KindId>,
    changed: BTreeSet<EntityId>,
}

/// By resource.
pub(super) struct TrackedChanges(Vec<Changes>);

impl TrackedChanges {
    pub(super) fn new(types: &[ResourceType]) -> Self {
        Self(
            types
                .iter()
                .map(|of| Changes { tracked: of.tracked.clone(), changed: BTreeSet::new() })
                .collect(),
        )
    }

    #[inline]
    pub(super) fn note(&mut self, id: EntityId, kind: KindId) {
        for changes in self.0.iter_mut().filter(|changes| changes.tracked.contains(&kind)) {
            changes.changed.insert(id);
        }
    }

    /// A resource is new, so every entity that it tracks is new to it.
    pub(super) fn note_all(&mut self, resource: usize, entities: &Entities) {
        let Changes { tracked, changed } = &mut self.0[resource];
        let identities = entities.iter().map(|entity| entity.identity);
        *changed = identities.filter(|it| tracked.contains(&it.kind)).map(|it| it.id).collect();
    }

    pub(super) fn take(&mut self, resource: usize) -> BTreeSet<EntityId> {
        std::mem::take(&mut self.0[resource].changed)
    }

    pub(super) fn retain(&mut self, resource: usize, keep: impl FnMut(&EntityId) -> bool) {
        self.0[resource].changed.retain(keep);
    }
}
