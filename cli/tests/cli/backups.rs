//! `export` and `import`: of a running world, between both kinds of store, and of what must be refused.

use crate::cluster::{TestWorld, WORLD_ENTITIES, assert_played_cleanly};
use crate::postgres;
use crate::process::{Process, eventually, number, worldmesh};
use crate::store::SQLITE_FILE;
use rustix::process::Signal;
use serde_json::Value;
use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::process::Command;

const BOTS: &str = "--count 16 --accounts bot";

/// Runs a command that must succeed, and returns its result.
#[track_caller]
fn result(site: &TestWorld, words: &str, store: &str) -> Value {
    site.run(&format!("{words} --store {store} --json --insecure-dev")).exited(0).json()
}

/// A site with a world that is not running, and a backup of it called `backup`.
fn backed_up() -> (TestWorld, Vec<u8>) {
    let site = TestWorld::new();
    site.cluster(1).terminate();
    result(&site, "export backup", &site.store.location());
    let backup = fs::read(site.folder.path().join("backup")).unwrap();
    (site, backup)
}

fn files(site: &TestWorld) -> Vec<String> {
    let entries = fs::read_dir(&site.folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// An import that has been given `bytes`, and waits for more.
fn import_from_pipe(site: &TestWorld, store: &str, bytes: &[u8]) -> (Process, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let import =
        Process::start(worldmesh(&site.folder, &format!("import - --store {store} --json")).stdin(reader));
    writer.write_all(bytes).unwrap();
    (import, writer)
}

#[test]
fn a_running_world_is_exported_and_imported_and_runs_again() {
    a_running_world_goes_through(None);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_running_world_goes_through_both_kinds_of_store_and_runs_again() {
    a_running_world_goes_through(Some(postgres::Server::start()));
}

fn a_running_world_goes_through(server: Option<postgres::Server>) {
    let site = TestWorld::new();
    let home = site.store.location();
    let cluster = site.cluster(2);
    let bots = site.bots(&cluster, BOTS);
    site.wait_for_play(16);
    site.wait_for_a_trade();
    // Each is of another moment among the trades, and in each the game's sums must balance.
    let mut epochs = vec![1.0];
    for moment in 0..3 {
        let exported = result(&site, "export backup", &home);
        let imported = result(&site, "import backup", &format!("sqlite:{moment}.db"));
        let audit = result(&site, "audit", &format!("sqlite:{moment}.db"));
        assert_eq!(exported["epoch"], 1);
        epochs.push(number(&imported, "epoch"));
        for key in ["entities", "mail", "dead_letters"] {
            assert_eq!([&exported[key], &imported[key]], [&audit[key]; 2], "{key}");
        }
    }
    assert_played_cleanly(&bots.stop(Signal::INT).exited(0).json(), 16);
    cluster.terminate();
    fs::remove_file(site.folder.path().join(SQLITE_FILE)).unwrap();

    let mut from = "sqlite:2.db".to_owned();
    let audit = result(&site, "audit", "sqlite:2.db");
    assert!(number(&audit["sums"], "trades") > 0.0, "{audit}");
    for to in server.iter().map(postgres::Server::url).chain([home]) {
        result(&site, "export backup", &from);
        epochs.push(number(&result(&site, "import backup", &to), "epoch"));
        assert_eq!(result(&site, "audit", &to), audit);
        from = to;
    }
    assert!(epochs.is_sorted_by(|earlier, later| earlier < later), "{epochs:?}");

    let cluster = site.cluster(2);
    let bots = site.bots(&cluster, BOTS);
    site.wait_for_play(16);
    site.wait_for_a_trade();
    assert_played_cleanly(&bots.stop(Signal::INT).exited(0).json(), 16);
    assert_eq!(site.store.sql("SELECT count(*), min(login) FROM entity WHERE login > 0"), [16, 2]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_world_that_is_restored_into_postgres_runs_and_is_exported_meanwhile() {
    let (site, backup) = backed_up();
    drop(site);
    let site = TestWorld::on_postgres();
    let (import, _) = import_from_pipe(&site, &site.store.location(), &backup);
    assert_eq!(import.wait().exited(0).json()["entities"], WORLD_ENTITIES);

    let cluster = site.cluster(2);
    let bots = site.bots(&cluster, BOTS);
    site.wait_for_play(16);
    site.wait_for_a_trade();
    let export = Process::start_with(
        &mut worldmesh(&site.folder, &format!("export - --store {}", site.store.location())),
        |command| command.stdout(File::create(site.folder.path().join("piped")).unwrap()),
    );
    assert!(export.wait().exited(0).stderr.contains("exported "));
    assert_played_cleanly(&bots.stop(Signal::INT).exited(0).json(), 16);
    assert!(number(&result(&site, "import piped", "sqlite:copy.db"), "epoch") > 2.0);
    assert!(number(&result(&site, "audit", "sqlite:copy.db")["sums"], "trades") > 0.0);
}

#[test]
fn what_is_refused_changes_nothing() {
    let (site, backup) = backed_up();
    let mut flipped = backup.clone();
    flipped[backup.len() / 2] ^= 1;
    for (name, bytes) in [("cut", &backup[..backup.len() - 1]), ("flipped", &flipped), ("empty", &[])] {
        fs::write(site.folder.path().join(name), bytes).unwrap();
    }
    let before = files(&site);
    let audit = site.audit().json();

    for (line, cause) in [
        ("import cut --store sqlite:new/new.db", "cut is damaged or cut short"),
        ("import flipped --store sqlite:new.db", "flipped is damaged or cut short"),
        ("import empty --store sqlite:new.db", "empty is empty"),
        ("import world.db --store sqlite:new.db", "world.db is not a worldmesh backup"),
        ("import missing --store sqlite:new.db", "cannot read missing: "),
        ("import . --store sqlite:new.db", ". is a folder"),
        ("import backup --store sqlite:world.db", "sqlite:world.db is not empty"),
        ("import backup --store sqlite:backup", "backup is not an SQLite database"),
        ("export world.db --store sqlite:world.db", "world.db exists and is not a backup"),
        ("export backup --store sqlite:missing.db", "missing.db holds no worldmesh store"),
        ("export . --store sqlite:world.db", ". is a folder"),
        ("export missing/backup --store sqlite:world.db", "is in a folder that does not exist"),
        ("export - --store sqlite:world.db --json", "cannot share standard output"),
    ] {
        site.run(line).refused(2, &[cause]);
    }
    let (import, _) = import_from_pipe(&site, "sqlite:new.db", &backup[..backup.len() / 2]);
    assert!(import.wait().exited(2).stderr.contains("standard input is damaged or cut short"));

    assert_eq!((files(&site), site.audit().json()), (before, audit));
    assert_eq!(fs::read(site.folder.path().join("backup")).unwrap(), backup);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn an_import_that_is_interrupted_or_killed_leaves_no_world() {
    let (site, backup) = backed_up();
    let before = files(&site);
    let most = &backup[..backup.len() - 100];
    for signal in [Signal::INT, Signal::KILL] {
        let (import, _open) = import_from_pipe(&site, "sqlite:new.db", most);
        eventually("the import to begin", || (files(&site) != before).then_some(()).ok_or_else(String::new));
        let ended = import.stop(signal);
        if signal == Signal::INT {
            assert!(ended.exited(1).stderr.contains("interrupted, so nothing was changed"));
            assert_eq!(files(&site), before);
        }
        assert!(!site.folder.path().join("new.db").exists());
    }
    assert_eq!(result(&site, "import backup", "sqlite:new.db")["entities"], WORLD_ENTITIES);

    let server = postgres::Server::start();
    for signal in [Signal::INT, Signal::KILL] {
        let (import, _open) = import_from_pipe(&site, &server.url(), most);
        let writing = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'INSERT INTO entity%'";
        eventually("rows", || {
            (server.sql(&server.url(), writing) != "0").then_some(()).ok_or_else(String::new)
        });
        import.stop(signal);
        site.run(&format!("audit --store {}", server.url())).refused(2, &["has no world yet"]);
    }
    assert_eq!(result(&site, "import backup", &server.url())["entities"], WORLD_ENTITIES);
}

#[test]
fn an_export_that_runs_out_of_room_keeps_the_earlier_backup() {
    let (site, backup) = backed_up();
    let before = files(&site);
    // The limit, in blocks of 512 bytes, leaves room for SQLite's 32 kB of shared memory.
    assert!(backup.len() > 80 * 512);
    let export = worldmesh(&site.folder, "export backup --store sqlite:world.db");
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 80; exec "$0" "$@""#]);
    limited.arg(export.get_program()).args(export.get_args()).current_dir(&site.folder);
    assert!(Process::start(&mut limited).wait().exited(1).stderr.contains("error: cannot write backup: "));
    assert_eq!((files(&site), fs::read(site.folder.path().join("backup")).unwrap()), (before, backup));
}
