//! Entities and players cross borders, and cells change owner, without anyone noticing.

use crate::fixtures::balls::*;
use std::time::Duration;

/// Plays in a busy yard while `during` acts on the cluster, lets it come to rest, and checks everything.
fn play(zones: usize, options: Options, during: impl FnOnce(&mut Cluster)) -> Cluster {
    let paused = Switch::default();
    let seed = options.seed;
    let mut cluster = start(rules(|game| add_balls(game, 60, &paused)), zones, options);
    let bots: Vec<_> =
        (0..3).map(|number| cluster.add_bot(&format!("bot{number}"), Circler::default())).collect();
    during(&mut cluster);
    paused.set(true);
    cluster.rest_bots();
    cluster.run_for(seconds(4.0));
    cluster.check_owners();
    cluster.check_views();
    assert_eq!(cluster.violations().examples, [""; 0], "seed {seed}");
    assert_eq!(cluster.entities().len(), 63, "seed {seed}");
    assert!(bots.into_iter().all(|bot| assert_inputs_applied(&cluster, bot) > 100), "seed {seed}");
    cluster
}

#[test]
fn crossings_leave_no_seam_and_skip_no_tick() {
    for seed in 0..6 {
        let cluster = play(2 + seed as usize, seeded(seed), |cluster| cluster.run_for(seconds(8.0)));
        let (handoffs, late) = cluster.handoffs();
        assert!(handoffs > 30 && late == 0, "seed {seed}: {handoffs} handoffs, {late} late");
        assert_eq!(cluster.status().handoffs, handoffs);
        assert!(cluster.bot_report().longest_stall_ms < 150.0, "seed {seed}: {:?}", cluster.bot_report());
    }
}

#[test]
fn clients_converge_and_inputs_apply_once_on_a_terrible_network() {
    let delay = Duration::from_millis(10)..Duration::from_millis(160);
    for seed in 0..4 {
        let clients = ClientLink { delay: delay.clone(), loss: 0.3, duplication: 0.2 };
        play(4, Options { clients, ..seeded(seed) }, |cluster| cluster.run_for(seconds(8.0)));
    }
}

#[test]
fn a_client_that_was_cut_off_for_a_while_catches_up() {
    play(3, seeded(1), |cluster| {
        cluster.run_for(seconds(2.0));
        cluster.set_client_link(ClientLink { loss: 1.0, ..ClientLink::default() });
        cluster.run_for(seconds(2.5));
        cluster.set_client_link(Options::default().clients);
        cluster.run_for(seconds(3.0));
    });
}

#[test]
fn a_new_zone_takes_over_cells_while_players_are_in_them() {
    let cluster = play(1, seeded(2), |cluster| {
        for _ in 0..3 {
            cluster.run_for(seconds(2.0));
            cluster.add_zones(1);
        }
        cluster.run_for(seconds(2.0));
    });
    let status = cluster.status();
    assert!(status.cell_moves > 20 && cluster.handoffs().1 == 0, "{status:?}");
    assert!(status.zones.len() == 4 && status.zones.iter().all(|zone| zone.entities >= 5), "{status:?}");
}

#[test]
fn broken_links_between_servers_lose_and_double_nothing() {
    for seed in 0..4 {
        play(4, seeded(seed), |cluster| {
            for _ in 0..60 {
                cluster.run_for(seconds(0.101));
                cluster.break_links(0.15);
            }
        });
    }
}

#[test]
fn the_others_take_over_from_a_zone_that_exits() {
    for seed in 0..4 {
        let cluster = play(3, seeded(seed), |cluster| {
            cluster.run_for(seconds(3.0));
            cluster.stop_zone(cluster.ready_zones()[seed as usize % 3]);
            cluster.run_for(seconds(4.0));
        });
        assert_eq!((cluster.exits(), cluster.bot_report().disconnects), (vec![Ok(())], 0));
    }
}

#[test]
fn zones_come_and_go_over_breaking_links() {
    for seed in 0..4 {
        let cluster = play(4, seeded(seed), |cluster| {
            for round in 0..80 {
                cluster.run_for(seconds(0.103));
                cluster.break_links(0.2);
                match round % 20 {
                    5 => cluster.stop_zone(cluster.ready_zones()[seed as usize % 3]),
                    10 => cluster.add_zones(1),
                    _ => {}
                }
            }
        });
        assert_eq!(cluster.exits(), [const { Ok(()) }; 4], "seed {seed}");
    }
}

#[test]
fn one_seed_gives_one_run() {
    let run = |seed| {
        let cluster = play(3, seeded(seed), |cluster| cluster.run_for(seconds(5.0)));
        let owners: Vec<_> = cluster.entities().iter().map(|entity| entity.zone).collect();
        (all::<Place>(&cluster), owners, cluster.handoffs(), cluster.bot_report().kbit_per_client)
    };
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

/// The handoffs in 10 s of a ball that swings `reach_m` to each side of the corner of four zones.
fn handoffs_when_swinging(reach_m: f64, period_ticks: u64) -> u64 {
    let rules = rules(|game| {
        add_posts(game);
        game.generate(|world| _ = world.spawn(ball(0.0, 0.0, DVec3::ONE)));
        game.system::<(&mut Place, &Velocity)>(Phase::Act, move |cx, (mut place, velocity)| {
            if velocity.0 != DVec3::ZERO {
                let side = if cx.tick().0 % period_ticks < period_ticks / 2 { reach_m } else { -reach_m };
                place.0 = Position::new(side, 0.0, side);
            }
        });
    });
    let mut cluster = start(rules, 4, seeded(0));
    let before = cluster.handoffs().0;
    cluster.run_for(seconds(10.0));
    assert_sound(&cluster);
    cluster.handoffs().0 - before
}

#[test]
fn wobbling_within_the_dead_band_causes_no_handoff() {
    assert_eq!(handoffs_when_swinging(1.9, 60), 0);
    assert_eq!(handoffs_when_swinging(2.1, 60), 10);
}

#[test]
fn swinging_widely_every_tick_causes_at_most_two_handoffs_a_second() {
    assert!((10..=20).contains(&handoffs_when_swinging(10.0, 2)));
}

#[test]
fn an_entity_with_uncommitted_durable_changes_plays_on_where_it_is() {
    let earning = Switch::default();
    let jump = Switch::default();
    let switches = (earning.clone(), jump.clone());
    let rules = rules(|game| {
        add_posts(game);
        game.system::<(&mut Place, &mut Purse)>(Phase::Act, move |cx, (mut place, mut purse)| {
            // Writing the value that it already has is no change.
            purse.0 += u32::from(cx.id() == generated(1) && switches.0.is_on());
            if cx.id() == generated(1) && switches.1.is_on() {
                place.0 = Position::new(50.0, 0.0, 50.0);
            }
        });
    });
    let mut cluster = start(rules, 4, seeded(0));
    let home = entity(&cluster, generated(1)).zone;
    for switch in [&earning, &jump] {
        switch.set(true);
    }
    cluster.run_for(seconds(2.0));
    let unclean = entity(&cluster, generated(1));
    assert_eq!((unclean.zone, unclean.get()), (home, Some(Purse(60))));

    earning.set(false);
    cluster.run_for(seconds(0.2));
    let clean = entity(&cluster, generated(1));
    assert_eq!((clean.zone, clean.get()), (entity(&cluster, generated(64)).zone, Some(Purse(60))));
    assert_sound(&cluster);
}
