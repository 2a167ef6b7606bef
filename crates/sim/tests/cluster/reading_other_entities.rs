//! What game code sees of other entities, whichever zone owns them.

use crate::fixtures::balls::*;
use std::sync::{Arc, Mutex};

type Sighting = (EntityId, DVec3, Option<Velocity>, Option<Tally>);

/// What a ball at the corner of four zones sees in its last tick, with where the mover then really was.
fn look(zones: usize) -> (Vec<Sighting>, bool, f64) {
    let seen = Arc::new(Mutex::new((Vec::new(), false, 0.0)));
    let report = seen.clone();
    let rules = rules(|game| {
        add_posts(game);
        game.generate(|world| {
            world.spawn(ball(0.5, 0.5, DVec3::ZERO));
            let secret = Tally { sent: 7, ..Tally::default() };
            world.spawn(Ball(
                Place(Position::new(-3.004, 0.0, -3.0)),
                Velocity(DVec3::X * 1.1),
                Purse(0),
                secret,
            ));
            world.spawn(ball(0.5, -11.5, DVec3::ZERO));
            world.spawn(ball(-11.51, 0.5, DVec3::ZERO));
        });
        game.system::<&mut Place>(Phase::Think, |cx, mut place| {
            if cx.id() == generated(66) {
                place.0.y = (cx.tick().0 % 100) as f64 / 100.0;
            }
        });
        game.system::<()>(Phase::Act, move |cx, ()| {
            if cx.id() == generated(65) {
                let near = cx.near(1000.0).into_iter().map(|other| {
                    (
                        other.id(),
                        other.position(),
                        other.get().as_deref().copied(),
                        other.get().as_deref().copied(),
                    )
                });
                let in_range = cx.get(generated(67)).is_some() && cx.get(generated(68)).is_none();
                *report.lock().unwrap() = (near.collect(), in_range, (cx.tick().0 % 100) as f64 / 100.0);
            }
        });
    });
    let mut cluster = start(rules, zones, seeded(0));
    cluster.run_for(seconds(1.0));
    assert_sound(&cluster);
    seen.lock().unwrap().clone()
}

#[test]
fn others_are_seen_as_of_the_last_tick_quantised_in_range_and_without_their_secrets() {
    for zones in [1, 4] {
        let (near, range_applies_to_get, mover_y) = look(zones);
        let (id, position, velocity, tally) = near[0];
        assert_eq!((id, velocity, tally), (generated(66), Some(Velocity(DVec3::X)), None));
        assert!(
            position.abs_diff_eq(DVec3::new(-3.0, mover_y - 0.01, -3.0), 1e-9),
            "{position} at {mover_y}"
        );
        // The mover, three of the four nearest posts, and the ball at exactly 12 m.
        assert_eq!(near.iter().map(|sighting| sighting.0).skip(4).collect::<Vec<_>>(), [generated(67)]);
        assert!(range_applies_to_get);
    }
}

#[test]
fn zones_mirror_only_their_surroundings() {
    let rules = rules(|game| {
        game.generate(|world| {
            for index in 0..200 {
                world.spawn(ball(f64::from(index) * 16.0 + 8.0, 8.0, DVec3::ZERO));
            }
        });
    });
    let mut cluster = start(rules, 2, seeded(0));
    cluster.run_for(seconds(1.0));
    let zones: Vec<_> = cluster.status().zones.iter().map(|zone| (zone.entities, zone.mirrors)).collect();
    assert_eq!(zones, [(100, 2), (100, 2)]);
}
