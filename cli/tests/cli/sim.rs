//! `sim`: a seed is all that it takes to have the same storm again.

use crate::cluster::TestWorld;
use crate::old_worlds::put_any_world;
use crate::process::{Ended, Process, folder, number, one_at_a_time, run, worldmesh};

#[track_caller]
fn sim(flags: &str) -> Ended {
    let _turn = one_at_a_time();
    run(&folder(), &format!("sim {flags} --json")).exited(0)
}

/// The lines that start with a simulated time.
fn story(ended: &Ended) -> Vec<&str> {
    let is_timed =
        |line: &&str| line.split_once(" s: ").is_some_and(|(at, _)| at.trim().parse::<f64>().is_ok());
    ended.stderr.lines().filter(is_timed).collect()
}

#[test]
fn one_seed_tells_one_story_and_another_seed_another() {
    let [first, again, other] = ["--seed 1", "--seed 1", "--seed 2"].map(sim);
    let hash = |ended: &Ended| ended.json()["trace_hash"].as_str().unwrap().to_owned();
    assert_eq!((hash(&first), story(&first)), (hash(&again), story(&again)));
    assert_ne!(hash(&first), hash(&other));
    assert_ne!(story(&first), story(&other));
    assert_eq!(first.json()["seeds"], 1);
    assert!(story(&first).iter().any(|line| line.ends_with("everything heals")), "{first:?}");
}

#[test]
fn several_seeds_give_totals_and_no_story() {
    let [ended, again] = ["--seeds 2 --seed 1"; 2].map(sim);
    let report = ended.json();
    assert!(report["seeds"] == 2 && report["violations"] == 0, "{report}");
    for key in ["simulated_s", "faults", "handoffs"] {
        assert!(number(&report, key) > 0.0, "{key} in {report}");
    }
    assert_eq!(report["trace_hash"], again.json()["trace_hash"], "whichever storm ends first");
    assert!(story(&ended).is_empty() && ended.stdout.lines().count() == 1, "{ended:?}");
}

fn assert_storms_pass_on(site: &TestWorld) {
    for game in ["frontier", "asteroids"] {
        let line = format!("sim --game {game} --seeds 3 --json --store {}", site.store.location());
        let report = site.run(&line).exited(0).json();
        assert!(
            report["seeds"] == 3 && report["violations"] == 0 && number(&report, "mail") > 0.0,
            "{report}"
        );
        assert_eq!(site.store.dump(), []);
    }
}

#[test]
fn storms_pass_on_sqlite() {
    assert_storms_pass_on(&TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn storms_pass_on_postgres() {
    assert_storms_pass_on(&TestWorld::on_postgres());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_storm_finds_a_database_that_loses_what_it_is_given() {
    let site = TestWorld::on_postgres();
    assert_eq!(site.store.dump(), []);
    site.store.sql(
        "CREATE FUNCTION public.lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER forgetful BEFORE INSERT ON mail FOR EACH ROW EXECUTE FUNCTION public.lose()",
    );
    let ended = site.run(&format!("sim --seed 1 --store {}", site.store.location())).exited(1);
    assert!(ended.stderr.contains("in place of"), "{ended:?}");
}

#[test]
fn a_users_own_store_is_never_erased() {
    let site = TestWorld::new();
    let location = site.store.location();
    put_any_world(&site.folder);
    let before = site.store.dump();
    site.run(&format!("sim --seed 1 --store {location}")).refused(2, &["holds a world"]);
    Process::start(worldmesh(&site.folder, "sim --seed 1").env("WORLDMESH_STORE", location)).wait().exited(0);
    assert!(site.store.dump() == before);
}
