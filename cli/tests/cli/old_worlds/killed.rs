//! A migration that is killed at any moment leaves the old format whole, and the next one finishes.

use super::load;
use crate::cluster::TestWorld;
use crate::postgres::Stop;
use crate::process::{Process, eventually, worldmesh};
use crate::store::Store;
use rustix::process::Signal;
use std::time::Duration;
use worldmesh_store::DumpItem;

/// Enough events for the migration to take a while.
const EVENTS: i64 = 150_000;

/// A store of the first format, with a long journal.
fn old_site(new_site: fn() -> TestWorld) -> TestWorld {
    let site = new_site();
    load(&site, "0.1.0");
    let numbers =
        format!("WITH RECURSIVE n(at) AS (SELECT 2 UNION ALL SELECT at + 1 FROM n WHERE at < {EVENTS})");
    let (fill, ends) = match site.store {
        Store::Sqlite(_) => ("SELECT at, epoch, source, at, name, json", "counters SET newest_entry"),
        Store::Postgres(_) => ("SELECT at, epoch, emission", "journal_ends SET newest"),
    };
    site.store.sql(&format!("{numbers} INSERT INTO journal {fill} FROM n, journal"));
    site.store.sql(&format!("UPDATE {ends} = {EVENTS}"));
    site
}

fn version(store: &Store) -> i64 {
    match store {
        Store::Sqlite(_) => store.sql("PRAGMA user_version")[0],
        Store::Postgres(_) => store.sql("SELECT max(version) FROM worldmesh_migration")[0],
    }
}

/// Whether a migration is under way, or has ended.
fn has_begun(store: &Store) -> bool {
    let is_under_way = match store {
        Store::Sqlite(path) => {
            let connection = rusqlite::Connection::open(path).unwrap();
            connection.busy_timeout(Duration::ZERO).unwrap();
            connection.execute_batch("BEGIN IMMEDIATE").is_err()
        }
        Store::Postgres(_) => store.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") != [0],
    };
    is_under_way || version(store) > 1
}

fn survives_being_killed(new_site: fn() -> TestWorld) {
    let expected = old_site(new_site).store.dump();
    assert_eq!(expected.iter().filter(|item| matches!(item, DumpItem::Entry(_))).count() as i64, EVENTS);

    let site = old_site(new_site);
    // It opens the store as a server does, and then refuses it. A server would go on to change the world.
    let line = format!("sim --seed 1 --store {}", site.store.location());
    let mut interrupted = 0;
    let mut delay = Duration::ZERO;
    while version(&site.store) == 1 {
        assert_eq!(site.store.sql("SELECT count(*) FROM journal"), [EVENTS]);
        let process = Process::start(&mut worldmesh(&site.folder, &line));
        eventually("the migration", || has_begun(&site.store).then_some(()).ok_or(process.read("stderr")));
        std::thread::sleep(delay);
        delay = delay.mul_f64(1.5) + Duration::from_millis(10);
        process.stop(Signal::KILL);
        // PostgreSQL would finish the transaction without its client.
        if let Store::Postgres(database) = &site.store {
            database.stop(Stop::Immediate);
            database.start_again();
        }
        interrupted += usize::from(version(&site.store) == 1);
    }
    assert!(interrupted > 0, "no kill came in time");
    assert!(site.store.dump() == expected, "the world differs from one that was migrated in peace");
}

#[test]
fn an_sqlite_migration_survives_being_killed() {
    survives_being_killed(TestWorld::new);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_postgres_migration_survives_being_killed() {
    survives_being_killed(TestWorld::on_postgres);
}
