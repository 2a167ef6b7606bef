//! `bench replication`: from a tick's new values to the clients' datagrams, through the code that
//! zones and gateways run.
//!
//! Measured: checking and packing what was written, the feed, the merge, interest, priority, encoding and
//! acknowledgements. Not measured: the workload's own movement, sockets, and the clients.

mod clients;
mod servers;

use crate::checks::{require_movers, warn_of_debug_build};
use crate::process;
use crate::workload::{Population, Workload};
use clap::value_parser;
use clients::Clients;
use cpu_time::ProcessTime;
use serde::Serialize;
use servers::Servers;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};
use worldmesh::extension::{Failure, Terminal, no_violations};
use worldmesh_model::{Catalog, Tick};
use worldmesh_testkit::Violations;

const WARM_UP_TICKS: u64 = 60;
const MEASURED_TICKS: u64 = 300;
const LOSSY_KBIT_PER_S: u32 = 128;

#[derive(clap::Args)]
pub struct ReplicationArguments {
    /// The world to replicate
    #[arg(long, value_name = "W", value_parser = Workload::parser())]
    workload: Workload,
    /// How many of its movers have a client
    #[arg(long, value_name = "N", default_value = "500")]
    clients: NonZeroUsize,
    /// Lose 5% of datagrams, take 30 to 200 ms for a round trip, and allow each client 128 kbit/s
    #[arg(long)]
    lossy: bool,
    /// The most threads that build snapshots
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=256))]
    threads: u16,
}

/// What the benchmark measured. `docs/reference/commands.md` defines each key.
#[derive(Serialize)]
struct Report {
    workload: &'static str,
    cpu_ms_per_tick: f64,
    elapsed_ms_per_tick: f64,
    ns_per_update: f64,
    bytes_per_update: f64,
    kbit_per_client: f64,
    updates_per_tick: f64,
    visible_per_client: f64,
    shared_encodings: f64,
    peak_mib: Option<f64>,
    violations: u64,
    /// The first few violations.
    #[serde(skip)]
    problems: Vec<String>,
}

pub(crate) fn run(arguments: ReplicationArguments, terminal: &Terminal) -> Result<(), Failure> {
    let workload = arguments.workload;
    require_movers(workload, arguments.clients.get())?;
    warn_of_debug_build(terminal);
    let report =
        measure(arguments, |done| terminal.status(format!("{}: {:.0}%", workload.name, done * 100.0)));
    terminal.result(&report)?;
    no_violations(report.violations, &report.problems)
}

/// `progress` is told the share of the ticks that is done.
fn measure(arguments: ReplicationArguments, mut progress: impl FnMut(f64)) -> Report {
    let ReplicationArguments { workload, clients, lossy, threads } = arguments;
    let client_count = clients.get();
    let threads = NonZeroUsize::new(threads.into()).expect("the flag is at least 1");
    let mut schema = Workload::schema();
    schema.settings.client_kbit_per_s = if lossy { LOSSY_KBIT_PER_S } else { 0 };
    let catalog = Arc::new(Catalog::new(schema).expect("the workload's schema is valid"));
    let mut population = Population::new(workload);
    let mut servers = Servers::new(&catalog, &population, client_count, threads);
    let mut clients = Clients::new(&catalog, client_count, lossy);
    let mut violations = Violations::default();
    let mut before = servers.stats();
    let mut cpu = Duration::ZERO;
    let mut elapsed = Duration::ZERO;
    let mut visible = 0.0;
    for tick in (1..=WARM_UP_TICKS + MEASURED_TICKS).map(Tick) {
        population.step();
        let cpu_began = ProcessTime::now();
        let began = Instant::now();
        servers.tick(tick, &population, &mut clients);
        let tick_cpu = cpu_began.elapsed();
        let tick_elapsed = began.elapsed();
        clients.receive(tick, &mut violations);
        if tick.0 > WARM_UP_TICKS {
            cpu += tick_cpu;
            elapsed += tick_elapsed;
            visible += clients.check(tick, &population, &mut violations);
        } else {
            before = servers.stats();
        }
        progress(tick.0 as f64 / (WARM_UP_TICKS + MEASURED_TICKS) as f64);
    }
    let after = servers.stats();
    let ticks = MEASURED_TICKS as f64;
    let updates = (after.updates - before.updates) as f64;
    let bytes = (after.bytes - before.bytes) as f64;
    Report {
        workload: workload.name,
        cpu_ms_per_tick: cpu.as_secs_f64() * 1e3 / ticks,
        elapsed_ms_per_tick: elapsed.as_secs_f64() * 1e3 / ticks,
        ns_per_update: cpu.as_secs_f64() * 1e9 / updates,
        bytes_per_update: bytes / updates,
        kbit_per_client: bytes
            / 125.0
            / client_count as f64
            / (ticks / f64::from(catalog.settings().tick_rate)),
        updates_per_tick: updates / ticks,
        visible_per_client: visible / ticks,
        shared_encodings: 1.0 - (after.encodings - before.encodings) as f64 / updates,
        peak_mib: process::peak().map(|bytes| bytes as f64 / f64::from(1 << 20)),
        violations: violations.count,
        problems: violations.examples,
    }
}
