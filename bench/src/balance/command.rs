//! `bench balance`: runs the scenarios that the flags ask for, and prints the results.

use super::planning::{PlanTime, plan_times};
use super::scenarios::Scenario;
use super::tally::Score;
use super::{cluster, model};
use crate::checks::warn_of_debug_build;
use crate::recording::{Recording, UpAxis};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use std::path::PathBuf;
use worldmesh::extension::{Failure, Terminal, table};
use worldmesh_model::Settings;

const TILES: u32 = 100;

#[derive(clap::Args)]
pub struct BalanceArguments {
    /// Run only these, with commas [default: all, and time the planner]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = scenario_parser())]
    scenario: Vec<Scenario>,
    /// Also play this movement recording, tiled 100 times on 4 m cells
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,
    /// The column that holds height [default: y]
    #[arg(long, value_name = "AXIS", ignore_case = true, requires = "recording")]
    up: Option<UpAxis>,
    /// Also run each scenario on the whole simulator, which takes minutes
    #[arg(long)]
    cluster: bool,
    /// Decides where the entities go
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
}

fn scenario_parser() -> impl TypedValueParser<Value = Scenario> {
    let named = |name: String| Scenario::SYNTHETIC.into_iter().find(|scenario| scenario.name() == name);
    PossibleValuesParser::new(Scenario::SYNTHETIC.map(|scenario| scenario.name()))
        .map(move |name| named(name).expect("it is listed"))
}

pub(crate) fn run(arguments: BalanceArguments, terminal: &Terminal) -> Result<(), Failure> {
    let BalanceArguments { scenario: mut scenarios, recording, up, cluster: with_cluster, seed } = arguments;
    let read = |file| Recording::read(file, Settings::default().tick_rate, up)?.tiled(TILES);
    let recording = recording.as_deref().map(read).transpose().map_err(Failure::input)?;
    warn_of_debug_build(terminal);
    let mut plans = Vec::new();
    if scenarios.is_empty() {
        plans = plan_times(seed);
        scenarios = Scenario::SYNTHETIC.to_vec();
    }
    if let Some(recording) = recording {
        scenarios.push(Scenario::Recorded(recording.into()));
    }

    let mut scores = Vec::new();
    for scenario in &scenarios {
        terminal.status(scenario.name().to_owned());
        if with_cluster && !matches!(scenario, Scenario::Recorded(_)) {
            let progress = |seconds| terminal.status(format!("{}: {seconds:.0} s", scenario.name()));
            scores.push(cluster::play(scenario, seed, progress));
        }
        scores.extend(model::play(scenario, seed));
    }

    if terminal.json {
        let slowest = plans.iter().map(|plan| plan.ms).reduce(f64::max);
        terminal.result(&json!({ "scores": scores, "plans": plans, "plan_ms": slowest }))
    } else if plans.is_empty() {
        terminal.print(&score_table(&scores))
    } else {
        terminal.print(&format!("{}\n\n{}", score_table(&scores), plan_table(&plans)))
    }
}

fn score_table(scores: &[Score]) -> String {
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
    let row = |score: &Score| {
        [
            score.scenario.to_owned(),
            score.placement.to_owned(),
            format!("{:.3}", score.imbalance),
            format!("{:.3}", score.worst_imbalance),
            format!("{:.3}", score.floor),
            format!("{:.3}", score.mirrors_per_entity),
            score.moves.to_string(),
            score.late_moves.to_string(),
            score.moved_entities.to_string(),
            score.settle_s.map_or("never".to_owned(), |seconds| format!("{seconds:.1} s")),
        ]
    };
    table(header, scores.iter().map(row))
}

fn plan_table(plans: &[PlanTime]) -> String {
    let row = |&PlanTime { case, ms, before, after }| {
        [case.to_owned(), format!("{ms:.1} ms"), format!("{before:.3}"), format!("{after:.3}")]
    };
    table(["100,000 cells, 200 zones", "plan", "before", "after"], plans.iter().map(row))
}
