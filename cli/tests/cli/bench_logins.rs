//! `bench logins`. Only its counts are asserted on, never its times.

use crate::old_worlds::put_any_world;
use crate::process::{assert_numbers, folder, run};

#[test]
fn every_account_gets_in_twice_on_a_temporary_store() {
    let report = run(&folder(), "bench logins --logins 2500 --json").exited(0).json();
    assert_eq!((&report["logins"], &report["violations"]), (&2500.into(), &0.into()));
    for round in ["new", "returning"] {
        assert_numbers(&report[round], "logins_per_s wait_ms_p50 wait_ms_p99 retries");
    }
}

#[test]
fn a_store_is_left_empty_and_one_that_holds_a_world_is_refused() {
    let folder = folder();
    let line = "bench logins --store sqlite:world.db --logins 3";
    run(&folder, line).exited(0);
    put_any_world(&folder);
    run(&folder, line).refused(2, &["sqlite:world.db already holds a world", "--store"]);
}
