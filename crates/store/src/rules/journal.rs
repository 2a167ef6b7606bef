//! The journal. It grows at one end and is trimmed at the other, so its positions never have a gap.

use super::session::Session;
use crate::database::{Change, Changes, Database, EventQueue, JournalBlock, Reads};
use crate::encoding::events;
use crate::{EmittedEvent, JournalEntry, JournalPage, StoreError};

/// The most entries in a block. The databases' migrations keep to it too.
pub(super) const MAX_BLOCK: usize = 256;
/// The most commits whose events one request numbers.
const MAX_BATCHES: usize = 1024;
/// The most blocks that one request deletes, beyond as many as it adds.
const MAX_TRIMMED: usize = 64;

/// Returns whether more events may be waiting.
pub(super) fn number_events(session: &mut Session, kept: u64) -> Result<bool, StoreError> {
    let EventQueue { epoch, newest, batches } = session.database.event_queue(MAX_BATCHES)?;
    if batches.is_empty() {
        return Ok(false);
    }
    let mut waiting = Vec::new();
    for batch in &batches {
        waiting.extend(events::decode(&batch.bytes)?);
    }
    let mut blocks = Vec::new();
    let mut last = newest;
    for events in waiting.chunks(MAX_BLOCK) {
        last += events.len() as u64;
        blocks.push(block(events, last, epoch));
    }

    let is_full = batches.len() == MAX_BATCHES;
    let limit = blocks.len() + MAX_TRIMMED;
    let batches = batches.iter().map(|batch| batch.id).collect();
    let mut changes = Changes::only([Change::AppendJournal { after: newest, batches, blocks }]);
    if kept > 0 && last > kept {
        changes.others.push(Change::TrimJournal { position: last - kept, limit });
    }
    // After a conflict, another writer has numbered some of them.
    Ok(session.try_write(&changes, &Reads::default())?.is_none() || is_full)
}

pub(super) fn block(events: &[EmittedEvent], last: u64, epoch: u64) -> JournalBlock {
    JournalBlock { last, epoch, bytes: events::encode(events) }
}

pub(crate) fn entries(
    block: &JournalBlock,
) -> Result<impl Iterator<Item = JournalEntry> + use<>, StoreError> {
    let events = events::decode(&block.bytes)?;
    let epoch = block.epoch;
    let positions = (block.last + 1).saturating_sub(events.len() as u64)..;
    Ok(positions.zip(events).map(move |(position, event)| JournalEntry { position, epoch, event }))
}

pub(super) fn read(database: &mut dyn Database, from: u64, limit: usize) -> Result<JournalPage, StoreError> {
    let (blocks, newest) = database.journal(from, (limit + MAX_BLOCK) as u64)?;
    let mut page = JournalPage { entries: Vec::new(), newest };
    for block in &blocks {
        page.entries.extend(entries(block)?.filter(|entry| entry.position >= from));
    }
    page.entries.truncate(limit);
    Ok(page)
}
