//! The store's one connection: when it is made, how long a request may take, and when it is replaced.
//!
//! A connection outlives only a reply or a verdict of the rules. After anything else its state is unknown, so
//! it is closed, and the next request makes another.

use super::{Failure, Session, Url, migrate, requests};
use crate::location::IfMissing;
use crate::{Reply, Request, StoreError};
use std::time::Duration;
use tokio::runtime::{Handle, Runtime};

/// The pause before each new run of a request that lost to another transaction. Without one, it can take its
/// locks again before the winner has woken up, and lose the same deadlock again.
const RETRY_PAUSES_MS: [u64; 3] = [10, 50, 250];

/// A whole world may take this many times as long to store as any other request.
const GENERATION_PATIENCE: u32 = 30;

/// A [`Store`](crate::Store) with one connection, on which every request has a deadline.
pub(crate) struct PostgresStore {
    session: Option<Session>,
    database: Database,
}

impl PostgresStore {
    /// Connects once, so that a mistake in the location is refused at the start.
    pub fn open(url: &Url, if_missing: IfMissing) -> Result<Self, StoreError> {
        let runtime = Blocking::new().map_err(|error| Failure::from(error).explain(url))?;
        let mut store = Self { session: None, database: Database { url: url.clone(), if_missing, runtime } };
        match store.with_session(|_, _| Ok(())) {
            Ok(()) => Ok(store),
            // A server may start before its database does.
            Err(StoreError::Unavailable(_)) if if_missing == IfMissing::Create => Ok(store),
            Err(error) => Err(error),
        }
    }

    /// Runs one request within its deadline, and again if it loses to another transaction.
    pub(super) fn run_request(&mut self, request: &Request) -> Result<Reply, StoreError> {
        let patience = if matches!(request, Request::CreateWorld(..)) { GENERATION_PATIENCE } else { 1 };
        self.with_session(|database, session| {
            database.runtime.run(database.url.request_timeout * patience, async {
                for pause_ms in RETRY_PAUSES_MS {
                    match requests::execute(session, request).await {
                        Err(failure) if failure.is_contention() => tracing::debug!(%failure, "retrying"),
                        outcome => return outcome,
                    }
                    tokio::time::sleep(Duration::from_millis(pause_ms)).await;
                }
                requests::execute(session, request).await
            })
        })
    }

    pub(super) fn with_session<V>(
        &mut self,
        work: impl FnOnce(&Database, &mut Session) -> Result<V, Failure>,
    ) -> Result<V, StoreError> {
        let database = &self.database;
        let explain = |failure: Failure| failure.explain(&database.url);
        let mut session =
            self.session.take().map_or_else(|| database.wait(database.connect()), Ok).map_err(explain)?;
        let outcome = work(database, &mut session);
        if outcome.as_ref().err().is_none_or(Failure::is_verdict) {
            self.session = Some(session);
        }
        outcome.map_err(explain)
    }
}

/// What outlasts a connection.
pub(super) struct Database {
    url: Url,
    if_missing: IfMissing,
    runtime: Blocking,
}

impl Database {
    async fn connect(&self) -> Result<Session, Failure> {
        let mut session = Session::connect(&self.url).await?;
        migrate::prepare(&mut session, self.if_missing).await?;
        Ok(session)
    }

    pub fn wait<V: Send>(&self, work: impl Future<Output = Result<V, Failure>> + Send) -> Result<V, Failure> {
        self.runtime.run(self.url.request_timeout, work)
    }

    /// Like [`Self::wait`], for work on a whole world.
    pub fn wait_long<V: Send>(
        &self,
        work: impl Future<Output = Result<V, Failure>> + Send,
    ) -> Result<V, Failure> {
        self.runtime.run(self.url.request_timeout * GENERATION_PATIENCE, work)
    }
}

/// A runtime of the store's own, which may be used and dropped inside another. It is `None` only while
/// dropping.
struct Blocking(Option<Runtime>);

impl Blocking {
    fn new() -> std::io::Result<Self> {
        Ok(Self(Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?)))
    }

    fn run<V: Send>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<V, Failure>> + Send,
    ) -> Result<V, Failure> {
        let runtime = self.0.as_ref().expect("the runtime lasts until it is dropped");
        let limited = async { tokio::time::timeout(limit, work).await.map_err(|_| Failure::Silent(limit))? };
        if Handle::try_current().is_err() {
            return runtime.block_on(limited);
        }
        // Tokio panics if a thread that drives one runtime blocks on another.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || runtime.block_on(limited))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

impl Drop for Blocking {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup that is stuck, and panic inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
