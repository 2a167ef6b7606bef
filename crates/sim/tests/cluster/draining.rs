//! Zones leave, and nobody can tell.

use crate::fixtures::balls::*;

#[derive(Message, Clone, Copy)]
#[net(id = 1)]
struct Coin;

const BALLS: u64 = 60;

/// Balls that bounce and send each other reliable messages, and two players. The switch stops the messages.
fn busy_cluster(zones: usize, seed: u64) -> (Cluster, [BotId; 2], Switch) {
    let paying = Switch::default();
    let switch = paying.clone();
    let rules = rules(|game| {
        add_balls(game, BALLS as usize, &Switch::default());
        game.system::<&mut Tally>(Phase::Act, move |cx, mut tally| {
            if switch.is_on() {
                let payee = generated(1 + cx.rng().below(BALLS));
                cx.send(payee, Coin);
                tally.sent += 1;
            }
        });
        game.on::<Coin, &mut Tally>(|_, _, mut tally| tally.received += 1);
    });
    let mut cluster = start(rules, zones, seeded(seed));
    let bots = ["ada", "bob"].map(|account| cluster.add_bot(account, Circler::default()));
    paying.set(true);
    cluster.run_for(seconds(1.0 + 0.007 * seed as f64));
    (cluster, bots, paying)
}

/// No message or input was lost or repeated, nobody stalled, and nothing came back from the store.
#[track_caller]
fn assert_unnoticed((mut cluster, bots, paying): (Cluster, [BotId; 2], Switch), exits: usize) {
    paying.set(false);
    cluster.settle();
    assert_sound(&cluster);
    assert_eq!(cluster.exits(), vec![Ok(()); exits]);
    for bot in bots {
        assert_inputs_applied(&cluster, bot);
    }
    let report = cluster.bot_report();
    assert!(report.disconnects == 0 && report.longest_stall_ms < 120.0, "{report:?}");
    let (sent, received) = all::<Tally>(&cluster)
        .iter()
        .fold((0, 0), |sums, (_, tally)| (sums.0 + tally.sent, sums.1 + tally.received));
    assert!(sent > 1000 && sent == received, "{sent} sent, {received} received");
    assert_eq!(cluster.handoffs().1, 0, "an entity missed a tick");
}

#[test]
fn every_zone_is_replaced_in_turn_and_nothing_is_missed() {
    for seed in 0..4 {
        let mut world = busy_cluster(1 + seed as usize, seed);
        let cluster = &mut world.0;
        let old = 1 + seed as usize;
        for (done, node) in cluster.zones().into_iter().enumerate() {
            cluster.add_zones(1);
            assert!(cluster.run_until(seconds(2.0), |cluster| cluster.ready_zones().len() == old + 1));
            cluster.terminate(node);
            assert!(cluster.run_until(seconds(2.0), |cluster| cluster.exits().len() > done), "seed {seed}");
        }
        assert_unnoticed(world, old);
    }
}

#[test]
fn all_zones_but_one_can_be_drained_at_once_and_the_last_refuses() {
    for seed in 0..3 {
        let mut world = busy_cluster(4, seed);
        let outcomes: Vec<_> =
            world.0.ready_zones().into_iter().map(|zone| world.0.drain_zone(zone)).collect();
        assert!(
            matches!(&outcomes[..], [Ok(()), Ok(()), Ok(()), Err(cause)] if cause.contains("is the last"))
        );
        assert!(world.0.drain_zone(ZoneId(99)).unwrap_err().contains("no live zone 99"));
        world.0.run_for(seconds(2.0));
        assert_unnoticed(world, 3);
    }
}

#[test]
fn a_drain_outlasts_its_orchestrator() {
    let mut world = busy_cluster(3, 0);
    let cluster = &mut world.0;
    cluster.add_orchestrator();
    cluster.run_for(seconds(0.5));
    cluster.crash(cluster.leader().unwrap());
    cluster.terminate(cluster.zones()[0]);
    cluster.run_for(seconds(4.0));
    assert_unnoticed(world, 1);
}

#[test]
fn a_drain_goes_on_when_every_link_breaks_in_the_middle_of_it() {
    for seed in 0..6 {
        let (mut cluster, ..) = busy_cluster(2, seed);
        let generations =
            |cluster: &mut Cluster| cluster.store().rows().map(|row| row.row.generation.0).sum::<u64>();
        let leaving = cluster.ready_zones()[seed as usize % 2];
        let before = generations(&mut cluster);
        let handoffs = cluster.handoffs().0;
        cluster.break_links(1.0);
        cluster.terminate(leaving);
        cluster.run_for(seconds(3.0));
        // A claim from the store adds 2, and is no handoff.
        let moved = cluster.handoffs().0 - handoffs;
        assert!(
            cluster.exits() == [Ok(())] && generations(&mut cluster) - before <= moved + 2,
            "seed {seed}"
        );
    }
}

#[test]
fn a_zone_with_nobody_to_give_to_commits_and_exits_on_a_signal() {
    // It is the last; all are signalled together; there is no orchestrator.
    for (zones, signalled, leaderless, within_s) in
        [(1, 1, false, 0.7), (3, 3, false, 1.2), (3, 1, true, 3.2)]
    {
        let (mut cluster, ..) = busy_cluster(zones, 0);
        if leaderless {
            cluster.crash(cluster.leader().unwrap());
        }
        for zone in cluster.zones().into_iter().take(signalled) {
            cluster.terminate(zone);
        }
        cluster.run_for(seconds(within_s));
        assert_eq!(cluster.exits(), vec![Ok(()); signalled], "{zones} zones");
        assert_eq!(cluster.store().rows().count() as u64, BALLS + 2);
    }
}

#[test]
fn an_operators_drain_is_given_up_if_the_other_zones_die() {
    let (mut cluster, ..) = busy_cluster(2, 0);
    let [drained, other] = cluster.ready_zones().try_into().unwrap();
    cluster.crash(other);
    cluster.drain_zone(drained).unwrap();
    cluster.run_for(seconds(4.0));
    assert_eq!((cluster.ready_zones(), cluster.entities().len() as u64), (vec![drained], BALLS + 2));
}

#[test]
fn past_its_deadline_a_zone_leaves_what_cannot_be_handed_off_in_the_store() {
    let rules = rules(|game| {
        add_posts(game);
        // An entity with a durable change in every tick is never clean.
        game.system::<&mut Purse>(Phase::Act, |cx, mut purse| {
            if cx.id() == generated(1) {
                purse.0 += 1;
            }
        });
    });
    let mut cluster = start(rules, 2, seeded(0));
    let home = entity(&cluster, generated(1)).zone;
    cluster.terminate(home);
    cluster.run_for(seconds(4.9));
    assert_eq!(cluster.entities().iter().filter(|entity| entity.zone == home).count(), 1);
    let earned = entity(&cluster, generated(1)).get::<Purse>().unwrap().0;
    cluster.run_for(seconds(1.0));
    assert_eq!((cluster.exits(), cluster.entities().len()), (vec![Ok(())], 64));
    assert!(entity(&cluster, generated(1)).get::<Purse>().unwrap().0 > earned + 15);
}
