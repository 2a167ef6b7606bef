//! `bench`: the benchmarks.

use crate::Recording;
use crate::arguments::{Bench, BenchBalance, BenchHandoffs, BenchReplication, BenchZone};
use crate::balance::{PlanTime, Scenario, Score, plan_times};
use crate::replication::Setup;
use crate::workload::Workload;
use crate::zones::{self, Report, Wandering};
use serde_json::json;
use std::num::NonZeroUsize;
use tokio::runtime::Runtime;
use worldmesh::extension::{Failure, Terminal, no_violations, table};
use worldmesh_model::Settings;

const TILES: u32 = 100;

pub(crate) fn bench(bench: Bench, runtime: &Runtime, console: &Terminal) -> Result<(), Failure> {
    match bench {
        Bench::Replication(arguments) => replication(arguments, console),
        Bench::Gateway(arguments) => runtime.block_on(crate::gateway::gateway(arguments, console)),
        Bench::Balance(arguments) => balance(arguments, console),
        Bench::Zone(arguments) => zone(arguments, console),
        Bench::Handoffs(arguments) => handoffs(arguments, console),
    }
}

pub(crate) fn warn_of_debug_build(console: &Terminal) {
    if cfg!(debug_assertions) {
        console.note("This is a debug build, so its times mean little; build with --release.");
    }
}

/// Each client follows a mover of its own.
pub(crate) fn enough_movers(workload: Workload, clients: usize) -> Result<(), Failure> {
    let Workload { name, movers, .. } = workload;
    match clients <= movers {
        true => Ok(()),
        false => Err(Failure::input(format!("--clients is {clients}, but {name} has only {movers} movers"))),
    }
}

fn replication(arguments: BenchReplication, console: &Terminal) -> Result<(), Failure> {
    let BenchReplication { workload, clients, lossy, threads } = arguments;
    enough_movers(workload, clients.get())?;
    warn_of_debug_build(console);
    let threads = NonZeroUsize::new(threads.into()).expect("the flag is at least 1");
    let setup = Setup { workload, clients: clients.get(), lossy, threads };
    let report = crate::replication::replication(setup, |done| {
        console.status(format!("{}: {:.0}%", workload.name, done * 100.0))
    });
    console.result(&report)?;
    no_violations(report.violations, &report.problems)
}

fn balance(
    BenchBalance { scenario, recording, cluster, seed }: BenchBalance,
    console: &Terminal,
) -> Result<(), Failure> {
    let read = |file| Recording::read(file, Settings::default().tick_rate)?.tiled(TILES);
    let recording = recording.as_deref().map(read).transpose().map_err(Failure::input)?;
    warn_of_debug_build(console);
    let plans = if scenario.is_empty() { plan_times(seed) } else { Vec::new() };
    let mut scenarios = if scenario.is_empty() { Scenario::MADE_UP.to_vec() } else { scenario };
    scenarios.extend(recording.map(|recording| Scenario::Recorded(recording.into())));
    let play = |scenario: &Scenario| {
        console.status(scenario.name().to_owned());
        let progress = |seconds| console.status(format!("{}: {seconds:.0} s", scenario.name()));
        crate::balance::balance(scenario, seed, cluster, progress)
    };
    let scores: Vec<_> = scenarios.iter().flat_map(play).collect();
    if console.json {
        let slowest = plans.iter().map(|plan| plan.ms).reduce(f64::max);
        return console.result(&json!({ "scores": scores, "plans": plans, "plan_ms": slowest }));
    }
    let scores = scores.into_iter().map(|score| {
        let Score { scenario, placement, imbalance, worst_imbalance, floor, mirrors_per_entity, .. } = score;
        let [mean, worst, floor, mirrors] =
            [imbalance, worst_imbalance, floor, mirrors_per_entity].map(|n| format!("{n:.3}"));
        let [moves, late, entities] =
            [score.moves, score.late_moves, score.moved_entities].map(|n| n.to_string());
        let settle = score.settle_s.map_or("never".to_owned(), |seconds| format!("{seconds:.1} s"));
        [
            scenario.to_owned(),
            placement.to_owned(),
            mean,
            worst,
            floor,
            mirrors,
            moves,
            late,
            entities,
            settle,
        ]
    });
    let header = [
        "scenario",
        "placement",
        "busiest/mean",
        "worst",
        "floor",
        "mirrors",
        "moves",
        "late",
        "entities",
        "settles in",
    ];
    if plans.is_empty() {
        return console.print(&table(header, scores));
    }
    let plans = plans.into_iter().map(|PlanTime { case, ms, before, after }| {
        [case.to_owned(), format!("{ms:.1} ms"), format!("{before:.3}"), format!("{after:.3}")]
    });
    let plans = table(["100,000 cells, 200 zones", "plan", "before", "after"], plans);
    console.print(&format!("{}\n\n{plans}", table(header, scores)))
}

fn zone(arguments: BenchZone, console: &Terminal) -> Result<(), Failure> {
    let BenchZone { entities, movers, zones, side, rewind, grow } = arguments;
    let movers = movers.unwrap_or(entities / 2);
    if movers > entities {
        return Err(Failure::input(format!("--movers is {movers}, but there are only {entities} entities")));
    }
    warn_of_debug_build(console);
    let side_m = side.unwrap_or_else(|| Wandering::sparse_side_m(entities));
    let world = Wandering { entities, movers, side_m, rewind_s: rewind };
    show(&zones::wandering(world, zones, grow, |stage| console.status(stage)), console)
}

fn handoffs(BenchHandoffs { rate }: BenchHandoffs, console: &Terminal) -> Result<(), Failure> {
    warn_of_debug_build(console);
    show(&zones::handoffs(rate, |stage| console.status(stage)), console)
}

fn show(report: &Report, console: &Terminal) -> Result<(), Failure> {
    console.result(report)?;
    no_violations(report.violations, &report.problems)
}
