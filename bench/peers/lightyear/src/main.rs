//! The workloads of `worldmesh bench gateway`, on lightyear. `bench/end_to_end.py` runs both sides.
//!
//! This process is the server, and all of its CPU is measured: movement, interest, replication, netcode and sockets.
//! It starts itself a second time to run the clients, which reach it by UDP on loopback.

mod clients;
mod clients_process;
mod network;
mod protocol;
mod server;
mod truth;

use bevy::prelude::Result;
use clap::{Parser, value_parser};
use clients_process::ClientsProcess;
use cpu_time::ProcessTime;
use peer_world::{Population, Workload};
use protocol::{Encoding, TICK};
use serde_json::json;
use server::Server;
use std::process::ExitCode;
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const JOIN_WITHIN: Duration = Duration::from_secs(60);
const WARM_UP_TICKS: u32 = 30;

/// Runs a workload on lightyear and prints one line of JSON. Exits with 1 after a violation.
#[derive(Parser)]
struct Options {
    /// The world to play in
    #[arg(long)]
    workload: Workload,
    /// How many of its movers are clients' avatars
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u16).range(1..))]
    clients: u16,
    /// How long to measure, once all have joined
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
    /// The share of datagrams that is lost in each direction
    #[arg(long, default_value_t = 0.0)]
    loss: f64,
    #[command(flatten)]
    encoding: Encoding,
    /// Be the clients' process
    #[arg(long, hide = true)]
    play: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = if options.play { clients::play(&options) } else { serve(&options) };
    if let Err(error) = outcome {
        eprintln!("error: {}", error.to_string().trim_end());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Ticks at 30 Hz, or as fast as it can, until `is_done`. Returns the count of ticks.
fn run_until(
    server: &mut Server,
    clients: &mut ClientsProcess,
    is_measured: bool,
    is_done: impl Fn(&Server, u32) -> bool,
) -> Result<u32> {
    let began = Instant::now();
    let mut ticks = 0;
    while !is_done(server, ticks) {
        server.tick();
        clients.tick(is_measured)?;
        ticks += 1;
        std::thread::sleep((TICK * ticks).saturating_sub(began.elapsed()));
    }
    Ok(ticks)
}

fn serve(options: &Options) -> Result {
    let count = usize::from(options.clients);
    let population = Population::new(options.workload);
    if count > population.movers {
        return Err(format!("this workload has avatars for only {} clients", population.movers).into());
    }
    if !(0.0..1.0).contains(&options.loss) {
        return Err("--loss must be at least 0 and under 1".into());
    }
    let (mut server, setup) = Server::start(population, count, options.encoding)?;
    let mut clients = ClientsProcess::start(&setup)?;
    let give_up_at = Instant::now() + JOIN_WITHIN;
    run_until(&mut server, &mut clients, false, |server, _| {
        server.players() == count || Instant::now() > give_up_at
    })?;
    run_until(&mut server, &mut clients, false, |_, ticks| ticks == WARM_UP_TICKS)?;

    let inputs_before = server.inputs();
    let began = Instant::now();
    let cpu_began = ProcessTime::now();
    let length = Duration::from_secs(options.seconds.into());
    let ticks = f64::from(run_until(&mut server, &mut clients, true, |_, _| began.elapsed() >= length)?);
    let cpu_s = cpu_began.elapsed().as_secs_f64();
    let seconds = began.elapsed().as_secs_f64();

    let (bytes, sample) = clients.finish()?;
    let mut violations = sample.violations(options.loss > 0.0);
    if server.players() != count {
        violations.push(format!("only {} of {count} clients were playing at the end", server.players()));
    }
    let client_seconds = count as f64 * seconds;
    let sampled_seconds = sample.clients as f64 * seconds;
    let report = json!({
        "workload": options.workload,
        "clients": count,
        "ticks_per_s": ticks / seconds,
        "cpu_ms_per_tick": cpu_s * 1e3 / ticks,
        "server_cores": cpu_s / seconds,
        "wire_kbit_per_client": bytes.map(|bytes| bytes as f64 / 125.0 / client_seconds),
        "inputs_per_s": (server.inputs() - inputs_before) as f64 / client_seconds,
        "snapshots_per_s": sample.snapshots as f64 / sampled_seconds,
        "updates_per_s": sample.updates as f64 / sampled_seconds,
        "true_updates_per_s": sample.true_updates as f64 / sampled_seconds,
        "view_size": sample.held as f64 / sample.snapshots as f64,
        "true_view_size": sample.in_range as f64 / sample.snapshots as f64,
        "current_share": sample.current as f64 / sample.in_range as f64,
        "stale_share": sample.stale as f64 / sample.held as f64,
        "violations": violations.len(),
    });
    println!("{report}");
    if violations.is_empty() { Ok(()) } else { Err(violations.join("; ").into()) }
}
