//! A new store that is filled in a temporary folder, and moved to its destination only once it is complete.

use super::failure::Failure;
use super::open::{cannot_create, wal_path};
use super::{File, SqliteStore};
use crate::StoreError;
use crate::fsync::sync_folder_of;
use std::path::{Path, PathBuf};
use std::{fs, io};
use tempfile::{TempDir, TempPath};

/// Dropping it removes the folder.
pub(crate) struct Staging {
    // Fields drop in this order: the store is closed before its folder goes.
    pub store: SqliteStore,
    folder: TempDir,
    destination: PathBuf,
}

impl Staging {
    /// `None` if there is a file at `path`, or the log of one that was deleted. SQLite discards such a log when it
    /// finds the store empty, but would play it over one that is full.
    pub fn beside(path: &Path) -> Result<Option<Self>, StoreError> {
        let destination = std::path::absolute(path).map_err(|error| cannot_create(path, &error))?;
        let is_free =
            |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        let Some(parent) =
            destination.parent().filter(|_| is_free(&destination) && is_free(&wal_path(&destination)))
        else {
            return Ok(None);
        };
        let folder = fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(".worldmesh-import-").tempdir_in(parent))
            .map_err(|error| cannot_create(path, &error))?;
        Ok(Some(Self { store: SqliteStore::open(folder.path().join("world.db"))?, folder, destination }))
    }

    /// Moves the store to its destination, unless a file has appeared there, and says if it did.
    pub fn finish(self) -> Result<bool, StoreError> {
        let Self { store, folder, destination } = self;
        let File { connection, path, .. } = store.0.database;
        // Closing folds the log into the file too, but would say nothing of a full disk.
        connection
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
            .and_then(|()| connection.close().map_err(|(_, error)| error))
            .map_err(|error| Failure::from(error).explain(&destination))?;
        let moved = TempPath::try_from_path(path).and_then(|file| Ok(file.persist_noclobber(&destination)?));
        drop(folder);
        match moved.and_then(|()| sync_folder_of(&destination)) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(cannot_create(&destination, &error)),
        }
    }
}
