//! How a collision between two zones' bodies differs from the same one within a zone.

use crate::yard::*;
use worldmesh::sim::Options;
use worldmesh_physics_example::Body;
use worldmesh_physics_example::Form::{Ball, Crate};

/// Two seconds.
const TICKS: usize = 60;
/// By this tick each pair has met, and has met nothing else.
const AFTER: usize = 20;

/// Twelve pairs that meet by the border x = 0: head on and glancing, with one at rest and with neither. The odd digits
/// give the mirrors something to round.
fn pairs() -> impl Iterator<Item = [Shot; 2]> {
    let targets = [(2.5, 0.0, 0.0), (2.5, 0.4317, 0.0), (3.0, 0.0, -12.0), (3.0, 0.4317, -12.0)];
    [(Ball, Ball), (Ball, Crate), (Crate, Crate)].into_iter().flat_map(move |(west, east)| {
        targets.map(|(x, aside, speed)| {
            [(west, [-3.0123, 16.0], [12.0, 0.0]), (east, [x, 16.0 + aside], [speed, 0.0])]
        })
    })
}

/// The worst of all the pairs.
#[derive(Debug, Default)]
struct Errors {
    position_m: f64,
    /// In the sum of the two, as a share of what the western body was given.
    momentum: f64,
    overlap_m: f64,
    /// How many eastern bodies were hardly moved.
    missed: usize,
    /// How many pairs that met head on changed sides.
    passed_through: usize,
}

fn errors(server_delay_ms: f64, kinematic_mirrors: bool) -> Errors {
    let delay = seconds(server_delay_ms / 1000.0);
    let options = Options { server_delay: delay..delay, ..Options::instant() };
    let mut worst = Errors::default();
    for shots in pairs() {
        let mut yard = Yard::with(2, &shots, options.clone(), kinematic_mirrors, |_| {});
        assert_eq!(yard.owners(), 2);
        let expected = Yard::new(1, &shots).paths(TICKS);
        let found = yard.paths(TICKS);
        let mass = shots.map(|(form, ..)| if form == Crate { 2.0 } else { 1.0 });
        let momentum =
            |paths: &[Vec<Body>]| paths[0][AFTER].velocity * mass[0] + paths[1][AFTER].velocity * mass[1];
        let west = &found[0];
        let east = &found[1];
        let is_head_on = shots[0].1[1] == shots[1].1[1];
        let overlaps = west.iter().zip(east).map(|(a, b)| 1.0 - a.position.distance(*b.position));

        worst.position_m = worst.position_m.max(gap_m(&expected, &found));
        worst.momentum =
            worst.momentum.max(momentum(&expected).distance(momentum(&found)) / (12.0 * mass[0]));
        worst.overlap_m = overlaps.fold(worst.overlap_m, f64::max);
        worst.missed += usize::from(east[AFTER].velocity.x < east[1].velocity.x * 0.75 + 1.0);
        worst.passed_through += usize::from(is_head_on && west[AFTER].position.x > east[AFTER].position.x);
    }
    println!("{server_delay_ms} ms between zones, kinematic {kinematic_mirrors}: {worst:.4?}");
    worst
}

#[test]
fn bodies_collide_across_a_border_within_centimetres_of_how_they_do_in_one_zone() {
    for server_delay_ms in [0.0, 20.0] {
        let errors = errors(server_delay_ms, false);
        assert!(errors.position_m < 0.02 && errors.momentum < 0.001 && errors.overlap_m < 0.35, "{errors:?}");
        assert_eq!((errors.missed, errors.passed_through), (0, 0));
    }
}

#[test]
fn with_late_mirrors_they_go_astray_but_not_through_each_other() {
    let errors = errors(40.0, false);
    assert!(errors.position_m > 0.1 && errors.passed_through == 0, "{errors:?}");
}

#[test]
fn kinematic_stand_ins_do_not_conserve_momentum() {
    let errors = errors(0.0, true);
    assert!(errors.position_m > 1.0 && errors.momentum > 0.5, "{errors:?}");
}

#[test]
fn a_pile_settles_on_four_zones_within_centimetres_of_how_it_does_on_one() {
    let expected = Yard::new(1, &pile(0.6)).paths(300);
    let mut yard = Yard::new(4, &pile(0.6));
    let gap_m = gap_m(&expected, &yard.paths(300));
    println!("a pile: {gap_m:.4} m");
    assert!(yard.owners() == 4 && gap_m < 0.05, "{gap_m} m");
}

#[test]
fn a_violent_pile_ends_differently_on_four_zones_as_it_does_on_one_in_another_order() {
    let mut shots = pile(2.5);
    let expected = Yard::new(1, &shots).paths(300);
    let zones_m = gap_m(&expected, &Yard::new(4, &shots).paths(300));
    shots.reverse();
    let reversed: Vec<_> = Yard::new(1, &shots).paths(300).into_iter().rev().collect();
    let order_m = gap_m(&expected, &reversed);
    println!("a violent pile: {zones_m:.4} m on four zones, {order_m:.4} m in reverse order");
    assert!((0.05..3.0).contains(&zones_m) && (0.05..3.0).contains(&order_m), "{zones_m} m, {order_m} m");
}
