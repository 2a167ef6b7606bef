//! `bench gateway`: a whole cluster and its bots on a workload, beside a bare QUIC server with the same traffic.
//!
//! A shared machine's speed drifts, so the bare server runs both before and after the cluster. A short rehearsal with a
//! few clients shows what traffic to give it the first time.

mod bare;
mod cluster;

use crate::checks::{require_movers, warn_of_debug_build};
use crate::process;
use crate::workload::Workload;
use bare::{BareRun, BareUsage, Flow};
use clap::value_parser;
use cluster::{GATEWAY_THREADS, Outcome, Rush};
use serde::Serialize;
use std::time::Duration;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;
use worldmesh::extension::{
    Failure, MAX_LOCAL_ZONES, Terminal, all_joined, all_played_well, number, require_packets_for_loss,
    seconds, transport,
};
use worldmesh_testkit::{BotReport, Transport};

const WARM_UP: Duration = Duration::from_secs(3);
/// Of each of the two.
const LONGEST_BARE_RUN: Duration = Duration::from_secs(10);
const REHEARSAL_CLIENTS: u32 = 20;
/// Its warm-up is as long.
const REHEARSAL: Duration = Duration::from_millis(750);

#[derive(Clone, Copy, clap::Args)]
pub struct GatewayArguments {
    /// The world to play in
    #[arg(long, value_name = "W", default_value = "field", value_parser = Workload::parser())]
    workload: Workload,
    /// How many of its movers are bots' avatars
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = value_parser!(u32).range(1..=10_000))]
    clients: u32,
    /// How many zones share the world
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_LOCAL_ZONES as i64))]
    zones: u32,
    /// How long to measure, once all have joined
    #[arg(long, value_name = "S", default_value = "20", value_parser = seconds)]
    seconds: Duration,
    /// How the bots connect
    #[arg(long, value_name = "T", default_value = "quic", value_parser = transport())]
    transport: Transport,
    /// How many of the gateway's threads serve clients [default: one for each core, and at most 16]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=worldmesh_gateway::MAX_THREADS as i64))]
    threads: Option<u8>,
    /// The share of packets to drop, in each direction
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = number(0.0..=0.5))]
    loss: f64,
    /// How many more bots dial within one second, after the measurement
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(0..=10_000))]
    joiners: u32,
    /// Have every bot keep and check its whole view, and not only every ninth
    #[arg(long)]
    full_views: bool,
}

/// `docs/reference/commands.md` defines each key. Pairs are downstream, then upstream.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    bots: BotReport,
    datagrams_per_s: [u64; 2],
    datagram_bytes: [usize; 2],
    wire_kbit_per_client: [f64; 2],
    bare_datagrams_per_s: [u64; 2],
    us_per_client_tick: f64,
    bare_us_per_client_tick: f64,
    bare_us_before_and_after: [f64; 2],
    times_bare: f64,
    clients_per_core: f64,
    server_cores: f64,
    bots_cores: f64,
    all_cores: f64,
    resident_mib: Vec<u64>,
    #[serde(flatten)]
    rush: Option<Rush>,
}

/// The mean of what was sent to the bots, and of what they sent.
fn flows(Outcome { tick_rate, bots, usage, .. }: &Outcome, loss: f64) -> [Flow; 2] {
    let client_ticks = bots.bots as f64 * usage.seconds * f64::from(*tick_rate);
    let [down, up] = std::array::from_fn(|direction| {
        let datagrams = usage.traffic.datagrams[direction];
        let bytes = usage.traffic.datagram_bytes[direction] / datagrams.max(1);
        Flow { datagrams_per_tick: datagrams as f64 / client_ticks, bytes: bytes as usize }
    });
    [Flow { datagrams_per_tick: down.datagrams_per_tick / (1.0 - loss), ..down }, up]
}

/// Gives each of its clients the traffic that a bot had in `like`.
async fn measure_bare(
    arguments: GatewayArguments,
    like: &Outcome,
    interrupt: &CancellationToken,
    terminal: &Terminal,
) -> Result<BareUsage, Failure> {
    let run = BareRun {
        clients: arguments.clients as usize,
        tick_rate: like.tick_rate,
        flows: flows(like, arguments.loss),
        length: (arguments.seconds / 2).min(LONGEST_BARE_RUN),
    };
    terminal.status("bare QUIC".to_owned());
    let stop = interrupt.clone();
    let usage = tokio::task::spawn_blocking(move || run.measure(&stop)).await?;
    if interrupt.is_cancelled() {
        return Err(Failure::run("interrupted"));
    }
    usage.map_err(|error| Failure::run(format!("the bare server failed: {error}")))
}

pub(crate) async fn run(arguments: GatewayArguments, terminal: &Terminal) -> Result<(), Failure> {
    require_movers(arguments.workload, arguments.clients as usize)?;
    require_packets_for_loss(arguments.transport, arguments.loss)?;
    if process::threads_cpu(GATEWAY_THREADS).is_none() {
        return Err(Failure::input("this benchmark reads its threads' times from /proc, so it needs Linux"));
    }
    warn_of_debug_build(terminal);
    let runtime = Builder::new_multi_thread().thread_name(GATEWAY_THREADS).enable_all().build()?;
    let outcome = compare(arguments, runtime.handle(), terminal).await;
    runtime.shutdown_background();
    outcome
}

async fn compare(
    arguments: GatewayArguments,
    gateway_runtime: &Handle,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let interrupt = worldmesh_net::stop_on_signal()?;
    let few = GatewayArguments {
        clients: arguments.clients.min(REHEARSAL_CLIENTS),
        seconds: REHEARSAL,
        joiners: 0,
        ..arguments
    };
    let rehearsal = cluster::run(few, REHEARSAL, gateway_runtime, &interrupt, terminal).await?;
    let before = measure_bare(arguments, &rehearsal, &interrupt, terminal).await?;
    let outcome = cluster::run(arguments, WARM_UP, gateway_runtime, &interrupt, terminal).await?;
    let after = measure_bare(arguments, &outcome, &interrupt, terminal).await?;

    let flows = flows(&outcome, arguments.loss);
    let Outcome { tick_rate, bots, usage, joiners } = outcome;
    let (rush, joiners) = joiners.unzip();
    let clients = f64::from(arguments.clients);
    let client_ticks_per_s = clients * f64::from(tick_rate);
    let us_per_client_tick = usage.gateway_cores * 1e6 / client_ticks_per_s;
    let bare_us_per_client_tick = before.us_per_client_tick.midpoint(after.us_per_client_tick);
    let report = Report {
        bots,
        datagrams_per_s: flows.map(|flow| (flow.datagrams_per_tick * client_ticks_per_s).round() as u64),
        datagram_bytes: flows.map(|flow| flow.bytes),
        wire_kbit_per_client: usage
            .traffic
            .wire_bytes
            .map(|bytes| bytes as f64 / 125.0 / usage.seconds / clients),
        bare_datagrams_per_s: std::array::from_fn(|direction| {
            before.datagrams_per_s[direction].midpoint(after.datagrams_per_s[direction]).round() as u64
        }),
        us_per_client_tick,
        bare_us_per_client_tick,
        bare_us_before_and_after: [before.us_per_client_tick, after.us_per_client_tick],
        times_bare: us_per_client_tick / bare_us_per_client_tick,
        clients_per_core: clients / usage.gateway_cores,
        server_cores: usage.all_cores - usage.bots_cores,
        bots_cores: usage.bots_cores,
        all_cores: usage.all_cores,
        resident_mib: usage.resident_mib,
        rush,
    };
    terminal.result(&report)?;
    all_played_well(&report.bots)?;
    all_joined(&report.bots, "lower --clients")?;
    if let Some(joiners) = joiners {
        all_played_well(&joiners)?;
        all_joined(&joiners, "lower --joiners")?;
    }
    Ok(())
}
