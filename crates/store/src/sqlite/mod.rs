//! A store in one SQLite file, shared by the processes of one host.
//!
//! A transaction that can write takes the file's only write lock before it reads, so transactions never interleave,
//! and is synced to disk before it is answered.

mod columns;
mod failure;
mod open;
mod searches;
mod staging;
mod tables;

pub(crate) use staging::Staging;

use crate::if_missing::IfMissing;
use crate::local::{Local, Result, Tables};
use crate::rules::{RuledStore, store_by_rules};
use crate::{Host, StoreError, StoreIdentity, ids};
use failure::explain;
use rusqlite::{Connection, TransactionBehavior};
use std::path::{Path, PathBuf};
use tables::Transaction;

/// A [`Store`](crate::Store) in an SQLite file. Several processes may have it open, but not over a network file system.
///
/// A request waits about five seconds for another process's write, and is then
/// [`Unavailable`](StoreError::Unavailable).
#[derive(Debug)]
pub struct SqliteStore(RuledStore<File>);

store_by_rules!(SqliteStore);

impl SqliteStore {
    /// Opens the store at `path`, creating it and its folders, or upgrading it, as needed.
    ///
    /// # Errors
    /// [`StoreError::Refused`] if `path` holds anything but a store that this build can read, in which case
    /// it is left as it was. [`StoreError::Unavailable`] if it cannot be reached or stays locked.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), IfMissing::Create)
    }

    pub(crate) fn open_with(path: &Path, if_missing: IfMissing) -> Result<Self> {
        let connection = open::open(path, if_missing).map_err(|failure| failure.explain(path))?;
        let lineage = open::lineage(path).map_err(|error| open::cannot_create(path, &error))?;
        Ok(Self(RuledStore::new(File { connection, path: path.to_owned(), lineage, simulated: None })))
    }
}

#[derive(Debug)]
struct File {
    connection: Connection,
    path: PathBuf,
    lineage: u64,
    simulated: Option<Host>,
}

impl File {
    fn transact<V, E: From<StoreError>>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&mut Transaction) -> std::result::Result<V, E>,
    ) -> std::result::Result<V, E> {
        let path = &self.path;
        // Dropping it rolls back.
        let transaction = self.connection.transaction_with_behavior(behavior).map_err(explain(path))?;
        // A file has no timelines.
        let identity = StoreIdentity { lineage: self.lineage, timeline: 0 };
        let host = self.simulated.unwrap_or_else(|| Host { unix_us: ids::unix_us(), identity });
        let value = work(&mut Transaction { connection: &transaction, path, host })?;
        transaction.commit().map_err(explain(path))?;
        Ok(value)
    }
}

impl Local for File {
    fn reading<V>(&mut self, work: impl FnOnce(&dyn Tables) -> Result<V>) -> Result<V> {
        // A reader keeps the snapshot of its first read, and writers go on appending to the log.
        self.transact(TransactionBehavior::Deferred, |transaction| work(transaction))
    }

    fn writing<V, E: From<StoreError>>(
        &mut self,
        work: impl FnOnce(&mut dyn Tables) -> std::result::Result<V, E>,
    ) -> std::result::Result<V, E> {
        self.transact(TransactionBehavior::Immediate, |transaction| work(transaction))
    }

    fn erase_tables(&mut self) -> Result<()> {
        open::erase(&mut self.connection).map_err(explain(&self.path))
    }

    fn set_host(&mut self, host: Host) {
        self.simulated = Some(host);
    }

    fn simulated_host(&self) -> Option<Host> {
        self.simulated
    }
}
