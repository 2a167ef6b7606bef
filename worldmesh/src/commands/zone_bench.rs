//! `bench zone` and `bench handoffs`.

use super::bench::warn_of_debug_build;
use crate::arguments::{BenchHandoffs, BenchZone};
use crate::console::Console;
use crate::failure::Failure;
use worldmesh_sim::bench::zones::{self, Report, Wandering};

pub(super) fn zone(arguments: BenchZone, console: &Console) -> Result<(), Failure> {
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

pub(super) fn handoffs(BenchHandoffs { rate }: BenchHandoffs, console: &Console) -> Result<(), Failure> {
    warn_of_debug_build(console);
    show(&zones::handoffs(rate, |stage| console.status(stage)), console)
}

fn show(report: &Report, console: &Console) -> Result<(), Failure> {
    console.result(report)?;
    super::no_violations(report.violations, &report.problems)
}
