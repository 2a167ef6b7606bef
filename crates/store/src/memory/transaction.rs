//! The rules' reads and writes, on a [`MemoryStore`].
//!
//! A transaction writes in place and keeps what it overwrote, so neither committing nor refusing costs more
//! than the request's own writes.

use super::{MemoryStore, set};
use crate::transaction::{
    Continuity, Counters, Identity, LatestLogin, Ownership, Route, Transaction, Witness, WorldHeader, Zone,
};
use crate::{
    JournalEntry, LastClient, Lease, Mail, MailId, Orphan, Row, StoreError, StoredMap, StoredReceipt,
    StoredRow, Strike, WorldRecord,
};
use std::ops::{Bound, ControlFlow};
use worldmesh_model::{EntityId, SessionNumber, SpaceId, Tick, ZoneId};

const LAST_MAIL: MailId = MailId(u64::MAX);

/// What one write replaced.
enum Undo {
    World(Option<WorldRecord>),
    Counters(Counters),
    Lease(Lease),
    Map(StoredMap),
    Zone(ZoneId, Option<Zone>),
    Claimed(ZoneId, Option<Vec<EntityId>>),
    Row(EntityId, Option<StoredRow>),
    LastClient(EntityId, Option<LastClient>),
    Mail(MailId, Option<(Mail, Route)>),
    DeadLetter(MailId, Option<Mail>),
    Receipt(String, Option<StoredReceipt>),
    Entry(u64, Option<JournalEntry>),
    Continuity(Continuity),
    Witness(u64, Option<Witness>),
    Strikes(Vec<Strike>),
    Skipped(ZoneId, Option<Vec<EntityId>>),
}

pub(super) struct MemoryTransaction<'a> {
    store: &'a mut MemoryStore,
    undo: Vec<Undo>,
}

impl<'a> MemoryTransaction<'a> {
    pub fn begin(store: &'a mut MemoryStore) -> Self {
        Self { store, undo: Vec::new() }
    }

    pub fn roll_back(self) {
        for undo in self.undo.into_iter().rev() {
            match undo {
                Undo::World(world) => self.store.world = world,
                Undo::Counters(counters) => self.store.counters = counters,
                Undo::Lease(lease) => self.store.lease = lease,
                Undo::Map(map) => self.store.map = map,
                Undo::Zone(id, zone) => _ = self.store.set_zone(id, zone),
                Undo::Claimed(zone, ids) => _ = set(&mut self.store.claimed, zone, ids),
                Undo::Row(id, row) => _ = self.store.set_row(id, row),
                Undo::LastClient(id, client) => _ = set(&mut self.store.clients, id, client),
                Undo::Mail(id, mail) => _ = self.store.set_mail(id, mail),
                Undo::DeadLetter(id, mail) => _ = set(&mut self.store.dead_letters, id, mail),
                Undo::Receipt(key, receipt) => _ = self.store.set_receipt(&key, receipt),
                Undo::Entry(position, entry) => _ = set(&mut self.store.journal, position, entry),
                Undo::Continuity(continuity) => self.store.continuity = continuity,
                Undo::Witness(id, witness) => _ = set(&mut self.store.witnesses, id, witness),
                Undo::Strikes(strikes) => self.store.strikes = strikes,
                Undo::Skipped(zone, ids) => _ = set(&mut self.store.skipped, zone, ids),
            }
        }
    }

    fn write_receipt(&mut self, key: String, receipt: Option<StoredReceipt>) {
        let old = self.store.set_receipt(&key, receipt);
        self.undo.push(Undo::Receipt(key, old));
    }

    fn write_row(&mut self, id: EntityId, row: Option<StoredRow>) -> Result<(), StoreError> {
        self.undo.push(Undo::Row(id, self.store.set_row(id, row)));
        Ok(())
    }
}

impl Transaction for MemoryTransaction<'_> {
    type Error = StoreError;

    fn world(&self) -> Result<Option<WorldRecord>, StoreError> {
        Ok(self.store.world.clone())
    }

    fn put_world(&mut self, world: &WorldRecord) -> Result<(), StoreError> {
        self.undo.push(Undo::World(self.store.world.replace(world.clone())));
        Ok(())
    }

    fn header(&self) -> Result<Option<WorldHeader>, StoreError> {
        Ok(self.store.world.as_ref().map(|&WorldRecord { id, epoch, created_unix_us, .. }| WorldHeader {
            id,
            epoch,
            created_unix_us,
        }))
    }

    fn now(&self) -> u64 {
        self.store.unix_us
    }

    fn identity(&self) -> Identity {
        self.store.identity()
    }

    fn continuity(&self) -> Result<Continuity, StoreError> {
        Ok(self.store.continuity)
    }

    fn set_continuity(&mut self, continuity: Continuity) -> Result<(), StoreError> {
        self.undo.push(Undo::Continuity(std::mem::replace(&mut self.store.continuity, continuity)));
        Ok(())
    }

    fn witness(&self, id: u64) -> Result<Option<Witness>, StoreError> {
        Ok(self.store.witnesses.get(&id).copied())
    }

    fn witnesses(&self, epoch: u64) -> Result<Vec<Witness>, StoreError> {
        Ok(self.store.witnesses.values().filter(|witness| witness.epoch == epoch).copied().collect())
    }

    fn put_witness(&mut self, witness: Witness) -> Result<(), StoreError> {
        self.undo.push(Undo::Witness(witness.id, self.store.witnesses.insert(witness.id, witness)));
        Ok(())
    }

    fn strikes(&self) -> Result<Vec<Strike>, StoreError> {
        Ok(self.store.strikes.clone())
    }

    fn set_strikes(&mut self, strikes: Vec<Strike>) -> Result<(), StoreError> {
        self.undo.push(Undo::Strikes(std::mem::replace(&mut self.store.strikes, strikes)));
        Ok(())
    }

    fn is_locked(&self, id: EntityId) -> bool {
        self.store.is_locked(id)
    }

    fn skipped(&self, zone: ZoneId) -> Vec<EntityId> {
        self.store.skipped.get(&zone).cloned().unwrap_or_default()
    }

    fn set_skipped(&mut self, zone: ZoneId, ids: Vec<EntityId>) {
        self.undo.push(Undo::Skipped(zone, self.store.skipped.insert(zone, ids)));
    }

    fn counters(&self) -> Result<Counters, StoreError> {
        Ok(self.store.counters)
    }

    fn set_counters(&mut self, counters: Counters) -> Result<(), StoreError> {
        self.undo.push(Undo::Counters(std::mem::replace(&mut self.store.counters, counters)));
        Ok(())
    }

    fn lease(&self) -> Result<Lease, StoreError> {
        Ok(self.store.lease)
    }

    fn set_lease(&mut self, lease: Lease) -> Result<(), StoreError> {
        self.undo.push(Undo::Lease(std::mem::replace(&mut self.store.lease, lease)));
        Ok(())
    }

    fn map(&self) -> Result<StoredMap, StoreError> {
        Ok(self.store.map.clone())
    }

    fn advance_map(&mut self, map: &StoredMap) -> Result<bool, StoreError> {
        let follows = self.store.map.version + 1 == map.version;
        if follows {
            self.undo.push(Undo::Map(std::mem::replace(&mut self.store.map, map.clone())));
        }
        Ok(follows)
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

    fn advance_commit(&mut self, zone: ZoneId, from: u64) -> Result<bool, StoreError> {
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

    fn ownership(&self, id: EntityId) -> Result<Option<Ownership>, StoreError> {
        Ok(self.store.row(id).map(ownership))
    }

    fn keyed(&self, key: &str) -> Result<Option<(EntityId, Ownership)>, StoreError> {
        Ok(self.store.keys.get(key).map(|id| (*id, ownership(&self.store.rows[id]))))
    }

    fn insert(&mut self, row: &Row, owner: Option<ZoneId>, key: Option<&str>) -> Result<bool, StoreError> {
        if self.store.rows.contains_key(&row.id) {
            return Ok(false);
        }
        let stored = StoredRow {
            row: row.clone(),
            owner,
            parked: false,
            key: key.map(String::from),
            login: SessionNumber(0),
            since: SessionNumber(0),
            quarantine: None,
            wakes: None,
        };
        self.write_row(row.id, Some(stored))?;
        Ok(true)
    }

    fn insert_restored(&mut self, stored: StoredRow, client: LastClient) -> Result<bool, StoreError> {
        let id = stored.row.id;
        if self.store.rows.contains_key(&id)
            || stored.key.as_ref().is_some_and(|key| self.store.keys.contains_key(key))
        {
            return Ok(false);
        }
        self.undo.push(Undo::LastClient(id, self.store.clients.insert(id, client)));
        self.write_row(id, Some(StoredRow { owner: None, ..stored }))?;
        Ok(true)
    }

    fn replace(&mut self, row: &Row) -> Result<(), StoreError> {
        let old = &self.store.rows[&row.id];
        let stored =
            StoredRow { row: row.clone(), key: old.key.clone(), quarantine: old.quarantine.clone(), ..*old };
        self.write_row(row.id, Some(stored))
    }

    fn set_ownership(&mut self, id: EntityId, ownership: Ownership) -> Result<(), StoreError> {
        let Ownership { owner, generation, parked, login } = ownership;
        let old = self.store.rows[&id].clone();
        self.write_row(
            id,
            Some(StoredRow { row: Row { generation, ..old.row }, owner, parked, login, wakes: None, ..old }),
        )
    }

    fn delete(&mut self, id: EntityId) -> Result<(), StoreError> {
        self.undo.push(Undo::LastClient(id, self.store.clients.remove(&id)));
        self.write_row(id, None)
    }

    fn latest_login(&self, id: EntityId) -> Result<LatestLogin, StoreError> {
        let LastClient { token, attempt } = self.store.clients.get(&id).copied().unwrap_or_default();
        Ok(LatestLogin { token, attempt, since: self.store.rows[&id].since })
    }

    fn set_latest_login(&mut self, id: EntityId, client: LatestLogin) -> Result<(), StoreError> {
        let last = LastClient { token: client.token, attempt: client.attempt };
        self.undo.push(Undo::LastClient(id, self.store.clients.insert(id, last)));
        self.write_row(id, Some(StoredRow { since: client.since, ..self.store.rows[&id].clone() }))
    }

    fn is_quarantined(&self, id: EntityId) -> Result<bool, StoreError> {
        Ok(self.store.row(id).is_some_and(|stored| stored.quarantine.is_some()))
    }

    fn quarantined(&self, after: Option<EntityId>, limit: usize) -> Result<Vec<EntityId>, StoreError> {
        Ok(self.store.quarantined.range(above(after)).copied().take(limit).collect())
    }

    fn set_quarantine(&mut self, id: EntityId, cause: Option<&str>) -> Result<(), StoreError> {
        let quarantine = cause.map(String::from);
        self.write_row(id, Some(StoredRow { quarantine, ..self.store.rows[&id].clone() }))
    }

    fn set_wakes(&mut self, id: EntityId, tick: Tick) -> Result<(), StoreError> {
        self.write_row(id, Some(StoredRow { wakes: Some(tick), ..self.store.rows[&id].clone() }))
    }

    fn waking(&self, tick: Tick, limit: usize) -> Result<Vec<EntityId>, StoreError> {
        let due = self.store.waking.iter().take_while(|(wakes, _)| *wakes <= tick);
        Ok(due.take(limit).map(|(_, id)| *id).collect())
    }

    fn is_occupied(&self, space: SpaceId) -> Result<bool, StoreError> {
        let lowest = (space, EntityId::new(ZoneId::WORLD, 1));
        Ok(self.store.occupants.range(lowest..).next().is_some_and(|(found, _)| *found == space))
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
            let StoredRow { row: Row { generation, cell, .. }, login, .. } = self.store.rows[&id];
            if visit(Orphan { id, owner, generation, cell, avatar: login.0 != 0 }).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn insert_mail(&mut self, mail: Mail, route: Route) -> Result<(), StoreError> {
        let mail = Mail { waiting: route == Route::Waiting, ..mail };
        self.undo.push(Undo::Mail(mail.id, self.store.set_mail(mail.id, Some((mail, route)))));
        Ok(())
    }

    fn take_mail(&mut self, id: MailId) -> Result<Option<(Mail, Route)>, StoreError> {
        let taken = self.store.set_mail(id, None);
        self.undo.push(Undo::Mail(id, taken.clone()));
        Ok(taken)
    }

    fn reroute(&mut self, to: EntityId, route: Route) -> Result<bool, StoreError> {
        let mut mailbox = self.mailbox(to, usize::MAX)?;
        mailbox.retain(|mail| !mail.waiting);
        let any = !mailbox.is_empty();
        for mail in mailbox {
            self.insert_mail(mail, route)?;
        }
        Ok(any)
    }

    fn waiting_mail(&self, to: Option<EntityId>) -> Result<Vec<Mail>, StoreError> {
        let waiting = match to {
            Some(to) => self.store.waiting.range((to, MailId(0))..=(to, LAST_MAIL)),
            None => self.store.waiting.range(..),
        };
        Ok(waiting.map(|(_, id)| self.store.mail[id].0.clone()).collect())
    }

    fn inbox(&self, zone: ZoneId, limit: usize) -> Result<Vec<Mail>, StoreError> {
        let inbox = self.store.inboxes.range((zone, MailId(0))..=(zone, LAST_MAIL));
        Ok(inbox.take(limit).map(|(_, id)| self.store.mail[id].0.clone()).collect())
    }

    fn next_rowless(&self, after: Option<EntityId>) -> Result<Option<(EntityId, MailId)>, StoreError> {
        Ok(self.store.rowless.range(above(after.map(|id| (id, LAST_MAIL)))).next().copied())
    }

    fn mailbox(&self, to: EntityId, limit: usize) -> Result<Vec<Mail>, StoreError> {
        let mailbox = self.store.mailboxes.range((to, MailId(0))..=(to, LAST_MAIL));
        Ok(mailbox.take(limit).map(|(_, id)| self.store.mail[id].0.clone()).collect())
    }

    fn insert_dead_letter(&mut self, mail: Mail) -> Result<(), StoreError> {
        self.undo.push(Undo::DeadLetter(mail.id, self.store.dead_letters.insert(mail.id, mail)));
        Ok(())
    }

    fn dead_letter(&self, id: MailId) -> Result<Option<Mail>, StoreError> {
        Ok(self.store.dead_letters.get(&id).cloned())
    }

    fn dead_letters(&self, after: Option<MailId>, limit: usize) -> Result<Vec<Mail>, StoreError> {
        Ok(self.store.dead_letters.range(above(after)).take(limit).map(|(_, mail)| mail.clone()).collect())
    }

    fn delete_dead_letter(&mut self, id: MailId) -> Result<bool, StoreError> {
        let old = self.store.dead_letters.remove(&id);
        let existed = old.is_some();
        self.undo.push(Undo::DeadLetter(id, old));
        Ok(existed)
    }

    fn receipt(&self, key: &str) -> Result<Option<StoredReceipt>, StoreError> {
        Ok(self.store.receipts.get(key).cloned())
    }

    fn put_receipt(&mut self, receipt: StoredReceipt) -> Result<(), StoreError> {
        self.write_receipt(receipt.key.clone(), Some(receipt));
        Ok(())
    }

    fn receipts_before(&self, unix_s: u64, limit: usize) -> Result<Vec<StoredReceipt>, StoreError> {
        let old = self.store.receipt_times.range(..(unix_s, String::new())).take(limit);
        Ok(old.map(|(_, key)| self.store.receipts[key].clone()).collect())
    }

    fn delete_receipt(&mut self, key: &str) -> Result<(), StoreError> {
        self.write_receipt(key.to_owned(), None);
        Ok(())
    }

    fn insert_entry(&mut self, entry: JournalEntry) -> Result<(), StoreError> {
        self.undo.push(Undo::Entry(entry.position, self.store.journal.insert(entry.position, entry)));
        Ok(())
    }

    fn entries(&self, from: u64, limit: usize) -> Result<Vec<JournalEntry>, StoreError> {
        Ok(self.store.journal.range(from..).take(limit).map(|(_, entry)| entry.clone()).collect())
    }

    fn trim_journal(&mut self, position: u64, limit: usize) -> Result<(), StoreError> {
        for old in Vec::from_iter(self.store.journal.range(..position).take(limit).map(|(old, _)| *old)) {
            self.undo.push(Undo::Entry(old, self.store.journal.remove(&old)));
        }
        Ok(())
    }
}

fn ownership(stored: &StoredRow) -> Ownership {
    let StoredRow { row: Row { generation, .. }, owner, parked, login, .. } = *stored;
    Ownership { owner, generation, parked, login }
}

fn above<K>(after: Option<K>) -> (Bound<K>, Bound<K>) {
    (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
}
