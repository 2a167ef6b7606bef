//! `sim`: a seed is all that it takes to have the same storm again.

use crate::process::{Ended, folder, number, one_at_a_time, run};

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
