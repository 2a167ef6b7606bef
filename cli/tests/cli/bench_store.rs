//! `bench store`: a recording replays into each real database, and gets the answers that the simulator gave.

use crate::cluster::TestWorld;
use crate::old_worlds::put_any_world;
use crate::process::{assert_numbers, folder, number, run};

const SMALL: &str = "bench store --zones 4 --players-per-zone 10 --warm-up 3 --seconds 2 --json";

fn assert_replays(site: &TestWorld) {
    let line = format!("{SMALL} --store {} --server-pid {}", site.store.location(), std::process::id());
    let report = site.run(&line).exited(0).json();
    assert_eq!((&report["zones"], &report["players"]), (&4.into(), &40.into()));
    assert!(number(&report, "commits_per_s") >= 30.0 && number(&report, "writes_per_s") > 100.0, "{report}");
    assert_numbers(&report, "letters_per_s commit_ms_p50 commit_ms_p99 behind_s server_cores");
    assert_eq!(site.store.dump(), []);
}

#[test]
#[cfg(target_os = "linux")]
fn a_recording_replays_into_sqlite() {
    assert_replays(&TestWorld::new());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_recording_replays_into_postgres() {
    assert_replays(&TestWorld::on_postgres());
}

#[test]
fn bad_flags_and_a_store_with_a_world_are_refused_before_the_recording() {
    let folder = folder();
    run(&folder, "bench store --zones 3").refused(2, &["--zones is 3", "pairs"]);
    run(&folder, "bench store --server-pid 4000000000").refused(2, &["--server-pid", "no such process"]);
    put_any_world(&folder);
    run(&folder, "bench store --store sqlite:world.db").refused(2, &["already holds a world"]);
}
