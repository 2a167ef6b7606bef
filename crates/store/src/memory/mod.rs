//! A store in memory, for the simulator.
//!
//! Everything is kept in ordered maps, so a run replays exactly. Each table has one method that writes it and
//! its indexes, whether for a transaction or to undo one.

mod transaction;

use crate::transaction::{Continuity, Counters, Identity, Route, Witness, Zone};
use crate::{
    DumpItem, DumpItems, JournalEntry, LastClient, Lease, Mail, MailId, Reply, Request, ScanItem, Store,
    StoreError, StoredMap, StoredReceipt, StoredRow, Strike, WorldRecord, WriteStamp, rules,
};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use transaction::MemoryTransaction;
use worldmesh_model::{EntityId, SpaceId, Tick, ZoneId};

/// A deterministic [`Store`]. A clone is an independent copy, like that of a disk.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    world: Option<WorldRecord>,
    counters: Counters,
    lease: Lease,
    map: StoredMap,
    zones: BTreeMap<ZoneId, Zone>,
    claimed: BTreeMap<ZoneId, Vec<EntityId>>,
    rows: BTreeMap<EntityId, StoredRow>,
    clients: BTreeMap<EntityId, LastClient>,
    mail: BTreeMap<MailId, (Mail, Route)>,
    dead_letters: BTreeMap<MailId, Mail>,
    receipts: BTreeMap<String, StoredReceipt>,
    journal: BTreeMap<u64, JournalEntry>,
    continuity: Continuity,
    witnesses: BTreeMap<u64, Witness>,
    strikes: Vec<Strike>,
    skipped: BTreeMap<ZoneId, Vec<EntityId>>,

    // What a real database has besides its tables: a clock, an identity and locks.
    unix_us: u64,
    /// How often it was restored from a dump.
    restores: u64,
    /// How often it was promoted from a replica.
    promotions: u64,
    locked: BTreeSet<EntityId>,

    // Indexes, which only `set_zone`, `set_row`, `set_mail` and `set_receipt` write.
    live: BTreeSet<ZoneId>,
    keys: BTreeMap<String, EntityId>,
    /// The unparked rows of each owner. No set is empty.
    owned: BTreeMap<Option<ZoneId>, BTreeSet<EntityId>>,
    quarantined: BTreeSet<EntityId>,
    waking: BTreeSet<(Tick, EntityId)>,
    /// The unparked rows that have had a login, outside the open world.
    occupants: BTreeSet<(SpaceId, EntityId)>,
    mailboxes: BTreeSet<(EntityId, MailId)>,
    inboxes: BTreeSet<(ZoneId, MailId)>,
    rowless: BTreeSet<(EntityId, MailId)>,
    waiting: BTreeSet<(EntityId, MailId)>,
    receipt_times: BTreeSet<(u64, String)>,
}

impl MemoryStore {
    /// Sets its clock, which otherwise stands still at 1970.
    pub fn set_clock(&mut self, unix_us: u64) {
        self.unix_us = unix_us;
    }

    /// Simulates a failover. This store, an earlier clone of `primary`, becomes its promoted replica.
    pub fn take_over_from(&mut self, primary: &Self) {
        self.restores = primary.restores;
        self.promotions = primary.promotions + 1;
        self.unix_us = primary.unix_us;
        self.locked.clear();
    }

    /// Simulates a restore. This store, an earlier clone of `original`, becomes a restored dump of it.
    pub fn replace_as_dump(&mut self, original: &Self) {
        self.take_over_from(original);
        self.restores += 1;
    }

    /// Holds a row's lock, as an open transaction would, or lets it go.
    pub fn set_locked(&mut self, id: EntityId, locked: bool) {
        set_present(&mut self.locked, id, locked);
    }

    /// Whether a row's lock is held.
    pub fn is_locked(&self, id: EntityId) -> bool {
        self.locked.contains(&id)
    }

    /// Whether it has failed over or was restored, and has yet to learn from its witnesses if it lost a write.
    pub fn is_in_doubt(&self) -> bool {
        self.world.is_some() && self.continuity.identity != self.identity()
    }

    /// Lets go of every lock.
    pub fn unlock_all(&mut self) {
        self.locked.clear();
    }

    /// The world's epoch, or 0 if there is no world.
    pub fn epoch(&self) -> u64 {
        self.world.as_ref().map_or(0, |world| world.epoch)
    }

    /// Every strike, oldest first.
    pub fn strikes(&self) -> &[Strike] {
        &self.strikes
    }

    fn identity(&self) -> Identity {
        Identity { lineage: self.restores + 1, timeline: self.promotions }
    }

    /// The row of one entity, if it has one.
    pub fn row(&self, id: EntityId) -> Option<&StoredRow> {
        self.rows.get(&id)
    }

    /// Every row, in id order.
    pub fn rows(&self) -> impl Iterator<Item = &StoredRow> {
        self.rows.values()
    }

    /// Whether `zone` has registered, and has neither exited nor been declared dead.
    pub fn is_alive(&self, zone: ZoneId) -> bool {
        self.live.contains(&zone)
    }

    /// All the mail that is waiting, in id order.
    pub fn mail(&self) -> impl Iterator<Item = &Mail> {
        self.mail.values().map(|(mail, _)| mail)
    }

    /// Every dead letter, in id order.
    pub fn dead_letters(&self) -> impl Iterator<Item = &Mail> {
        self.dead_letters.values()
    }

    /// The entries that the journal has kept, in order.
    pub fn journal(&self) -> impl Iterator<Item = &JournalEntry> {
        self.journal.values()
    }

    fn transact<V>(
        &mut self,
        work: impl FnOnce(&mut MemoryTransaction) -> Result<V, StoreError>,
    ) -> Result<V, StoreError> {
        let mut tx = MemoryTransaction::begin(self);
        let outcome = work(&mut tx);
        if outcome.is_err() {
            tx.roll_back();
        }
        outcome
    }

    fn set_zone(&mut self, id: ZoneId, zone: Option<Zone>) -> Option<Zone> {
        set_present(&mut self.live, id, zone.is_some_and(|zone| zone.death.is_none()));
        set(&mut self.zones, id, zone)
    }

    fn set_row(&mut self, id: EntityId, row: Option<StoredRow>) -> Option<StoredRow> {
        let old = set(&mut self.rows, id, row);
        let before = old.as_ref();
        let now = self.rows.get(&id);
        set_present(&mut self.quarantined, id, now.is_some_and(|row| row.quarantine.is_some()));
        for (stored, present) in [(before, false), (now, true)] {
            let Some(stored) = stored else { continue };
            if let Some(tick) = stored.wakes {
                set_present(&mut self.waking, (tick, id), present);
            }
            if !stored.parked && stored.login.0 != 0 && stored.row.cell.space != SpaceId::OPEN {
                set_present(&mut self.occupants, (stored.row.cell.space, id), present);
            }
        }

        let [old_key, key] = [before, now].map(|row| row?.key.as_ref());
        if old_key != key {
            if let Some(old_key) = old_key {
                self.keys.remove(old_key);
            }
            if let Some(key) = key {
                self.keys.insert(key.clone(), id);
            }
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

    fn set_mail(&mut self, id: MailId, mail: Option<(Mail, Route)>) -> Option<(Mail, Route)> {
        let old = set(&mut self.mail, id, mail);
        for (entry, present) in [(old.as_ref(), false), (self.mail.get(&id), true)] {
            let Some((mail, route)) = entry else { continue };
            set_present(&mut self.mailboxes, (mail.to, id), present);
            match *route {
                Route::Zone(zone) => set_present(&mut self.inboxes, (zone, id), present),
                Route::Rowless => set_present(&mut self.rowless, (mail.to, id), present),
                Route::Waiting => set_present(&mut self.waiting, (mail.to, id), present),
                Route::Ownerless => {}
            }
        }
        old
    }

    fn set_receipt(&mut self, key: &str, receipt: Option<StoredReceipt>) -> Option<StoredReceipt> {
        let old = set(&mut self.receipts, key.into(), receipt);
        for (receipt, present) in [(old.as_ref(), false), (self.receipts.get(key), true)] {
            if let Some(receipt) = receipt {
                set_present(&mut self.receipt_times, (receipt.unix_s, key.into()), present);
            }
        }
        old
    }
}

impl Store for MemoryStore {
    fn execute_stamped(&mut self, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, StoreError> {
        self.transact(|tx| rules::execute(tx, stamp, request))?.into_result()
    }

    fn unix_us(&self) -> u64 {
        self.unix_us
    }

    // Unlike a dump, it copies nothing.
    fn scan(&mut self, visit: &mut dyn FnMut(ScanItem<'_>)) -> Result<(), StoreError> {
        let items = (self.world.iter().map(ScanItem::World))
            .chain(self.rows().map(ScanItem::Row))
            .chain(self.mail().map(ScanItem::Mail))
            .chain(self.dead_letters().map(ScanItem::DeadLetter));
        for item in items {
            visit(item);
        }
        Ok(())
    }

    fn dump(&mut self, visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>) -> Result<(), StoreError> {
        let client = |stored: &StoredRow| self.clients.get(&stored.row.id).copied().unwrap_or_default();
        let items = (self.world.iter().cloned().map(DumpItem::World))
            .chain(self.rows().map(|stored| DumpItem::Row(stored.clone(), client(stored))))
            .chain(self.mail().cloned().map(DumpItem::Mail))
            .chain(self.dead_letters().cloned().map(DumpItem::DeadLetter))
            .chain(self.receipts.values().cloned().map(DumpItem::Receipt))
            .chain(self.journal().cloned().map(DumpItem::Entry))
            .chain(self.world.iter().map(|_| DumpItem::Counters(self.counters.into())));
        for item in items {
            if visit(item).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn restore(&mut self, world: &WorldRecord, items: &mut DumpItems<'_>) -> Result<bool, StoreError> {
        self.transact(|tx| rules::restore(tx, world, items))
    }
}

/// Inserts `key` if it should be `present`, and otherwise removes it.
fn set_present<K: Ord>(index: &mut BTreeSet<K>, key: K, present: bool) {
    if present {
        index.insert(key);
    } else {
        index.remove(&key);
    }
}

/// Inserts or removes an entry, and returns what was there.
fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
