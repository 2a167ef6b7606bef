//! The record that says that a store holds a world, and which one.

use worldmesh_model::Rng;

/// Written once by world generation, with what servers without game code need to know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorldRecord {
    /// Random, so that servers of two different worlds refuse each other.
    pub id: u64,
    /// Starts at 1. A rollback or an import raises it to the time, in microseconds since 1970, so no two share one.
    pub epoch: u64,
    /// When tick 0 began, in microseconds since 1970.
    pub created_unix_us: u64,
    /// The schema and settings, as JSON.
    pub schema: String,
    /// What patches must remember of earlier schemas. It is opaque to the store, and empty at generation.
    pub history: String,
}

impl WorldRecord {
    /// A hash of the id and the epoch, which servers compare before they work together. It is never 0.
    pub fn identity(&self) -> u64 {
        self.identity_at(self.epoch)
    }

    /// The [identity](Self::identity) that this world has at another epoch.
    pub fn identity_at(&self, epoch: u64) -> u64 {
        Rng::from_parts(&[self.id, epoch]).bits().max(1)
    }
}
