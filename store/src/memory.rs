//! A store in memory, for the simulator.
//!
//! Everything is kept in ordered maps, so a run replays exactly. A transaction writes in place and keeps what
//! it overwrote, so neither committing nor refusing costs more than the request's own writes.

use crate::transaction::{Counters, Custody, Transaction, Zone};
use crate::{Orphan, Reply, Request, Row, Store, StoreError, StoredRow, World, rules};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, ControlFlow};
use worldmesh_model::{EntityId, SessionNumber, ZoneId};

/// A deterministic [`Store`] that is never unavailable. A clone is an independent copy, like a backup.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    world: Option<World>,
    counters: Counters,
    zones: BTreeMap<ZoneId, Zone>,
    claimed: BTreeMap<ZoneId, Vec<EntityId>>,
    rows: BTreeMap<EntityId, StoredRow>,

    // Indexes, which only `set_zone` and `set_row` write.
    live: BTreeSet<ZoneId>,
    keys: BTreeMap<String, EntityId>,
    /// The unparked rows of each owner. No set is empty.
    owned: BTreeMap<Option<ZoneId>, BTreeSet<EntityId>>,
}

impl MemoryStore {
    /// The row of one entity, if it has one.
    pub fn row(&self, id: EntityId) -> Option<&StoredRow> {
        self.rows.get(&id)
    }

    /// Every row, in id order.
    pub fn rows(&self) -> impl Iterator<Item = &StoredRow> {
        self.rows.values()
    }

    fn set_zone(&mut self, id: ZoneId, zone: Option<Zone>) -> Option<Zone> {
        if zone.is_some_and(|zone| zone.death.is_none()) {
            self.live.insert(id);
        } else {
            self.live.remove(&id);
        }
        set(&mut self.zones, id, zone)
    }

    fn set_row(&mut self, id: EntityId, row: Option<StoredRow>) -> Option<StoredRow> {
        let old = set(&mut self.rows, id, row);
        let (before, now) = (old.as_ref(), self.rows.get(&id));

        let [old_key, key] = [before, now].map(|row| row?.key.as_ref());
        if old_key != key {
            if let Some(old_key) = old_key {
                self.keys.remove(old_key);
            }
            self.keys.extend(key.map(|key| (key.clone(), id)));
        }

        let [old_owner, owner] = [before, now].map(|row| row.filter(|row| !row.parked).map(|row| row.owner));
        if old_owner != owner {
            if let Some(old_owner) = old_owner
                && let Some(ids) = self.owned.get_mut(&old_owner)
            {
                ids.remove(&id);
                if ids.is_empty() {
                    self.owned.remove(&old_owner);
                }
            }
            if let Some(owner) = owner {
                self.owned.entry(owner).or_default().insert(id);
            }
        }
        old
    }
}

impl Store for MemoryStore {
    fn execute(&mut self, request: &Request) -> Result<Reply, StoreError> {
        let mut tx = MemoryTransaction { store: self, undo: Vec::new() };
        let reply = rules::execute(&mut tx, request);
        if reply.is_err() {
            tx.roll_back();
        }
        reply
    }
}

/// What one write replaced.
enum Undo {
    World(Option<World>),
    Counters(Counters),
    Zone(ZoneId, Option<Zone>),
    Claimed(ZoneId, Option<Vec<EntityId>>),
    Row(EntityId, Option<StoredRow>),
}

struct MemoryTransaction<'a> {
    store: &'a mut MemoryStore,
    undo: Vec<Undo>,
}

impl MemoryTransaction<'_> {
    fn roll_back(self) {
        for undo in self.undo.into_iter().rev() {
            match undo {
                Undo::World(world) => self.store.world = world,
                Undo::Counters(counters) => self.store.counters = counters,
                Undo::Zone(id, zone) => _ = self.store.set_zone(id, zone),
                Undo::Claimed(zone, ids) => _ = set(&mut self.store.claimed, zone, ids),
                Undo::Row(id, row) => _ = self.store.set_row(id, row),
            }
        }
    }

    fn write_row(&mut self, id: EntityId, row: Option<StoredRow>) -> Result<(), StoreError> {
        self.undo.push(Undo::Row(id, self.store.set_row(id, row)));
        Ok(())
    }
}

impl Transaction for MemoryTransaction<'_> {
    type Error = StoreError;

    fn world(&self) -> Result<Option<World>, StoreError> {
        Ok(self.store.world.clone())
    }

    fn insert_world(&mut self, world: &World) -> Result<(), StoreError> {
        self.undo.push(Undo::World(self.store.world.replace(world.clone())));
        Ok(())
    }

    fn counters(&self) -> Result<Counters, StoreError> {
        Ok(self.store.counters)
    }

    fn set_counters(&mut self, counters: Counters) -> Result<(), StoreError> {
        self.undo.push(Undo::Counters(std::mem::replace(&mut self.store.counters, counters)));
        Ok(())
    }

    fn zone(&self, id: ZoneId) -> Result<Option<Zone>, StoreError> {
        Ok(self.store.zones.get(&id).copied())
    }

    fn live_zones(&self) -> Result<Vec<Zone>, StoreError> {
        Ok(self.store.live.iter().map(|id| self.store.zones[id]).collect())
    }

    fn put_zone(&mut self, zone: Zone) -> Result<(), StoreError> {
        self.undo.push(Undo::Zone(zone.id, self.store.set_zone(zone.id, Some(zone))));
        Ok(())
    }

    fn advance(&mut self, zone: ZoneId, from: u64) -> Result<bool, StoreError> {
        match self.zone(zone)? {
            Some(zone) if zone.death.is_none() && zone.commit == from => {
                self.put_zone(Zone { commit: from + 1, ..zone })?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn claimed(&self, zone: ZoneId) -> Result<Vec<EntityId>, StoreError> {
        Ok(self.store.claimed.get(&zone).cloned().unwrap_or_default())
    }

    fn set_claimed(&mut self, zone: ZoneId, ids: Vec<EntityId>) -> Result<(), StoreError> {
        self.undo.push(Undo::Claimed(zone, self.store.claimed.insert(zone, ids)));
        Ok(())
    }

    fn row(&self, id: EntityId) -> Result<Option<StoredRow>, StoreError> {
        Ok(self.store.row(id).cloned())
    }

    fn page(&self, after: Option<EntityId>, limit: usize) -> Result<Vec<StoredRow>, StoreError> {
        Ok(self.store.rows.range(above(after)).take(limit).map(|(_, row)| row.clone()).collect())
    }

    fn custody(&self, id: EntityId) -> Result<Option<Custody>, StoreError> {
        Ok(self.store.row(id).map(custody))
    }

    fn keyed(&self, key: &str) -> Result<Option<(EntityId, Custody)>, StoreError> {
        Ok(self.store.keys.get(key).map(|id| (*id, custody(&self.store.rows[id]))))
    }

    fn insert(
        &mut self,
        row: &Row,
        owner: Option<ZoneId>,
        key: Option<&str>,
        login: SessionNumber,
    ) -> Result<bool, StoreError> {
        if self.store.rows.contains_key(&row.id) {
            return Ok(false);
        }
        let stored = StoredRow { row: row.clone(), owner, parked: false, key: key.map(String::from), login };
        self.write_row(row.id, Some(stored))?;
        Ok(true)
    }

    fn replace(&mut self, row: &Row) -> Result<(), StoreError> {
        let old = &self.store.rows[&row.id];
        let stored = StoredRow { row: row.clone(), key: old.key.clone(), ..*old };
        self.write_row(row.id, Some(stored))
    }

    fn set_custody(&mut self, id: EntityId, custody: Custody) -> Result<(), StoreError> {
        let Custody { owner, generation, parked, login } = custody;
        let StoredRow { row, key, .. } = self.store.rows[&id].clone();
        self.write_row(id, Some(StoredRow { row: Row { generation, ..row }, owner, parked, key, login }))
    }

    fn delete(&mut self, id: EntityId) -> Result<(), StoreError> {
        self.write_row(id, None)
    }

    fn next_owner(&self, after: ZoneId) -> Result<Option<ZoneId>, StoreError> {
        let later = (Bound::Excluded(Some(after)), Bound::Unbounded);
        Ok(self.store.owned.range(later).next().and_then(|(owner, _)| *owner))
    }

    fn visit_owned(
        &self,
        owner: Option<ZoneId>,
        after: Option<EntityId>,
        mut visit: impl FnMut(Orphan) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        for &id in self.store.owned.get(&owner).into_iter().flat_map(|ids| ids.range(above(after))) {
            let Row { generation, cell, .. } = self.store.rows[&id].row;
            if visit(Orphan { id, owner, generation, cell }).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn custody(stored: &StoredRow) -> Custody {
    let StoredRow { row: Row { generation, .. }, owner, parked, login, .. } = *stored;
    Custody { owner, generation, parked, login }
}

fn above(after: Option<EntityId>) -> (Bound<EntityId>, Bound<EntityId>) {
    (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
}

/// Inserts or removes an entry, and returns what was there.
fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
