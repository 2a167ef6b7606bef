//! Reading a zone's log.
//!
//! A commit appends one record to its zone's log in place of rewriting rows. An entity is its row, changed by its last
//! chain of [deltas](crate::encoding::delta) in its owner's log, if that is later than the row. Its mail is what the
//! table of mail has for it, and what that log has posted and not removed.

use crate::database::{Database, EntityRow, LogRecord};
use crate::encoding::delta::{self, Delta};
use crate::encoding::record::{self, LoggedMail};
use crate::{Mail, MailId, StoreError, StoredRow};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use worldmesh_model::EntityId;

/// An entity's last delta that is not chained, and those that follow it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain {
    /// The record that has the first.
    pub number: u64,
    pub deltas: Vec<Delta>,
}

/// What the records of one log add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Replay {
    pub chains: FxHashMap<EntityId, Chain>,
    pub mail: BTreeMap<MailId, LoggedMail>,
}

impl Replay {
    /// `mail_from` is the zone's.
    pub fn of<'a>(
        records: impl IntoIterator<Item = &'a LogRecord>,
        mail_from: Option<u64>,
    ) -> Result<Self, StoreError> {
        let mut replay = Self::default();
        for record in records {
            replay.add(record, mail_from)?;
        }
        Ok(replay)
    }

    pub fn add(&mut self, record: &LogRecord, mail_from: Option<u64>) -> Result<(), StoreError> {
        let contents = record::decode(record)?;
        for (id, delta) in contents.deltas {
            let chain = self.chains.entry(id).or_default();
            if !delta.is_chained || chain.deltas.is_empty() {
                chain.number = record.number;
                chain.deltas.clear();
            }
            chain.deltas.push(delta);
        }
        if mail_from.is_some_and(|first| first <= record.number) {
            self.mail.extend(contents.posted.into_iter().map(|logged| (logged.mail.id, logged)));
            for id in contents.removed {
                self.mail.remove(&id);
            }
        }
        Ok(())
    }

    /// The chain that applies to a row of this log's zone.
    pub fn chain_of(&self, row: &EntityRow) -> Option<&Chain> {
        self.chains.get(&row.id()).filter(|chain| chain.number > row.saved)
    }

    /// Brings a row of this log's zone up to date.
    pub fn apply(&self, row: &mut EntityRow) -> Result<(), StoreError> {
        match self.chain_of(row) {
            Some(chain) => delta::apply(&chain.deltas, &mut row.stored.row),
            None => Ok(()),
        }
    }
}

/// `records` are the last in its owner's log that name it.
pub(crate) fn current_row(mut row: EntityRow, records: &[LogRecord]) -> Result<StoredRow, StoreError> {
    Replay::of(records, None)?.apply(&mut row)?;
    Ok(row.stored)
}

pub(super) fn read_row(database: &mut dyn Database, id: EntityId) -> Result<Option<StoredRow>, StoreError> {
    database.row_and_records(id)?.map(|(row, records)| current_row(row, &records)).transpose()
}

pub(super) fn read_mailbox(
    database: &mut dyn Database,
    of: EntityId,
    limit: usize,
) -> Result<Vec<Mail>, StoreError> {
    // Mail only ever moves from a log to the table, so reading in this order misses none.
    let mut mailbox = BTreeMap::new();
    if let Some(owner) = database.heads(&[of])?.first().and_then(|head| head.owner)
        && let Some(first) = database.zone(owner)?.and_then(|zone| zone.mail_from)
    {
        let logged = Replay::of(&database.log(owner, first)?, Some(first))?.mail.into_values();
        mailbox.extend(logged.map(|logged| (logged.mail.id, logged.mail)).filter(|(_, mail)| mail.to == of));
    }
    mailbox.extend(database.mailbox(of, limit)?.into_iter().map(|mail| (mail.id, mail)));
    Ok(mailbox.into_values().take(limit).collect())
}
