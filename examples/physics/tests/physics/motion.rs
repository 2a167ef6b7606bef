//! Bodies carry their motion over borders, and cost nothing at rest.

use crate::yard::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use worldmesh::prelude::*;
use worldmesh::sim::Options;
use worldmesh_physics_example::*;

#[test]
fn a_lone_body_takes_the_same_path_on_4_zones_as_on_1_even_800_km_out() {
    for (form, origin) in [(Form::Ball, 0.0), (Form::Crate, 0.0), (Form::Crate, 800_000.0)] {
        // It crosses both borders, glances off a pillar and stops.
        let shots = [(form, [origin - 2.5, origin - 14.0], [5.6, 13.0])];
        let mut one = Yard::new(1, &shots);
        let mut four = Yard::new(4, &shots);
        let before = four.cluster.handoffs().0;
        let expected = one.paths(330);
        let found = four.paths(330);
        let handoffs = four.cluster.handoffs().0 - before;
        let gap_m = gap_m(&expected, &found);
        println!("lone {form:?} at {origin} m: {handoffs} handoffs, {gap_m:e} m");
        assert!(handoffs >= 2 && gap_m < 1e-6, "{handoffs} handoffs, {gap_m} m");
        assert!(found[0].iter().any(|body| body.spin.abs() > 0.5), "it struck nothing");
        assert_eq!(found[0][329].velocity, DVec2::ZERO);
        assert_eq!(four.cluster.client(four.watcher).entities().count(), 2);
    }
}

/// Counts the samples that zones send each other.
struct Samples(Arc<AtomicU32>);

impl Resource for Samples {
    fn mirror_changed(&mut self, _: Other) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_pile_that_comes_to_rest_on_four_zones_sends_and_saves_nothing() {
    let samples = Arc::<AtomicU32>::default();
    let counter = samples.clone();
    let mut yard = Yard::with(4, &pile(0.6), Options::default(), false, |game| {
        game.resource(move || Samples(counter.clone()));
        game.track::<Samples, Prop>();
    });
    yard.paths(300);
    let costs = |yard: &mut Yard| {
        let rows: Vec<_> = yard.cluster.store().rows().map(|stored| stored.row.clone()).collect();
        (samples.load(Relaxed), yard.cluster.client(yard.watcher).traffic().record_bytes, rows)
    };
    let before = costs(&mut yard);
    let paths = yard.paths(500);
    assert!(before.0 > 0 && before.1 > 0 && yard.owners() == 4);
    assert!(costs(&mut yard) == before, "something was sent or saved");
    assert!(paths.iter().all(|path| path[300..].iter().all(|body| *body == path[299])));
}
