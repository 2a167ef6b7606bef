//! `bench`: the benchmarks.

use crate::arguments::Bench;
use crate::console::Console;
use crate::failure::Failure;

pub(crate) fn bench(Bench::Replication { workload }: Bench, console: &Console) -> Result<(), Failure> {
    if cfg!(debug_assertions) {
        console.note("This is a debug build, so its times mean little; build with --release.");
    }
    let report = worldmesh_harness::bench::replication(workload, |done| {
        console.status(format!("{}: {:.0}%", workload.name, done * 100.0))
    });
    console.result(&report)?;
    super::no_violations(report.violations, &report.problems)
}
