//! Checks that the zones did the work that they were timed for.

use super::report::ran;
use super::{Run, SECOND};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use worldmesh_model::{Generation, Role, Tick};
use worldmesh_store::MemoryStore;

/// A hash of each row's state, and its generation, in id order.
pub(super) fn fingerprints(store: &MemoryStore) -> Vec<(u64, Generation)> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    store.rows().map(|stored| (hasher.hash_one(&stored.row.state), stored.row.generation)).collect()
}

impl Run<'_> {
    /// The store has every entity, and since `before` each mover's row has changed and no other.
    pub(super) fn check_saves(&mut self, before: &[(u64, Generation)]) {
        let now = fingerprints(&self.cluster.store);
        if now.len() != self.world.entities {
            self.cluster.add_violation(format!(
                "P2: the store has {} rows for {} entities",
                now.len(),
                self.world.entities
            ));
        }
        for (index, (before, now)) in before.iter().zip(now).enumerate() {
            // A shuttler is saved at the same point of every crossing, so only its generation may show it.
            match index < self.world.movers {
                true if *before == now => {
                    self.cluster.add_violation(format!("mover {} was not saved", index + 1))
                }
                false if before.0 != now.0 => {
                    self.cluster.add_violation(format!("resting entity {} has changed", index + 1))
                }
                _ => {}
            }
        }
    }

    /// In each tick, the zones ran as many entities as there are.
    pub(super) fn check_ticks(&mut self, ticks: Range<Tick>) {
        for (tick, ran) in
            ran(&self.cluster.probe, ticks).into_iter().filter(|(_, ran)| *ran != self.world.entities)
        {
            self.cluster.add_violation(format!("P2: {ran} entities ran in tick {}", tick.0));
        }
    }

    /// A second subscriber, which reads what it is sent, comes to hold every entity exactly as its owner has it.
    pub(super) fn check_feeds(&mut self) {
        let watcher = self.cluster.add_watcher(&self.world.cells, true);
        self.warm_up();
        // The zones are at the watcher's tick from when it has all their batches until the next begins.
        let tick = self.cluster.watcher(watcher).tick;
        self.cluster.run_until(SECOND, |cluster| cluster.watcher(watcher).tick > tick);
        let (table, catalog) = (self.cluster.watcher(watcher).table(), self.world.rules.catalog());
        let mut wrong = Vec::new();
        for owned in self.cluster.machines().flat_map(|(_, zone)| zone.owned()) {
            let mut lanes = catalog[owned.identity.kind].pack(Role::Client, &owned.words);
            lanes[worldmesh_model::CLAIM_LANE] = owned.identity.claim.into();
            if table.get(owned.identity.id).is_none_or(|replica| replica.lanes[..] != lanes[..]) {
                wrong.push(format!("P4: a subscriber does not hold {} as its owner does", owned.identity.id));
            }
        }
        if table.entities() != self.world.entities {
            wrong.push(format!("P4: a subscriber holds {} entities", table.entities()));
        }
        wrong.into_iter().for_each(|problem| self.cluster.add_violation(problem));
    }
}
