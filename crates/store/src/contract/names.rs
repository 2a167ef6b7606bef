//! The keys that stand for names, and the number that stands for a world.

use super::{ACCOUNT_KEY_PREFIX, Address, WorldRecord};
use worldmesh_model::{KindId, Rng};

impl Address {
    /// An account's avatar.
    pub fn account(name: &str) -> Self {
        Self::Key(format!("{ACCOUNT_KEY_PREFIX}{name}"))
    }

    /// The one entity of this kind with this name, which gets a row if it has none.
    pub fn keyed(kind: KindId, name: &str) -> Self {
        let key = format!("{kind}:{name}");
        let seed = Rng::from_parts(&key.bytes().map(u64::from).collect::<Vec<_>>()).bits();
        Self::KeyOrNew(key, seed)
    }
}

impl WorldRecord {
    /// What servers compare before they work together. It is never 0, and each epoch has its own.
    pub fn identity(&self) -> u64 {
        self.identity_at(self.epoch)
    }

    /// The same at another epoch.
    pub fn identity_at(&self, epoch: u64) -> u64 {
        Rng::from_parts(&[self.id, epoch]).bits().max(1)
    }
}
