//! What a gateway knows of an entity and no client may: the built-in components that decide who sees what. They are
//! taken out of a row's lanes as they arrive, so that nothing which encodes a row can send them.

use super::Table;
use std::sync::Arc;
use worldmesh_model::{Controller, EntityId, Groups, Role, Sight};

#[derive(Debug)]
pub(crate) struct Private {
    start: usize,
    pub(super) lanes: Vec<u32>,
    pub(crate) groups: Groups,
    pub(crate) controller: Option<EntityId>,
    /// Of an avatar's Autonomous row.
    pub(crate) sight: Option<Arc<Sight>>,
}

impl Private {
    /// Where one of the row's lanes is among these.
    pub(super) fn offset_of(&self, lane: usize) -> Option<usize> {
        lane.checked_sub(self.start).filter(|at| *at < self.lanes.len())
    }
}

impl Table {
    /// Gives a row these private lanes, or none.
    pub(super) fn set_private(&mut self, index: u32, lanes: &[u32]) {
        let row = &mut self.rows[index];
        if row.private.as_ref().map_or(&[][..], |private| &private.lanes) == lanes {
            return;
        }
        let (layout, role, id) = (&self.catalog[row.kind], row.role, row.id);
        let private = (!lanes.is_empty()).then(|| {
            let (mut whole, at) = (row.lanes.clone(), layout.view(role).private());
            whole[at.clone()].copy_from_slice(lanes);
            Box::new(Private {
                start: at.start,
                lanes: lanes.to_vec(),
                groups: layout.unpack(role, &whole).unwrap_or_default(),
                controller: layout.unpack(role, &whole).and_then(|Controller(avatar)| avatar),
                sight: layout.unpack(role, &whole).filter(|_| role == Role::Autonomous).map(Arc::new),
            })
        });
        let before = std::mem::replace(&mut row.private, private).and_then(|private| private.controller);
        if role == Role::Autonomous {
            return;
        }
        if let Some((avatar, controlled)) =
            before.and_then(|avatar| Some((avatar, self.controlled.get_mut(&avatar)?)))
        {
            controlled.retain(|other| *other != id);
            if controlled.is_empty() {
                self.controlled.remove(&avatar);
            }
        }
        if let Some(avatar) = row.private.as_ref().and_then(|private| private.controller) {
            self.controlled.entry(avatar).or_default().push(id);
        }
        let is_unusual =
            |private: &Private| private.controller.is_some() || private.groups != Groups::default();
        let stamp = &mut self.hot[index as usize].stamp;
        let is_anywhere = layout.def().always_relevant || layout.def().placeless;
        *stamp = stamp.with_special(is_anywhere || row.private.as_deref().is_some_and(is_unusual));
    }
}
