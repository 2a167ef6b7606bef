//! A new store that is filled in a folder beside its place, and appears there only once it is whole.

use super::SqliteStore;
use super::open::{cannot_create, log_of};
use crate::StoreError;
use std::path::{Path, PathBuf};
use std::{fs, io};
use tempfile::{TempDir, TempPath};

/// Dropping it removes the folder.
pub(crate) struct Staging {
    // Fields drop in this order: the store is closed before its folder goes.
    pub store: SqliteStore,
    folder: TempDir,
    place: PathBuf,
}

impl Staging {
    /// `None` if there is a file at `path`, or the log of one that was deleted. SQLite discards such a log when it
    /// finds the store empty, but would play it over one that is full.
    pub fn beside(path: &Path) -> Result<Option<Self>, StoreError> {
        let place = std::path::absolute(path).map_err(|error| cannot_create(path, &error))?;
        let is_free =
            |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        let Some(parent) = place.parent().filter(|_| is_free(&place) && is_free(&log_of(&place))) else {
            return Ok(None);
        };
        let folder = fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(".worldmesh-import-").tempdir_in(parent))
            .map_err(|error| cannot_create(path, &error))?;
        Ok(Some(Self { store: SqliteStore::open(folder.path().join("world.db"))?, folder, place }))
    }

    /// Moves the store to its place, unless a file has appeared there, and says if it did.
    pub fn finish(self) -> Result<bool, StoreError> {
        let Self { store: SqliteStore { connection, path, .. }, folder, place } = self;
        // Closing folds the log into the file too, but would say nothing of a full disk.
        connection
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
            .and_then(|()| connection.close().map_err(|(_, error)| error))
            .map_err(|error| super::Failure::from(error).explain(&place))?;
        let moved = TempPath::try_from_path(path).and_then(|file| Ok(file.persist_noclobber(&place)?));
        drop(folder);
        match moved.and_then(|()| crate::backup::sync_folder_of(&place)) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(cannot_create(&place, &error)),
        }
    }
}
