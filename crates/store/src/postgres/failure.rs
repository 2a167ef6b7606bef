//! Telling what a retry can cure from what it cannot, in one line that names the store and never its
//! password.
//!
//! What is not recognised is unavailable: a wrong retry costs time, while a wrong refusal stops a zone.

use super::url::Url;
use crate::StoreError;
use std::error::Error as _;
use std::io;
use std::time::Duration;
use tokio_postgres::error::{DbError, SqlState};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// A restore was given up. The connection is still good.
    #[error(transparent)]
    Rejected(StoreError),
    /// Why the location cannot be used, and the remedy, worded to follow the URL.
    #[error("{0}")]
    Unusable(String),
    #[error("no answer within {} s; check the server and the network", .0.as_secs())]
    TimedOut(Duration),
    #[error("the server closed the connection")]
    Closed,
    #[error("it is a standby, or otherwise read-only; list the primary among the hosts")]
    ReadOnly,
    #[error("it takes writes, and target_session_attrs asks for a server that does not")]
    Writable,
    #[error("the wait for a synchronous standby was cancelled, so the commit may not be replicated")]
    NotReplicated,
    /// It names an index that is missing.
    #[error("the schema worldmesh is missing or incomplete (it has no {0}); finish restoring it")]
    Incomplete(String),
    #[error("its reply cannot be read: {0}")]
    Unreadable(String),
    /// The name and the failure of each host, or of each address of one.
    #[error("{}", list(.0))]
    Several(Vec<(String, Failure)>),
    #[error("{}", describe(.0))]
    Postgres(tokio_postgres::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

impl Failure {
    /// Combines the failures of several hosts or addresses. A single one is not labelled with its name.
    pub fn of_each(failures: impl Iterator<Item = (String, Self)>) -> Self {
        match <[_; 1]>::try_from(failures.collect::<Vec<_>>()) {
            Ok([(_, only)]) => only,
            Err(several) => Self::Several(several),
        }
    }

    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Rejected(_))
    }

    /// Whether the server undid the transaction in favour of another.
    pub fn is_contention(&self) -> bool {
        matches!(self.state(), Some(&SqlState::T_R_DEADLOCK_DETECTED | &SqlState::T_R_SERIALIZATION_FAILURE))
    }

    pub fn state(&self) -> Option<&SqlState> {
        match self {
            Self::Postgres(error) => error.code(),
            _ => None,
        }
    }

    /// Whether the server turned down the user, the password, the database or a privilege.
    pub fn is_denied_access(&self) -> bool {
        let Self::Postgres(error) = self else { return false };
        error.as_db_error().is_some_and(|raised| access_remedy(raised).is_some())
    }

    /// Whether we or the system gave up waiting.
    pub fn is_timeout(&self) -> bool {
        match self {
            Self::TimedOut(_) => true,
            Self::Postgres(error) => {
                let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
                cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
            }
            _ => false,
        }
    }

    /// Whether any host had no room for another connection.
    pub fn is_out_of_slots(&self) -> bool {
        match self {
            Self::Several(failures) => failures.iter().any(|(_, failure)| failure.is_out_of_slots()),
            _ => self.state() == Some(&SqlState::TOO_MANY_CONNECTIONS),
        }
    }

    /// Whether any host was passed over for being read-only.
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Several(failures) => failures.iter().any(|(_, failure)| failure.is_read_only()),
            _ => matches!(self, Self::ReadOnly),
        }
    }

    /// The error for the caller: refused if an operator must act, and otherwise unavailable.
    pub fn explain(self, url: &Url) -> StoreError {
        match self {
            Self::Rejected(error) => error,
            Self::Unusable(_) => StoreError::Refused(self.line(url)),
            _ if self.remedy().is_some() => StoreError::Refused(self.line(url)),
            _ => StoreError::Unavailable(self.line(url)),
        }
    }

    /// Like [`Self::explain`], but never a refusal. It is for a location that has worked, and so may work again.
    pub fn explain_as_unavailable(self, url: &Url) -> StoreError {
        StoreError::Unavailable(self.line(url))
    }

    fn line(&self, url: &Url) -> String {
        match (self, self.remedy()) {
            (Self::Unusable(problem), _) => format!("{url} {problem}"),
            (_, Some(remedy)) => format!("{url}: {self}; {remedy}"),
            (_, None) => format!("{url}: {self}"),
        }
    }

    /// What an operator must do, if waiting will not help.
    fn remedy(&self) -> Option<&'static str> {
        match self {
            Self::Postgres(error) => error.as_db_error().map_or_else(|| client_remedy(error), server_remedy),
            Self::Several(failures) => failures.iter().find_map(|(_, failure)| failure.remedy()),
            _ => None,
        }
    }
}

fn list(failures: &[(String, Failure)]) -> String {
    let each: Vec<_> = failures.iter().map(|(name, failure)| format!("{name} ({failure})")).collect();
    each.join(", ")
}

fn describe(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), error.source()) {
        (Some(raised), _) => raised.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    text.replace('\n', " ")
}

fn server_remedy(error: &DbError) -> Option<&'static str> {
    match error.code().code() {
        "54000" => Some("a value is too large for PostgreSQL"),
        "XX001" | "XX002" => Some("the database is damaged, so restore it from a backup"),
        _ => access_remedy(error),
    }
}

fn access_remedy(error: &DbError) -> Option<&'static str> {
    Some(match error.code().code() {
        "28P01" => "check the user and password",
        "28000" => "check the user, sslmode and the server's pg_hba.conf",
        "3D000" => "create the database, or check its name",
        "42501" => "use the user that created the store, or for a new one grant CREATE on the database",
        // PgBouncer has one state for all its errors.
        "08P01" if error.message().contains("authentication failed") => "check the user and password",
        "08P01" if error.message().starts_with("no such database") => "add the database to the pooler",
        _ => return None,
    })
}

fn client_remedy(error: &tokio_postgres::Error) -> Option<&'static str> {
    let cause = error.source()?;
    if let Some(cause) = cause.downcast_ref::<io::Error>() {
        let tls = cause.get_ref()?.downcast_ref::<rustls::Error>()?;
        return matches!(tls, rustls::Error::InvalidCertificate(_))
            .then_some("check sslrootcert, the host's name and the server's certificate");
    }
    // The client keeps its kinds of error private, and shows them only as text.
    match error.to_string().as_str() {
        "error performing TLS handshake" => Some("turn on ssl in the server, or lower sslmode"),
        "invalid configuration" | "authentication error" => {
            Some("check the user, password and options in the URL")
        }
        _ => None,
    }
}
