//! A follower's position in the journal. It moves on only over entries that are known to follow what it has seen.
//!
//! A rollback gives positions out again, and undoes orders too, so a cursor ends with the epoch in which it was given.
//! A copy of a disk keeps its epoch. So a cursor also remembers the tick of the entry that it is at, and every read
//! begins with that entry. It also remembers where the epochs of its entries began, which says how much of another
//! history it shares.

use std::fmt;
use std::str::FromStr;
use tonic::Status;
use worldmesh_proto::outside::v1::{Event, FollowResponse};
use worldmesh_store::{EmittedEvent, JournalEntry, JournalPage, WorldRecord};

/// A response ends with the event that passes this many bytes.
const RESPONSE_BYTES: usize = 64 << 10;
/// Entries are in the order of their commits, which can be this far out of the order of their ticks.
const DISORDER_TICKS: u64 = 128 * 120;
/// How many epochs a cursor remembers.
const MAX_STRETCHES: usize = 16;

/// Entries of one epoch that a follower has had, from this position on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stretch {
    epoch: u64,
    first: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cursor {
    world: u64,
    /// The position of the last entry that was passed, or 0.
    position: u64,
    /// The world's epoch when the cursor was given.
    epoch: u64,
    /// The tick of the entry at `position`, or 0 if it was not there to be read.
    tick: u64,
    /// Oldest first.
    stretches: Vec<Stretch>,
}

impl Cursor {
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Just before `page`, which was read from the start.
    pub(super) fn before(world: &WorldRecord, page: &JournalPage) -> Self {
        Self::at(world, page.entries.first().map_or(page.newest, |first| first.position - 1))
    }

    /// After the entry at `position`, without having read it.
    fn at(world: &WorldRecord, position: u64) -> Self {
        Self { world: world.id, position, epoch: world.epoch, tick: 0, stretches: Vec::new() }
    }

    /// Back at `position`, in the world as it is after a rollback.
    pub(super) fn rewound(mut self, world: &WorldRecord, position: u64) -> Self {
        self.stretches.retain(|stretch| stretch.first <= position);
        Self { stretches: self.stretches, ..Self::at(world, position) }
    }

    /// Just after `page`, which was read from the newest position.
    pub(super) fn after(world: &WorldRecord, page: &JournalPage) -> Self {
        let mut cursor = Self::before(world, page);
        for entry in &page.entries {
            cursor.pass(entry);
        }
        cursor
    }

    fn pass(&mut self, entry: &JournalEntry) {
        self.position = entry.position;
        self.tick = entry.event.tick.0;
        if self.stretches.last().is_none_or(|last| last.epoch != entry.epoch) {
            self.stretches.push(Stretch { epoch: entry.epoch, first: entry.position });
            self.stretches.drain(..self.stretches.len().saturating_sub(MAX_STRETCHES));
        }
    }

    /// After a rollback: whether `entry` is known to be the one that this cursor's follower has had at its position.
    pub(super) fn has_had(&self, world: &WorldRecord, entry: &JournalEntry) -> bool {
        let is_older = if world.epoch == self.epoch {
            entry.event.tick.0.saturating_add(DISORDER_TICKS) < self.tick
        } else if let Some(stretch) = self.stretches.iter().rfind(|it| it.first <= entry.position) {
            entry.epoch == stretch.epoch
        } else {
            entry.epoch <= self.stretches.first().map_or(self.epoch, |oldest| oldest.epoch)
        };
        is_older && entry.position <= self.position
    }

    /// Passes the first events of `page`, which was read from this cursor's own position.
    pub(super) fn advance(
        &mut self,
        world: &WorldRecord,
        page: JournalPage,
    ) -> Result<FollowResponse, Status> {
        self.check(world, &page)?;
        let mut events = Vec::new();
        let mut bytes = 0;
        let passed = self.position;
        for entry in page.entries.into_iter().skip_while(|entry| entry.position == passed) {
            self.pass(&entry);
            let EmittedEvent { source, tick, name, json } = entry.event;
            bytes += name.len() + json.len();
            events.push(Event {
                name,
                fields_json: json,
                source: source.to_bits(),
                tick: tick.0,
                position: self.position,
            });
            if bytes >= RESPONSE_BYTES {
                break;
            }
        }
        Ok(FollowResponse { events, cursor: self.to_string(), epoch: self.epoch, undone_after: None })
    }

    fn check(&self, world: &WorldRecord, page: &JournalPage) -> Result<(), Status> {
        if self.world != world.id {
            return Err(Status::failed_precondition("the cursor is of another world"));
        }
        let own = page.entries.first().filter(|own| own.position == self.position);
        let is_replaced = own.is_some_and(|own| ![0, own.event.tick.0].contains(&self.tick));
        let is_of_later_epoch = page.entries.last().is_some_and(|last| last.epoch > self.epoch);
        if self.epoch != world.epoch || is_of_later_epoch || is_replaced || self.position > page.newest {
            return Err(Status::data_loss(
                "the world was rolled back since the cursor was given, so events before it and acknowledged messages \
                 may have been undone; follow with accept_rollback to learn which",
            ));
        }
        // If its own entry is gone, nothing is missed only if the next is there.
        if own.is_none() && Self::before(world, page).position != self.position {
            return Err(Status::out_of_range(
                "the journal was pruned past the cursor, so events after it may be lost",
            ));
        }
        Ok(())
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1-{:016x}-{:08x}", self.world, self.epoch)?;
        for Stretch { epoch, first } in &self.stretches {
            write!(f, ".{epoch:x}_{first:x}")?;
        }
        // Its last part has one length, so that one which was cut short is no cursor.
        write!(f, "-{:016x}-{:016x}", self.position, self.tick)
    }
}

impl FromStr for Cursor {
    type Err = Status;

    fn from_str(text: &str) -> Result<Self, Status> {
        match parse(text) {
            // Only the exact text of a cursor is one.
            Some(cursor) if cursor.to_string() == text => Ok(cursor),
            _ => Err(Status::invalid_argument("that is not a cursor that Follow gave")),
        }
    }
}

fn parse(text: &str) -> Option<Cursor> {
    let number = |part: &str| u64::from_str_radix(part, 16).ok();
    let [_format, world, epochs, position, tick] = text.split('-').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut epochs = epochs.split('.');
    let epoch = number(epochs.next()?)?;
    let mut stretches = Vec::new();
    for stretch in epochs.take(MAX_STRETCHES) {
        let (epoch, first) = stretch.split_once('_')?;
        stretches.push(Stretch { epoch: number(epoch)?, first: number(first)? });
    }
    Some(Cursor { world: number(world)?, epoch, position: number(position)?, tick: number(tick)?, stretches })
}
