//! RPCs and events arrive once and in order, and a committed event only when no crash can undo it.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;

/// Checks that every call was handled and answered both ways, once and in order. Returns how many there were.
#[track_caller]
fn assert_answered(sim: &mut ThreeZones) -> usize {
    sim.calls_rpcs.set(false);
    sim.run_for(seconds(1.5));
    sim.finish();
    let Logs { rpcs, plain_events, committed_events, .. } = &sim.logs;
    let numbers = Vec::from_iter(1..=rpcs.read().len() as u32);
    assert_eq!([rpcs, plain_events, committed_events].map(Log::read), [(); 3].map(|()| numbers.clone()));
    numbers.len()
}

#[test]
fn a_committed_event_is_held_through_a_store_outage_and_a_plain_one_is_not() {
    let mut sim = ThreeZones::new(0);
    sim.join("ada");
    sim.set_store_down(true);
    sim.calls_rpcs.set(true);
    sim.run_for(seconds(3.0));
    assert!(sim.logs.plain_events.read().len() >= 14 && sim.logs.committed_events.read().is_empty());
    sim.heal();
    assert!(assert_answered(&mut sim) >= 14);
}

#[test]
fn a_committed_event_is_never_heard_for_a_call_that_a_crash_undid() {
    let mut sim = ThreeZones::new(0);
    sim.join("ada");
    let zone = sim.nodes[0];
    sim.cut(zone, Node::STORE);
    sim.calls_rpcs.set(true);
    sim.run_for(seconds(0.6));
    sim.calls_rpcs.set(false);
    sim.run_for(seconds(0.3));
    sim.crash(zone);
    sim.calls_rpcs.set(true);
    sim.until(|sim| !sim.logs.committed_events.read().is_empty());
    assert_eq!(
        (&sim.logs.plain_events.read()[..4], sim.logs.committed_events.read()[0]),
        (&[1, 2, 3, 4][..], 4)
    );
    sim.finish();
}

#[test]
fn rpcs_and_events_are_exact_through_handoffs_broken_links_and_lost_datagrams() {
    for seed in 0..3 {
        let clients = ClientLink { loss: 0.2, duplication: 0.2, delay: seconds(0.01)..seconds(0.08) };
        let mut sim = ThreeZones::with(Options { clients, ..seeded(seed) }, |_| {});
        let (_, avatar) = sim.join("ada");
        let before = sim.handoffs().0;
        sim.calls_rpcs.set(true);
        for round in 0..40 {
            sim.move_to_cell(avatar, round / 5 % 3);
            sim.run_for(seconds(0.101));
            sim.break_links(0.2);
        }
        assert!(assert_answered(&mut sim) > 20 && sim.handoffs().0 - before >= 5, "seed {seed}");
    }
}

#[test]
fn rpcs_and_events_carry_on_where_they_were_on_a_second_gateway() {
    for (seed, wait) in moments(5, 0.2) {
        let mut sim = ThreeZones::new(seed);
        let (ada, avatar) = sim.join("ada");
        let first = sim.gateways()[0];
        let second = sim.add_gateway();
        sim.calls_rpcs.set(true);
        sim.run_for(seconds(0.5) + wait);
        sim.crash(first);
        // Its unheard events go with it.
        sim.move_to_cell(avatar, 1);
        sim.until(|sim| sim.bot_report().resumes == 1);
        let before = sim.logs.rpcs.read().len();
        sim.run_for(seconds(1.0));
        assert!(sim.gateway_of(ada) == Some(second) && sim.runs_in(avatar, 1));
        assert!(before >= 2 && assert_answered(&mut sim) > before, "seed {seed}");
    }
}

#[test]
fn a_zone_that_is_stopped_waits_for_its_events_to_be_heard() {
    for (seed, wait) in moments(6, 0.2) {
        let mut sim = ThreeZones::new(seed);
        sim.join("ada");
        let zone = sim.nodes[0];
        let id = sim.ids[0];
        sim.set_store_delay(zone, Some(seconds(0.06)..seconds(0.06)));
        sim.calls_rpcs.set(true);
        sim.run_for(seconds(0.5) + wait);
        sim.stop_zone(id);
        sim.run_for(seconds(1.0));
        assert!(assert_answered(&mut sim) > 3 && sim.exits() == [Ok(())], "seed {seed}");
    }
}
