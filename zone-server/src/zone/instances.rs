//! What a zone asks the store about the instances that it has entities in, and what it is told.

use crate::convert::store::game_instance_status;
use std::collections::BTreeSet;
use worldmesh_game::InstanceStatus;
use worldmesh_model::SpaceId;

#[derive(Debug, Default)]
pub(super) struct Instances {
    /// For the next commit.
    wanted: BTreeSet<SpaceId>,
    /// In the commit in flight.
    asked: Vec<SpaceId>,
    /// For the next tick, in order of space. A zone that is behind keeps only the last commit's that had any.
    statuses: Vec<(SpaceId, InstanceStatus)>,
}

impl Instances {
    pub(super) fn ask_about(&mut self, space: SpaceId) {
        if space.keeper().is_some() {
            self.wanted.insert(space);
        }
    }

    pub(super) fn has_questions(&self) -> bool {
        !self.wanted.is_empty()
    }

    pub(super) fn begin_commit(&mut self) -> Vec<SpaceId> {
        self.asked = std::mem::take(&mut self.wanted).into_iter().collect();
        self.asked.clone()
    }

    pub(super) fn committed(&mut self, answers: Vec<worldmesh_store::InstanceStatus>) {
        if !answers.is_empty() {
            self.statuses = self.asked.drain(..).zip(answers.into_iter().map(game_instance_status)).collect();
        }
    }

    pub(super) fn take_statuses(&mut self) -> Vec<(SpaceId, InstanceStatus)> {
        std::mem::take(&mut self.statuses)
    }
}
