//! Turning SQLite's errors into one line that names the file, and says whether a retry can work.

use crate::StoreError;
use rusqlite::ErrorCode;
use std::path::Path;

pub(super) const NOT_SQLITE: &str = "is not an SQLite database; choose another path, or move that file away";

/// Keeps rusqlite's error out of the public API, and lets the path be added in one place.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

pub(super) fn explain(path: &Path) -> impl Fn(rusqlite::Error) -> StoreError {
    |error| Failure::from(error).explain(path)
}

impl Failure {
    pub fn explain(self, path: &Path) -> StoreError {
        let error = match self {
            Self::Store(error) => return error,
            Self::Sqlite(error) => error,
        };
        let path = path.display();
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => StoreError::Refused(format!("{path} {NOT_SQLITE}")),
            Some(ErrorCode::DatabaseCorrupt) => {
                StoreError::Refused(format!("{path} is damaged ({error}); restore it from a backup"))
            }
            Some(ErrorCode::TooBig) => StoreError::Refused(format!("a value is too large for {path}")),
            Some(ErrorCode::DiskFull) => {
                StoreError::Unavailable(format!("the disk that holds {path} is full"))
            }
            Some(ErrorCode::DatabaseBusy) => StoreError::Unavailable(format!(
                "{path} is locked by another process; if this lasts, look for one that is paused"
            )),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => StoreError::Unavailable(format!(
                "{path} cannot be opened for writing; check the permissions on it and on its folder"
            )),
            _ => StoreError::Unavailable(format!("{path}: {error}")),
        }
    }
}
