//! What a gateway knows of an entity and no client may: the built-in components that decide who sees what. They are
//! taken out of a row's lanes as they arrive, so that nothing which encodes a row can send them.

use super::lanes::Lanes;
use std::sync::Arc;
use worldmesh_model::{Controller, EntityId, Groups, Layout, Role, Sight};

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
    /// Unpacks the private `lanes` of a row whose other lanes are `public`.
    pub(super) fn new(layout: &Layout, role: Role, public: &[u32], lanes: &[u32]) -> Self {
        let range = layout.view(role).private();
        let mut whole = Lanes::from_slice(public);
        whole[range.clone()].copy_from_slice(lanes);
        Self {
            start: range.start,
            lanes: lanes.to_vec(),
            groups: layout.unpack(role, &whole).unwrap_or_default(),
            controller: layout.unpack(role, &whole).and_then(|Controller(avatar)| avatar),
            sight: layout.unpack(role, &whole).filter(|_| role == Role::Autonomous).map(Arc::new),
        }
    }

    /// Whether these lanes make any difference to who sees the public row.
    pub(super) fn affects_relevancy(&self) -> bool {
        self.controller.is_some() || self.groups != Groups::default()
    }

    /// Where one of the row's lanes is among these.
    pub(super) fn offset_of(&self, lane: usize) -> Option<usize> {
        lane.checked_sub(self.start).filter(|at| *at < self.lanes.len())
    }
}
