//! Runs a store on its own thread, so that async code never waits for a disk.
//!
//! Requests run one at a time, and each that is accepted is answered once, in order. Both queues are bounded:
//! replies that nobody collects stop the thread, and then the requests fill up and are handed back.

use crate::{Reply, Request, Store, StoreError, WriteStamp};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use tokio::sync::mpsc;

const QUEUE_LENGTH: usize = 1024;

/// A [`Store`] on its own thread. A `Tag` travels with each request, to say what its reply is for.
///
/// Dropping the worker abandons the requests that have not started, waits for the one that has, and closes
/// the store. It needs no runtime, and may be dropped inside one.
pub struct Worker<Tag> {
    // Fields drop in this order: closing both queues is what ends the thread that is then joined.
    replies: mpsc::Receiver<(Tag, Result<Reply, StoreError>)>,
    requests: mpsc::Sender<Job<Tag>>,
    store: SharedStore,
    _thread: JoinOnDrop,
}

struct Job<Tag> {
    tag: Tag,
    stamp: Option<WriteStamp>,
    request: Arc<Request>,
}

impl<Tag: Send + 'static> Worker<Tag> {
    /// Moves `store` to a new thread. Fails only if the system will not start one.
    pub fn spawn(store: Box<dyn Store>) -> std::io::Result<Self> {
        let (requests, mut inbox) = mpsc::channel(QUEUE_LENGTH);
        let (outbox, replies) = mpsc::channel(QUEUE_LENGTH);
        let store = SharedStore(Arc::new(Mutex::new(store)));
        let shared = store.clone();
        let thread = std::thread::Builder::new().name("worldmesh-store".into()).spawn(move || {
            while let Some(Job { tag, stamp, request }) = inbox.blocking_recv() {
                if outbox.is_closed() {
                    break;
                }
                let outcome = shared.execute(stamp, &request);
                if outbox.blocking_send((tag, outcome)).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { replies, requests, store, _thread: JoinOnDrop(Some(thread)) })
    }

    /// A handle to the same store for another thread, which still works if this worker's owner hangs.
    pub fn share(&self) -> SharedStore {
        self.store.clone()
    }

    /// Queues `request` without blocking. Gives the tag back if 1,024 requests are already waiting, or if the
    /// thread has died, which [`Self::next`] reports.
    pub fn submit(&self, tag: Tag, stamp: Option<WriteStamp>, request: Arc<Request>) -> Result<(), Tag> {
        self.requests.try_send(Job { tag, stamp, request }).map_err(|error| error.into_inner().tag)
    }

    /// Waits for the reply to the oldest unanswered request, or for one yet to be submitted. Cancelling the
    /// wait loses nothing.
    ///
    /// # Panics
    /// If the store panicked, once its earlier replies have been collected. Its state is then unknown, and no
    /// [`StoreError`] would be true: a retry cannot work, yet the request may have taken effect.
    pub async fn next(&mut self) -> (Tag, Result<Reply, StoreError>) {
        self.replies.recv().await.expect("the store's thread panicked, so no request can be answered")
    }
}

/// A handle to a [`Worker`]'s store, for blocking requests from another thread.
#[derive(Clone)]
pub struct SharedStore(Arc<Mutex<Box<dyn Store>>>);

impl SharedStore {
    /// Blocks until the request in flight is over, and then until this one is.
    pub fn execute(&self, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, StoreError> {
        self.0.lock().expect("the store has not panicked").execute_stamped(stamp, request)
    }
}

#[derive(Debug)]
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's thread panicked");
        }
    }
}
