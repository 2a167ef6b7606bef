//! The SQLite file: reopening it, sharing it, and refusing one that is not ours.

use crate::fixture::*;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use worldmesh_model::{SessionNumber, ZoneId};
use worldmesh_store::*;

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("world.db");
    (folder, path)
}

fn open(path: &Path) -> Fixture {
    Fixture::new(SqliteStore::open(path).unwrap())
}

fn sql(path: &Path, statements: &str) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

/// Opening `path` is refused in one line that names it, the cause and a remedy, and leaves it as it was.
#[track_caller]
fn assert_refused(path: &Path, cause: &str, remedy: &str) {
    let observe = || {
        let names = fs::read_dir(path.parent().unwrap()).unwrap().map(|entry| entry.unwrap().file_name());
        (fs::read(path).ok(), names.collect::<BTreeSet<_>>())
    };
    let before = observe();
    let Err(StoreError::Refused(message)) = SqliteStore::open(path) else { panic!("it was not refused") };
    assert!([path.to_str().unwrap(), cause, remedy].iter().all(|part| message.contains(part)), "{message}");
    assert!(!message.contains('\n'), "{message}");
    assert!(observe() == before, "the file or its folder changed");
}

#[test]
fn everything_survives_reopening() {
    let (_folder, path) = scratch();
    let mut s = open(&path);
    let [a, b] = s.start([generated(1)]);
    s.login("ada");
    s.spawn(b, 1);
    s.mark_dead(b);
    let commit = Commit { deaths_seen: 1, claims: vec![orphan(&generated(1), None)], ..s.next(a) };
    let before = (s.commit(&commit), s.rows(), s.cluster_state());
    drop(s);

    let mut s = open(&path);
    assert_eq!((s.commit(&commit), s.rows(), s.cluster_state()), before);
    assert_eq!(s.create(world(2), vec![]), world(1));
    assert_eq!(s.register().0, ZoneId(3));
    assert_eq!(s.login("ada"), (generated(2).id, SessionNumber(2)));
    assert_eq!(s.login("bob").0, generated(3).id);
    let mode: String = sql(&path, "").query_row("PRAGMA journal_mode", [], |row| row.get(0)).unwrap();
    assert_eq!(mode, "wal");
}

#[test]
fn servers_that_start_at_the_same_instant_share_one_world() {
    for _ in 0..12 {
        let folder = TempDir::new().unwrap();
        crate::world::start_servers_at_once(&Location::sqlite(folder.path().join("new/world.db")));
    }
}

#[test]
fn a_stuck_writer_makes_writes_unavailable_until_it_lets_go() {
    let (_folder, path) = scratch();
    let [a] = open(&path).start([]);
    let stuck = sql(&path, "BEGIN IMMEDIATE");

    // Opening and reading do not wait for it.
    let mut s = open(&path);
    let commit = s.next(a);
    let error = s.assert_fails(Request::Commit(commit.clone()));
    assert!(matches!(&error, StoreError::Unavailable(why) if why.contains("world.db is locked")), "{error}");
    drop(stuck);
    s.commit(&commit);
}

#[test]
fn zone_ids_and_session_numbers_run_out_without_wrapping() {
    let (_folder, path) = scratch();
    let mut s = open(&path);
    let [] = s.start([]);
    s.login("ada");
    let zone = ZoneId::MAX.0 - 1;
    let login = u32::MAX;
    sql(&path, &format!("UPDATE counters SET newest_zone = {zone}; UPDATE entity SET login = {login}"));

    assert_eq!(s.register().0, ZoneId::MAX);
    s.assert_refused(Request::Register);
    assert_eq!(s.try_login(crate::fixture::login("ada")), Err(Denial::Replaced));
}

#[test]
fn an_empty_file_becomes_a_store() {
    let (_folder, path) = scratch();
    fs::write(&path, "").unwrap();
    assert_eq!(open(&path).create(world(1), vec![]), world(1));
}

#[test]
fn a_file_that_is_not_sqlite_is_refused() {
    let (_folder, path) = scratch();
    for text in ["x", "notes\n", &"a long letter\n".repeat(1000)] {
        fs::write(&path, text).unwrap();
        assert_refused(&path, "is not an SQLite database", "choose another path");
    }
}

#[test]
fn another_programs_database_is_refused() {
    for statements in [
        "CREATE TABLE recipes (name)",
        "PRAGMA journal_mode = WAL; CREATE TABLE recipes (name)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 1",
    ] {
        let (_folder, path) = scratch();
        sql(&path, statements);
        assert_refused(&path, "another program's", "choose another path");
    }
}

#[test]
fn a_newer_store_is_refused_even_with_the_log_that_a_crash_left() {
    for crashed in [false, true] {
        let (_folder, path) = scratch();
        open(&path);
        let newer = sql(&path, "PRAGMA user_version = 999");
        newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crashed).unwrap();
        drop(newer);
        assert_refused(&path, "store version 999", "upgrade worldmesh");
    }
}

#[test]
fn a_truncated_store_is_refused() {
    let (_folder, path) = scratch();
    open(&path);
    fs::write(&path, &fs::read(&path).unwrap()[..5000]).unwrap();
    assert_refused(&path, "is damaged", "restore it");
}

#[test]
fn a_folder_is_refused() {
    let (_folder, path) = scratch();
    fs::create_dir(&path).unwrap();
    assert_refused(&path, "is a folder", "name a file");
}

#[test]
fn a_folder_that_cannot_be_created_is_reported() {
    let (_folder, path) = scratch();
    fs::write(&path, "in the way").unwrap();
    let error = SqliteStore::open(path.join("inner.db")).unwrap_err();
    let cause = "inner.db has a file where a folder should be; choose another path";
    assert!(matches!(&error, StoreError::Refused(message) if message.ends_with(cause)), "{error}");
}

#[test]
fn no_other_user_can_read_a_store_even_if_it_was_made_readable() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, path) = scratch();
    let modes = || {
        let files = std::fs::read_dir(folder.path()).unwrap();
        Vec::from_iter(files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777))
    };
    let mut s = open(&path);
    s.start::<1>([]);
    assert_eq!(modes(), [0o600; 3]);
    drop(s);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o664)).unwrap();
    let mut s = open(&path);
    s.register();
    assert_eq!(modes(), [0o660; 3]);
}
