//! Backups: a whole world as one stream, which any kind of store can write and read.
//!
//! An import is one transaction, which commits only once the stream's checksum has matched. `docs/operations/backups.md` gives
//! the format.
//!
//! ```
//! use worldmesh_store::{MemoryStore, Request, Store, WorldRecord, backup};
//!
//! let mut old = MemoryStore::default();
//! let world = WorldRecord { id: 7, epoch: 1, created_unix_us: 0, schema: "{}".into(), history: String::new() };
//! old.execute(&Request::CreateWorld(world, Vec::new()))?;
//!
//! let mut file = Vec::new();
//! backup::export(&mut old, &mut file, |_| {})?;
//! let mut new = MemoryStore::default();
//! assert_eq!(backup::import(&mut new, &file[..], |_| {})?.epoch, 2);
//! # Ok::<(), backup::BackupError>(())
//! ```

mod container;
mod file;
mod reader;
mod records;

pub use container::MAX_RECORD_BYTES;
pub use file::Replacement;

use crate::sqlite::Staging;
use crate::{DumpItem, Location, Reply, Request, Store, StoreError, WorldRecord};
use reader::Reader;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;

/// How many items pass between two reports of progress.
const PROGRESS_EVERY: u64 = 256;
/// The highest epoch that JSON carries exactly.
const MAX_EPOCH: u64 = (1 << 53) - 1;

/// What a backup holds, or how much of it has passed so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The world's epoch. For an import, that which it has in its new store.
    pub epoch: u64,
    /// Entities.
    pub entities: u64,
    /// Durable messages that are waiting.
    pub mail: u64,
    /// Dead letters.
    pub dead_letters: u64,
    /// Receipts of orders.
    pub receipts: u64,
    /// Entries of the journal.
    pub events: u64,
    /// The size of the stream, in bytes.
    pub bytes: u64,
}

impl Counts {
    /// Counts `item`, and says whether a report of progress is due.
    fn add(&mut self, item: &DumpItem) -> bool {
        match item {
            DumpItem::World(world) => self.epoch = world.epoch,
            DumpItem::Row(..) => self.entities += 1,
            DumpItem::Mail(_) => self.mail += 1,
            DumpItem::DeadLetter(_) => self.dead_letters += 1,
            DumpItem::Receipt(_) => self.receipts += 1,
            DumpItem::Entry(_) => self.events += 1,
            DumpItem::Counters(_) => {}
        }
        (self.entities + self.mail + self.dead_letters + self.receipts + self.events)
            .is_multiple_of(PROGRESS_EVERY)
    }
}

/// Why an export or an import failed.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// There is nothing to export.
    #[error("the store has no world")]
    NoWorld,
    /// An import needs an empty store.
    #[error("the store has a world already")]
    NotEmpty,
    /// The stream cannot be imported, or the file must not be replaced. The text is worded to follow the file's name.
    #[error("the file {0}")]
    BadFile(String),
    /// The stream could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The store failed. If it became unavailable just as an import was committing, that may have taken effect.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Writes the world in `store` as of one moment, while it runs, and flushes `output`. It stops at the first write
/// that fails.
pub fn export(
    store: &mut dyn Store,
    output: impl Write,
    mut progress: impl FnMut(&Counts),
) -> Result<Counts, BackupError> {
    if store.execute(&Request::ReadWorld)? == Reply::World(None) {
        return Err(BackupError::NoWorld);
    }
    let mut writer = container::Writer::start(output)?;
    let mut counts = Counts::default();
    let mut outcome = Ok(());
    store.dump(&mut |item| {
        if counts.add(&item) {
            progress(&Counts { bytes: writer.bytes(), ..counts });
        }
        outcome = writer.write(&records::encode(item));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome?;
    Ok(Counts { bytes: writer.finish()?, ..counts })
}

/// Reads a backup to its end, and checks all that can be checked without a store.
pub fn verify(input: impl Read, progress: impl FnMut(&Counts)) -> Result<Counts, BackupError> {
    let (mut reader, _) = Reader::open(input, progress)?;
    while reader.next()?.is_some() {}
    Ok(reader.counts())
}

/// [Restores](Store::restore) a backup into an empty store, at a new epoch. A failure leaves the
/// store as it was.
pub fn import(
    store: &mut dyn Store,
    input: impl Read,
    progress: impl FnMut(&Counts),
) -> Result<Counts, BackupError> {
    let (reader, world) = Reader::open(input, progress)?;
    restore(store, reader, world)
}

fn restore(
    store: &mut dyn Store,
    mut reader: Reader<impl Read, impl FnMut(&Counts)>,
    mut world: WorldRecord,
) -> Result<Counts, BackupError> {
    if world.epoch >= MAX_EPOCH {
        return Err(BackupError::BadFile("is of a world whose epochs are used up".into()));
    }
    world.epoch = store.unix_us().max(world.epoch + 1);
    let mut failure = None;
    let mut items = std::iter::from_fn(|| {
        let next = reader.next().map_err(|error| StoreError::Refused(failure.insert(error).to_string()));
        next.transpose()
    });
    let restored = store.restore(&world, &mut items);
    // The store saw only a copy of the reader's error.
    if let Some(error) = failure {
        return Err(error);
    }
    if !restored? {
        return Err(BackupError::NotEmpty);
    }
    Ok(Counts { epoch: world.epoch, ..reader.counts() })
}

/// Like [`import`], for a store that may have to be created. A new SQLite file appears only once it is whole.
pub fn import_to(
    location: &Location,
    input: impl Read,
    progress: impl FnMut(&Counts),
) -> Result<Counts, BackupError> {
    let (reader, world) = Reader::open(input, progress)?;
    if let Some(path) = location.file()
        && let Some(mut staging) = Staging::beside(path)?
    {
        let counts = restore(&mut staging.store, reader, world)?;
        return if staging.finish()? { Ok(counts) } else { Err(BackupError::NotEmpty) };
    }
    restore(&mut *location.open()?, reader, world)
}

fn damaged<V>(how: impl std::fmt::Display) -> Result<V, BackupError> {
    Err(BackupError::BadFile(format!("is damaged or cut short ({how}); use another copy")))
}
