//! The engine is lost with its zone, and the bodies are not.

use crate::yard::*;
use worldmesh::game::Rules;
use worldmesh::sim::{Entity, Options, storm};
use worldmesh_physics_example::*;

fn props(yard: &Yard) -> Vec<Entity> {
    yard.cluster.entities().into_iter().filter(|entity| entity.is::<Prop>()).collect()
}

#[test]
fn a_crash_leaves_every_body_there_once_and_moving_as_it_was_saved() {
    // Lanes that have no pillars.
    let lanes = [-18.0, -14.0, -3.0, 3.0, 14.0, 18.0];
    let shots = lanes.map(|z| (Form::Ball, [-3.0, z], [14.0, 0.0]));
    let mut yard = Yard::with(4, &shots, Options::default(), false, |_| {});
    let expected = Yard::new(1, &shots).paths(330);
    // They have been handed off by now, and so saved in flight.
    yard.cluster.run_for(seconds(1.0));
    let before = props(&yard);
    let victim = before[0].zone;
    yard.cluster.crash(victim);
    yard.cluster.run_for(seconds(12.0));
    yard.cluster.heal();
    yard.cluster.settle();

    let after = props(&yard);
    assert!(after.iter().map(|prop| prop.id).eq(before.iter().map(|prop| prop.id)) && after.len() == 6);
    for (prop, path) in after.iter().zip(expected) {
        let gap_m = prop.get::<Body>().unwrap().position.distance(*path[329].position);
        assert!(prop.zone != victim && gap_m < 1e-6, "{gap_m} m");
    }
    assert_eq!(yard.cluster.violations().examples, [""; 0]);
}

#[test]
fn no_storm_breaks_a_promise() {
    let rules = Rules::new(build).unwrap();
    let mut handoffs = 0;
    for seed in 0..6 {
        let outcome = storm(&rules, seed, Kicker::new);
        outcome.assert_sound();
        assert_eq!(outcome.audit.quarantine, [""; 0], "seed {seed}");
        handoffs += outcome.handoffs;
    }
    assert!(handoffs > 200, "{handoffs} handoffs");
}
