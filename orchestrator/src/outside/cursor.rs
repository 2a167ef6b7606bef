//! A follower's place in the journal. It moves on only over entries that are known to follow what it has seen.
//!
//! A restore gives positions out again. So a cursor remembers the entry that it stands on, and every read begins with
//! that entry. Its tick is compared as well as its epoch, since a backup can be restored twice, and a database's own
//! restore does not raise the epoch.

use std::fmt;
use std::str::FromStr;
use tonic::Status;
use worldmesh_proto::outside::v1::{Event, FollowResponse};
use worldmesh_store::{Emission, Entry, Page, World};

/// A response ends with the event that passes this many bytes.
const RESPONSE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cursor {
    world: u64,
    /// Of the last entry that was passed, or 0.
    pub(super) position: u64,
    /// That entry's epoch and tick. If it was not there to be read, they are the world's epoch and 0.
    epoch: u64,
    tick: u64,
}

impl Cursor {
    /// Just before `page`, which was read from the start.
    pub(super) fn before(world: &World, page: &Page) -> Self {
        let first = page.entries.first();
        let (position, epoch) =
            first.map_or((page.newest, world.epoch), |first| (first.position - 1, first.epoch));
        Self { world: world.id, position, epoch, tick: 0 }
    }

    /// Just after `page`, which was read from the newest position.
    pub(super) fn after(world: &World, page: &Page) -> Self {
        page.entries.last().map_or_else(|| Self::before(world, page), |last| Self::on(world.id, last))
    }

    fn on(world: u64, entry: &Entry) -> Self {
        Self { world, position: entry.position, epoch: entry.epoch, tick: entry.emission.tick.0 }
    }

    /// Passes the first events of `page`, which was read from this cursor's own position.
    pub(super) fn advance(&mut self, world: &World, page: Page) -> Result<FollowResponse, Status> {
        self.check(world, &page)?;
        let (mut events, mut bytes, passed) = (Vec::new(), 0, self.position);
        for entry in page.entries.into_iter().skip_while(|entry| entry.position == passed) {
            *self = Self::on(self.world, &entry);
            let Emission { source, tick, name, json } = entry.emission;
            bytes += name.len() + json.len();
            events.push(Event { name, fields_json: json, source: source.to_bits(), tick: tick.0 });
            if bytes >= RESPONSE_BYTES {
                break;
            }
        }
        Ok(FollowResponse { events, cursor: self.to_string() })
    }

    fn check(&self, world: &World, page: &Page) -> Result<(), Status> {
        let undone = || {
            Status::data_loss("the world was restored from a backup, which undid events before the cursor")
        };
        if self.world != world.id {
            return Err(Status::failed_precondition("the cursor is of another world"));
        }
        match page.entries.first() {
            _ if self.position > page.newest => Err(undone()),
            Some(own) if own.position == self.position => {
                let is_same = own.epoch == self.epoch && [0, own.emission.tick.0].contains(&self.tick);
                is_same.then_some(()).ok_or_else(undone)
            }
            // Its own entry is gone, so nothing is missed only if the next is there, with no restore between them.
            _ => {
                let kept = Self::before(world, page);
                let follows =
                    kept.position == self.position && (kept.epoch == self.epoch || self.position == 0);
                follows.then_some(()).ok_or_else(|| {
                    Status::out_of_range(
                        "the journal was pruned past the cursor, so events after it may be lost",
                    )
                })
            }
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Of one length, so that one which was cut short is no cursor.
        write!(f, "1-{:016x}-{:08x}-{:016x}-{:016x}", self.world, self.epoch, self.position, self.tick)
    }
}

impl FromStr for Cursor {
    type Err = Status;

    fn from_str(text: &str) -> Result<Self, Status> {
        let mut parts = text.split('-').skip(1).map(|part| u64::from_str_radix(part, 16).ok());
        let mut parse = || {
            let (world, epoch) = (parts.next()??, parts.next()??);
            Some(Self { world, epoch, position: parts.next()??, tick: parts.next()?? })
        };
        (parse().filter(|cursor| cursor.to_string() == text))
            .ok_or_else(|| Status::invalid_argument("that is not a cursor that Follow gave"))
    }
}
