//! Logging in to one server, and learning whether it is the kind that is wanted.

use super::socket::{Socket, Stream};
use crate::postgres::failure::Failure;
use crate::postgres::session::Session;
use crate::postgres::url::{Target, Url};
use crate::postgres::{files, tls};
use std::path::Path;
use tokio_postgres::Config;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres_rustls::MakeRustlsConnect;

const IS_READ_ONLY: &str = "SELECT current_setting('transaction_read_only')::boolean";

/// Settings that cannot be made for one transaction, and that the store is correct without. With `SET` a pooler
/// would pass them on to other programs. As options of the login it ignores them, or turns them down.
///
/// The keepalives end the session of a client that has vanished. The client has deadlines of its own, which
/// unlike a `statement_timeout` allow for storing a whole world.
const LOGIN_OPTIONS: &str = "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=4 \
                             -c statement_timeout=0";

pub struct Connection {
    pub session: Session,
    pub socket: Socket,
}

/// What logging in needs, with the URL's files as they are now.
pub struct Credentials {
    config: Config,
    tls: MakeRustlsConnect,
    lock_timeout_ms: u128,
}

impl Credentials {
    pub fn read(url: &Url) -> Result<Self, Failure> {
        let mut config = url.config.clone();
        if let Some(path) = &url.password_file {
            config.password(read_password(path)?);
        }
        Ok(Self {
            config,
            tls: tls::connector(&url.trust)?,
            lock_timeout_ms: url.request_timeout.as_millis(),
        })
    }

    /// `host_name` is what the server's certificate must be for.
    pub async fn log_in<F: Future<Output = Result<(Stream, Socket), Failure>>>(
        &self,
        host_name: &str,
        target: Target,
        open: impl Fn() -> F,
    ) -> Result<Connection, Failure> {
        let mut with_options = self.config.clone();
        // A read that the client has abandoned must not go on waiting for a table.
        with_options.options(format!("{LOGIN_OPTIONS} -c lock_timeout={}", self.lock_timeout_ms));
        let (stream, socket) = open().await?;
        let mut connection = match self.start(&with_options, host_name, stream, socket).await {
            Err(failure) if may_be_about_options(&failure) => {
                let (stream, socket) = open().await?;
                self.start(&self.config, host_name, stream, socket).await?
            }
            outcome => outcome?,
        };
        let is_read_only: bool = connection.session.catalog_row(IS_READ_ONLY).await?.try_get(0)?;
        match target {
            Target::Writable | Target::PreferWritable if is_read_only => return Err(Failure::ReadOnly),
            Target::ReadOnly if !is_read_only => return Err(Failure::Writable),
            _ => {}
        }
        Ok(connection)
    }

    async fn start(
        &self,
        config: &Config,
        host_name: &str,
        stream: Stream,
        socket: Socket,
    ) -> Result<Connection, Failure> {
        let Ok(tls) = MakeTlsConnect::<Stream>::make_tls_connect(&mut self.tls.clone(), host_name);
        let (client, driver) = config.connect_raw(stream, tls).await?;
        Ok(Connection { session: Session::new(client, driver), socket })
    }
}

fn may_be_about_options(failure: &Failure) -> bool {
    matches!(failure.state(), Some(&SqlState::PROTOCOL_VIOLATION | &SqlState::FEATURE_NOT_SUPPORTED))
}

fn read_password(path: &Path) -> Result<String, Failure> {
    let text = files::read(path)
        .map_err(|error| Failure::Unusable(format!("has a password_file that cannot be read ({error})")))?;
    Ok(text.lines().next().unwrap_or_default().to_owned())
}
