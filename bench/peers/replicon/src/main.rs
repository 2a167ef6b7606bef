//! The workloads of `worldmesh bench replication`, on bevy_replicon. `bench/compare.py` runs both sides.
//!
//! Measured: writes with change detection, interest, and replicon's sending and acknowledgements. Not measured:
//! the workload's own movement, and the clients.

mod clients;
mod protocol;
mod report;
mod server;

use clap::Parser;
use clients::Clients;
use cpu_time::ProcessTime;
use peer_world::{Population, Workload};
use report::Totals;
use server::Server;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WARM_UP_TICKS: u32 = 60;
const VIOLATIONS_SHOWN: usize = 5;

/// Runs a replication workload on bevy_replicon and prints one line of JSON. Exits with 1 after a violation.
#[derive(Parser)]
struct Options {
    /// The world to replicate
    #[arg(long)]
    workload: Workload,
    /// How many ticks to measure, after 60 of warm-up
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u16).range(1..))]
    ticks: u16,
}

fn main() -> ExitCode {
    let Options { workload, ticks } = Options::parse();
    let mut server = Server::new(Population::new(workload));
    let mut clients = Clients::new();
    let mut totals = Totals::default();
    let mut downstream = Vec::new();
    for tick in 1..=WARM_UP_TICKS + u32::from(ticks) {
        let before = server.population().views();
        server.population_mut().step();
        let after = server.population().views();
        let changed: Vec<_> = std::iter::zip(before, after).map(|(before, after)| before != after).collect();
        let began = ProcessTime::now();
        server.tick(clients.acks_due(tick), &mut downstream);
        let took = began.elapsed();
        if tick > WARM_UP_TICKS {
            totals.ticks += 1;
            totals.cpu += took;
            totals.updates += server.interest().updates(&changed);
            totals.bytes += downstream.iter().map(|message| message.payload.len()).sum::<usize>();
        }
        clients.receive(tick, downstream.drain(..));
        clients.check(tick, server.population(), server.entities());
    }
    let violations = clients.violations();
    for violation in violations.iter().take(VIOLATIONS_SHOWN) {
        eprintln!("error: {violation}");
    }
    println!("{}", totals.report(workload, violations.len()));
    if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
