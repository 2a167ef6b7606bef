//! Telling what a retry can cure from what it cannot, in one line that names the store and never its
//! password.
//!
//! What is not recognised is unavailable: a wrong retry costs time, while a wrong refusal stops a zone.

use super::Url;
use crate::StoreError;
use std::error::Error as _;
use std::io;
use std::time::Duration;
use tokio_postgres::error::{DbError, SqlState};

/// The states that the routines raise.
const REFUSED: &str = "WM001";
pub(super) const FENCED: &str = "WM002";

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The rules' own answer.
    #[error(transparent)]
    Verdict(StoreError),
    /// Why the location cannot be used, and the remedy, worded to follow its name.
    #[error("{0}")]
    Unfit(String),
    #[error("no answer within {} s; check the server and the network", .0.as_secs())]
    Silent(Duration),
    #[error("the server closed the connection")]
    Closed,
    #[error("{}", describe(.0))]
    Postgres(tokio_postgres::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(raised) if raised.code().code() == REFUSED => {
                Self::Verdict(StoreError::Refused(raised.message().into()))
            }
            _ => Self::Postgres(error),
        }
    }
}

impl Failure {
    pub fn is_verdict(&self) -> bool {
        matches!(self, Self::Verdict(_))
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

    pub fn explain(self, url: &Url) -> StoreError {
        let remedy = match self {
            Self::Verdict(error) => return error,
            Self::Unfit(problem) => return StoreError::Refused(format!("{url} {problem}")),
            Self::Postgres(ref error) => {
                error.as_db_error().map_or_else(|| client_remedy(error), server_remedy)
            }
            _ => None,
        };
        match remedy {
            Some(remedy) => StoreError::Refused(format!("{url}: {self}; {remedy}")),
            None => StoreError::Unavailable(format!("{url}: {self}")),
        }
    }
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
    Some(match error.code().code() {
        "28P01" => "check the user and password",
        "28000" => "check the user, sslmode and the server's pg_hba.conf",
        "3D000" => "create the database, or check its name",
        "42501" => "use the user that created the store, or for a new one grant CREATE on the database",
        "54000" => "a value is too large for PostgreSQL",
        "XX001" | "XX002" => "the database is damaged, so restore it from a backup",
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
