//! One connection to the store, and what each call does on it. All but [`SharedSession`] blocks.
//!
//! A call works with a world that was read after the call arrived, so it never misses a patch. Calls that wait
//! together share one such read, and a schema is compiled only when it has changed.

use super::cursor::Cursor;
use super::order::{self, OrderRequest};
use crate::row_decoder::{Description, RowDecoder, accounts, read_request};
use serde_json::Value;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};
use worldmesh_model::EntityId;
use worldmesh_net::TokenChecker;
use worldmesh_proto::outside::v1::target::By;
use worldmesh_proto::outside::v1::{FollowResponse, ReadResponse, SendResponse};
use worldmesh_store::{
    Address, JournalPage, OutsideOrder, Receipt, Reply, Request, Stamper, Store, StoreError, WorldRecord,
};

/// The most entries in one read of the journal.
const PAGE: u32 = 256;

/// Where in the journal a follower reads on from.
#[derive(Clone, Debug)]
pub(super) enum FollowFrom {
    Oldest,
    Newest,
    After(Cursor),
}

/// The next events for a follower.
pub(super) struct EventBatch {
    pub(super) response: FollowResponse,
    /// Just after those events.
    pub(super) cursor: Cursor,
    /// Whether the journal has no more.
    pub(super) is_at_end: bool,
}

struct CachedWorld {
    world: WorldRecord,
    decoder: RowDecoder,
    /// When its read began.
    as_of: Instant,
}

pub(super) struct StoreSession {
    store: Box<dyn Store>,
    cached: Option<CachedWorld>,
    /// For the latest epoch that it has seen, with that epoch.
    stamper: Option<(u64, Stamper)>,
    entropy: u64,
}

/// A session whose world is new enough for one call.
pub(super) struct Call<'a> {
    store: &'a mut dyn Store,
    stamper: &'a mut Stamper,
    world: &'a WorldRecord,
    decoder: &'a mut RowDecoder,
}

/// Even a refusal by the store is no answer to the caller, whose earlier attempt may have worked.
fn unavailable(error: StoreError) -> Status {
    Status::unavailable(error.to_string())
}

fn execute(store: &mut dyn Store, request: &Request) -> Result<Reply, Status> {
    store.execute(request).map_err(unavailable)
}

fn execute_write(
    store: &mut dyn Store,
    stamper: &mut Stamper,
    request: &Request,
) -> Result<Reply, StoreError> {
    let outcome = store.execute_stamped(stamper.stamp(request), request);
    stamper.answered(&outcome);
    outcome
}

/// A session that serves its callers in turn. One who gives up waiting costs it nothing.
#[derive(Clone)]
pub(super) struct SharedSession(Arc<Mutex<StoreSession>>);

impl SharedSession {
    pub(super) fn new(store: Box<dyn Store>, entropy: u64) -> Self {
        Self(Arc::new(Mutex::new(StoreSession::new(store, entropy))))
    }

    pub(super) async fn keep_alive_forever(self) {
        loop {
            let mut session = self.0.clone().lock_owned().await;
            _ = tokio::task::spawn_blocking(move || session.keep_alive()).await;
            tokio::time::sleep(worldmesh_store::KEEP_ALIVE_EVERY).await;
        }
    }

    /// Runs `work` with a world that was read after `since`.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        since: Instant,
        work: impl FnOnce(&mut Call<'_>) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        // In a task of its own, since a slow follower's stream is not polled, and would keep the lock once it got it.
        let session = self.0.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut session = session.lock_owned().await;
            tokio::task::spawn_blocking(move || work(&mut session.begin_call(since)?)).await
        }));
        task.await.flatten().unwrap_or_else(|_| Err(Status::unavailable("the call was cut short")))
    }
}

impl StoreSession {
    pub(super) fn new(store: Box<dyn Store>, entropy: u64) -> Self {
        Self { store, cached: None, stamper: None, entropy }
    }

    /// Keeps it among the store's witnesses, so that a failover cannot lose an order unnoticed.
    fn keep_alive(&mut self) {
        let needs_world = match &mut self.stamper {
            Some((_, stamper)) => {
                execute_write(&mut *self.store, stamper, &Request::KeepAlive) == Err(StoreError::RolledBack)
            }
            None => true,
        };
        if needs_world {
            _ = self.begin_call(Instant::now());
        }
    }

    /// Reads the world again, unless its last read began after `since`.
    pub(super) fn begin_call(&mut self, since: Instant) -> Result<Call<'_>, Status> {
        if self.cached.as_ref().is_none_or(|cached| cached.as_of <= since) {
            let as_of = Instant::now();
            let Reply::World(Some(world)) = execute(&mut *self.store, &Request::ReadWorld)? else {
                return Err(Status::unavailable("there is no world yet; the first zone makes it"));
            };
            let decoder = match self.cached.take() {
                Some(cached) if cached.world == world => cached.decoder,
                _ => RowDecoder::of(&world).map_err(|error| Status::unavailable(error.to_string()))?,
            };
            self.cached = Some(CachedWorld { world, decoder, as_of });
        }
        let CachedWorld { world, decoder, .. } = self.cached.as_mut().expect("it was just read");
        // A stamper of a later epoch than the store's is kept, since its next write makes the store roll back.
        self.stamper.take_if(|(epoch, _)| *epoch < world.epoch);
        let (_, stamper) =
            self.stamper.get_or_insert_with(|| (world.epoch, Stamper::new(world, self.entropy)));
        Ok(Call { store: &mut *self.store, stamper, world, decoder })
    }
}

impl Call<'_> {
    pub(super) fn send(&mut self, request: &OrderRequest, unix_s: u64) -> Result<SendResponse, Status> {
        let receipt = match request.to_order(self.decoder, unix_s) {
            Ok(order) => {
                let to = self.find_guest(request.target())?.unwrap_or(order.to);
                self.post(OutsideOrder { to, ..order })?
            }
            // What the schema now refuses may have been posted before a patch, and its caller must hear so.
            Err(refusal) => match self.post(request.to_probe(unix_s))? {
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

    /// The stored account of a guest whose name has several Unicode forms. Any other account is matched exactly, since
    /// two tokens that look alike may be two people.
    fn find_guest(&mut self, target: &By) -> Result<Option<Address>, Status> {
        let By::Account(name) = target else { return Ok(None) };
        if name.is_ascii() || !name.starts_with(TokenChecker::GUEST_MARK) {
            return Ok(None);
        }
        for address in accounts(name) {
            if let Reply::Row(Some(_)) = execute(self.store, &read_request(address.clone()))? {
                return Ok(Some(address));
            }
        }
        Ok(None)
    }

    fn post(&mut self, order: OutsideOrder) -> Result<Receipt, Status> {
        match execute_write(self.store, self.stamper, &Request::PostOrder(order)).map_err(unavailable)? {
            Reply::Posted(receipt) => Ok(receipt),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    pub(super) fn read(&mut self, target: &By) -> Result<ReadResponse, Status> {
        let address = self.find_guest(target)?.unwrap_or(order::address(target, self.decoder)?);
        let request = read_request(address);
        let Reply::Row(Some(stored)) = execute(self.store, &request)? else { return Err(not_found()) };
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
        } = self.decoder.describe(&stored);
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

    pub(super) fn follow(&mut self, from: FollowFrom, accept_rollback: bool) -> Result<EventBatch, Status> {
        let outcome = self.read_events(from.clone());
        match from {
            FollowFrom::After(cursor) if accept_rollback && is_rolled_back(&outcome) => {
                self.follow_after_rollback(cursor)
            }
            _ => outcome,
        }
    }

    /// Rewinds `lost` to the last of its events that the journal still has, and tells the follower where that is.
    fn follow_after_rollback(&mut self, lost: Cursor) -> Result<EventBatch, Status> {
        let position = self.last_surviving(&lost)?;
        let outcome = self.read_events(FollowFrom::After(lost.rewound(self.world, position)));
        if is_rolled_back(&outcome) {
            // This session's world is older than the journal. The next attempt reads it again.
            return Err(Status::unavailable("the world is being rolled back"));
        }
        let mut batch = outcome?;
        batch.response.undone_after = Some(position);
        Ok(batch)
    }

    /// The position up to which the journal still has what the follower at `lost` has had, by binary search.
    fn last_surviving(&mut self, lost: &Cursor) -> Result<u64, Status> {
        let oldest = self.journal(0, 1)?;
        let mut lowest = Cursor::before(self.world, &oldest).position().min(lost.position());
        let mut highest = oldest.newest;
        while lowest < highest {
            let middle = lowest + (highest - lowest).div_ceil(2);
            if self.journal(middle, 1)?.entries.first().is_some_and(|entry| lost.has_had(self.world, entry)) {
                lowest = middle;
            } else {
                highest = middle - 1;
            }
        }
        Ok(lowest)
    }

    fn read_events(&mut self, from: FollowFrom) -> Result<EventBatch, Status> {
        let (mut cursor, page) = match from {
            FollowFrom::After(cursor) => {
                let page = self.journal(cursor.position(), PAGE)?;
                (cursor, page)
            }
            FollowFrom::Oldest => {
                let page = self.journal(0, PAGE)?;
                (Cursor::before(self.world, &page), page)
            }
            FollowFrom::Newest => {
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
        let is_at_end = cursor.position() == newest;
        Ok(EventBatch { response, cursor, is_at_end })
    }

    fn journal(&mut self, from: u64, limit: u32) -> Result<JournalPage, Status> {
        match execute(self.store, &Request::ReadJournal { from, limit })? {
            Reply::Journal(page) => Ok(page),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }
}

fn is_rolled_back(outcome: &Result<EventBatch, Status>) -> bool {
    outcome.as_ref().is_err_and(|status| status.code() == Code::DataLoss)
}

fn not_found() -> Status {
    Status::not_found("the store has no such entity; an account has one from its first login")
}
