//! Worlds that releases have stored, which every later version must open whole and run.
//!
//! Each folder here is named for a release, and has one world as an SQLite file, a PostgreSQL dump and an export.
//! They must never be edited or made again. For a release that changes a stored format, add a folder with
//! `WRITE_WORLDS=1 cargo test --test cli this_release_can_write -- --ignored`.

mod game;
mod killed;

use crate::api_client::{OLDEST, account, id, keyed};
use crate::cluster::{TestWorld, wait_for_ticks};
use crate::own_game::{Servers, order};
use crate::process::eventually;
use crate::store::{SQLITE_FILE, Store};
use game::{STONES, v1, v2};
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use worldmesh_proto::outside::v1::Target;

const RELEASES: [&str; 1] = ["0.1.0"];

fn folder_of(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/old_worlds").join(release)
}

/// Puts a release's world in the site's store, in that release's format.
fn load(site: &TestWorld, release: &str) {
    match &site.store {
        Store::Sqlite(path) => _ = fs::copy(folder_of(release).join(SQLITE_FILE), path).unwrap(),
        Store::Postgres(server) => {
            server.sql(&server.url(), &fs::read_to_string(folder_of(release).join("world.sql")).unwrap());
        }
    }
}

/// Makes [`SQLITE_FILE`] in `folder` hold some world.
pub fn put_any_world(folder: &TempDir) {
    fs::copy(folder_of(RELEASES[0]).join(SQLITE_FILE), folder.path().join(SQLITE_FILE)).unwrap();
}

fn guild(name: &str) -> Option<Target> {
    keyed("Guild", name)
}

impl Servers<'_> {
    /// Its components, once it has this many coins.
    #[track_caller]
    fn with_coins(&self, target: Option<Target>, coins: u32) -> Value {
        let read = self.api_client.read_when(target, |_, state| state["Purse"]["coins"] == coins);
        serde_json::from_str(&read.components_json).unwrap()
    }

    /// The name and fields of each event, once there are `count`.
    #[track_caller]
    fn events(&self, count: usize) -> Vec<(String, Value)> {
        let mut follower = self.api_client.follow(OLDEST).unwrap();
        let mut events = Vec::new();
        while events.len() < count {
            events.extend(follower.next().unwrap().events);
        }
        events
            .into_iter()
            .map(|event| (event.name, serde_json::from_str(&event.fields_json).unwrap()))
            .collect()
    }
}

/// Plays both versions of the game, and leaves a world whose last zone has crashed.
fn fill(site: &TestWorld) {
    let servers = Servers::start(site);
    let zone = servers.zone(v1::build);
    servers.visit(&zone, "ada", || {});
    servers.api_client.read_when(account("ada"), |read, _| read.parked);
    servers.send("silver", account("ada"), "Silver", 3);
    zone.stop();

    let zone = servers.zone(|game| v2::build(game, true));
    servers.send("tip", guild("smiths"), "Tip", 5);
    servers.send("build", guild("smiths"), "Build", 40);
    servers.send("dues", guild("smiths"), "Pay", 20);
    servers.send("deposit", keyed("Vault", "crypt"), "Pay", 500);
    servers.send("alms", id(1), "Pay", 300);
    servers.send("jinx", guild("jinxed"), "Pay", 13);
    servers.send("ages", guild("dormant"), "Sleep", u32::MAX);
    servers.with_coins(guild("smiths"), 20);
    servers.with_coins(keyed("Vault", "crypt"), 500);
    servers.api_client.read_when(guild("jinxed"), |read, _| read.quarantined);
    servers.api_client.read_when(guild("dormant"), |read, _| read.parked);
    eventually("a dead letter", || {
        servers.json("dead-letters list")["letters"][0].as_object().map(drop).ok_or_else(String::new)
    });
    site.admin("balance pause").exited(0);
    servers.send("nap", guild("napping"), "Sleep", 3);
    servers.api_client.read_when(guild("napping"), |read, _| read.parked);
    drop(zone);

    servers.send("late", guild("weavers"), "Pay", 7);
    servers.stop();
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn this_release_can_write_its_worlds() {
    let scratch = tempfile::tempdir().unwrap();
    let is_kept = std::env::var_os("WRITE_WORLDS").is_some();
    let folder = if is_kept { folder_of(env!("CARGO_PKG_VERSION")) } else { scratch.path().join("worlds") };
    fs::create_dir(&folder).expect("this release has no worlds yet");
    {
        let site = TestWorld::new();
        fill(&site);
        site.run(&format!("export world.backup --store {}", site.store.location())).exited(0);
        site.store.sql("PRAGMA wal_checkpoint(TRUNCATE)");
        for name in [SQLITE_FILE, "world.backup"] {
            fs::write(folder.join(name), fs::read(site.folder.path().join(name)).unwrap()).unwrap();
        }
    }
    let site = TestWorld::on_postgres();
    fill(&site);
    fs::write(folder.join("world.sql"), site.store.server().dump()).unwrap();
    for name in [SQLITE_FILE, "world.backup", "world.sql"] {
        assert!(fs::metadata(folder.join(name)).unwrap().len() > 500, "{name}");
    }
}

/// What tools find before any zone has run.
fn assert_stored_whole(servers: &Servers) {
    let ada = servers.json("inspect ada");
    assert_eq!(
        json!([ada["parked"], ada["game_version"], ada["position"]]),
        json!([true, 1, [3.0, 0.0, 4.0]])
    );
    assert_eq!(ada["components"][1]["fields"], json!({ "coins": 100, "silver": 7, "motto": "Onward" }));
    let mail = ada["mail"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mail| json!([mail["name"], mail["fields"]["0"], mail["sender"]]));
    let smiths = servers.json("inspect Guild:smiths");
    assert_eq!(Value::from_iter(mail), json!([["Silver", 3, "outside"], ["Pay", 5, smiths["id"]]]));

    let cause = &servers.json("quarantine list")["entities"][0]["quarantine"];
    assert!(cause.as_str().unwrap().contains("thirteen is unlucky"), "{cause}");
    assert!(servers.api_client.read(guild("napping")).unwrap().parked);

    // This comes before any new order, which would delete receipts that have expired by now.
    let repeat = servers.send("dues", guild("smiths"), "Pay", 20);
    assert_eq!((repeat.repeat, json!(repeat.receiver.to_string())), (true, smiths["id"].clone()));
    let conflict = servers.api_client.send(order("dues", guild("smiths"), "Pay", 21)).unwrap_err();
    assert_eq!(conflict.code(), tonic::Code::AlreadyExists);

    let counts = servers.json("export again.backup");
    let counts = ["entities", "mail", "dead_letters", "receipts", "events"].map(|name| &counts[name]);
    assert_eq!(json!(counts), json!([12, 4, 1, 10, 1]));
}

/// Each row is changed, so that what is checked is what a zone has read and written back.
fn assert_placed_entities_carry_on(servers: &Servers) {
    let built = servers.events(1).remove(0);
    assert_eq!(built.0, "Built");
    let [chest, lid] = ["chest", "lid"].map(|name| id(built.1[name].as_str().unwrap().parse().unwrap()));
    for (key, target) in [("chest", &chest), ("lid", &lid), ("vault", &keyed("Vault", "crypt"))] {
        assert!(!servers.send(key, target.clone(), "Pay", 1).repeat);
    }
    let hoard = json!({
        "locked": true,
        "highest": "18446744073709551615",
        "lowest": "-9223372036854775808",
        "weight": 2.25,
        "worth": -0.1,
        "size": [1.0, 0.5, 0.75],
        "facing": 1.5,
        "tilt": [0.5, -0.5, 0.5, 0.5],
        "stone": "2",
        "label": "Zoë's \"宝\"",
        "seal": "00ff00",
        "dials": [0, 128, 255],
        "stacks": [{ "metal": "Gold", "count": -9 }, { "metal": "Tin", "count": 0 }],
        "jumps": 1,
    });
    let expected = json!({
        "Place": { "0": [-200.0, 1.0, 30.0] },
        "Purse": { "coins": 41 },
        "Hoard": hoard,
        "Groups": { "0": [77] },
        "Controller": { "0": null },
        "Gems": { "0": 4 },
    });
    assert_eq!(servers.with_coins(chest, 41), expected);
    let hinge = json!({ "parent": built.1["chest"], "offset": [0.0, 1.0, 0.0] });
    assert_eq!(servers.with_coins(lid, 1)["Attachment"], hinge);
    assert_eq!(servers.with_coins(keyed("Vault", "crypt"), 501)["Place"]["0"], json!([1.0, 2.0, 3.0]));
    assert_ne!(servers.json("inspect Vault:crypt")["cell"]["space"], 0);
    assert_eq!(
        json!([1, 2].map(|id| servers.json(&format!("inspect {id}"))["position"].take())),
        json!(STONES)
    );
}

/// Returns the cluster's last status.
fn assert_opens_whole_and_runs(site: &TestWorld) -> Value {
    let servers = Servers::start(site);
    // Only a server upgrades a store, so the tools must wait for one.
    servers.api_client.read_when(account("ada"), |_, _| true);
    assert_stored_whole(&servers);

    let zone = servers.zone(|game| v2::build(game, false));
    servers.with_coins(guild("weavers"), 7);
    servers.with_coins(guild("napping"), 1);
    assert_eq!(servers.events(2)[1], ("Woke".to_owned(), json!({})));
    assert_placed_entities_carry_on(&servers);
    servers.visit(&zone, "ada", || {
        servers.api_client.read_when(account("ada"), |_, state| {
            state["Purse"]["coins"] == 105 && state["Gems"]["0"] == 100
        });
    });

    assert_eq!(servers.json("quarantine release"), json!({ "released": 1 }));
    servers.with_coins(guild("jinxed"), 13);
    let letter = servers.json("dead-letters list")["letters"][0]["id"].take();
    servers.json(&format!("dead-letters release {letter} --to Guild:smiths"));
    servers.with_coins(guild("smiths"), 320);

    // All but Ada, who has left, and the guild that sleeps on.
    let status = site.status_when("every entity to run", |status| status["entities"] == 10);
    assert!(servers.api_client.read(guild("dormant")).unwrap().parked);
    zone.stop();
    status
}

#[test]
fn an_sqlite_file_opens_whole_and_runs() {
    for release in RELEASES {
        let site = TestWorld::new();
        load(&site, release);
        assert_eq!(assert_opens_whole_and_runs(&site)["paused"], true);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_postgres_dump_opens_whole_and_runs() {
    for release in RELEASES {
        let site = TestWorld::on_postgres();
        load(&site, release);
        assert_eq!(assert_opens_whole_and_runs(&site)["paused"], true);
    }
}

#[test]
fn an_export_opens_whole_and_runs() {
    for release in RELEASES {
        let site = TestWorld::new();
        fs::copy(folder_of(release).join("world.backup"), site.folder.path().join("world.backup")).unwrap();
        site.run(&format!("import world.backup --store {}", site.store.location())).exited(0);
        assert_opens_whole_and_runs(&site);
    }
}

#[test]
fn a_gateway_that_has_had_players_runs_on_through_a_patch() {
    let site = TestWorld::new();
    let servers = Servers::start(&site);
    let zone = servers.zone(v1::build);
    servers.visit(&zone, "ada", || servers.wait_for_metrics());
    zone.stop();

    let zone = servers.zone(|game| v2::build(game, false));
    // Long enough for it to take its metrics again.
    wait_for_ticks(&site.url(), &site.status_when("a status", |_| true));
    servers.visit(&zone, "ada", || {});
    servers.stop();
}
