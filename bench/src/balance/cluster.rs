//! A scenario on the whole simulator: real zones that measure their cells, report them, and hand entities off at
//! their own pace, under a real orchestrator. It takes about as long as the scenario lasts.

use super::model::{ENTITY_COST, RANGE_M, count};
use super::scenarios::{Population, Scenario};
use super::tally::{Score, Tally};
use std::sync::{Arc, RwLock};
use std::time::Duration;
use worldmesh::game::{Phase, Rules};
use worldmesh_model::prelude::*;
use worldmesh_orchestrator::balancer::ROUND;
use worldmesh_sim::measure::Measure;
use worldmesh_sim::{Cluster, Options};

/// Enough to keep up with a walker in a walking crowd. One that is further than [`LEAP_M`] from its place leaps.
const STEP_M: f64 = 0.35;
const LEAP_M: f64 = 20.0;
/// For the world to be claimed, and its zones measured, before the scenario starts.
const START: Duration = Duration::from_secs(8);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Place(Position);

#[derive(Kind, Default)]
#[net(id = 1, range = 4)]
struct Walker(Place);

/// A game whose entities follow `places`.
fn followers(places: &Arc<RwLock<Vec<DVec2>>>) -> Arc<Rules> {
    let place_of = {
        let places = places.clone();
        move |index: usize| {
            places.read().expect("no writer panics").get(index).map(|at| DVec3::new(at.x, 0.0, at.y))
        }
    };
    let first: Vec<_> = (0..).map_while(&place_of).collect();
    let rules = Rules::new(|game| {
        game.avatar(|_| Walker::default());
        game.generate(move |world| {
            for at in &first {
                world.spawn(Walker(Place(Position::new(at.x, 0.0, at.z))));
            }
        });
        game.system::<&mut Place>(Phase::Act, move |cx, mut place| {
            let goal = place_of(cx.id().serial() as usize - 1).expect("each has a place");
            *place.0 =
                if place.0.distance(goal) > LEAP_M { goal } else { place.0.move_towards(goal, STEP_M) };
        });
    });
    let rules = rules.expect("the game is sound");
    assert_eq!(rules.catalog()[Walker::ID].def().range_m, RANGE_M);
    rules
}

pub(super) fn play(scenario: &Scenario, seed: u64, mut progress: impl FnMut(f64)) -> Score {
    let mut population = Population::new(seed);
    let step_s = ROUND.as_secs_f64();
    let places = Arc::new(RwLock::new(population.step(scenario, 0.0, step_s)));
    let rules = followers(&places);
    let settings = Settings::default();
    let entity_cost = Duration::from_secs_f64(ENTITY_COST) / settings.tick_rate;
    let mut cluster = Cluster::new(rules, Options { seed, entity_cost, check: false, ..Options::default() });
    let mut zones = scenario.zones(0.0);
    cluster.add_zones(zones.len());
    cluster.run_for(START);

    let mut tally = Tally::new(scenario, "cluster");
    let mut before = cluster.status();
    for now_s in scenario.steps() {
        let positions = population.step(scenario, now_s, step_s);
        let wanted = scenario.zones(now_s);
        let largest =
            count(&settings.grid(), positions.clone()).iter().map(|at| at.entities).max().unwrap_or(0);
        *places.write().expect("no reader panics") = positions;
        cluster.add_zones(wanted.iter().filter(|zone| !zones.contains(zone)).count());
        for zone in zones.iter().filter(|zone| !wanted.contains(zone)) {
            cluster.drain_zone(*zone).expect("others stay");
        }
        zones = wanted;
        cluster.run_for(ROUND);

        let status = cluster.status();
        let loads = cluster.zone_machines().map(|zone| zone.entities() as f64);
        let mirrors = status.zones.iter().map(|zone| f64::from(zone.mirrors)).sum();
        tally.loads(now_s, loads, zones.len(), largest.into(), mirrors);
        tally.moves(now_s, status.cell_moves - before.cell_moves, status.handoffs - before.handoffs);
        before = status;
        progress(now_s);
    }
    tally.finish()
}
