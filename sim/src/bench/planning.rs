//! How long the planner takes over a very large world.

use std::collections::BTreeMap;
use std::time::Instant;
use worldmesh_model::{Cell, CellMap, Rng, SpaceId, ZoneId};
use worldmesh_orchestrator::balancer::{Demand, Standing, plan};

const CELLS: i32 = 100_000;
const COLUMN: i32 = 316;
const ZONES: u32 = 200;
const RUNS: usize = 5;

/// For each of several cases with 100,000 occupied cells and 200 zones: its name, the median milliseconds of a
/// plan, and the busiest zone's load over the mean before and after.
pub fn plan_times(seed: u64) -> Vec<(&'static str, f64, [f64; 2])> {
    let world = |crowding: &dyn Fn(f64, f64) -> f64| {
        let mut rng = Rng::new(seed);
        let cell = |index: i32| {
            let cell = Cell { space: SpaceId::OPEN, x: index / COLUMN, z: index % COLUMN };
            let [x, z] = [cell.x, cell.z].map(|at| f64::from(at) / f64::from(COLUMN));
            let entities = ((1 + rng.below(5)) as f64 * crowding(x, z) + rng.unit()) as u32;
            Demand { cell, cost: super::ENTITY_COST * f64::from(entities), entities, in_flight: false }
        };
        (0..CELLS).map(cell).collect::<Vec<_>>()
    };
    let zones = |ids: std::ops::RangeInclusive<u32>| {
        ids.map(|id| (ZoneId(id), Standing::Open)).collect::<BTreeMap<_, _>>()
    };
    let (even, all) = (world(&|_, _| 1.0), zones(1..=ZONES));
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
    let time = |(name, map, demand): (_, CellMap, &Vec<Demand>)| {
        let mut runs: [_; RUNS] = std::array::from_fn(|_| {
            let began = Instant::now();
            let plan = plan(&map, demand, &all);
            (began.elapsed(), [plan.before, plan.after])
        });
        runs.sort_by_key(|(took, _)| *took);
        (name, runs[RUNS / 2].0.as_secs_f64() * 1e3, runs[RUNS / 2].1)
    };
    cases.into_iter().map(time).collect()
}
