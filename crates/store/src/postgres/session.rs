//! Running statements on one connection, in a way that suits a pooler in transaction mode.
//!
//! Each transaction may run in another of the server's sessions, which other programs use too. So statements
//! are sent unnamed, and nothing is left behind when a transaction ends.
//!
//! No task runs in the background: the socket is served while a request waits, and closes when this is
//! dropped.

use super::failure::Failure;
use futures_util::{Stream, StreamExt, stream};
use postgres_types::{ToSql, Type};
use std::collections::{BTreeMap, HashMap};
use std::pin::{Pin, pin};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_postgres::{AsyncMessage, Client, Connection, Error, Row, SimpleQueryMessage};

/// The two times are the same only in a transaction's first message.
const IS_IN_TRANSACTION: &str = "SELECT transaction_timestamp() <> statement_timestamp()";

const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = '1min';";

/// The statements that the client library has prepared in this transaction. A pooler that tracks prepared
/// statements gives them other names, and looks after them itself.
const NEW_LOOKUPS: &str = "
    SELECT name, statement FROM pg_prepared_statements
    WHERE NOT from_sql AND prepare_time >= transaction_timestamp() AND name ~ '^s[0-9]+$'";

/// The server's function that warns when it stops waiting for a standby. Its message may be in any language.
const STANDBY_WAIT: &str = "SyncRepWaitForLSN";

type Value<'a> = &'a (dyn ToSql + Sync);

/// Serves the socket and yields the server's notices. It ends only when the connection does.
type Driver = Pin<Box<dyn Stream<Item = Result<AsyncMessage, Error>> + Send>>;

pub(super) struct Session {
    client: Client,
    driver: Driver,
    parameter_types: HashMap<&'static str, Vec<Type>>,
    /// The client library looks types up with up to three named statements, which it prepares once and expects
    /// to last. Here is the text for each name, so that they can be put back whenever it may need them.
    lookups: BTreeMap<String, String>,
    is_broken: bool,
}

impl Session {
    pub fn new<S, T>(client: Client, mut connection: Connection<S, T>) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        Self {
            client,
            driver: Box::pin(stream::poll_fn(move |cx| connection.poll_message(cx))),
            parameter_types: HashMap::new(),
            lookups: BTreeMap::new(),
            is_broken: false,
        }
    }

    /// Whether a failure has left it inside a transaction that its caller does not know of.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// Reads what follows an error. The server sends the error at once, and says that it is ready only after it
    /// has rolled back.
    pub async fn wait_until_ready(&mut self) -> Result<(), Failure> {
        self.script("").await
    }

    /// Sends statements in one message. The server runs them as one transaction, without waiting for the
    /// client.
    pub async fn script(&mut self, sql: &str) -> Result<(), Failure> {
        serve(&mut self.driver, self.client.batch_execute(sql)).await
    }

    /// One round trip, once the connection has learnt the types in `sql`.
    pub async fn rows(&mut self, sql: &'static str, values: &[Value<'_>]) -> Result<Vec<Row>, Failure> {
        let values = self.with_types(sql, values).await?;
        serve(&mut self.driver, self.client.query_typed(sql, &values)).await
    }

    /// Like [`Self::rows`], for a statement that gives exactly one.
    pub async fn row(&mut self, sql: &'static str, values: &[Value<'_>]) -> Result<Row, Failure> {
        let values = self.with_types(sql, values).await?;
        serve(&mut self.driver, self.client.query_typed_one(sql, &values)).await
    }

    /// Like [`Self::row`], and always one round trip. It is for a statement with no parameters, and only built-in
    /// types.
    pub async fn catalog_row(&mut self, sql: &str) -> Result<Row, Failure> {
        serve(&mut self.driver, self.client.query_typed_one(sql, &[])).await
    }

    async fn with_types<'a>(
        &mut self,
        sql: &'static str,
        values: &[Value<'a>],
    ) -> Result<Vec<(Value<'a>, Type)>, Failure> {
        if !self.parameter_types.contains_key(sql) {
            self.is_broken = true;
            let types = self.learn_types(sql).await?;
            self.is_broken = false;
            self.parameter_types.insert(sql, types);
        }
        let types = &self.parameter_types[sql];
        assert_eq!(values.len(), types.len(), "the parameters of {sql}");
        Ok(values.iter().copied().zip(types.iter().cloned()).collect())
    }

    /// Gives the types of the parameters, and has the client library remember those of the result. That takes
    /// named statements, which exist only inside one transaction: the caller's, if it has begun one.
    async fn learn_types(&mut self, sql: &str) -> Result<Vec<Type>, Failure> {
        let answer = serve(&mut self.driver, self.client.simple_query(IS_IN_TRANSACTION)).await?;
        let is_in_transaction = answer
            .iter()
            .any(|message| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("t")));
        let (begin, commit) = if is_in_transaction { ("", "") } else { (BEGIN, "COMMIT") };

        let prepare: String =
            self.lookups.iter().map(|(name, text)| format!("PREPARE {name} AS {text};")).collect();
        self.script(&format!("{begin} {prepare}")).await?;
        let statement = serve(&mut self.driver, self.client.prepare(sql)).await?;
        let types = statement.params().to_vec();
        // This closes it.
        drop(statement);

        for lookup in serve(&mut self.driver, self.client.query_typed(NEW_LOOKUPS, &[])).await? {
            self.lookups.insert(lookup.try_get(0)?, lookup.try_get(1)?);
        }
        let deallocate: String = self.lookups.keys().map(|name| format!("DEALLOCATE {name};")).collect();
        self.script(&format!("{deallocate} {commit}")).await?;
        Ok(types)
    }
}

async fn serve<V>(driver: &mut Driver, reply: impl Future<Output = Result<V, Error>>) -> Result<V, Failure> {
    let mut reply = pin!(reply);
    loop {
        tokio::select! {
            biased;
            reply = &mut reply => return Ok(reply?),
            message = driver.next() => match message.ok_or(Failure::Closed)?? {
                // The server goes on to report success. The driver yields this before it passes that on.
                AsyncMessage::Notice(notice) if notice.routine() == Some(STANDBY_WAIT) => {
                    return Err(Failure::NotReplicated);
                }
                message => tracing::debug!(?message, "the database sent a notice"),
            },
        }
    }
}
