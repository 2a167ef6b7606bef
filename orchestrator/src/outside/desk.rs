//! One connection to the store, and what each call does on it. All of it blocks.
//!
//! A call works with a world that was read after the call arrived, so it never misses a patch. Calls that wait
//! together share one such read, and a schema is compiled only when it has changed.

use super::cursor::Cursor;
use super::order::{self, Draft};
use crate::Legend;
use crate::legend::Description;
use serde_json::Value;
use std::time::Instant;
use tonic::Status;
use worldmesh_proto::outside::v1::target::By;
use worldmesh_proto::outside::v1::{FollowResponse, ReadResponse, SendResponse};
use worldmesh_store::{Order, Page, Receipt, Reply, Request, Store, World};

/// The most entries in one read of the journal.
const PAGE: u32 = 256;

/// Where a follower is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Oldest,
    Newest,
    After(Cursor),
}

struct Known {
    world: World,
    legend: Legend,
    /// When its read began.
    as_of: Instant,
}

pub(super) struct Desk {
    store: Box<dyn Store>,
    known: Option<Known>,
}

/// A desk whose world is new enough for one call.
pub(super) struct Turn<'a> {
    store: &'a mut dyn Store,
    world: &'a World,
    legend: &'a mut Legend,
}

/// Even a refusal by the store is no answer to the caller, whose earlier attempt may have worked.
fn ask(store: &mut dyn Store, request: &Request) -> Result<Reply, Status> {
    store.execute(request).map_err(|error| Status::unavailable(error.to_string()))
}

impl Desk {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self { store, known: None }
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
                _ => Legend::of(&world).map_err(|error| Status::unavailable(error.to_string()))?,
            };
            self.known = Some(Known { world, legend, as_of });
        }
        let Known { world, legend, .. } = self.known.as_mut().expect("it was just read");
        Ok(Turn { store: &mut *self.store, world, legend })
    }
}

impl Turn<'_> {
    pub(super) fn send(&mut self, draft: &Draft, unix_s: u64) -> Result<SendResponse, Status> {
        let receipt = match draft.order(self.legend, unix_s) {
            Ok(order) => self.post(order)?,
            // What the schema now refuses may have been posted before a patch, and its caller must hear so.
            Err(refusal) => match self.post(draft.inquiry(unix_s))? {
                repeat @ Receipt::Repeat(_) => repeat,
                _ => return Err(refusal),
            },
        };
        match receipt {
            Receipt::New(id) => Ok(SendResponse { receiver: id.to_bits(), repeat: false }),
            Receipt::Repeat(id) | Receipt::Dead(id, _) => {
                Ok(SendResponse { receiver: id.to_bits(), repeat: true })
            }
            Receipt::Conflict => Err(Status::already_exists(
                "the idempotency key was used for another target, message or fields",
            )),
            Receipt::NoReceiver => Err(not_found()),
        }
    }

    fn post(&mut self, order: Order) -> Result<Receipt, Status> {
        match ask(self.store, &Request::Post(order))? {
            Reply::Posted(receipt) => Ok(receipt),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    pub(super) fn read(&mut self, target: &By) -> Result<ReadResponse, Status> {
        let request = Legend::read_of(order::address(target, self.legend)?);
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
            components_json: Value::from_iter(components).to_string(),
        })
    }

    /// The next events after `place`, the place after those, and whether that is the journal's end.
    pub(super) fn follow(&mut self, place: Place) -> Result<(FollowResponse, Cursor, bool), Status> {
        let (mut cursor, page) = match place {
            Place::After(cursor) => (cursor, self.journal(cursor.position, PAGE)?),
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
        Ok((cursor.advance(self.world, page)?, cursor, cursor.position == newest))
    }

    fn journal(&mut self, from: u64, limit: u32) -> Result<Page, Status> {
        match ask(self.store, &Request::ReadJournal { from, limit })? {
            Reply::Journal(page) => Ok(page),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }
}

fn not_found() -> Status {
    Status::not_found("the store has no such entity; an account has one from its first login")
}
