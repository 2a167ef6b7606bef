//! A store in one SQLite file, shared by the processes of one host.
//!
//! A request that can write takes the file's only write lock before it reads, so transactions never
//! interleave, and is synced to disk before it is answered. No transaction outlasts its request.

mod columns;
mod failure;
mod open;
mod searches;
mod staging;
mod tables;

pub(crate) use staging::Staging;

use crate::if_missing::IfMissing;
use crate::{DumpItem, DumpItems, Reply, Request, Store, StoreError, WorldRecord, WriteStamp, rules};
use failure::Failure;
use rusqlite::{Connection, TransactionBehavior};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use tables::Tables;

/// A [`Store`] in an SQLite file. Several processes may have it open, but not over a network file system.
///
/// A request waits about five seconds for another process's write, and is then
/// [`Unavailable`](StoreError::Unavailable).
#[derive(Debug)]
pub struct SqliteStore {
    connection: Connection,
    path: PathBuf,
    lineage: u64,
}

impl SqliteStore {
    /// Opens the store at `path`, creating it and its folders, or upgrading it, as needed.
    ///
    /// # Errors
    /// [`StoreError::Refused`] if `path` holds anything but a store that this build can read, in which case
    /// it is left as it was. [`StoreError::Unavailable`] if it cannot be reached or stays locked.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_with(path.as_ref(), IfMissing::Create)
    }

    pub(crate) fn open_with(path: &Path, if_missing: IfMissing) -> Result<Self, StoreError> {
        let connection = open::open(path, if_missing).map_err(|failure| failure.explain(path))?;
        let lineage = open::lineage(path).map_err(|error| open::cannot_create(path, &error))?;
        Ok(Self { connection, path: path.to_owned(), lineage })
    }

    fn transact<V>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&mut Tables) -> Result<V, Failure>,
    ) -> Result<V, StoreError> {
        let run = || -> Result<V, Failure> {
            // Dropping it rolls back.
            let transaction = self.connection.transaction_with_behavior(behavior)?;
            let value = work(&mut Tables { connection: &transaction, lineage: self.lineage })?;
            transaction.commit()?;
            Ok(value)
        };
        run().map_err(|failure| failure.explain(&self.path))
    }
}

impl Store for SqliteStore {
    fn execute_stamped(&mut self, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, StoreError> {
        let behavior =
            if request.writes() { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
        self.transact(behavior, |tables| rules::execute(tables, stamp, request))?.into_result()
    }

    fn dump(&mut self, visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>) -> Result<(), StoreError> {
        // A reader keeps the snapshot of its first read, and writers go on appending to the log.
        self.transact(TransactionBehavior::Deferred, |tables| tables.dump(visit))
    }

    fn restore(&mut self, world: &WorldRecord, items: &mut DumpItems<'_>) -> Result<bool, StoreError> {
        self.transact(TransactionBehavior::Immediate, |tables| rules::restore(tables, world, items))
    }
}
