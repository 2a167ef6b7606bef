//! Zones die at the worst moments, and the others take up exactly what was committed.

use crate::ground::*;
use crate::stage::*;

/// The longest stall of a player whose zone is struck, in seconds, at each of some moments between commits.
fn stalls(strike: fn(&mut Cluster, Node)) -> Vec<f64> {
    let stall = |(seed, wait)| {
        let mut stage = Stage::new(seed);
        let ((_, avatar), victim) = (stage.join("ada"), stage.nodes[0]);
        stage.run_for(wait);
        strike(&mut stage, victim);
        stage.until(|stage| stage.runs_in(avatar, 1) || stage.runs_in(avatar, 2));
        stage.finish();
        let report = stage.bot_report();
        assert_eq!((report.disconnects, report.blackouts, report.inputs_lost), (0, 0, 0), "seed {seed}");
        report.longest_stall_ms / 1e3
    };
    moments(4, 0.1).map(stall).collect()
}

#[test]
fn a_crash_stalls_its_players_for_at_most_a_second() {
    let stalls = stalls(Cluster::crash);
    assert!(stalls.iter().all(|stall| (0.2..=1.0).contains(stall)), "{stalls:?}");
}

#[test]
fn a_pause_or_a_lost_host_stalls_its_players_for_at_most_three_seconds() {
    let stalls = [stalls(|cluster, zone| cluster.pause(zone)), stalls(Cluster::power_off)].concat();
    assert!(stalls.iter().all(|stall| (1.5..=3.0).contains(stall)), "{stalls:?}");
}

#[test]
fn a_stall_leaves_no_lasting_delay() {
    let mut stage = Stage::new(0);
    let ((ada, _), victim) = (stage.join("ada"), stage.nodes[0]);
    stage.run_for(seconds(0.5));
    let before = stage.client(ada).unapplied_inputs();
    stage.power_off(victim);
    stage.run_for(seconds(4.0));
    assert!(stage.bot_report().longest_stall_ms > 1500.0);
    assert!(stage.client(ada).unapplied_inputs() <= before + 1);
}

#[test]
fn a_recovery_is_flagged_as_a_discontinuity_and_a_handoff_is_not() {
    let mut stage = Stage::new(0);
    let (ada, _) = stage.join("ada");
    for cell in [1, 2, 1] {
        stage.jump(traveller(), cell);
        stage.until(|stage| stage.runs_in(traveller(), cell));
    }
    stage.run_for(seconds(0.3));
    stage.act(traveller(), |me| me.place.0.y = 5.0);
    let height = |stage: &Stage| stage.client(ada).entity(traveller()).unwrap().position().y;
    stage.until(|stage| height(stage) == 5.0);
    assert_eq!(stage.notes.jumps.read(), []);

    let victim = stage.nodes[1];
    stage.crash(victim);
    stage.until(|stage| height(stage) == 0.0);
    assert!(stage.notes.jumps.read().contains(&traveller()));
    stage.finish();
    let jumps = stage.notes.jumps.read();
    assert!(jumps.iter().all(|id| [traveller(), resident(1)].contains(id)), "{jumps:?}");
    assert_eq!(jumps.iter().filter(|id| **id == traveller()).count(), 1);
}

#[test]
fn a_zone_that_wakes_after_it_was_declared_dead_commits_nothing_and_exits() {
    for seed in 0..4 {
        let mut stage = Stage::new(seed);
        let (sleeper, orchestrator) = (stage.nodes[0], stage.orchestrators()[0]);
        stage.pause(sleeper);
        stage.until(|stage| stage.runs_in(traveller(), 1) || stage.runs_in(traveller(), 2));
        stage.act(traveller(), |me| me.pay(resident(2), 10));
        stage.run_for(seconds(0.2));
        // Without the orchestrator's word, only the store can stop it.
        if seed % 2 == 0 {
            stage.crash(orchestrator);
            stage.add_orchestrator();
        }
        stage.unpause(sleeper);
        stage.run_for(seconds(0.2));
        let exits = stage.exits();
        assert!(matches!(&exits[..], [Err(cause)] if cause.contains("declared dead")), "{exits:?}");
        stage.finish();
        assert_eq!([traveller(), resident(2)].map(|id| stage.purse(id)), [90, 110]);
    }
}

#[test]
fn a_zone_that_is_cut_off_plays_on_but_nothing_that_it_does_lasts() {
    let mut stage = Stage::new(0);
    let outcast = stage.nodes[0];
    stage.isolate(outcast);
    stage.run_for(seconds(0.2));
    stage.act(traveller(), |me| me.pay(resident(2), 10));
    stage.until(|stage| stage.runs_in(traveller(), 1) || stage.runs_in(traveller(), 2));
    assert_eq!(stage.exits(), []);
    stage.finish();
    assert!(matches!(&stage.exits()[..], [Err(cause)] if cause.contains("declared dead")));
    assert_eq!((stage.purse(traveller()), stage.notes.paid.read()), (COINS, vec![]));
}

#[test]
fn a_zone_that_ends_while_no_orchestrator_runs_is_noticed_by_the_next() {
    for cleanly in [false, true] {
        let mut stage = Stage::new(0);
        let (orchestrator, id, node) = (stage.orchestrators()[0], stage.ids[0], stage.nodes[0]);
        stage.crash(orchestrator);
        if cleanly {
            stage.stop_zone(id)
        } else {
            stage.crash(node)
        }
        stage.run_for(seconds(3.0));
        assert_eq!((stage.is_alive(0), stage.entities().len()), (!cleanly, 2));

        stage.add_orchestrator();
        assert!(stage.run_until(seconds(5.0), |cluster| cluster.entities().len() == 4));
        stage.finish();
        assert_eq!((stage.is_alive(0), stage.status().zones.len()), (false, 2));
    }
}

/// Sends the traveller to the second zone, a little higher than the store has it.
fn depart(stage: &mut Stage) {
    stage.act(traveller(), |me| *me.place = Place(Position::new(24.0, 5.0, 8.0)));
}

/// Crashes the second zone, and returns the traveller's height and coins once all has settled.
fn after_receivers_death(stage: &mut Stage) -> (f64, u32) {
    let receiver = stage.nodes[1];
    stage.crash(receiver);
    stage.until(|stage| !stage.is_alive(1));
    stage.finish();
    assert_eq!(stage.entities().len(), 4);
    (entity(stage, traveller()).get::<Place>().unwrap().0.y, stage.purse(traveller()))
}

#[test]
fn a_handoff_is_taken_back_from_a_zone_that_dies_before_adopting_it() {
    let mut stage = Stage::new(0);
    let receiver = stage.nodes[1];
    stage.pause(receiver);
    depart(&mut stage);
    stage.until(|stage| stage.find(traveller()).is_none());
    assert_eq!(after_receivers_death(&mut stage), (5.0, COINS));
}

#[test]
fn a_handoff_is_taken_back_from_a_zone_that_dies_before_committing_it() {
    let mut stage = Stage::new(0);
    let receiver = stage.nodes[1];
    stage.cut(receiver, Node::STORE);
    depart(&mut stage);
    stage.until(|stage| stage.runs_in(traveller(), 1));
    stage.act(traveller(), |me| me.pay(resident(2), 10));
    assert_eq!((stage.purse(traveller()), stage.row(traveller()).owner), (90, Some(stage.ids[0])));
    assert_eq!(after_receivers_death(&mut stage), (5.0, COINS));
}

#[test]
fn a_handoff_is_not_taken_back_if_its_receiver_committed_it_before_dying() {
    let mut stage = Stage::new(0);
    let [sender, receiver, _] = stage.nodes;
    // The sender never hears that it was committed, so it tries.
    stage.cut(receiver, sender);
    depart(&mut stage);
    stage.until(|stage| stage.runs_in(traveller(), 1));
    stage.act(traveller(), |me| me.pay(resident(2), 10));
    stage.until(|stage| stage.notes.paid.read() == [10]);
    stage.power_off(receiver);
    stage.until(|stage| !stage.is_alive(1));
    stage.run_for(seconds(0.5));
    stage.finish();
    assert_eq!([traveller(), resident(2)].map(|id| stage.purse(id)), [90, 110]);
}

#[test]
fn a_traveller_outlives_the_death_of_either_zone_or_both_at_any_moment_of_its_handoff() {
    for victims in [&[0][..], &[1], &[0, 1]] {
        for (seed, wait) in moments(5, 0.05) {
            let mut stage = Stage::new(seed);
            depart(&mut stage);
            stage.run_for(wait);
            victims.iter().for_each(|victim| stage.cluster.crash(stage.nodes[*victim]));
            stage.until(|stage| victims.iter().all(|victim| !stage.is_alive(*victim)));
            stage.finish();
            assert_eq!((stage.entities().len(), stage.exits()), (4, vec![]), "{victims:?}, seed {seed}");
        }
    }
}

#[test]
fn nobody_claims_from_a_dead_zone_what_a_slow_one_has_adopted_from_it() {
    for (seed, wait) in moments(3, 0.1) {
        let mut stage = Stage::new(seed);
        let ([sender, receiver, _], ids) = (stage.nodes, stage.ids);
        let before = stage.row(traveller()).row.generation;
        stage.set_store_delay(receiver, Some(seconds(0.7)..seconds(0.7)));
        stage.next_commit(1);
        depart(&mut stage);
        stage.until(|stage| stage.runs_in(traveller(), 1));
        stage.run_for(wait);
        stage.crash(sender);
        stage.until(|stage| !stage.is_alive(0));
        // The third zone now has every reason to take the row, which still names a dead owner and this cell.
        stage.pin(cell(0), ids[2]).unwrap();
        stage.run_for(seconds(0.3));
        let stored = stage.row(traveller());
        assert_eq!((stored.owner, stored.row.cell), (Some(ids[0]), cell(0)), "seed {seed}");

        stage.until(|stage| stage.runs_in(resident(0), 2));
        stage.finish();
        assert!(stage.runs_in(traveller(), 1) && stage.exits().is_empty(), "seed {seed}");
        assert_eq!(stage.row(traveller()).row.generation, before.handed_off());
    }
}

#[test]
fn a_handoff_that_arrives_just_before_the_news_of_its_senders_death_is_not_adopted() {
    let mut stage = Stage::new(0);
    let ([sender, receiver, _], ids) = (stage.nodes, stage.ids);
    let before = stage.row(traveller()).row.generation;
    stage.set_store_delay(receiver, Some(seconds(0.71)..seconds(0.71)));
    stage.cut(sender, receiver);
    depart(&mut stage);
    stage.crash(sender);
    stage.until(|stage| !stage.is_alive(0));
    stage.pin(cell(0), ids[2]).unwrap();
    // The reply to this commit has the news. The receiver records it at once, before its next tick.
    stage.next_commit(1);
    stage.run_for(seconds(0.709));
    stage.mend(sender, receiver);

    stage.until(|stage| stage.runs_in(resident(0), 2));
    stage.run_for(seconds(3.0));
    stage.finish();
    assert_eq!(stage.exits(), []);
    assert!(stage.row(traveller()).row.generation >= before.claimed());
}
