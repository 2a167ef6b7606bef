//! `bench gateway`: a whole cluster and its bots on a workload, and then a bare QUIC server with the same traffic.
//!
//! The gateway has a runtime of its own, so that its threads' CPU time is its alone. The bots have one too, or
//! their work would hold up the zones' links.

mod bare;

use crate::checks::{require_movers, warn_of_debug_build};
use crate::games::{AimingBot, with_players};
use crate::process;
use crate::workload::Workload;
use bare::{BareServer, Flow};
use clap::value_parser;
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use worldmesh::extension::{
    ANY_PORT, Failure, LoadedGame, LocalCluster, LocalOptions, MAX_LOCAL_ZONES, Terminal, all_joined,
    all_played_well, fetch_status, seconds,
};
use worldmesh_gateway::{Port, PortSecurity};
use worldmesh_model::clock::Pacing;
use worldmesh_testkit::{Bot, BotReport, Swarm};

/// The name of the gateway's own thread, which those of its runtime get too.
const GATEWAY_THREADS: &str = "gateway";
const JOIN_WITHIN: Duration = Duration::from_secs(60);
const WARM_UP: Duration = Duration::from_secs(3);
const LONGEST_BARE_RUN: Duration = Duration::from_secs(20);
/// Memory is read at the start, and after each of this many parts of the run.
const PARTS: u32 = 10;

#[derive(clap::Args)]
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
}

/// `docs/reference/commands.md` defines each key. Pairs are downstream, then upstream.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    bots: BotReport,
    datagrams_per_s: [u64; 2],
    datagram_bytes: [usize; 2],
    bare_datagrams_per_s: [u64; 2],
    us_per_client_tick: f64,
    bare_us_per_client_tick: f64,
    times_bare: f64,
    clients_per_core: f64,
    all_cores: f64,
    resident_mib: Vec<u64>,
}

/// What was used while the clients played.
struct Usage {
    server_cores: f64,
    all_cores: f64,
    resident_mib: Vec<u64>,
}

async fn measure(what: &str, length: Duration, terminal: &Terminal) -> Usage {
    let cpu = |prefix| process::threads_cpu(prefix).unwrap_or_default();
    let began = Instant::now();
    let server_before = cpu(GATEWAY_THREADS);
    let all_before = cpu("");
    let mut resident_mib = Vec::new();
    for part in 0..=PARTS {
        sleep_until(began + length * part / PARTS).await;
        if let Some(bytes) = process::resident() {
            resident_mib.push(bytes >> 20);
        }
        terminal.status(format!("{what}: {} of {} s", began.elapsed().as_secs(), length.as_secs()));
    }
    let server = cpu(GATEWAY_THREADS).saturating_sub(server_before);
    let all = cpu("").saturating_sub(all_before);
    let took = began.elapsed();
    Usage { server_cores: server.div_duration_f64(took), all_cores: all.div_duration_f64(took), resident_mib }
}

/// The cores that the bare server uses, and the datagrams that are delivered each second in each direction.
async fn measure_bare(bare: &BareServer, length: Duration, terminal: &Terminal) -> (f64, [u64; 2]) {
    sleep(WARM_UP).await;
    let [down_before, up_before] = bare.delivered();
    let usage = measure("bare quinn", length, terminal).await;
    let [down, up] = bare.delivered();
    let per_s = |count: u64| (count as f64 / length.as_secs_f64()).round() as u64;
    (usage.server_cores, [per_s(down - down_before), per_s(up - up_before)])
}

async fn wait_for_clients(admin: &Channel, clients: u32, terminal: &Terminal) {
    let give_up_at = Instant::now() + JOIN_WITHIN;
    while Instant::now() < give_up_at {
        let joined = fetch_status(admin.clone()).await.map_or(0, |status| status.clients);
        if joined >= clients {
            return;
        }
        terminal.status(format!("{joined} of {clients} bots have joined"));
        sleep(Duration::from_millis(250)).await;
    }
}

/// The mean of what the bots received, and of what they sent.
fn flows(bots: &[Bot], snapshots_per_s: f64) -> (Flow, Flow) {
    let traffic = || bots.iter().map(|bot| bot.client().traffic());
    let ticks = traffic().map(|traffic| traffic.ticks).sum::<u64>().max(1);
    let flow = |packets: u64, bytes: u64| Flow {
        datagrams_per_s: (packets as f64 / ticks as f64 * snapshots_per_s).max(1.0),
        bytes: (bytes / packets.max(1)) as usize,
    };
    let down = flow(traffic().map(|it| it.packets).sum(), traffic().map(|it| it.bytes).sum());
    let up = flow(traffic().map(|it| it.sent_packets).sum(), traffic().map(|it| it.sent_bytes).sum());
    (down, up)
}

pub(crate) async fn run(arguments: GatewayArguments, terminal: &Terminal) -> Result<(), Failure> {
    require_movers(arguments.workload, arguments.clients as usize)?;
    if process::threads_cpu(GATEWAY_THREADS).is_none() {
        return Err(Failure::input("this benchmark reads its threads' times from /proc, so it needs Linux"));
    }
    warn_of_debug_build(terminal);
    let runtime = |name| Builder::new_multi_thread().thread_name(name).enable_all().build();
    let server = runtime(GATEWAY_THREADS)?;
    let bots = runtime("bots")?;
    let outcome = compare(arguments, server.handle(), bots.handle(), terminal).await;
    server.shutdown_background();
    bots.shutdown_background();
    outcome
}

/// Measures the gateway and then the bare server, each on the runtime `server`.
async fn compare(
    arguments: GatewayArguments,
    server: &Handle,
    bot_runtime: &Handle,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let GatewayArguments { workload, clients, zones, seconds } = arguments;
    let game = LoadedGame {
        rules: with_players(workload, clients as usize),
        behaviour: Arc::new(|_| Box::new(AimingBot::default())),
        page: Default::default(),
    };
    let options = LocalOptions {
        api: None,
        rules: game.rules.clone(),
        page: Default::default(),
        port: server.spawn(Port::bind(ANY_PORT, PortSecurity::default())).await??,
        gateway_threads: None,
        gateway_runtime: server.clone(),
        listener: worldmesh_net::bind("--listen", ANY_PORT).await?,
        zones,
        zone_listen: ANY_PORT,
        data: None,
        // A gateway that shed work would look cheaper than it is.
        pacing: Pacing { sheds: false, ..Pacing::default() },
        follow_links: true,
    };
    let cluster = LocalCluster::start(options).await?;
    let ready = cluster.ready();
    let admin = cluster.admin.clone();
    let address = cluster.gateway;
    let interrupt = worldmesh_net::stop_on_signal()?;
    let stop = CancellationToken::new();
    let interrupted = || Failure::run("interrupted");
    let work = async {
        ready.await;
        let playing =
            worldmesh_testkit::play(game.bots("bot-", clients), Swarm::local(address), stop.clone());
        let measuring = async {
            let _stop = stop.drop_guard_ref();
            wait_for_clients(&admin, clients, terminal).await;
            sleep(WARM_UP).await;
            measure("worldmesh", seconds, terminal).await
        };
        tokio::join!(bot_runtime.spawn(playing), measuring)
    };
    let (finished, _status) = cluster.run(interrupt.run_until_cancelled(work)).await?;
    let (players, usage) = finished.ok_or_else(interrupted)?;
    let players = players?;
    let bots = BotReport::of(&players);
    let (down, up) = flows(&players, bots.snapshots_per_s);

    let baseline = async {
        let bare = BareServer::start(server, clients as usize, down, up).await;
        let bare = bare.map_err(|error| Failure::run(format!("the bare server failed: {error}")))?;
        Ok::<_, Failure>(measure_bare(&bare, seconds.min(LONGEST_BARE_RUN), terminal).await)
    };
    let (bare_cores, bare_datagrams_per_s) =
        interrupt.run_until_cancelled(baseline).await.ok_or_else(interrupted)??;
    let clients = f64::from(clients);
    let tick_rate = f64::from(game.rules.catalog().settings().tick_rate);
    let report = Report {
        bots,
        datagrams_per_s: [down, up].map(|flow| (flow.datagrams_per_s * clients).round() as u64),
        datagram_bytes: [down.bytes, up.bytes],
        bare_datagrams_per_s,
        us_per_client_tick: usage.server_cores * 1e6 / clients / tick_rate,
        bare_us_per_client_tick: bare_cores * 1e6 / clients / tick_rate,
        times_bare: usage.server_cores / bare_cores,
        clients_per_core: clients / usage.server_cores,
        all_cores: usage.all_cores,
        resident_mib: usage.resident_mib,
    };
    terminal.result(&report)?;
    all_played_well(&report.bots)?;
    all_joined(&report.bots, "lower --clients")
}
