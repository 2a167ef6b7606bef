//! The store's one connection: when it is made, how long a request may take, and when it is replaced.
//!
//! A connection is kept only after a reply or a lock wait that timed out. After anything
//! else its state is unknown, so it is closed, and the next request makes another.
//!
//! The first connection may create or migrate the schema, and refuses a location that is wrong. Later ones write
//! nothing and refuse nothing: the location has worked, so somebody is changing a password or restoring a dump.

mod blocking;
mod completeness;
mod handshake;
mod hosts;
mod slots;
mod socket;
mod traffic;

use super::failure::Failure;
use super::migrate;
use super::session::Session;
use super::types::Value;
use super::url::{Target, Url};
use crate::StoreError;
use crate::if_missing::IfMissing;
use blocking::Blocking;
use completeness::UniqueIndexes;
use handshake::Connection;
use postgres_types::FromSqlOwned;
use slots::Turns;
use std::time::Duration;
use tokio_postgres::error::SqlState;
use traffic::Traffic;

/// The pause before each new run of a request that lost to another transaction. Without one, it can take its
/// locks again before the winner has woken up, and lose the same deadlock again.
const RETRY_PAUSES_MS: [u64; 3] = [10, 50, 250];

/// A whole world may take this many times as long to store as any other request.
const WHOLE_WORLD_TIMEOUT_FACTOR: u32 = 30;

/// A statement that gives one [value](Session::value).
#[derive(Clone, Copy)]
pub(super) struct Statement<'a> {
    pub sql: &'a str,
    pub values: &'a [&'a dyn Value],
    pub is_whole_world: bool,
}

/// One connection, on which every statement has a deadline.
pub(super) struct Client {
    connection: Option<Connection>,
    server: Server,
    if_missing: IfMissing,
    /// What the first connection found. It is `None` until one has succeeded.
    first_schema: Option<UniqueIndexes>,
    /// Whether any request has succeeded, which shows that the user had the privileges it needs.
    has_answered: bool,
    /// The host to try first, which is the one that worked last.
    preferred_host: usize,
    turns: Turns,
}

impl Client {
    /// Connects once, so that a mistake in the location is refused at the start.
    pub fn open(url: &Url, if_missing: IfMissing) -> Result<Self, StoreError> {
        let runtime = Blocking::new().map_err(|error| Failure::from(error).explain(url))?;
        let mut store = Self {
            connection: None,
            server: Server { url: url.clone(), runtime, traffic: Traffic::default() },
            if_missing,
            first_schema: None,
            has_answered: false,
            preferred_host: 0,
            turns: Turns::default(),
        };
        match store.take_connection() {
            Ok(connection) => store.put_back(connection),
            // A server may start before its database does.
            Err(StoreError::Unavailable(_)) if if_missing == IfMissing::Create => {}
            Err(error) => return Err(error),
        }
        Ok(store)
    }

    /// Runs one statement within its deadline, and again if it loses to another transaction.
    pub fn run<V: FromSqlOwned + Send>(&mut self, statement: Statement) -> Result<V, StoreError> {
        let mut connection = self.take_connection()?;
        let mut outcome = self.server.execute(&mut connection.session, statement);
        if state_of(&outcome) == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            // Nothing was written, and another host may be the primary now.
            drop(connection);
            connection = self.take_connection()?;
            outcome = self.server.execute(&mut connection.session, statement);
        }
        if is_reply_or_rejection(&outcome) || state_of(&outcome) == Some(&SqlState::LOCK_NOT_AVAILABLE) {
            // Anything left unread would be taken for the server closing the connection.
            if outcome.is_ok() || self.server.wait(connection.session.wait_until_ready()).is_ok() {
                self.put_back(connection);
            }
        }
        self.finish_request(outcome)
    }

    /// For work of several statements, which must end its transaction before it returns a reply or a rejection.
    pub(super) fn with_session<V>(
        &mut self,
        work: impl FnOnce(&Server, &mut Session) -> Result<V, Failure>,
    ) -> Result<V, StoreError> {
        let mut connection = self.take_connection()?;
        let outcome = work(&self.server, &mut connection.session);
        if is_reply_or_rejection(&outcome) {
            self.put_back(connection);
        }
        self.finish_request(outcome)
    }

    fn finish_request<V>(&mut self, outcome: Result<V, Failure>) -> Result<V, StoreError> {
        self.has_answered |= outcome.is_ok();
        outcome.map_err(|failure| {
            // A pooler reconnects for us, and a restore grants privileges last.
            if self.has_answered && failure.is_denied_access() {
                failure.explain_as_unavailable(&self.server.url)
            } else {
                failure.explain(&self.server.url)
            }
        })
    }

    fn put_back(&mut self, connection: Connection) {
        if self.turns.must_disconnect() {
            self.turns.end_turn();
        } else {
            self.connection = Some(connection);
        }
    }

    fn take_connection(&mut self) -> Result<Connection, StoreError> {
        if let Some(connection) = self.connection.take()
            && connection.socket.is_quiet()
        {
            return Ok(connection);
        }
        self.connect().map_err(|failure| match self.first_schema {
            Some(_) => failure.explain_as_unavailable(&self.server.url),
            None => failure.explain(&self.server.url),
        })
    }

    fn connect(&mut self) -> Result<Connection, Failure> {
        let Server { url, runtime, traffic } = &self.server;
        let target = url.target.unwrap_or(match self.if_missing {
            IfMissing::Create => Target::Writable,
            IfMissing::Refuse => Target::PreferWritable,
        });
        let (host, mut connection) = runtime.run(async {
            let mut queue = self.turns.join_queue().await;
            loop {
                match hosts::find(url, target, self.preferred_host, traffic).await {
                    Err(failure) if failure.is_out_of_slots() => queue.wait(url, failure).await?,
                    outcome => return outcome,
                }
            }
        })?;
        self.preferred_host = host;

        let session = &mut connection.session;
        let indexes = self.server.wait(UniqueIndexes::read(session))?;
        if let Some(first) = &self.first_schema {
            indexes.check_against(first)?;
            self.server.wait(migrate::needs_upgrade(session, IfMissing::Refuse))?;
        } else {
            indexes.check_alone()?;
            if self.server.wait(migrate::needs_upgrade(session, self.if_missing))? {
                self.server.wait_long(migrate::upgrade(session))?;
            }
            self.first_schema = Some(self.server.wait(UniqueIndexes::read(session))?);
        }
        self.server.wait(session.learn_types())?;
        let reached = self.server.wait(slots::limit_reached(session))?;
        self.turns.begin_turn(url, reached);
        Ok(connection)
    }
}

fn is_reply_or_rejection<V>(outcome: &Result<V, Failure>) -> bool {
    outcome.as_ref().err().is_none_or(Failure::is_rejection)
}

fn state_of<V>(outcome: &Result<V, Failure>) -> Option<&SqlState> {
    outcome.as_ref().err()?.state()
}

/// The part of a store that outlasts a connection. It runs async work under the URL's deadlines.
pub(super) struct Server {
    url: Url,
    runtime: Blocking,
    traffic: Traffic,
}

impl Server {
    /// Blocks until `work` is done, or the connection has been silent for `request_timeout`.
    pub fn wait<V: Send>(&self, work: impl Future<Output = Result<V, Failure>> + Send) -> Result<V, Failure> {
        self.runtime.run(self.traffic.with_idle_timeout(self.url.request_timeout, work))
    }

    /// Like [`Self::wait`], for work on a whole world.
    pub fn wait_long<V: Send>(
        &self,
        work: impl Future<Output = Result<V, Failure>> + Send,
    ) -> Result<V, Failure> {
        self.runtime
            .run(self.traffic.with_idle_timeout(self.url.request_timeout * WHOLE_WORLD_TIMEOUT_FACTOR, work))
    }

    fn execute<V: FromSqlOwned + Send>(
        &self,
        session: &mut Session,
        statement: Statement,
    ) -> Result<V, Failure> {
        let work = async {
            for pause_ms in RETRY_PAUSES_MS {
                match session.value(statement.sql, statement.values).await {
                    Err(failure) if failure.is_contention() => tracing::debug!(%failure, "retrying"),
                    outcome => return outcome,
                }
                tokio::time::sleep(Duration::from_millis(pause_ms)).await;
            }
            session.value(statement.sql, statement.values).await
        };
        if statement.is_whole_world { self.wait_long(work) } else { self.wait(work) }
    }
}
