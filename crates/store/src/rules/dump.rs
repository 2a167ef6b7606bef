//! A dump, which shows the tables and the logs as one world, and a restore, which makes tables of a dump.
//!
//! A dump holds the logs in memory. They have only the last few seconds' changes, however large the world is.
//!
//! No zone is restored. An id up to the newest that is not alive counts as dead, so every old zone is fenced.

use super::checks::refuse;
use super::journal::{self, MAX_BLOCK};
use super::log::Replay;
use super::session::Session;
use super::sorting::{self, Undeliverable};
use crate::database::{Database, EntityRow, TableItem, all_ids};
use crate::encoding::events;
use crate::{
    DumpItem, DumpItems, HighWaterMarks, JournalEntry, Mail, MailId, StoreError, StoredRow, WorldRecord,
};
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::ControlFlow;
use worldmesh_model::ZoneId;

pub(super) fn dump(
    database: &mut dyn Database,
    visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>,
) -> Result<(), StoreError> {
    let mut merger = Merger::default();
    let mut failure = None;
    let mut is_stopped = false;
    database.dump(&mut |item| {
        if let Err(error) = merger.add(item) {
            failure = Some(error);
        }
        is_stopped = failure.is_some() || merger.ready.drain(..).any(|item| visit(item).is_break());
        if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if let Some(counters) = merger.counters.filter(|_| !is_stopped) {
        _ = visit(DumpItem::Counters(counters));
    }
    failure.map_or(Ok(()), Err)
}

/// Turns the items of the tables into those of a dump.
#[derive(Default)]
struct Merger {
    /// Each zone's log, after its `mail_from`.
    logs: BTreeMap<ZoneId, (Option<u64>, Replay)>,
    /// The logs' mail that has yet to be shown.
    mail: BTreeMap<MailId, Mail>,
    counters: Option<HighWaterMarks>,
    ready: Vec<DumpItem>,
}

impl Merger {
    fn add(&mut self, item: TableItem) -> Result<(), StoreError> {
        match item {
            TableItem::World(world) => self.ready.push(DumpItem::World(world)),
            TableItem::Zone(zone) => _ = self.logs.insert(zone.id, (zone.mail_from, Replay::default())),
            TableItem::LogRecord(record) => {
                if let Some((mail_from, log)) = self.logs.get_mut(&record.zone) {
                    log.add(&record, *mail_from)?;
                }
            }
            TableItem::Row(mut row) => {
                if let Some((_, log)) = row.stored.owner.and_then(|owner| self.logs.get(&owner)) {
                    log.apply(&mut row)?;
                }
                self.ready.push(DumpItem::Row(row.stored, row.client));
            }
            TableItem::Mail(mail) => {
                self.show_logged_mail(mail.id);
                self.ready.push(DumpItem::Mail(mail));
            }
            TableItem::DeadLetter(mail) => self.after_mail().push(DumpItem::DeadLetter(mail)),
            TableItem::Receipt(receipt) => self.after_mail().push(DumpItem::Receipt(receipt)),
            TableItem::JournalBlock(block) => {
                self.after_mail().extend(journal::entries(&block)?.map(DumpItem::Entry))
            }
            TableItem::Counters(counters) => {
                self.after_mail();
                self.counters = Some(counters);
            }
            TableItem::EventBatch(batch) => {
                let counters = self.counters.as_mut().expect("the counters come first");
                for event in events::decode(&batch.bytes)? {
                    counters.position += 1;
                    self.ready.push(DumpItem::Entry(JournalEntry {
                        position: counters.position,
                        epoch: 0,
                        event,
                    }));
                }
            }
        }
        Ok(())
    }

    fn show_logged_mail(&mut self, before: MailId) {
        for (_, log) in std::mem::take(&mut self.logs).into_values() {
            self.mail.extend(log.mail.into_iter().map(|(id, logged)| (id, logged.mail)));
        }
        while let Some(first) = self.mail.first_entry().filter(|first| *first.key() < before) {
            self.ready.push(DumpItem::Mail(first.remove()));
        }
    }

    fn after_mail(&mut self) -> &mut Vec<DumpItem> {
        self.show_logged_mail(MailId(u64::MAX));
        &mut self.ready
    }
}

pub(super) fn restore(
    session: &mut Session,
    world: &WorldRecord,
    items: &mut DumpItems<'_>,
) -> Result<bool, StoreError> {
    let mut items = items.peekable();
    let mut tables = std::iter::from_fn(|| {
        let item = items.next()?;
        Some(item.and_then(|item| table_item(item, &mut items, world.epoch)))
    });
    if !session.database.restore(world, &mut tables)? {
        return Ok(false);
    }
    if let Err(error) = sorting::sort_unsorted(session, all_ids(), Undeliverable::Keep, usize::MAX) {
        tracing::warn!("the world is restored, but its servers will have to sort its mail: {error}");
    }
    Ok(true)
}

/// An entry takes those of `later` that can share its block.
fn table_item(
    item: DumpItem,
    later: &mut Peekable<&mut DumpItems<'_>>,
    new_epoch: u64,
) -> Result<TableItem, StoreError> {
    Ok(match item {
        DumpItem::World(_) => return refuse("the backup has two worlds".into()),
        DumpItem::Row(stored, client) => {
            TableItem::Row(EntityRow { stored: StoredRow { owner: None, ..stored }, client, saved: 0 })
        }
        DumpItem::Mail(mail) => TableItem::Mail(mail),
        DumpItem::DeadLetter(mail) => TableItem::DeadLetter(mail),
        DumpItem::Receipt(receipt) => TableItem::Receipt(receipt),
        DumpItem::Counters(counters) => TableItem::Counters(counters),
        DumpItem::Entry(JournalEntry { position: mut last, epoch, event }) => {
            let mut events = vec![event];
            let follows = |item: &Result<DumpItem, StoreError>, last: u64| match item {
                Ok(DumpItem::Entry(next)) => next.epoch == epoch && next.position == last + 1,
                _ => false,
            };
            while events.len() < MAX_BLOCK
                && let Some(Ok(DumpItem::Entry(next))) = later.next_if(|item| follows(item, last))
            {
                last = next.position;
                events.push(next.event);
            }
            TableItem::JournalBlock(journal::block(&events, last, if epoch == 0 { new_epoch } else { epoch }))
        }
    })
}
