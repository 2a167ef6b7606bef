//! How long the planner takes over a very large world.

use super::model::ENTITY_COST;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Instant;
use worldmesh_model::{Cell, CellMap, Rng, SpaceId, ZoneId};
use worldmesh_orchestrator::balancer::{Availability, Demand, plan};

const CELLS: i32 = 100_000;
const CELLS_PER_SIDE: i32 = 316;
const ZONES: u32 = 200;
const RUNS: usize = 5;

/// The planner's time and result in one case.
#[derive(Clone, Copy, Serialize)]
pub struct PlanTime {
    /// The case's name.
    pub case: &'static str,
    /// The median milliseconds of a plan.
    pub ms: f64,
    /// The busiest zone's load over the mean, before the plan.
    pub before: f64,
    /// The same, after it.
    pub after: f64,
}

/// Times several cases with 100,000 occupied cells and 200 zones.
pub fn plan_times(seed: u64) -> Vec<PlanTime> {
    let world = |crowding: &dyn Fn(f64, f64) -> f64| {
        let mut rng = Rng::new(seed);
        let cell = |index: i32| {
            let cell = Cell { space: SpaceId::OPEN, x: index / CELLS_PER_SIDE, z: index % CELLS_PER_SIDE };
            let [x, z] = [cell.x, cell.z].map(|at| f64::from(at) / f64::from(CELLS_PER_SIDE));
            let entities = ((1 + rng.below(5)) as f64 * crowding(x, z) + rng.unit()) as u32;
            Demand { cell, cost: ENTITY_COST * f64::from(entities), entities, in_flight: false }
        };
        (0..CELLS).map(cell).collect::<Vec<_>>()
    };
    let zones = |ids: std::ops::RangeInclusive<u32>| {
        ids.map(|id| (ZoneId(id), Availability::Open)).collect::<BTreeMap<_, _>>()
    };
    let even = world(&|_, _| 1.0);
    let all = zones(1..=ZONES);
    let map_for =
        |zones: &BTreeMap<_, _>| plan(&CellMap::default(), &even, zones).map.expect("zones have come");
    let crowd = world(&|x, z| if (x - 0.3).powi(2) + (z - 0.6).powi(2) < 0.01 { 10.0 } else { 1.0 });
    let cases = [
        ("first_map", CellMap::default(), &even),
        ("steady", map_for(&all), &even),
        ("twenty_join", map_for(&zones(1..=ZONES - 20)), &even),
        ("twenty_die", map_for(&zones(1..=ZONES + 20)), &even),
        ("crowd", map_for(&all), &crowd),
        ("slope", map_for(&all), &world(&|x, _| 1.0 + 0.3 * x)),
    ];
    let time = |(case, map, demand): (_, CellMap, &Vec<Demand>)| {
        let mut runs = [(); RUNS].map(|()| {
            let began = Instant::now();
            let plan = plan(&map, demand, &all);
            PlanTime { case, ms: began.elapsed().as_secs_f64() * 1e3, before: plan.before, after: plan.after }
        });
        runs.sort_by(|a, b| a.ms.total_cmp(&b.ms));
        runs[RUNS / 2]
    };
    cases.into_iter().map(time).collect()
}
