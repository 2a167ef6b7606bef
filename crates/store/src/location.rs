//! The address of a store, as it is written on the command line.
//!
//! A location that is not understood may be a URL with a password in it, so no error repeats its input.

use crate::if_missing::IfMissing;
#[cfg(not(feature = "postgres"))]
use crate::no_postgres::Url;
#[cfg(feature = "postgres")]
use crate::postgres::Url;
use crate::{SqliteStore, Store, StoreError};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The address of a store: `sqlite:PATH`, or a `postgres://` or `postgresql://` URL. Neither `Display` nor
/// `Debug` shows a password. Without the `postgres` feature, a URL does not parse.
///
/// ```
/// let location: worldmesh_store::Location = "sqlite:data/world.db".parse()?;
/// assert_eq!(location.to_string(), "sqlite:data/world.db");
///
/// # #[cfg(feature = "postgres")] {
/// let location: worldmesh_store::Location = "postgres://ada:secret@db/world?sslmode=require".parse()?;
/// assert_eq!(location.to_string(), "postgres://ada@db/world?sslmode=require");
/// # }
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location(Backend);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Backend {
    Sqlite(PathBuf),
    Postgres(Box<Url>),
}

impl Location {
    /// The SQLite file at `path`.
    pub fn sqlite(path: PathBuf) -> Self {
        Self(Backend::Sqlite(path))
    }

    /// Opens the store, creating or upgrading it as needed. It blocks, and may be called inside a runtime.
    ///
    /// # Errors
    /// A file fails as [`SqliteStore::open`] does. A PostgreSQL server that cannot be reached is no error:
    /// its requests are unavailable until it can. One that turns the location down is
    /// [`StoreError::Refused`], here or at the first request that reaches it.
    pub fn open(&self) -> Result<Box<dyn Store>, StoreError> {
        self.open_with(IfMissing::Create)
    }

    /// Opens the store for a tool that must not create or upgrade one.
    ///
    /// # Errors
    /// [`StoreError::Refused`] if there is none, and [`StoreError::Unavailable`] if it cannot be reached.
    pub fn open_existing(&self) -> Result<Box<dyn Store>, StoreError> {
        self.open_with(IfMissing::Refuse)
    }

    /// The file, if this is an SQLite store.
    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.0 {
            Backend::Sqlite(path) => Some(path),
            Backend::Postgres(_) => None,
        }
    }

    fn open_with(&self, if_missing: IfMissing) -> Result<Box<dyn Store>, StoreError> {
        Ok(match &self.0 {
            Backend::Sqlite(path) => Box::new(SqliteStore::open_with(path, if_missing)?),
            Backend::Postgres(url) => url.open(if_missing)?,
        })
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let problem = match text.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                return Ok(Self(Backend::Postgres(Box::new(Url::parse(text)?))));
            }
            Some(("sqlite", ":memory:")) => "servers share the store, so it must be a file; use sqlite:PATH",
            // Elsewhere `sqlite://world.db` is a relative path. Here it would be a file in the root folder.
            Some(("sqlite", path)) if path.starts_with("//") && !path.starts_with("///") => {
                "leave out the two slashes; use sqlite:PATH, such as sqlite:world.db"
            }
            Some(("sqlite", path)) if !path.is_empty() => return Ok(Self::sqlite(path.into())),
            _ => "a store is sqlite:PATH, such as sqlite:world.db, or postgres://USER@HOST/DATABASE",
        };
        Err(problem.into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Backend::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Backend::Postgres(url) => url.fmt(f),
        }
    }
}
