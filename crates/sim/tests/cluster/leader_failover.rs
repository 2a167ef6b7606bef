//! A standby orchestrator takes over, and players cannot tell.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;

/// Gives the leader a fault, on hosts whose wall clocks are up to a minute wrong. Returns the cluster and the standby.
fn take_over(seed: u64, fault: fn(&mut Cluster, Node)) -> (ThreeZones, Node) {
    let options = Options { clock_skew: seconds(60.0), clock_drift: 0.002, ..seeded(seed) };
    let mut sim = ThreeZones::with(options, |_| {});
    let leader = sim.leader().unwrap();
    let standby = sim.add_orchestrator();
    let (ada, _) = sim.join("ada");
    sim.run_for(seconds(0.5 + 0.09 * seed as f64));
    assert_eq!(sim.leader(), Some(leader));

    fault(&mut sim, leader);
    let first = sim.client(ada).tick();
    for tenth in 1..=60 {
        sim.run_for(seconds(0.1));
        let ticks = sim.client(ada).tick().since(first);
        assert!(ticks.abs_diff(3 * tenth) <= 2, "seed {seed}: {ticks} ticks in {tenth} tenths of a second");
    }
    let status = sim.status();
    let report = sim.bot_report();
    assert_eq!(
        (sim.leader(), status.zones.len(), status.gateways.len()),
        (Some(standby), 3, 1),
        "seed {seed}"
    );
    assert!(status.tick.abs_diff(sim.client(ada).tick().0) <= 3, "seed {seed}");
    assert!(report.disconnects == 0 && report.longest_stall_ms < 150.0, "seed {seed}: {report:?}");

    // It does a leader's work: logins, and marking zones dead.
    sim.join("bob");
    let victim = sim.nodes[1];
    sim.crash(victim);
    sim.until(|sim| !sim.is_alive(1));
    sim.finish();
    assert_eq!((sim.entities().len(), sim.exits()), (6, vec![]));
    (sim, standby)
}

/// The old leader is back, and must be standing by.
fn assert_old_leader_yields(mut sim: ThreeZones, standby: Node) {
    sim.run_for(seconds(1.0));
    assert_eq!(sim.leader(), Some(standby));
    sim.crash(standby);
    assert_eq!((sim.leader(), sim.orchestrators().len()), (None, 1));
}

#[test]
fn a_standby_takes_over_from_a_leader_that_crashed() {
    for seed in 0..3 {
        let (sim, standby) = take_over(seed, Cluster::crash);
        assert_eq!(sim.orchestrators(), [standby]);
    }
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_paused() {
    for seed in 0..3 {
        let (sim, standby) = take_over(seed, |cluster, leader| cluster.pause(leader));
        assert_old_leader_yields(sim, standby);
    }
}

#[test]
fn a_standby_takes_over_from_a_leader_that_cannot_reach_the_store() {
    for seed in 0..3 {
        let (sim, standby) = take_over(seed, |cluster, leader| cluster.cut(leader, Node::STORE));
        assert_old_leader_yields(sim, standby);
    }
}
