//! One connection to the store, and what each call does on it. All of it blocks.
//!
//! A call works with a world that was read after the call arrived, so it never misses a patch. Calls that wait
//! together share one such read, and a schema is compiled only when it has changed.

use super::cursor::Cursor;
use super::order::{self, Draft};
use crate::RowDecoder;
use crate::legend::Description;
use serde_json::Value;
use std::time::Instant;
use tonic::{Code, Status};
use worldmesh_model::EntityId;
use worldmesh_proto::outside::v1::target::By;
use worldmesh_proto::outside::v1::{FollowResponse, ReadResponse, SendResponse};
use worldmesh_store::{
    JournalPage, OutsideOrder, Receipt, Reply, Request, Stamper, Store, StoreError, WorldRecord,
};

/// The most entries in one read of the journal.
const PAGE: u32 = 256;

/// Where a follower is.
#[derive(Clone, Debug)]
pub(super) enum Place {
    Oldest,
    Newest,
    After(Cursor),
}

struct Known {
    world: WorldRecord,
    legend: RowDecoder,
    /// When its read began.
    as_of: Instant,
}

pub(super) struct Desk {
    store: Box<dyn Store>,
    known: Option<Known>,
    /// With the latest epoch that it has seen.
    writer: Option<(u64, Stamper)>,
    entropy: u64,
}

/// A desk whose world is new enough for one call.
pub(super) struct Turn<'a> {
    store: &'a mut dyn Store,
    writer: &'a mut Stamper,
    world: &'a WorldRecord,
    legend: &'a mut RowDecoder,
}

/// Even a refusal by the store is no answer to the caller, whose earlier attempt may have worked.
fn unavailable(error: StoreError) -> Status {
    Status::unavailable(error.to_string())
}

fn ask(store: &mut dyn Store, request: &Request) -> Result<Reply, Status> {
    store.execute(request).map_err(unavailable)
}

fn write(store: &mut dyn Store, writer: &mut Stamper, request: &Request) -> Result<Reply, StoreError> {
    let outcome = store.execute_stamped(writer.stamp(request), request);
    writer.answered(&outcome);
    outcome
}

impl Desk {
    pub(super) fn new(store: Box<dyn Store>, entropy: u64) -> Self {
        Self { store, known: None, writer: None, entropy }
    }

    /// Keeps it among the store's witnesses, so that a failover cannot lose an order unnoticed.
    pub(super) fn vouch(&mut self) {
        let outcome = match &mut self.writer {
            Some((_, writer)) => write(&mut *self.store, writer, &Request::KeepAlive),
            None => Err(StoreError::RolledBack),
        };
        if outcome == Err(StoreError::RolledBack) {
            _ = self.turn(Instant::now());
        }
    }

    /// With a world that was read after `since`.
    pub(super) fn turn(&mut self, since: Instant) -> Result<Turn<'_>, Status> {
        if self.known.as_ref().is_none_or(|known| known.as_of <= since) {
            let as_of = Instant::now();
            let Reply::World(Some(world)) = ask(&mut *self.store, &Request::ReadWorld)? else {
                return Err(Status::unavailable("there is no world yet; the first zone makes it"));
            };
            let legend = match self.known.take() {
                Some(known) if known.world == world => known.legend,
                _ => RowDecoder::of(&world).map_err(|error| Status::unavailable(error.to_string()))?,
            };
            self.known = Some(Known { world, legend, as_of });
        }
        let Known { world, legend, .. } = self.known.as_mut().expect("it was just read");
        // One of a later epoch than the store's is kept, since its next write makes the store roll back.
        self.writer.take_if(|(epoch, _)| *epoch < world.epoch);
        let (_, writer) = self.writer.get_or_insert_with(|| (world.epoch, Stamper::new(world, self.entropy)));
        Ok(Turn { store: &mut *self.store, writer, world, legend })
    }
}

impl Turn<'_> {
    pub(super) fn send(&mut self, draft: &Draft, unix_s: u64) -> Result<SendResponse, Status> {
        let receipt = match draft.order(self.legend, unix_s) {
            Ok(order) => self.post(order)?,
            // What the schema now refuses may have been posted before a patch, and its caller must hear so.
            Err(refusal) => match self.post(draft.inquiry(unix_s))? {
                repeat @ (Receipt::Repeat(_) | Receipt::Dead(..)) => repeat,
                _ => return Err(refusal),
            },
        };
        let sent = |id: EntityId, repeat, dead_letter| {
            Ok(SendResponse { receiver: id.to_bits(), repeat, epoch: self.world.epoch, dead_letter })
        };
        match receipt {
            Receipt::New(id) => sent(id, false, None),
            Receipt::Repeat(id) => sent(id, true, None),
            Receipt::Dead(id, reason) => sent(id, true, Some(reason)),
            Receipt::Conflict => Err(Status::already_exists(
                "the idempotency key was used for another target, message or fields",
            )),
            Receipt::NoReceiver => Err(not_found()),
        }
    }

    fn post(&mut self, order: OutsideOrder) -> Result<Receipt, Status> {
        match write(self.store, self.writer, &Request::PostOrder(order)).map_err(unavailable)? {
            Reply::Posted(receipt) => Ok(receipt),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    pub(super) fn read(&mut self, target: &By) -> Result<ReadResponse, Status> {
        let request = RowDecoder::read_of(order::address(target, self.legend)?);
        let Reply::Row(Some(stored)) = ask(self.store, &request)? else { return Err(not_found()) };
        let Description {
            id,
            kind,
            account,
            key,
            parked,
            quarantine,
            game_version,
            unreadable,
            components,
            ..
        } = self.legend.describe(&stored);
        if let Some(cause) = unreadable {
            return Err(Status::data_loss(format!("the state of entity {id} cannot be read: {cause}")));
        }
        let components = components.into_iter().map(|component| (component.name, component.fields));
        Ok(ReadResponse {
            id: id.to_bits(),
            kind: kind.unwrap_or_default(),
            account: account.unwrap_or_default(),
            key: key.unwrap_or_default(),
            parked,
            quarantined: quarantine.is_some(),
            game_version,
            epoch: self.world.epoch,
            components_json: Value::from_iter(components).to_string(),
        })
    }

    /// The next events after `place`, the place after those, and whether that is the journal's end.
    pub(super) fn follow(
        &mut self,
        place: Place,
        accepts_rollback: bool,
    ) -> Result<(FollowResponse, Cursor, bool), Status> {
        match (self.read_on(place.clone()), place) {
            (Err(status), Place::After(lost)) if accepts_rollback && status.code() == Code::DataLoss => {
                let stands = self.last_surviving(&lost)?;
                let cursor = lost.rewound(self.world, stands);
                let (response, next, is_at_end) = match self.read_on(Place::After(cursor)) {
                    // This desk's world is older than the journal. The next attempt reads it again.
                    Err(status) if status.code() == Code::DataLoss => {
                        Err(Status::unavailable("the world is being rolled back"))
                    }
                    outcome => outcome,
                }?;
                Ok((FollowResponse { undone_after: Some(stands), ..response }, next, is_at_end))
            }
            (outcome, _) => outcome,
        }
    }

    /// The position up to which the journal still has what the follower at `lost` has had.
    fn last_surviving(&mut self, lost: &Cursor) -> Result<u64, Status> {
        let oldest = self.journal(0, 1)?;
        let (mut stands, mut highest) =
            (Cursor::before(self.world, &oldest).position.min(lost.position), oldest.newest);
        while stands < highest {
            let middle = stands + (highest - stands).div_ceil(2);
            if self.journal(middle, 1)?.entries.first().is_some_and(|entry| lost.has_had(self.world, entry)) {
                stands = middle;
            } else {
                highest = middle - 1;
            }
        }
        Ok(stands)
    }

    fn read_on(&mut self, place: Place) -> Result<(FollowResponse, Cursor, bool), Status> {
        let (mut cursor, page) = match place {
            Place::After(cursor) => self.journal(cursor.position, PAGE).map(|page| (cursor, page))?,
            Place::Oldest => self.journal(0, PAGE).map(|page| (Cursor::before(self.world, &page), page))?,
            Place::Newest => {
                let newest = self.journal(0, 1)?.newest;
                let mut page = self.journal(newest, 1)?;
                // What came between the two reads is after the start.
                page.entries.retain(|entry| entry.position == newest);
                page.newest = newest;
                (Cursor::after(self.world, &page), page)
            }
        };
        let newest = page.newest;
        let response = cursor.advance(self.world, page)?;
        let is_at_end = cursor.position == newest;
        Ok((response, cursor, is_at_end))
    }

    fn journal(&mut self, from: u64, limit: u32) -> Result<JournalPage, Status> {
        match ask(self.store, &Request::ReadJournal { from, limit })? {
            Reply::Journal(page) => Ok(page),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }
}

fn not_found() -> Status {
    Status::not_found("the store has no such entity; an account has one from its first login")
}
