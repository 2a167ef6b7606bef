//! The journal. It grows at one end and is trimmed at the other, so its positions never have a gap.

use crate::transaction::Transaction;
use crate::{Commit, EmittedEvent, JournalEntry, JournalPage};

/// Appends the commit's own events, and then one for each order that it has made a dead letter.
pub(super) fn append<T: Transaction>(
    tx: &mut T,
    commit: &Commit,
    dead_letter_events: &[EmittedEvent],
) -> Result<(), T::Error> {
    if commit.emitted.is_empty() && dead_letter_events.is_empty() {
        return Ok(());
    }
    let epoch = tx.header()?.map_or(0, |world| world.epoch);
    let mut counters = tx.counters()?;
    for event in commit.emitted.iter().chain(dead_letter_events) {
        counters.newest_entry += 1;
        tx.insert_entry(JournalEntry { position: counters.newest_entry, epoch, event: event.clone() })?;
    }
    if commit.journal_kept > 0 {
        tx.trim_journal(counters.newest_entry.saturating_sub(commit.journal_kept), commit.max_trimmed())?;
    }
    tx.set_counters(counters)
}

pub(super) fn read<T: Transaction>(tx: &T, from: u64, limit: usize) -> Result<JournalPage, T::Error> {
    Ok(JournalPage { entries: tx.entries(from, limit)?, newest: tx.counters()?.newest_entry })
}
