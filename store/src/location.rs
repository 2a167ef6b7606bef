//! Where a store is, as an operator writes it.
//!
//! A location that is not understood may be a URL with a password in it, so no error repeats its input.

use crate::{SqliteStore, Store, StoreError};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// The address of a store: `sqlite:PATH`.
///
/// ```
/// let location: worldmesh_store::Location = "sqlite:data/world.db".parse()?;
/// assert_eq!(location.to_string(), "sqlite:data/world.db");
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    sqlite: PathBuf,
}

impl Location {
    /// The SQLite file at `path`.
    pub fn sqlite(path: PathBuf) -> Self {
        Self { sqlite: path }
    }

    /// Opens the store, creating it if there is none. It blocks, and fails as [`SqliteStore::open`] does.
    pub fn open(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(SqliteStore::open(&self.sqlite)?))
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let problem = match text.split_once(':') {
            Some(("postgres" | "postgresql", _)) => "this build has no PostgreSQL store; use sqlite:PATH",
            Some(("sqlite", ":memory:")) => "servers share the store, so it must be a file; use sqlite:PATH",
            // Elsewhere `sqlite://world.db` is a relative path. Here it would be a file in the root folder.
            Some(("sqlite", path)) if path.starts_with("//") && !path.starts_with("///") => {
                "leave out the two slashes; use sqlite:PATH, such as sqlite:world.db"
            }
            Some(("sqlite", path)) if !path.is_empty() => return Ok(Self::sqlite(path.into())),
            _ => "a store is written as sqlite:PATH, such as sqlite:world.db",
        };
        Err(problem.into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite:{}", self.sqlite.display())
    }
}
