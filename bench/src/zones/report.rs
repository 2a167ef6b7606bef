//! From what the probe saw to the figures.

use crate::games::World;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::Tick;
use worldmesh_model::clock::start_of;
use worldmesh_sim::probe::{Lap, Probe, Sent};

/// What a benchmark measured. `docs/reference/commands.md` defines each figure.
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
pub(super) fn ran(probe: &Probe, ticks: Range<Tick>) -> BTreeMap<Tick, usize> {
    let handoffs = |tick| probe.sent.get(&tick).map_or(0, |sent| sent.handoffs);
    let mut ran: BTreeMap<_, _> =
        (ticks.start.0..ticks.end.0).map(|tick| (Tick(tick), handoffs(Tick(tick)))).collect();
    for lap in &probe.laps {
        ran.entry(lap.tick).and_modify(|ran| *ran += lap.entities);
    }
    ran
}

/// CPU time for each entity and tick.
fn price<'a>(laps: impl Iterator<Item = &'a Lap>) -> f64 {
    let (cpu, entities) =
        laps.fold((0.0, 0), |sum, lap| (sum.0 + lap.cpu.as_secs_f64(), sum.1 + lap.entities));
    if entities == 0 { 0.0 } else { cpu / entities as f64 }
}

impl Report {
    /// It has no violations yet.
    pub(super) fn of(
        probe: &Probe,
        ticks: Range<Tick>,
        world: &World,
        mirrors: usize,
        memory: Option<u64>,
    ) -> Self {
        let (count, tick_rate) = (ticks.end.since(ticks.start), world.rules.catalog().settings().tick_rate);
        let laps = || probe.laps.iter().filter(|lap| ticks.contains(&lap.tick));
        let zones: BTreeSet<_> = laps().map(|lap| lap.zone).collect();
        let mut times: Vec<_> = laps().map(|lap| lap.cpu.as_secs_f64() * 1e3).collect();
        times.sort_by(f64::total_cmp);
        let percentile =
            |percent: usize| times.get((times.len() * percent).div_ceil(100).max(1) - 1).copied();
        let prices = zones.iter().map(|zone| price(laps().filter(|lap| lap.zone == *zone)));

        // The promptest tick of the run shows when tick 0 was due.
        let epoch =
            probe.laps.iter().map(|lap| lap.began.saturating_sub(start_of(lap.tick, tick_rate))).min();
        let due = |tick| epoch.unwrap_or(Duration::ZERO) + start_of(tick, tick_rate);
        let in_time = laps().filter(|lap| lap.began + lap.cpu <= due(lap.tick + 1)).count();

        let per_tick = |of: fn(&Sent) -> usize| {
            probe.sent.range(ticks.clone()).map(|(_, sent)| of(sent)).sum::<usize>() as f64 / count as f64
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
            dearest_zone: prices.fold(0.0, f64::max) / price(laps()),
            missed_ticks: zones.len() * count as usize - in_time,
            missed_entity_ticks: ran(probe, ticks.clone())
                .values()
                .map(|ran| world.entities.saturating_sub(*ran))
                .sum(),
            bytes_per_entity: memory.map(|bytes| bytes as f64 / world.entities as f64),
            mirrors_per_entity: mirrors as f64 / world.entities as f64,
            handoffs_per_s: per_s(|sent| sent.handoffs),
            commits_per_s: per_s(|sent| sent.commits),
            rows_per_s: per_s(|sent| sent.rows),
            feed_kib_per_tick: per_tick(|sent| sent.feed_bytes) / 1024.0,
            violations: 0,
            problems: Vec::new(),
        }
    }
}
