//! The balance benchmark: the orchestrator's balancer in virtual time, beside a fixed grid and beside hashing.
//!
//! Only positions are simulated, and every entity costs the same. The balancer is told of them one round late, as
//! it is by zones' reports, and is judged by the present ones.

mod placements;
mod planning;
mod scenarios;

pub use planning::plan_times;

use placements::Placement;
use scenarios::{Population, Scenario};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_harness::Recording;
use worldmesh_model::prelude::{DVec2, DVec3};
use worldmesh_model::{Cell, Grid, Settings, SpaceId, ZoneId};
use worldmesh_orchestrator::balancer::{Demand, ROUND};
use worldmesh_replication::feed::Coverage;

/// A share of a core, which makes 20,000 entities a world that needs its 16 zones: 10 µs in each of 30 ticks.
const ENTITY_COST: f64 = 3e-4;
/// How far entities look, which decides the mirrors.
const RANGE_M: f64 = 4.0;
/// A world has settled once its busiest zone is within this of the best possible.
const SETTLED: f64 = 1.1;

/// How one placement did in one scenario. `docs/commands.md` defines each figure.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the fields are the documented JSON keys")]
pub struct Score {
    pub scenario: &'static str,
    pub placement: &'static str,
    pub imbalance: f64,
    pub worst_imbalance: f64,
    pub floor: f64,
    pub mirrors_per_entity: f64,
    pub moves: u64,
    pub late_moves: u64,
    pub moved_entities: u64,
    pub settle_s: Option<f64>,
}

/// One placement's run through one scenario.
struct Run {
    placement: Placement,
    score: Score,
    /// Since when it has been unsettled after a sudden change.
    unsettled: Option<f64>,
}

/// What is the same for every placement in one step.
struct Step<'a> {
    now_s: f64,
    is_late: bool,
    is_sudden: bool,
    zones: &'a [ZoneId],
    zones_before: &'a [ZoneId],
    reported: &'a [Demand],
    demand: &'a [Demand],
    /// For each cell, those whose owners mirror it.
    watchers: Vec<Vec<usize>>,
}

impl Run {
    fn step(&mut self, step: &Step<'_>) {
        let Step { now_s, zones, demand, .. } = *step;
        let owners = |placement: &Placement, zones| {
            demand.iter().map(|at| placement.owner(at.cell, zones)).collect::<Vec<_>>()
        };
        let before = (!step.zones_before.is_empty()).then(|| owners(&self.placement, step.zones_before));
        self.placement.update(std::time::Duration::from_secs_f64(now_s), step.reported, zones);
        let (owners, score) = (owners(&self.placement, zones), &mut self.score);

        let (mut loads, mut mirrors, mut largest) = (BTreeMap::<ZoneId, f64>::new(), 0.0, 0.0f64);
        for (index, (at, owner)) in demand.iter().zip(&owners).enumerate() {
            let entities = f64::from(at.entities);
            *loads.entry(*owner).or_default() += entities;
            largest = largest.max(entities);
            let mut others: Vec<_> =
                step.watchers[index].iter().map(|cell| owners[*cell]).filter(|zone| zone != owner).collect();
            others.sort_unstable();
            others.dedup();
            mirrors += entities * others.len() as f64;
            if before.as_ref().is_some_and(|before| before[index] != *owner) {
                score.moves += 1;
                score.late_moves += u64::from(step.is_late);
                score.moved_entities += u64::from(at.entities);
            }
        }
        let total: f64 = loads.values().sum();
        let mean = total / zones.len() as f64;
        let (imbalance, floor) = (loads.into_values().fold(0.0, f64::max) / mean, (largest / mean).max(1.0));
        score.imbalance += imbalance;
        score.floor += floor;
        score.mirrors_per_entity += mirrors / total;
        if step.is_sudden && self.unsettled.replace(now_s).is_some() {
            score.settle_s = None;
        }
        if let Some(since) = self.unsettled.take_if(|_| imbalance <= SETTLED * floor) {
            score.settle_s = score.settle_s.map(|longest| longest.max(now_s - since));
        }
        score.worst_imbalance = score.worst_imbalance.max(imbalance);
    }
}

fn cell_of(grid: &Grid, at: DVec2) -> Cell {
    grid.cell(SpaceId::OPEN, grid.point(DVec3::new(at.x, 0.0, at.y)))
}

fn count(grid: &Grid, positions: Vec<DVec2>) -> Vec<Demand> {
    let mut cells: Vec<_> = positions.into_iter().map(|at| cell_of(grid, at)).collect();
    cells.sort_unstable();
    let demand = |same: &[Cell]| Demand {
        cell: same[0],
        cost: ENTITY_COST * same.len() as f64,
        entities: same.len() as u32,
        in_flight: false,
    };
    cells.chunk_by(Cell::eq).map(demand).collect()
}

fn play(scenario: &Scenario, seed: u64) -> [Score; 3] {
    let settings = Settings { cell_size_m: scenario.cell_size_m(), ..Settings::default() };
    let (grid, coverage) = (settings.grid(), Coverage::new(&settings, RANGE_M));
    let placements = [
        Placement::Balancer(Box::default(), Default::default()),
        Placement::Grid(scenario.bounds().map(|corner| cell_of(&grid, corner))),
        Placement::Hash,
    ];
    let mut runs = placements.map(|placement| {
        let score = Score {
            scenario: scenario.name(),
            placement: placement.name(),
            settle_s: Some(0.0),
            ..Score::default()
        };
        Run { placement, score, unsettled: None }
    });
    let (mut population, step_s) = (Population::new(seed), ROUND.as_secs_f64());
    let (mut reported, mut zones_before, mut phase, mut steps) = (None, Vec::new(), None, 0.0);
    for now_s in (0..).map(|step| f64::from(step) * step_s).take_while(|now_s| *now_s < scenario.seconds()) {
        let (demand, zones) = (count(&grid, population.step(scenario, now_s, step_s)), scenario.zones(now_s));
        if demand.is_empty() {
            continue;
        }
        let find = |cell| demand.binary_search_by_key(&cell, |at| at.cell).ok();
        let step = Step {
            now_s,
            is_late: now_s >= scenario.seconds() / 2.0,
            is_sudden: phase.replace(scenario.phase(now_s)) != phase,
            zones: &zones,
            zones_before: &zones_before,
            reported: reported.as_deref().unwrap_or(&demand),
            demand: &demand,
            watchers: demand.iter().map(|at| coverage.around(at.cell).filter_map(find).collect()).collect(),
        };
        runs.iter_mut().for_each(|run| run.step(&step));
        (reported, zones_before, steps) = (Some(demand), zones, steps + 1.0);
    }
    runs.map(|Run { score, unsettled, .. }| Score {
        imbalance: score.imbalance / steps,
        floor: score.floor / steps,
        mirrors_per_entity: score.mirrors_per_entity / steps,
        settle_s: score.settle_s.filter(|_| unsettled.is_none()),
        ..score
    })
}

/// Runs every scenario with every placement. `progress` is told each scenario's name as it begins.
pub fn balance(seed: u64, recording: Option<Recording>, mut progress: impl FnMut(&str)) -> Vec<Score> {
    use Scenario::*;
    let made = [Uniform, MovingCrowd(300.0), MovingCrowd(150.0), FlashCrowd, Alternating, Churn];
    let scenarios = made.into_iter().chain(recording.map(|recording| Recorded(Arc::new(recording))));
    scenarios
        .inspect(|scenario| progress(scenario.name()))
        .flat_map(|scenario| play(&scenario, seed))
        .collect()
}
