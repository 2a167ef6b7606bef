//! What an avatar remembers of its client's past orders: which have worked, and which a crashed zone may have run.

use prost::Message;
use std::collections::BTreeMap;
use worldmesh_model::{Command, Generation};
use worldmesh_store::Row;

/// [`Row::client`]. It is stored, so no tag may change its meaning.
#[derive(Message)]
struct Stored {
    #[prost(btree_map = "uint32, uint64", tag = "1")]
    proven: BTreeMap<u32, u64>,
    /// Set if the avatar left the world with this write, at this generation, and so ran no order after it.
    #[prost(uint64, optional, tag = "2")]
    final_generation: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct OrderHistory {
    /// The [keys](key_of) of the inputs and RPCs that have worked, each with the second in which it first did.
    pub(super) proven: BTreeMap<u32, u64>,
    /// The last order that a crashed zone may have run. After a recovery it is `None`, until a gateway has said.
    pub(super) repeats_until: Option<u32>,
}

pub(super) fn key_of(command: Command) -> u32 {
    match command {
        Command::Input(id) => 2 * u32::from(id),
        Command::Rpc(id) => 2 * u32::from(id) + 1,
    }
}

impl OrderHistory {
    /// From a row that has just been claimed.
    pub(crate) fn load(row: &Row) -> Self {
        let stored = Stored::decode(&row.client[..]).unwrap_or_default();
        // Any claim in between may have run orders and saved nothing.
        let last_run = if row.state.is_empty() { Some(0) } else { stored.final_generation };
        let is_certain =
            last_run.is_some_and(|generation| Generation(generation).claimed() == row.generation);
        Self { proven: stored.proven, repeats_until: is_certain.then_some(0) }
    }

    /// `leaving` is the avatar's generation, if it will run nothing more at that one.
    pub(super) fn store(&self, applied: u32, leaving: Option<Generation>) -> Vec<u8> {
        let final_generation =
            leaving.filter(|_| !self.may_be_repeat(applied + 1)).map(|generation| generation.0);
        Stored { proven: self.proven.clone(), final_generation }.encode_to_vec()
    }

    pub(super) fn may_be_repeat(&self, order: u32) -> bool {
        self.repeats_until.is_none_or(|last| order <= last)
    }

    pub(super) fn proven_at(&self, key: u32) -> Option<u64> {
        self.proven.get(&key).copied()
    }

    pub(super) fn prove(&mut self, key: u32, second: u64) {
        self.proven.entry(key).or_insert(second);
    }
}
