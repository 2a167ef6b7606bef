//! Checks that the zones did the work that they were timed for.

use super::report::entities_run;
use super::{Run, SECOND};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use worldmesh_model::{Generation, Role, Tick};
use worldmesh_sim::measure::{Measure, SubscriberMode};
use worldmesh_store::MemoryStore;

/// Enough of a row to tell whether it has changed.
#[derive(PartialEq, Eq)]
pub(super) struct Fingerprint {
    state_hash: u64,
    generation: Generation,
}

/// Of every row, in id order.
pub(super) fn fingerprints(store: &MemoryStore) -> Vec<Fingerprint> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let rows = store.rows().map(|stored| stored.row);
    rows.map(|row| Fingerprint { state_hash: hasher.hash_one(&row.state), generation: row.generation })
        .collect()
}

impl Run<'_> {
    /// The store has every entity, and since `before` each mover's row has changed and no other.
    pub(super) fn check_saves(&mut self, before: &[Fingerprint]) {
        let now = fingerprints(self.cluster.stored());
        if now.len() != self.world.entities {
            self.violations.add(format!(
                "P2: the store has {} rows for {} entities",
                now.len(),
                self.world.entities
            ));
        }
        for (index, (before, now)) in before.iter().zip(now).enumerate() {
            // A shuttler is saved at the same point of every crossing, so only its generation may show it.
            let is_mover = index < self.world.movers;
            if is_mover && *before == now {
                self.violations.add(format!("mover {} was not saved", index + 1));
            } else if !is_mover && before.state_hash != now.state_hash {
                self.violations.add(format!("resting entity {} has changed", index + 1));
            }
        }
    }

    /// In each tick, the zones ran as many entities as there are.
    pub(super) fn check_ticks(&mut self, ticks: Range<Tick>) {
        for (tick, ran) in entities_run(self.cluster.profile(), ticks) {
            if ran != self.world.entities {
                self.violations.add(format!("P2: {ran} entities ran in tick {}", tick.0));
            }
        }
    }

    /// A second subscriber, which reads what it is sent, comes to hold every entity exactly as its owner has it.
    pub(super) fn check_feeds(&mut self) {
        let subscriber = self.cluster.add_subscriber(&self.world.cells, SubscriberMode::Decode);
        self.warm_up();
        // The zones are at the subscriber's tick from when it has all their batches until the next begins.
        let tick = self.cluster.subscriber(subscriber).tick();
        self.cluster.run_until(SECOND, |cluster| cluster.subscriber(subscriber).tick() > tick);
        let table = self.cluster.subscriber(subscriber).table();
        let catalog = self.world.rules.catalog();

        for owned in self.cluster.zone_machines().flat_map(|zone| zone.owned()) {
            let mut lanes = catalog[owned.identity.kind].pack(Role::Client, &owned.words);
            lanes[worldmesh_model::CLAIM_LANE] = owned.identity.claim.into();
            if table.get(owned.identity.id).is_none_or(|replica| replica.lanes[..] != lanes[..]) {
                self.violations
                    .add(format!("P4: a subscriber does not hold {} as its owner does", owned.identity.id));
            }
        }
        if table.entities() != self.world.entities {
            self.violations.add(format!("P4: a subscriber holds {} entities", table.entities()));
        }
    }
}
