//! What a zone asks the store about the instances that it has entities in, and what it is told.

use std::collections::BTreeSet;
use worldmesh_model::SpaceId;
use worldmesh_store::InstanceStatus;

#[derive(Debug, Default)]
pub(super) struct Instances {
    /// For the next commit.
    wanted: BTreeSet<SpaceId>,
    /// In the commit in flight.
    asked: Vec<SpaceId>,
    /// For the next tick, in order of space. A zone that is behind keeps only the last commit's that had any.
    pub(super) verdicts: Vec<(SpaceId, InstanceStatus)>,
}

impl Instances {
    pub(super) fn ask_about(&mut self, spaces: impl Iterator<Item = SpaceId>) {
        self.wanted.extend(spaces.filter(|space| space.keeper().is_some()));
    }

    pub(super) fn begin_commit(&mut self) -> Vec<SpaceId> {
        self.asked = std::mem::take(&mut self.wanted).into_iter().collect();
        self.asked.clone()
    }

    pub(super) fn committed(&mut self, answers: Vec<InstanceStatus>) {
        if !answers.is_empty() {
            self.verdicts = self.asked.drain(..).zip(answers).collect();
        }
    }
}
