//! Turns the zones' profile into a benchmark's results.

use crate::games::World;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::Tick;
use worldmesh_model::clock::start_of;
use worldmesh_sim::measure::{Profile, TickOutput, TickTiming};

/// What a benchmark measured. `docs/reference/commands.md` defines each field.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are the documented JSON keys")]
pub struct Report {
    pub entities: usize,
    pub movers: usize,
    pub cells: usize,
    pub zones: usize,
    pub cpu_ms_per_tick: f64,
    pub tick_ms_p50: f64,
    pub tick_ms_p99: f64,
    pub tick_ms_max: f64,
    pub dearest_zone: f64,
    pub missed_ticks: usize,
    pub missed_entity_ticks: usize,
    pub bytes_per_entity: Option<f64>,
    pub mirrors_per_entity: f64,
    pub handoffs_per_s: f64,
    pub commits_per_s: f64,
    pub rows_per_s: f64,
    pub feed_kib_per_tick: f64,
    pub violations: u64,
    /// The first few violations.
    #[serde(skip)]
    pub problems: Vec<String>,
}

/// How many entities ran in each tick: those that their zones kept, and those that they handed off after it.
pub(super) fn entities_run(profile: &Profile, ticks: Range<Tick>) -> BTreeMap<Tick, usize> {
    let handoffs = |tick| profile.outputs.get(&tick).map_or(0, |output| output.handoffs);
    let mut ran: BTreeMap<_, _> =
        (ticks.start.0..ticks.end.0).map(|tick| (Tick(tick), handoffs(Tick(tick)))).collect();
    for timing in &profile.timings {
        ran.entry(timing.tick).and_modify(|ran| *ran += timing.entities);
    }
    ran
}

/// CPU time for each entity and tick.
fn cost_per_entity<'a>(timings: impl Iterator<Item = &'a TickTiming>) -> f64 {
    let mut cpu = 0.0;
    let mut entities = 0;
    for timing in timings {
        cpu += timing.cpu.as_secs_f64();
        entities += timing.entities;
    }
    if entities == 0 { 0.0 } else { cpu / entities as f64 }
}

impl Report {
    /// It has no violations yet.
    pub(super) fn of(
        profile: &Profile,
        ticks: Range<Tick>,
        world: &World,
        mirrors: usize,
        memory: Option<u64>,
    ) -> Self {
        let count = ticks.end.since(ticks.start);
        let tick_rate = world.rules.catalog().settings().tick_rate;
        let timings = || profile.timings.iter().filter(|timing| ticks.contains(&timing.tick));
        let zones: BTreeSet<_> = timings().map(|timing| timing.zone).collect();
        let mut times: Vec<_> = timings().map(|timing| timing.cpu.as_secs_f64() * 1e3).collect();
        times.sort_by(f64::total_cmp);
        let percentile =
            |percent: usize| times.get((times.len() * percent).div_ceil(100).max(1) - 1).copied();
        let costs = zones.iter().map(|zone| cost_per_entity(timings().filter(|timing| timing.zone == *zone)));

        // The promptest tick of the run shows when tick 0 was due.
        let tick_zero_at = profile
            .timings
            .iter()
            .map(|timing| timing.began.saturating_sub(start_of(timing.tick, tick_rate)))
            .min();
        let due = |tick| tick_zero_at.unwrap_or(Duration::ZERO) + start_of(tick, tick_rate);
        let in_time = timings().filter(|timing| timing.began + timing.cpu <= due(timing.tick + 1)).count();

        let per_tick = |of: fn(&TickOutput) -> usize| {
            profile.outputs.range(ticks.clone()).map(|(_, output)| of(output)).sum::<usize>() as f64
                / count as f64
        };
        let per_s = |of| per_tick(of) * f64::from(tick_rate);
        Self {
            entities: world.entities,
            movers: world.movers,
            cells: world.cells.len(),
            zones: zones.len(),
            cpu_ms_per_tick: times.iter().sum::<f64>() / count as f64,
            tick_ms_p50: percentile(50).unwrap_or_default(),
            tick_ms_p99: percentile(99).unwrap_or_default(),
            tick_ms_max: percentile(100).unwrap_or_default(),
            dearest_zone: costs.fold(0.0, f64::max) / cost_per_entity(timings()),
            missed_ticks: zones.len() * count as usize - in_time,
            missed_entity_ticks: entities_run(profile, ticks.clone())
                .values()
                .map(|ran| world.entities.saturating_sub(*ran))
                .sum(),
            bytes_per_entity: memory.map(|bytes| bytes as f64 / world.entities as f64),
            mirrors_per_entity: mirrors as f64 / world.entities as f64,
            handoffs_per_s: per_s(|output| output.handoffs),
            commits_per_s: per_s(|output| output.commits),
            rows_per_s: per_s(|output| output.rows),
            feed_kib_per_tick: per_tick(|output| output.feed_bytes) / 1024.0,
            violations: 0,
            problems: Vec::new(),
        }
    }
}
