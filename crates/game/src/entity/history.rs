//! What an avatar remembers of its client's past actions: which have succeeded, and which a crashed zone may have run.

use crate::stored::Row;
use std::collections::BTreeMap;
use worldmesh_model::{ActionId, Generation};

/// The part of an avatar's history that is saved with its row.
#[derive(Debug, Default)]
pub struct SavedHistory {
    /// The keys of the actions that have succeeded, each with the second in which it first did.
    pub proven: BTreeMap<u32, u64>,
    /// Set if the avatar left the world with this write, at this generation, and so ran no action after it.
    pub final_generation: Option<Generation>,
}

#[derive(Debug, Default)]
pub(crate) struct ActionHistory {
    /// As in [`SavedHistory`].
    proven: BTreeMap<u32, u64>,
    /// The last action that a crashed zone may have run. After a recovery it is `None`, until a gateway has said.
    repeats_until: Option<u32>,
}

/// One number for each input and RPC. It is stored.
pub(crate) fn action_key(action: ActionId) -> u32 {
    match action {
        ActionId::Input(id) => 2 * u32::from(id),
        ActionId::Rpc(id) => 2 * u32::from(id) + 1,
    }
}

impl ActionHistory {
    /// From a row that has just been claimed.
    pub(crate) fn load(row: &Row, saved: SavedHistory) -> Self {
        // Any claim in between may have run actions and saved nothing.
        let last_run = if row.state.is_empty() { Some(Generation(0)) } else { saved.final_generation };
        let is_certain = last_run.is_some_and(|generation| generation.claimed() == row.generation);
        Self { proven: saved.proven, repeats_until: is_certain.then_some(0) }
    }

    /// `leaving` is the avatar's generation, if it will run nothing more at that one.
    pub(crate) fn save(&self, applied: u32, leaving: Option<Generation>) -> SavedHistory {
        let final_generation = leaving.filter(|_| !self.may_be_repeat(applied + 1));
        SavedHistory { proven: self.proven.clone(), final_generation }
    }

    pub(super) fn from_parts(proven: BTreeMap<u32, u64>, repeats_until: Option<u32>) -> Self {
        Self { proven, repeats_until }
    }

    pub(super) fn into_parts(self) -> (BTreeMap<u32, u64>, Option<u32>) {
        (self.proven, self.repeats_until)
    }

    /// A new client numbers its actions from the start, and none of them can have run.
    pub(super) fn restart_numbering(&mut self) {
        self.repeats_until = self.repeats_until.map(|_| 0);
    }

    /// A gateway says which actions may have arrived before the last claim. Its first answer counts.
    pub(super) fn bound_repeats(&mut self, last: u32) {
        self.repeats_until.get_or_insert(last);
    }

    pub(crate) fn may_be_repeat(&self, number: u32) -> bool {
        self.repeats_until.is_none_or(|last| number <= last)
    }

    pub(crate) fn proven_at(&self, key: u32) -> Option<u64> {
        self.proven.get(&key).copied()
    }

    pub(crate) fn prove(&mut self, key: u32, second: u64) {
        self.proven.entry(key).or_insert(second);
    }
}
