//! Bad numbers are refused where they enter, and good ones are as exact far out as at the origin.

use crate::fixtures::balls::*;
use worldmesh_model::{Generation, Tick};
use worldmesh_replication::wire::{Action, Upstream};
use worldmesh_store::{Commit, Reply, Request, Row, Store, Write};

#[derive(Message, Clone, Copy)]
#[net(id = 1)]
struct Push(f32);

#[test]
fn nan_infinity_and_out_of_range_from_game_code_change_nothing() {
    let rules = rules(|game| {
        game.generate(|world| {
            for _ in 0..8 {
                world.spawn(ball(1.0, 1.0, DVec3::ZERO));
            }
        });
        game.system::<(&mut Place, &mut Velocity, &mut Purse)>(
            Phase::Act,
            |cx, (mut place, mut velocity, mut purse)| {
                purse.0 = 1;
                match cx.id().serial() {
                    1 => place.0.x = f64::NAN,
                    2 => place.0.y = f64::NEG_INFINITY,
                    3 => place.0.z = 10_000_000.01,
                    4 => velocity.0.x = 8.2,
                    5 => cx.send(generated(8), Push(f32::NAN)),
                    6 => _ = cx.spawn(ball(f64::INFINITY, 0.0, DVec3::ZERO)),
                    _ => {}
                }
            },
        );
        game.on::<Push, &mut Purse>(|_, _, mut purse| purse.0 = 2);
    });
    let cluster = start(rules, 1, seeded(0));
    assert_eq!(
        all::<Purse>(&cluster).iter().map(|(_, purse)| purse.0).collect::<Vec<_>>(),
        [0, 0, 0, 0, 0, 0, 1, 1]
    );
    assert!(all::<Place>(&cluster).iter().all(|(_, place)| place.0 == Position::new(1.0, 0.0, 1.0)));
    assert!(all::<Velocity>(&cluster).iter().all(|(_, velocity)| velocity.0 == DVec3::ZERO));
    assert_sound(&cluster);
}

#[test]
fn an_entity_that_walks_at_the_edge_of_the_world_stops_there_whole() {
    let rules = rules(|game| {
        game.generate(|world| _ = world.spawn(ball(-9_999_990.0, 9_999_990.0, DVec3::ZERO)));
        game.system::<&mut Place>(Phase::Act, |_, mut place| *place.0 += DVec3::new(-1.0, 0.0, 1.0));
    });
    let mut cluster = start(rules, 2, seeded(0));
    cluster.run_for(seconds(1.0));
    assert_eq!(all::<Place>(&cluster), [(generated(1), Place(Position::new(-1e7, 0.0, 1e7)))]);
    assert_sound(&cluster);
}

#[test]
fn a_bad_input_from_a_client_is_skipped_and_blocks_nothing() {
    let mut cluster = start(rules(|_| {}), 1, seeded(0));
    let ada = cluster.add_bot("ada", ());
    cluster.run_for(seconds(1.0));
    let avatar = cluster.client(ada).avatar().unwrap().id();
    // A pace of 7 quarters, an undeclared input, one cut short, and then a good one with token 9.
    let inputs = [&[1, 0, 0, 7, 1, 0][..], &[2], &[1, 0], &[1, 0, 0, 0, 9, 0]]
        .map(|command| Action { seen: 0, target: None, command }.encode());
    cluster.forge_datagram(
        ada,
        Upstream { inputs: inputs.into(), ..Upstream::of(&Default::default()) }.encode().into(),
    );
    cluster.run_for(seconds(0.5));
    assert_eq!(entity(&cluster, avatar).get(), Some(Digest(digest(0, 9))));
}

#[test]
fn a_stored_row_with_a_bad_number_is_quarantined_untouched() {
    let rules = rules(|game| {
        game.generate(|world| {
            for _ in 0..3 {
                world.spawn(ball(1.5, 0.0, DVec3::ZERO));
            }
        })
    });
    let mut cluster = start(rules.clone(), 1, seeded(0));
    cluster.stop_zone(cluster.ready_zones()[0]);
    cluster.run_for(seconds(1.0));

    // A zone of the test's own takes the row as if by handoff, and writes NaN over its x.
    let mut row = cluster.store().row(generated(2)).unwrap().row.clone();
    let x = row.state.windows(8).position(|bytes| bytes == 1.5f64.to_le_bytes()).unwrap();
    row.state[x..x + 8].copy_from_slice(&f64::NAN.to_le_bytes());
    let Ok(Reply::Registered(zone, _, _)) = cluster.store().execute(&Request::Register) else { panic!() };
    let writes = vec![Write::Update(Row { generation: Generation(row.generation.0 + 1), ..row.clone() })];
    let commit = Commit { zone, number: 1, tick: Tick(0), writes, exit: true, ..Commit::default() };
    cluster.store().execute(&Request::Commit(commit)).unwrap();

    let mut cluster = cluster.restart(rules);
    cluster.add_zones(1);
    cluster.run_for(seconds(7.0));
    assert_eq!(
        cluster.entities().iter().map(|entity| entity.id).collect::<Vec<_>>(),
        [generated(1), generated(3)]
    );
    assert_eq!(cluster.store().row(generated(2)).unwrap().row.state, row.state);
    assert_sound(&cluster);
}

#[test]
fn a_world_9000_km_out_and_on_exact_borders_is_exact_and_silent_at_rest() {
    for origin in [DVec3::new(9e6, 0.0, -9e6), DVec3::new(-9e6, 9e6, 9e6), DVec3::ZERO] {
        let paused = Switch::default();
        let switch = paused.clone();
        let rules = rules(|game| {
            game.avatar(move |_| Walker(Place(Position(origin)), Digest(0), Purse(0)));
            game.generate(move |world| {
                for (x, z) in (-6..=6).flat_map(|x| (-6..=6).map(move |z| (x, z))) {
                    let place = Place(Position(origin + DVec3::new(f64::from(x), 0.0, f64::from(z)) * 8.0));
                    world.spawn(Ball(
                        place,
                        Velocity(DVec3::X * f64::from((x + z) % 2) * 0.25),
                        Purse(0),
                        Tally::default(),
                    ));
                }
            });
            // Writing the same value again must cost no bytes either.
            game.system::<(&mut Place, &Velocity)>(Phase::Act, move |_, (mut place, velocity)| {
                *place.0 += if switch.is_on() { DVec3::ZERO } else { velocity.0 };
            });
        });
        let mut cluster = start(rules, 4, seeded(0));
        let ada = cluster.add_bot("ada", ());
        cluster.run_for(seconds(3.0));
        paused.set(true);
        cluster.run_for(seconds(1.5));
        let before = cluster.client(ada).traffic();
        cluster.run_for(seconds(2.0));
        let client = cluster.client(ada);
        let after = cluster.client(ada).traffic();
        assert_eq!((after.ticks - before.ticks, after.record_bytes), (60, before.record_bytes));
        assert!(client.entities().any(|seen| seen.position() == origin + DVec3::new(-24.0, 0.0, -24.0)));
        assert!(client.entities().count() > 45 && cluster.handoffs().0 > 0);
        cluster.check_views();
        assert_sound(&cluster);
    }
}
