//! Scans and dumps: a whole world, one item at a time, for an audit, a backup or a restore.

use super::{JournalEntry, Mail, MailId, StoreError, StoredReceipt, StoredRow, WorldRecord};
use worldmesh_model::{Tick, ZoneId};

/// One item of a [scan](super::Store::scan).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanItem<'a> {
    /// The world record. A store with no world has no items.
    World(&'a WorldRecord),
    /// An entity.
    Row(&'a StoredRow),
    /// A message that is waiting for its receiver.
    Mail(&'a Mail),
    /// A message that came back and was refused, or had nobody to come back to. It waits for an operator.
    DeadLetter(&'a Mail),
}

/// One item of a [dump](super::Store::dump). Items come in the order of these variants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DumpItem {
    /// The world record, once. A store with no world has no items.
    World(WorldRecord),
    /// The entities, in id order.
    Row(StoredRow, LastClient),
    /// The mail that is waiting, in id order.
    Mail(Mail),
    /// The dead letters, in id order.
    DeadLetter(Mail),
    /// The receipts, in the order of their keys' bytes.
    Receipt(StoredReceipt),
    /// The journal, in order.
    Entry(JournalEntry),
    /// The counters, once.
    Counters(HighWaterMarks),
}

/// The items that follow the world record in a [restore](super::Store::restore).
pub type DumpItems<'a> = dyn Iterator<Item = Result<DumpItem, StoreError>> + 'a;

/// The client that made a row's latest [login](super::Login). Both fields are 0 if there was none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LastClient {
    /// That login's token.
    pub token: u64,
    /// That login's attempt.
    pub attempt: u32,
}

/// The highest of each number that a world has used, or 0. They outlive what they numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HighWaterMarks {
    /// The highest zone id.
    pub zone: ZoneId,
    /// The highest serial of [`ZoneId::WORLD`].
    pub world_serial: u64,
    /// The highest mail id. It may be higher than any that was posted.
    pub mail: MailId,
    /// The highest position in the journal.
    pub position: u64,
    /// The highest committed tick.
    pub tick: Tick,
}
