//! `audit` and `quarantine release`, on worlds that are sound, damaged or not there.

use crate::cluster::{TestWorld, WORLD_ENTITIES};
use crate::network::ReservedPort;
use crate::postgres::{self, PASSWORD};
use crate::process::{assert_numbers, folder, number, run};
use rustix::process::Signal;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Player, Structure};

#[test]
fn a_deleted_row_is_found_by_the_sums() {
    let site = TestWorld::new();
    let cluster = site.cluster(1);
    let bots = site.bots(&cluster, "--count 16");
    site.wait_for_play(16);
    site.wait_for_a_trade();
    bots.stop(Signal::INT).exited(0);
    cluster.terminate();

    let sound = site.audit().exited(0).json();
    assert_numbers(&sound, "entities mail dead_letters violations");
    assert_eq!(sound["entities"], site.store.sql("SELECT count(*) FROM entity")[0]);
    assert!(number(&sound["sums"], "gold") >= 16_000.0, "{sound}");

    // A player who has just what they brought into the world leaves both sides of each sum together.
    let players = site.store.sql(&format!("SELECT id FROM entity WHERE kind = {}", Player::ID.0));
    let mut audits = players.iter().map(|id| {
        site.store.sql(&format!("DELETE FROM entity WHERE id = {id}"));
        site.audit()
    });
    let audit = audits.find(|audit| audit.code != Some(0)).expect("some player has traded");
    let report = audit.json();
    let sums = &audit.json()["sums"];
    assert!(number(&report, "violations") > 0.0, "{report}");
    let balances = [["gold", "gold_minted"], ["items", "items_minted"], ["offers_open", "offers_in_mail"]];
    let [total, other] = balances.into_iter().find(|[total, other]| sums[total] != sums[other]).unwrap();
    audit.refused(1, &[&format!("{total} is {}, but {other} is ", sums[total])]);
}

#[test]
fn an_unreadable_row_is_quarantined_until_it_is_mended_and_released() {
    let site = TestWorld::new();
    site.cluster(1).terminate();
    let row = site.store.sql(&format!("SELECT min(id) FROM entity WHERE kind = {}", Structure::ID.0))[0];
    // The store flips an id's top bit.
    let id = (row ^ i64::MIN).to_string();
    site.store.sql(&format!("CREATE TABLE backup AS SELECT state FROM entity WHERE id = {row}"));
    site.store.sql(&format!("UPDATE entity SET state = x'ff' WHERE id = {row}"));
    site.audit().refused(1, &[&format!("entity {id}: ")]);

    let _orchestrator = site.orchestrator();
    let zone = site.zone();
    zone.process.announced("an entity is quarantined, ");
    site.status_when("the rest of the world", |status| {
        status["entities"] == WORLD_ENTITIES - 1 && site.audit().json()["quarantined"] == 1
    });
    let audit = site.audit().exited(1);
    assert!(audit.stderr.contains(&format!("entity {id} is quarantined, because ")), "{audit:?}");
    let kept = site.store.sql(&format!("SELECT state = x'ff' FROM entity WHERE id = {row}"));
    assert_eq!(kept, [1], "the row is left for its mender as it was found");

    site.store.sql(&format!("UPDATE entity SET state = (SELECT state FROM backup) WHERE id = {row}"));
    let release =
        |id: &str| site.run(&format!("quarantine release {id} --store {} --json", site.store.location()));
    assert_eq!(release(&id).exited(0).json()["released"], 1);
    site.wait_for_world(1);
    assert_eq!(site.audit().exited(0).json()["quarantined"], 0);
    release(&id).refused(2, &[&id, "not quarantined", "`quarantine list`"]);
    assert_eq!(release("").exited(0).json()["released"], 0);
}

#[test]
fn a_missing_file_is_refused_and_not_created() {
    let folder = folder();
    for command in ["audit", "quarantine release", "dead-letters list", "inspect 1"] {
        run(&folder, &format!("{command} --store sqlite:typo.db")).refused(2, &["typo.db"]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_database_without_a_store_is_refused_and_left_empty() {
    let server = postgres::Server::shared();
    let url = server.new_database();
    for command in ["audit", "quarantine release", "dead-letters list", "inspect 1"] {
        run(&folder(), &format!("{command} --store {url}")).refused(2, &["world_"]);
    }
    assert_eq!(server.sql(&url, "SELECT count(*) FROM pg_namespace WHERE nspname = 'worldmesh'"), "0");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_wrong_password_or_database_is_one_line_without_the_password() {
    let server = postgres::Server::shared();
    let absent = ReservedPort::new();
    let zone = format!("zone --orchestrator http://{} --insecure-dev", absent.address);
    for command in ["audit", "quarantine release", "orchestrator --listen 127.0.0.1:0 --insecure-dev", &zone]
    {
        for (store, password, remedy) in [
            (server.url().replace(PASSWORD, "hunter2"), "hunter2", "check the user and password"),
            (server.url_of("typo"), PASSWORD, "create the database"),
        ] {
            let ended = run(&folder(), &format!("{command} --store {store}"));
            assert!(!ended.stdout.contains(password) && !ended.stderr.contains(password), "{}", ended.stderr);
            ended.refused(2, &[remedy]);
        }
    }
}
