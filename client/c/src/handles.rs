//! The live clients. A handle is a number that is never used twice, so a stale or invented one is only an error.

use crate::session::Session;
use crate::status::{CallResult, Failure, Status, guard};
use crate::types::Client;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};

/// It is empty once freed, which a call that found it just before must notice.
type Slot = Arc<Mutex<Option<Session>>>;

static CLIENTS: RwLock<BTreeMap<Client, Slot>> = RwLock::new(BTreeMap::new());
/// Far above any item's number, so that one passed by mistake is refused.
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 32);

pub(crate) fn insert(session: Session) -> Client {
    let client = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
    CLIENTS.write().unwrap_or_else(PoisonError::into_inner).insert(client, Arc::new(Some(session).into()));
    client
}

fn missing(client: Client) -> Failure {
    Failure::new(Status::Handle, format!("{client} is not a client, or has been freed"))
}

fn find(client: Client) -> CallResult<Slot> {
    CLIENTS
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .get(&client)
        .cloned()
        .ok_or_else(|| missing(client))
}

fn busy<T>() -> CallResult<T> {
    Status::Busy.error("the client is in use: by another thread, or by the call that is running this step")
}

/// Runs the body of an exported function on a client. It never waits for another call.
pub(crate) fn with_session(client: Client, body: impl FnOnce(&mut Session) -> CallResult) -> Status {
    guard(|| match find(client)?.try_lock() {
        Ok(mut slot) => body(slot.as_mut().ok_or_else(|| missing(client))?),
        Err(TryLockError::WouldBlock) => busy(),
        Err(TryLockError::Poisoned(_)) => {
            Status::Panic.error("an earlier call met a bug in worldmesh, so this client can only be freed")
        }
    })
}

pub(crate) fn remove(client: Client) -> CallResult<Session> {
    let session = match find(client)?.try_lock() {
        Ok(mut slot) => slot.take(),
        Err(TryLockError::Poisoned(slot)) => slot.into_inner().take(),
        Err(TryLockError::WouldBlock) => return busy(),
    };
    CLIENTS.write().unwrap_or_else(PoisonError::into_inner).remove(&client);
    session.ok_or_else(|| missing(client))
}
