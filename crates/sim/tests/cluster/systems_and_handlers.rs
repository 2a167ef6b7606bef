//! Systems and handlers: their order, spawning and despawning, and what a failed call leaves behind.

use crate::fixtures::balls::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 20, transient)]
struct Flight(Position, u16);

#[derive(Kind)]
#[net(id = 20)]
struct Bullet(Flight);

#[derive(Message, Clone, Copy)]
#[net(id = 1)]
struct Ping;

fn one_ball(game: &mut Game) {
    game.generate(|world| _ = world.spawn(ball(0.0, 0.0, DVec3::ZERO)));
}

#[test]
fn messages_come_first_then_phases_in_order_then_systems_as_added() {
    let rules = rules(|game| {
        one_ball(game);
        for (phase, digit) in [(Phase::Settle, 5), (Phase::Act, 3), (Phase::Think, 2), (Phase::Act, 4)] {
            game.system::<&mut Tally>(phase, move |_, mut tally| {
                tally.received = (tally.received * 10 + digit) % 100_000
            });
        }
        game.system::<()>(Phase::Think, |cx, ()| cx.send(cx.id(), Ping));
        game.on::<Ping, &mut Tally>(|_, _, mut tally| tally.received = 1);
    });
    assert_eq!(all::<Tally>(&start(rules, 1, seeded(0)))[0].1.received, 12345);
}

#[test]
fn a_call_that_is_refused_is_undone_whole() {
    let rules = rules(|game| {
        one_ball(game);
        one_ball(game);
        game.system::<(&mut Purse, &mut Place)>(Phase::Act, |cx, (mut purse, mut place)| {
            purse.0 += 1;
            if cx.id() == generated(1) && cx.tick().0 % 16 == 0 {
                place.0.x += 1.0;
                cx.send(generated(2), Ping);
                cx.spawn(ball(1.0, 1.0, DVec3::ZERO));
                cx.despawn();
                cx.refuse();
            }
        });
        game.on::<Ping, &mut Tally>(|_, _, mut tally| tally.received += 1);
    });
    let mut cluster = start(rules, 1, seeded(0));
    let earned =
        |cluster: &Cluster| all::<Purse>(cluster).iter().map(|(_, purse)| purse.0).collect::<Vec<_>>();
    let before = earned(&cluster);
    cluster.run_for(seconds(32.0 / 30.0));
    assert_eq!(earned(&cluster), [before[0] + 30, before[1] + 32]);
    assert_eq!(entity(&cluster, generated(1)).get(), Some(Place::default()));
    assert_eq!(entity(&cluster, generated(2)).get(), Some(Tally::default()));
    assert_sound(&cluster);
}

#[test]
fn transient_entities_cross_borders_and_never_touch_the_store() {
    let rules = rules(|game| {
        add_posts(game);
        game.kind::<Bullet>();
        game.system::<&Tally>(Phase::Act, |cx, _| {
            if cx.id() == generated(1) && cx.tick().0 % 10 == 0 {
                cx.spawn(Bullet(Flight(Position::new(-50.0, 0.0, -50.0), 0)));
            }
        });
        game.system::<&mut Flight>(Phase::Act, |cx, mut flight| {
            *flight.0 += DVec3::new(2.0, 0.0, 1.5);
            flight.1 += 1;
            if flight.1 == 55 {
                cx.despawn();
            }
        });
        // Nothing stored may come of something that is not.
        game.system::<&Flight>(Phase::Settle, |cx, _| _ = cx.spawn(ball(0.0, 0.0, DVec3::ZERO)));
    });
    let mut cluster = start(rules, 4, seeded(0));
    cluster.add_bot("ada", ());
    cluster.run_for(seconds(5.0));
    let flights = all::<Flight>(&cluster);
    assert!((5..=6).contains(&flights.len()) && cluster.handoffs().0 > 10);
    assert!(flights.iter().all(|(_, flight)| flight.0.x == -50.0 + 2.0 * f64::from(flight.1)));
    assert_eq!((cluster.store().rows().count(), all::<Tally>(&cluster).len()), (65, 64));
    assert_sound(&cluster);
}

#[test]
fn short_lived_entities_leave_no_stale_replica_and_no_row() {
    let spawning = Switch::default();
    let switch = spawning.clone();
    let rules = rules(|game| {
        add_posts(game);
        game.system::<&mut Tally>(Phase::Act, move |cx, mut tally| {
            let mut rng = cx.rng();
            if tally.sent > 0 {
                tally.sent -= 1;
                if tally.sent == 0 {
                    cx.despawn();
                }
            } else if switch.is_on() && rng.chance(0.05) {
                let mut spark = ball(rng.range(-YARD_M..YARD_M), rng.range(-YARD_M..YARD_M), DVec3::ZERO);
                spark.3.sent = 1 + rng.below(6);
                cx.spawn(spark);
            }
        });
    });
    let clients = ClientLink { loss: 0.2, ..Options::default().clients };
    let mut cluster = start(rules, 4, Options { clients, ..seeded(0) });
    cluster.add_bot("ada", ());
    spawning.set(true);
    cluster.run_for(seconds(5.0));
    spawning.set(false);
    cluster.run_for(seconds(1.5));
    cluster.check_views();
    cluster.check_owners();
    assert!(cluster.handoffs().0 > 50);
    assert_eq!((cluster.entities().len(), cluster.store().rows().count()), (65, 65));
    assert_sound(&cluster);
}

#[test]
fn mistakes_in_a_game_are_named_at_start_up() {
    let error = |build: fn(&mut Game)| Rules::new(build).err().unwrap().to_string();
    assert!(error(|game| game.kind::<Ball>()).contains("Game::avatar"));
    assert!(
        error(|game| game.system::<&Flight>(Phase::Act, |_, _| {}))
            .ends_with("Flight, which no declared kind has")
    );
    let twice = |game: &mut Game| {
        game.kind::<Ball>();
        game.system::<(&mut Place, &Place)>(Phase::Act, |_, _| {});
    };
    assert!(error(twice).ends_with("Place twice"));

    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 21)]
    struct Level(#[net(min = 1)] u8);
    #[derive(Kind)]
    #[net(id = 21)]
    struct Hero(Place, Level);
    assert!(error(|game| game.kind::<Hero>()).contains("by default, Level.0 is 0"));

    let mut cluster = Cluster::new(
        rules(|game| game.generate(|world| _ = world.spawn(Bullet(Flight::default())))),
        seeded(0),
    );
    cluster.add_zones(1);
    cluster.run_for(seconds(1.0));
    assert_eq!(
        cluster.exits(),
        [Err("world generation failed: the kind with id 20 is not declared".to_owned())]
    );
}
