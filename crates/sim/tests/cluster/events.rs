//! RPCs and events arrive once and in order, and a committed event only when no crash can undo it.

use crate::ground::*;
use crate::stage::*;

/// Checks that every call was handled and answered both ways, once and in order. Returns how many there were.
#[track_caller]
fn assert_answered(stage: &mut Stage) -> usize {
    stage.talking.set(false);
    stage.run_for(seconds(1.5));
    stage.finish();
    let Notes { said, plain, firm, .. } = &stage.notes;
    let numbers = Vec::from_iter(1..=said.read().len() as u32);
    assert_eq!([said, plain, firm].map(Log::read), [(); 3].map(|()| numbers.clone()));
    numbers.len()
}

#[test]
fn a_committed_event_is_held_through_a_store_outage_and_a_plain_one_is_not() {
    let mut stage = Stage::new(0);
    stage.join("ada");
    stage.set_store_down(true);
    stage.talking.set(true);
    stage.run_for(seconds(3.0));
    assert!(stage.notes.plain.read().len() >= 14 && stage.notes.firm.read().is_empty());
    stage.heal();
    assert!(assert_answered(&mut stage) >= 14);
}

#[test]
fn a_committed_event_is_never_heard_for_a_call_that_a_crash_undid() {
    let mut stage = Stage::new(0);
    let (_, zone) = (stage.join("ada"), stage.nodes[0]);
    stage.cut(zone, Node::STORE);
    stage.talking.set(true);
    stage.run_for(seconds(0.6));
    stage.talking.set(false);
    stage.run_for(seconds(0.3));
    stage.crash(zone);
    stage.talking.set(true);
    stage.until(|stage| !stage.notes.firm.read().is_empty());
    assert_eq!((&stage.notes.plain.read()[..4], stage.notes.firm.read()[0]), (&[1, 2, 3, 4][..], 4));
    stage.finish();
}

#[test]
fn rpcs_and_events_are_exact_through_handoffs_broken_links_and_lost_datagrams() {
    for seed in 0..3 {
        let clients = ClientLink { loss: 0.2, duplication: 0.2, delay: seconds(0.01)..seconds(0.08) };
        let mut stage = Stage::with(Options { clients, ..seeded(seed) }, |_| {});
        let ((_, avatar), before) = (stage.join("ada"), stage.handoffs().0);
        stage.talking.set(true);
        for round in 0..40 {
            stage.jump(avatar, round / 5 % 3);
            stage.run_for(seconds(0.101));
            stage.break_links(0.2);
        }
        assert!(assert_answered(&mut stage) > 20 && stage.handoffs().0 - before >= 5, "seed {seed}");
    }
}

#[test]
fn rpcs_and_events_carry_on_where_they_were_on_a_second_gateway() {
    for (seed, wait) in moments(5, 0.2) {
        let mut stage = Stage::new(seed);
        let (ada, avatar) = stage.join("ada");
        let (first, second) = (stage.gateways()[0], stage.add_gateway());
        stage.talking.set(true);
        stage.run_for(seconds(0.5) + wait);
        stage.crash(first);
        // Its unheard events go with it.
        stage.jump(avatar, 1);
        stage.until(|stage| stage.bot_report().resumes == 1);
        let before = stage.notes.said.read().len();
        stage.run_for(seconds(1.0));
        assert!(stage.gateway_of(ada) == Some(second) && stage.runs_in(avatar, 1));
        assert!(before >= 2 && assert_answered(&mut stage) > before, "seed {seed}");
    }
}

#[test]
fn a_zone_that_is_stopped_waits_for_its_events_to_be_heard() {
    for (seed, wait) in moments(6, 0.2) {
        let mut stage = Stage::new(seed);
        let (_, zone, id) = (stage.join("ada"), stage.nodes[0], stage.ids[0]);
        stage.set_store_delay(zone, Some(seconds(0.06)..seconds(0.06)));
        stage.talking.set(true);
        stage.run_for(seconds(0.5) + wait);
        stage.stop_zone(id);
        stage.run_for(seconds(1.0));
        assert!(assert_answered(&mut stage) > 3 && stage.exits() == [Ok(())], "seed {seed}");
    }
}
