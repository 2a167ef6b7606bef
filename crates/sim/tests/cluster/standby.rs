//! A standby orchestrator takes over, and players cannot tell.

use crate::ground::*;
use crate::stage::*;

/// Strikes the leader, on hosts whose wall clocks are up to a minute wrong. Returns the stage and the standby.
fn take_over(seed: u64, strike: fn(&mut Cluster, Node)) -> (Stage, Node) {
    let options = Options { clock_skew: seconds(60.0), clock_drift: 0.002, ..seeded(seed) };
    let mut stage = Stage::with(options, |_| {});
    let (leader, standby) = (stage.leader().unwrap(), stage.add_orchestrator());
    let (ada, _) = stage.join("ada");
    stage.run_for(seconds(0.5 + 0.09 * seed as f64));
    assert_eq!(stage.leader(), Some(leader));

    strike(&mut stage, leader);
    let first = stage.client(ada).tick();
    for tenth in 1..=60 {
        stage.run_for(seconds(0.1));
        let ticks = stage.client(ada).tick().since(first);
        assert!(ticks.abs_diff(3 * tenth) <= 2, "seed {seed}: {ticks} ticks in {tenth} tenths of a second");
    }
    let (status, report) = (stage.status(), stage.bot_report());
    assert_eq!(
        (stage.leader(), status.zones.len(), status.gateways.len()),
        (Some(standby), 3, 1),
        "seed {seed}"
    );
    assert!(status.tick.abs_diff(stage.client(ada).tick().0) <= 3, "seed {seed}");
    assert!(report.disconnects == 0 && report.longest_stall_ms < 150.0, "seed {seed}: {report:?}");

    // It does a leader's work: logins, and burials.
    stage.join("bob");
    let victim = stage.nodes[1];
    stage.crash(victim);
    stage.until(|stage| !stage.is_alive(1));
    stage.finish();
    assert_eq!((stage.entities().len(), stage.exits()), (6, vec![]));
    (stage, standby)
}

/// The old leader is back, and must be standing by.
fn assert_old_leader_yields(mut stage: Stage, standby: Node) {
    stage.run_for(seconds(1.0));
    assert_eq!(stage.leader(), Some(standby));
    stage.crash(standby);
    assert_eq!((stage.leader(), stage.orchestrators().len()), (None, 1));
}

#[test]
fn a_standby_takes_over_from_a_leader_that_crashed() {
    for seed in 0..3 {
        let (stage, standby) = take_over(seed, Cluster::crash);
        assert_eq!(stage.orchestrators(), [standby]);
    }
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_paused() {
    for seed in 0..3 {
        let (stage, standby) = take_over(seed, |cluster, leader| cluster.pause(leader));
        assert_old_leader_yields(stage, standby);
    }
}

#[test]
fn a_standby_takes_over_from_a_leader_that_cannot_reach_the_store() {
    for seed in 0..3 {
        let (stage, standby) = take_over(seed, |cluster, leader| cluster.cut(leader, Node::STORE));
        assert_old_leader_yields(stage, standby);
    }
}
