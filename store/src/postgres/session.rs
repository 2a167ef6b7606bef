//! One connection, with the settings that the routines rely on.
//!
//! No task runs in the background: the socket is served while a request waits, and closes when this is
//! dropped.

use super::{Failure, Url, files, tls};
use postgres_types::ToSql;
use std::collections::HashMap;
use std::path::Path;
use std::pin::Pin;
use tokio_postgres::{Client, Error, Row, Statement};

/// These override whatever the server, the database or the user has by default.
///
/// There is no `statement_timeout`. It would cut short a procedure's wait for a synchronous standby, and the
/// server would then report success for a commit that is not replicated. The client's deadline bounds a
/// request, and `lock_timeout` ends what the client leaves waiting.
const SETTINGS: &str = "
    SET search_path = worldmesh;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', CASE setting WHEN 'off' THEN 'on' ELSE setting END, false)
    FROM current_setting('synchronous_commit') AS setting;
    SET statement_timeout = 0;
    SET client_min_messages = warning;

    -- A client that vanishes must not keep a connection, or the snapshot of a scan, for long.
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 4;
    SET idle_in_transaction_session_timeout = '10min';

    -- Plans are made once and use indexes, however small the tables were then. Unlike a bitmap scan, an index
    -- scan also marks dead entries, so that the next one need not visit them.
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off;
";

/// Serves the socket, and ends only when the connection does.
type Socket = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

pub(super) struct Session {
    client: Client,
    socket: Socket,
    statements: HashMap<&'static str, Statement>,
}

fn read_password(path: &Path) -> Result<String, Failure> {
    let text = files::read_text(path)
        .map_err(|error| Failure::Unfit(format!("has a password_file that cannot be read ({error})")))?;
    Ok(text.lines().next().unwrap_or_default().to_owned())
}

impl Session {
    pub async fn connect(url: &Url) -> Result<Self, Failure> {
        let mut config = url.config.clone();
        if let Some(path) = &url.password_file {
            config.password(read_password(path)?);
        }
        let (client, socket) = config.connect(tls::connector(&url.trust)?).await?;
        let mut session = Self { client, socket: Box::pin(socket), statements: HashMap::new() };
        let lock_timeout_ms = url.request_timeout.as_millis();
        session.script(&format!("{SETTINGS} SET lock_timeout = {lock_timeout_ms}")).await?;
        Ok(session)
    }

    /// Sends statements in one message. The server runs them as one transaction, without waiting for the
    /// client.
    pub async fn script(&mut self, sql: &str) -> Result<(), Failure> {
        serve(&mut self.socket, self.client.batch_execute(sql)).await
    }

    /// One round trip, once the connection has prepared `sql`.
    pub async fn rows(
        &mut self,
        sql: &'static str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Failure> {
        let statement = self.prepare(sql).await?;
        serve(&mut self.socket, self.client.query(&statement, values)).await
    }

    /// Like [`Self::rows`], for a statement that gives exactly one.
    pub async fn row(&mut self, sql: &'static str, values: &[&(dyn ToSql + Sync)]) -> Result<Row, Failure> {
        let statement = self.prepare(sql).await?;
        serve(&mut self.socket, self.client.query_one(&statement, values)).await
    }

    async fn prepare(&mut self, sql: &'static str) -> Result<Statement, Failure> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = serve(&mut self.socket, self.client.prepare(sql)).await?;
        self.statements.insert(sql, statement.clone());
        Ok(statement)
    }
}

async fn serve<V>(socket: &mut Socket, reply: impl Future<Output = Result<V, Error>>) -> Result<V, Failure> {
    tokio::select! {
        biased;
        reply = reply => Ok(reply?),
        end = socket => Err(end.map_or_else(Failure::from, |()| Failure::Closed)),
    }
}
