//! What a zone's own log holds, and when that moves to the tables.
//!
//! An entity's first write goes to its row, which becomes the base for its deltas. Later ones go to the log, for as
//! long as they follow each other within [`KEPT_FOR`]. When a record gets that old, the entities that still need it
//! are *folded* into their rows, its mail moves to the table, and a later commit deletes it. So the log stays short,
//! and an entity that keeps changing seldom touches its row.

use super::saved::{Logged, Saved};
use crate::database::{Changes, Database, Written, Zone};
use crate::encoding::ids;
use crate::encoding::record::{self, LoggedMail};
use crate::rules::Replay;
use crate::{Commit, Mail, MailId, Row, StoreError};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::EntityId;

/// How long a chain of deltas goes on.
const CHAINED_FOR: Duration = Duration::from_secs(3);
/// It is longer than that by the time between two loose saves of an entity, so the next chain begins in time.
const KEPT_FOR: Duration = Duration::from_secs(8);
/// Records expire this much time's worth at once, so that most commits write no row.
const EXPIRE_EVERY: Duration = Duration::from_secs(1);
/// A record expires early once the log has this many later ones, or this many bytes.
const MAX_RECORDS: usize = 1024;
const MAX_BYTES: usize = 64 << 20;
/// Expired records are deleted this many commits' at a time.
const TRIM_EVERY: u64 = 32;

/// A commit that has not expired.
#[derive(Clone, Debug)]
struct Recent {
    number: u64,
    /// 0 if that is not known yet.
    unix_us: u64,
    bytes: usize,
    /// The entities whose rows it wrote, or whose chains it began.
    ids: Vec<EntityId>,
}

/// What one commit does with the log.
#[derive(Default)]
pub(super) struct LogPlan {
    pub deltas: BTreeMap<EntityId, Logged>,
    /// The entities whose rows it writes, and which the zone is likely to write again.
    pub rebased: Vec<EntityId>,
    /// Their ids are indexes into those that it draws.
    pub posted: Vec<LoggedMail>,
    pub removed: BTreeSet<MailId>,
    /// The records below this number expire.
    pub expired_before: u64,
    /// No chain that began before this record goes on.
    chain_from: u64,
    /// The entities that need the records that expire.
    pub due: Vec<EntityId>,
    pub trimmed: Range<u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct OwnLog {
    /// The zone's last commit.
    number: u64,
    /// The store's clock at that commit.
    unix_us: u64,
    entities: FxHashMap<EntityId, Saved>,
    recent: VecDeque<Recent>,
    /// The records below this number are deleted.
    trimmed_before: u64,
    /// Entities that could not be folded. The next record has their deltas again, since the old one may then go.
    carried: Vec<EntityId>,
    mail: BTreeMap<MailId, LoggedMail>,
}

impl OwnLog {
    /// For a connection that has missed a commit.
    pub fn read(database: &mut dyn Database, zone: &Zone) -> Result<Self, StoreError> {
        let mut records = database.log(zone.id, 0)?;
        // One that was sent long ago may have come since the zone was read. The fence will then fail.
        records.retain(|record| record.number <= zone.commit);
        let replay = Replay::of(&records, zone.mail_from)?;
        let mut log = Self { number: zone.commit, ..Self::default() };
        for row in database.rows(&Vec::from_iter(replay.chains.keys().copied()))? {
            if let Some(chain) = replay.chain_of(&row).filter(|_| row.stored.owner == Some(zone.id)) {
                let mut current = row.clone();
                replay.apply(&mut current)?;
                let saved = Saved::with_chain(&row.stored.row, &current.stored.row, chain.number);
                log.entities.insert(row.id(), saved);
            }
        }
        log.mail = replay.mail;
        for record in records {
            log.recent.push_back(Recent {
                number: record.number,
                unix_us: 0,
                bytes: record.bytes.len(),
                ids: ids::decode(&record.ids).expect("it has been replayed"),
            });
        }
        Ok(log)
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn mail(&self, id: MailId) -> Option<&Mail> {
        self.mail.get(&id).map(|logged| &logged.mail)
    }

    /// In id order.
    pub fn all_mail(&self) -> impl ExactSizeIterator<Item = &LoggedMail> {
        self.mail.values()
    }

    /// The entities that it has mail for, in id order.
    pub fn receivers(&self) -> Vec<EntityId> {
        self.receivers_after(&LogPlan::default())
    }

    pub fn receivers_after(&self, plan: &LogPlan) -> Vec<EntityId> {
        let mut receivers: Vec<_> = self.mail_after(plan).map(|logged| logged.mail.to).collect();
        receivers.sort_unstable();
        receivers.dedup();
        receivers
    }

    /// The zone's `mail_from`.
    pub fn mail_from_after(&self, plan: &LogPlan) -> Option<u64> {
        self.mail_after(plan).next().map(|first| first.number)
    }

    /// In the order of posting.
    fn mail_after<'a>(&'a self, plan: &'a LogPlan) -> impl Iterator<Item = &'a LoggedMail> {
        self.mail.values().filter(|logged| !plan.removed.contains(&logged.mail.id)).chain(&plan.posted)
    }

    /// `None` if the entity has no base, or has changed in a way that only its row can hold.
    pub fn delta(&self, row: &Row, plan: &LogPlan) -> Option<Logged> {
        self.entities.get(&row.id)?.log(row, plan.chain_from)
    }

    /// The entity, if the log has anything newer than its row.
    pub fn current(&self, id: EntityId) -> Option<Row> {
        self.entities.get(&id)?.current()
    }

    /// Plans what expires with this commit, and the deletion of what expired earlier.
    pub fn expire(&self, commit: &Commit, plan: &mut LogPlan) {
        let oldest = self.recent.front().map_or(commit.number, |oldest| oldest.number);
        if oldest >= self.trimmed_before + TRIM_EVERY {
            plan.trimmed = self.trimmed_before..oldest;
        }
        let mut bytes: usize = self.recent.iter().map(|recent| recent.bytes).sum();
        let is_time = self.recent.front().is_some_and(|oldest| self.age_of(oldest) > KEPT_FOR + EXPIRE_EVERY);
        for (index, recent) in self.recent.iter().enumerate() {
            let is_old = is_time && self.age_of(recent) > KEPT_FOR;
            if !(commit.exit || is_old || self.recent.len() - index > MAX_RECORDS || bytes > MAX_BYTES) {
                break;
            }
            bytes -= recent.bytes;
            plan.expired_before = recent.number + 1;
            plan.due.extend(recent.ids.iter().filter(|id| self.needs_record(**id, recent.number)));
        }
        let mut kept = self.recent.iter().filter(|recent| recent.number >= plan.expired_before);
        let young = kept.find(|recent| self.age_of(recent) <= CHAINED_FOR);
        plan.chain_from = young.map_or(commit.number, |young| young.number);
    }

    fn age_of(&self, recent: &Recent) -> Duration {
        Duration::from_micros(if recent.unix_us == 0 { 0 } else { self.unix_us.abs_diff(recent.unix_us) })
    }

    fn needs_record(&self, id: EntityId, number: u64) -> bool {
        self.entities.get(&id).is_some_and(|saved| saved.number() == number)
    }

    /// The ids and the bytes of the commit's record, if it needs one.
    pub fn record(&self, plan: &mut LogPlan, mail_from: Option<u64>) -> Option<(Vec<u8>, Vec<u8>)> {
        for &id in &self.carried {
            if let Some(logged) = self.current(id).and_then(|row| self.delta(&row, plan)) {
                plan.deltas.entry(id).or_insert(logged);
            }
        }
        // No reader looks for mail in the records before `mail_from`.
        let is_looked_for = |id: &MailId| mail_from.is_some_and(|first| first <= self.mail[id].number);
        let removed: Vec<_> = plan.removed.iter().copied().filter(is_looked_for).collect();
        if plan.deltas.is_empty() && plan.posted.is_empty() && removed.is_empty() {
            return None;
        }
        let bytes = record::encode(plan.deltas.values().map(|logged| &logged.delta), &plan.posted, &removed);
        Some((ids::encode(plan.deltas.keys().copied()), bytes))
    }

    /// The commit has taken effect.
    pub fn advance(&mut self, commit: &Commit, plan: LogPlan, changes: &Changes, written: &Written) {
        let number = commit.number;
        self.number = number;
        self.trimmed_before = self.trimmed_before.max(plan.trimmed.end);
        self.set_clock(written.view.as_ref().map_or(self.unix_us, |view| view.unix_us));

        let mut ids = Vec::with_capacity(plan.deltas.len() + plan.rebased.len());
        for (id, logged) in plan.deltas {
            if !logged.delta.is_chained {
                ids.push(id);
            }
            self.entities.get_mut(&id).expect("a delta has a base").advance(logged, number);
        }
        self.carried.clear();
        for update in &changes.updates {
            let id = update.id;
            if written.missed.binary_search(&id).is_err() {
                self.entities.remove(&id);
                if let Some(row) =
                    update.contents.as_ref().filter(|_| plan.rebased.binary_search(&id).is_ok())
                {
                    self.entities.insert(id, Saved::new(row, number));
                    ids.push(id);
                }
            } else if update.expected.owner
                == self.entities.get(&id).map(|saved| (Some(commit.zone), saved.generation()))
                && written.locked.binary_search(&id).is_err()
            {
                // Another zone has adopted it.
                self.entities.remove(&id);
            }
        }
        for row in changes.inserts.iter().filter(|row| row.stored.owner.is_some()) {
            self.entities.insert(row.id(), Saved::new(&row.stored.row, number));
            ids.push(row.id());
        }
        self.forget_expired(plan.expired_before);
        let bytes =
            changes.fence.as_ref().and_then(|fence| fence.record.as_ref()).map(|(_, bytes)| bytes.len());
        if bytes.is_some() || !ids.is_empty() {
            self.recent.push_back(Recent { number, unix_us: self.unix_us, bytes: bytes.unwrap_or(0), ids });
        }

        self.mail.retain(|id, _| !plan.removed.contains(id));
        for mut logged in plan.posted {
            logged.mail.id = written.mail_ids.get(logged.mail.id.0 as usize).expect("its id was drawn");
            self.mail.insert(logged.mail.id, logged);
        }
    }

    fn set_clock(&mut self, unix_us: u64) {
        self.unix_us = unix_us;
        for recent in self.recent.iter_mut().take_while(|recent| recent.unix_us == 0) {
            recent.unix_us = unix_us;
        }
    }

    fn forget_expired(&mut self, before: u64) {
        while let Some(expired) = self.recent.pop_front_if(|recent| recent.number < before) {
            for id in expired.ids {
                if !self.needs_record(id, expired.number) {
                    continue;
                }
                if self.current(id).is_none() {
                    self.entities.remove(&id);
                } else {
                    self.carried.push(id);
                }
            }
        }
    }
}
