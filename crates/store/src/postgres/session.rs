//! Running statements on one connection, in a way that suits a pooler in transaction mode.
//!
//! Each transaction may run in another of the server's sessions, which other programs use too. So statements
//! are sent unnamed, and nothing is left behind when a transaction ends.
//!
//! No task runs in the background: the socket is served while a request waits, and closes when this is
//! dropped.

use super::failure::Failure;
use super::types::{self, Types, Value};
use futures_util::{Stream, StreamExt, stream};
use postgres_types::{FromSqlOwned, ToSql};
use std::pin::{Pin, pin};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_postgres::{AsyncMessage, Client, Connection, Error, Row};

/// The server's function that warns when it stops waiting for a standby. Its message may be in any language.
const STANDBY_WAIT: &str = "SyncRepWaitForLSN";

/// Serves the socket and yields the server's notices. It ends only when the connection does.
type Driver = Pin<Box<dyn Stream<Item = Result<AsyncMessage, Error>> + Send>>;

pub(super) struct Session {
    client: Client,
    driver: Driver,
    types: Types,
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
            types: Types::default(),
        }
    }

    /// Reads the schema's types, which statements with parameters or results of those types need.
    pub async fn learn_types(&mut self) -> Result<(), Failure> {
        self.types = Types::new(&serve(&mut self.driver, self.client.query_typed(types::READ, &[])).await?)?;
        Ok(())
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

    /// Runs a statement in one round trip. Each row that it gives has one column, with the binary form of a `V`.
    pub async fn values<V: FromSqlOwned>(
        &mut self,
        sql: &str,
        values: &[&dyn Value],
    ) -> Result<Vec<V>, Failure> {
        let mut typed = Vec::with_capacity(values.len());
        for &value in values {
            typed.push((value as &(dyn ToSql + Sync), self.types.of(value)?));
        }
        let rows = serve(&mut self.driver, self.client.query_typed(sql, &typed)).await?;
        rows.iter().map(|row| self.types.decode(row.try_get(0)?)).collect()
    }

    /// Like [`Self::values`], for a statement that gives one row.
    pub async fn value<V: FromSqlOwned>(&mut self, sql: &str, values: &[&dyn Value]) -> Result<V, Failure> {
        self.values(sql, values).await?.pop().ok_or(Failure::Unreadable("a row is missing".into()))
    }

    /// Like [`Self::values`], for a statement that gives no rows.
    pub async fn execute(&mut self, sql: &str, values: &[&dyn Value]) -> Result<(), Failure> {
        self.values::<bool>(sql, values).await.map(drop)
    }

    /// Runs a statement with no parameters, which gives one row of built-in types.
    pub async fn catalog_row(&mut self, sql: &str) -> Result<Row, Failure> {
        serve(&mut self.driver, self.client.query_typed_one(sql, &[])).await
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
