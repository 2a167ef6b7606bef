//! Opening a file: recognising it, switching it to WAL, and migrating it.
//!
//! Nothing is written until the file is known to be empty or ours. Any number of processes may be doing the
//! same at once, so each step is safe to repeat, and a migration looks again once it has the write lock.

use super::failure::{Failure, NOT_SQLITE};
use crate::StoreError;
use crate::if_missing::IfMissing;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Marks the file as a worldmesh store, in its header.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"wmsh");

/// A file's `user_version` is how many of these it has had. Add to the end, and never change one.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1_world.sql"), include_str!("migrations/2_logs.sql")];

/// SQLite's own handler backs off to 100 ms, and so keeps losing the lock to processes that came later.
const BUSY_SLEEP: Duration = Duration::from_millis(1);
const BUSY_SLEEPS: i32 = 5_000;

/// How long to keep starting over while other processes set the file up.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// More than there are statements, so that none is ever compiled twice.
const CACHED_STATEMENTS: usize = 96;

const NO_STORE: &str = "holds no worldmesh store; check the path, or start a zone server to create one";

pub(super) fn open(path: &Path, if_missing: IfMissing) -> Result<Connection, Failure> {
    let not_creatable = |error| cannot_create(path, &error);
    // SQLite gives special meanings to names such as `:memory:` and `file:x`, but never to an absolute path.
    let file = std::path::absolute(path).map_err(not_creatable)?;
    match file.metadata() {
        Ok(metadata) if metadata.is_dir() => return refuse(path, "is a folder; name a file inside it"),
        // SQLite would take a file of one byte for an empty one, and overwrite it.
        Ok(metadata) if metadata.len() == 1 => return refuse(path, NOT_SQLITE),
        Ok(_) => {}
        Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => {
            return refuse(path, "has a file where a folder should be; choose another path");
        }
        Err(error) if if_missing == IfMissing::Refuse => {
            return match error.kind() {
                std::io::ErrorKind::NotFound => refuse(path, NO_STORE),
                _ => refuse(path, &format!("cannot be read: {error}; check the permissions on its folder")),
            };
        }
        Err(_) => create_private(&file).map_err(not_creatable)?,
    }
    let had_log = wal_path(&file).exists();

    let mut flags = OpenFlags::default();
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, if_missing == IfMissing::Create);
    let mut connection = Connection::open_with_flags(&file, flags)?;
    connection.busy_handler(Some(wait_while_busy))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    let started = Instant::now();
    loop {
        match prepare(&mut connection, path, if_missing) {
            Ok(()) => {
                make_private(&file, path);
                return Ok(connection);
            }
            // The switch to WAL upgrades a read lock, where SQLite gives up without calling the busy handler.
            Err(Failure::Sqlite(error)) if is_contention(&error) && started.elapsed() < OPEN_TIMEOUT => {
                std::thread::sleep(BUSY_SLEEP);
            }
            Err(failure) => {
                // Closing would otherwise fold a log that was left behind into a file that is not ours.
                connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log)?;
                return Err(failure);
            }
        }
    }
}

/// Creates an empty file that only its owner can use. SQLite gives the files beside it the same permissions.
fn create_private(file: &Path) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    // Closing any descriptor of a file drops this process's locks on it, so none is open once it has its name.
    let empty = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?.into_temp_path();
    match empty.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// Removes the permissions of other users. The file's group keeps what an operator has given it.
fn make_private(file: &Path, shown: &Path) {
    #[cfg(unix)]
    for suffix in ["", "-wal", "-shm"] {
        use std::os::unix::fs::PermissionsExt;
        let mut name = file.as_os_str().to_owned();
        name.push(suffix);
        let mode = std::fs::metadata(&name).map_or(0, |metadata| metadata.permissions().mode());
        if mode & 0o007 != 0
            && let Err(error) = std::fs::set_permissions(&name, PermissionsExt::from_mode(mode & !0o007))
        {
            tracing::warn!(
                "other users can read {}{suffix}, and that cannot be changed: {error}",
                shown.display()
            );
        }
    }
}

/// A number that differs between the file and a copy of it, unless that was written over the original. It is never 0.
pub(super) fn lineage(path: &Path) -> std::io::Result<u64> {
    let metadata = path.metadata()?;
    // Not every file system knows when a file was made.
    let created =
        metadata.created().ok().and_then(|created| created.duration_since(std::time::UNIX_EPOCH).ok());
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let number = 0;
    Ok(worldmesh_model::Rng::from_parts(&[number, created.unwrap_or_default().as_nanos() as u64])
        .bits()
        .max(1))
}

pub(super) fn wal_path(store: &Path) -> PathBuf {
    let mut log = store.as_os_str().to_owned();
    log.push("-wal");
    log.into()
}

pub(super) fn cannot_create(path: &Path, error: &std::io::Error) -> StoreError {
    StoreError::Unavailable(format!(
        "cannot create {}: {error}; choose a folder that can be written",
        path.display()
    ))
}

fn wait_while_busy(sleeps: i32) -> bool {
    std::thread::sleep(BUSY_SLEEP);
    sleeps < BUSY_SLEEPS
}

fn is_contention(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed))
}

fn prepare(connection: &mut Connection, path: &Path, if_missing: IfMissing) -> Result<(), Failure> {
    let version = applied_migrations(&connection.transaction()?, path)?;
    if if_missing == IfMissing::Refuse && version < MIGRATIONS.len() {
        let older = "was written by an older worldmesh; start a zone server to upgrade it";
        return refuse(path, if version == 0 { NO_STORE } else { older });
    }
    connection.pragma_update(None, "synchronous", "FULL")?;
    // On macOS a plain sync leaves the data in the drive's cache.
    connection.pragma_update(None, "fullfsync", true)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return refuse(path, "is on a file system that cannot share memory; put it on a local disk");
    }
    // An up-to-date file opens without waiting for a writer.
    if version == MIGRATIONS.len() {
        return Ok(());
    }

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (migration, version) in MIGRATIONS.iter().zip(1..).skip(applied_migrations(&transaction, path)?) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", version)?;
        tracing::debug!(path = %path.display(), version, "migrating the store");
    }
    Ok(transaction.commit()?)
}

/// Makes the file's tables afresh.
pub(super) fn erase(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let tables: Vec<String> = transaction
        .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    for table in tables {
        transaction.execute_batch(&format!("DROP TABLE \"{}\"", table.replace('"', "\"\"")))?;
    }
    transaction.execute_batch(&MIGRATIONS.concat())?;
    transaction.commit()
}

/// How many migrations the file has had. It takes a transaction so that its reads agree with each other.
fn applied_migrations(transaction: &rusqlite::Transaction, path: &Path) -> Result<usize, Failure> {
    let number = |sql| transaction.query_row(sql, [], |row| row.get::<_, i32>(0));
    let objects = number("SELECT count(*) FROM sqlite_schema")?;
    let known = MIGRATIONS.len();
    match (number("PRAGMA application_id")?, usize::try_from(number("PRAGMA user_version")?)) {
        (0, Ok(0)) if objects == 0 => Ok(0),
        (APPLICATION_ID, Ok(version)) if version <= known => Ok(version),
        (APPLICATION_ID, Ok(version)) => refuse(
            path,
            &format!(
                "was written by a newer worldmesh (store version {version}; this build reads up to {known}); \
                 upgrade worldmesh, or choose another path"
            ),
        ),
        _ => {
            refuse(path, "is another program's SQLite database; choose another path, or move that file away")
        }
    }
}

fn refuse<V>(path: &Path, problem: &str) -> Result<V, Failure> {
    Err(StoreError::Refused(format!("{} {problem}", path.display())).into())
}
