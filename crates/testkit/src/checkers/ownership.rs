//! P1: at most one zone can commit changes to an entity, and once things settle each has exactly one owner.

use super::EntityTick;
use crate::Violations;
use rustc_hash::FxHashMap;
use worldmesh_model::{EntityId, Generation, Tick, ZoneId};

/// Who last ran an entity.
#[derive(Clone, Copy, Debug)]
struct LastOwner {
    zone: ZoneId,
    generation: Generation,
    claim: u16,
    last: Tick,
}

/// Follows who runs and who commits each entity.
#[derive(Clone, Debug, Default)]
pub struct OwnershipChecker {
    last_owners: FxHashMap<EntityId, LastOwner>,
    commits: FxHashMap<EntityId, (Generation, ZoneId)>,
    handoffs: u64,
    late_handoffs: u64,
}

impl OwnershipChecker {
    /// How many handoffs it has seen.
    pub fn handoffs(&self) -> u64 {
        self.handoffs
    }

    /// The handoffs after which the entity missed a tick, which without faults breaks P5.
    pub fn late_handoffs(&self) -> u64 {
        self.late_handoffs
    }

    /// A zone that can still commit ran an entity.
    pub fn ran(&mut self, state: &EntityTick<'_>, violations: &mut Violations) {
        let &EntityTick { zone, tick, id, generation, claim, .. } = state;
        let Some(before) = self.last_owners.insert(id, LastOwner { zone, generation, claim, last: tick })
        else {
            return;
        };
        let follows = if generation == before.generation {
            zone == before.zone
        } else {
            generation > before.generation
        };
        // A claim starts from the row, whatever tick its last owner had reached by its own clock.
        if !follows || tick <= before.last && claim == before.claim {
            violations.add(format!(
                "P1: zone {zone} ran {id:?} at generation {generation} in tick {tick}, after {before:?}"
            ));
        }
        if generation == before.generation.handed_off() && claim == before.claim {
            self.handoffs += 1;
            self.late_handoffs += u64::from(tick > before.last + 1);
        }
    }

    /// The store accepted a zone's write of an entity.
    pub fn committed(
        &mut self,
        zone: ZoneId,
        id: EntityId,
        generation: Generation,
        violations: &mut Violations,
    ) {
        if let Some(before @ (last_generation, last_zone)) = self.commits.insert(id, (generation, zone))
            && (generation < last_generation || generation == last_generation && zone != last_zone)
        {
            violations.add(format!(
                "P1: zone {zone} committed {id:?} at generation {generation}, after {before:?}"
            ));
        }
    }

    /// The zones that have run entities so far are of a world that was rolled back.
    pub fn forget_owners(&mut self) {
        self.last_owners.clear();
    }

    /// The store is again as it was when `earlier` was cloned.
    pub fn go_back_to(&mut self, earlier: Self) {
        self.forget_owners();
        self.commits = earlier.commits;
    }

    /// The store has deleted an entity's row, and will accept no further write of it.
    pub fn deleted(&mut self, id: EntityId) {
        self.commits.remove(&id);
    }

    /// With the world settled, each of `stored`, the unparked rows, must be among `running` exactly once.
    pub fn check_settled(
        stored: impl IntoIterator<Item = EntityId>,
        running: impl IntoIterator<Item = EntityId>,
        violations: &mut Violations,
    ) {
        let mut owners = FxHashMap::<EntityId, u32>::default();
        for id in running {
            *owners.entry(id).or_default() += 1;
        }
        for id in stored {
            let count = owners.get(&id).copied().unwrap_or(0);
            if count != 1 {
                violations.add(format!("P1: {id:?} has {count} owners"));
            }
        }
    }
}
