//! A world that stops starts again as it was.

use crate::fixtures::balls::*;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

type States = BTreeMap<EntityId, (Place, Velocity, Purse)>;

/// Balls that move and now and then earn, and the last state in which any zone left each.
fn busy(paused: &Switch) -> (Arc<Rules>, Arc<Mutex<States>>) {
    let last = Arc::new(Mutex::new(States::new()));
    let report = last.clone();
    let switch = paused.clone();
    let rules = rules(|game| {
        add_balls(game, 200, paused);
        game.system::<(&Place, &Velocity, &mut Purse)>(
            Phase::Settle,
            move |cx, (place, velocity, mut purse)| {
                if !switch.is_on() {
                    if cx.rng().chance(0.02) {
                        purse.0 += 1;
                    }
                    report.lock().unwrap().insert(cx.id(), (*place, *velocity, *purse));
                }
            },
        );
    });
    (rules, last)
}

fn states(cluster: &Cluster) -> States {
    let state = |entity: &Entity| Some((entity.id, (entity.get()?, entity.get()?, entity.get()?)));
    cluster.entities().iter().filter_map(state).collect()
}

#[test]
fn stopping_every_zone_at_any_moment_loses_not_a_bit() {
    for seed in 0..12 {
        let paused = Switch::default();
        let (rules, last) = busy(&paused);
        let mut cluster = start(rules.clone(), 4, Options { check: false, ..seeded(seed) });
        // Each stops at another point of the tick, with handoffs and commits in flight.
        cluster.run_for(seconds(1.0 + seed as f64 * 0.0029));
        for zone in cluster.ready_zones() {
            cluster.stop_zone(zone);
            cluster.run_for(seconds(seed as f64 % 3.0 * 0.02));
        }
        cluster.run_for(seconds(1.0));
        assert_eq!(cluster.exits(), [const { Ok(()) }; 4]);
        let tick = cluster.status().tick;

        paused.set(true);
        let mut cluster = cluster.restart(rules);
        cluster.add_zones(1 + seed as usize % 5);
        cluster.run_for(seconds(3.0));
        assert!(states(&cluster) == *last.lock().unwrap(), "seed {seed}");
        assert!(cluster.status().tick > tick);
        cluster.check_owners();
        assert_sound(&cluster);
    }
}

#[test]
fn after_a_crash_of_everything_durable_state_is_whole_and_loose_state_is_at_most_5_s_old() {
    let paused = Switch::default();
    let (rules, last) = busy(&paused);
    let mut cluster = start(rules.clone(), 3, Options { check: false, ..seeded(0) });
    cluster.run_for(seconds(2.0));
    paused.set(true);
    let purses = |states: &States| states.values().map(|state| state.2).collect::<Vec<_>>();
    for (wait_s, loose_is_saved) in [(0.1, false), (5.0, true)] {
        cluster.run_for(seconds(wait_s));
        let mut after = Cluster::new(rules.clone(), seeded(1));
        after.run_for(cluster.now());
        *after.store() = cluster.store().clone();
        after.add_zones(2);
        after.run_for(seconds(6.0));
        assert_eq!(purses(&states(&after)), purses(&last.lock().unwrap()));
        assert_eq!(states(&after) == *last.lock().unwrap(), loose_is_saved);
        after.check_owners();
        assert_sound(&after);
    }
}

#[test]
fn zones_that_start_together_generate_one_world() {
    let mut cluster = start(rules(|game| add_balls(game, 30, &Switch::default())), 7, seeded(0));
    assert_eq!((cluster.entities().len(), cluster.store().rows().count()), (30, 30));
}

#[test]
fn a_zone_with_other_settings_or_another_schema_is_refused_with_the_cause() {
    #[derive(Message, Clone, Copy)]
    #[net(id = 9)]
    struct Novelty;

    type Change = fn(&mut Game);
    let changes: [(Change, &str); 3] = [
        (|game| game.settings().cell_size_m = 32.0, "settings.cell_size_m is 32.0 here and 16.0 there"),
        (|game| game.settings().tick_rate = 60, "settings.tick_rate is 60 here and 30 there"),
        (|game| game.message::<Novelty>(), "is \"Novelty\" here and absent there"),
    ];
    for (change, cause) in changes {
        let mut cluster = start(rules(|_| {}), 1, seeded(0)).restart(rules(change));
        cluster.add_zones(1);
        cluster.run_for(seconds(1.0));
        assert!(
            matches!(&cluster.exits()[..], [Err(error)] if error.contains(cause)),
            "{:?}",
            cluster.exits()
        );
    }
}

#[test]
fn reliable_messages_on_their_way_arrive_before_a_world_stops() {
    #[derive(Message, Clone, Copy)]
    #[net(id = 1)]
    struct Coin;

    for seed in 0..6 {
        let paying = Switch::default();
        let switch = paying.clone();
        let rules = rules(|game| {
            add_balls(game, 40, &Switch::default());
            game.system::<&mut Tally>(Phase::Act, move |cx, mut tally| {
                if switch.is_on() {
                    let payee = generated(1 + cx.rng().below(40));
                    cx.send(payee, Coin);
                    tally.sent += 1;
                }
            });
            game.on::<Coin, &mut Purse>(|_, _, mut purse| purse.0 += 1);
        });
        let mut cluster = start(rules.clone(), 4, seeded(seed));
        paying.set(true);
        cluster.run_for(seconds(0.5 + seed as f64 * 0.0061));
        for zone in cluster.ready_zones() {
            cluster.stop_zone(zone);
        }
        cluster.run_for(seconds(1.0));
        paying.set(false);

        let mut cluster = cluster.restart(rules);
        cluster.add_zones(1);
        cluster.run_for(seconds(3.0));
        let sent: u64 = all::<Tally>(&cluster).iter().map(|(_, tally)| tally.sent).sum();
        let received: u64 = all::<Purse>(&cluster).iter().map(|(_, purse)| u64::from(purse.0)).sum();
        assert!(sent > 500 && sent == received, "seed {seed}: {sent} sent, {received} received");
    }
}
