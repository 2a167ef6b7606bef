//! `bench gateway`: a whole cluster and its bots on a workload, and then a bare QUIC server with the same traffic.
//!
//! The gateway has a runtime of its own, as it has in a process of its own, so its threads tell its CPU time. So
//! do the clients, whose work would otherwise hold up the zones' links.

mod bare;

use crate::arguments::BenchGateway;
use crate::commands::{enough_movers, warn_of_debug_build};
use crate::games::{Aimer, played};
use crate::process;
use bare::{Bare, Flow};
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use worldmesh::extension::Failure;
use worldmesh::extension::LoadedGame;
use worldmesh::extension::Terminal;
use worldmesh::extension::{ANY_PORT, LocalCluster, LocalOptions};
use worldmesh::extension::{all_joined, all_played_well};
use worldmesh_gateway::{Port, PortSecurity};
use worldmesh_model::clock::Pacing;
use worldmesh_testkit::{Bot, BotReport, Swarm};

/// The name of the gateway's own thread, which those of its runtime get too.
const THREADS: &str = "gateway";
const JOIN_WITHIN: Duration = Duration::from_secs(60);
const WARM_UP: Duration = Duration::from_secs(3);
const LONGEST_BARE_RUN: Duration = Duration::from_secs(20);
/// Memory is read at the start, and after each of this many parts of the run.
const PARTS: u32 = 10;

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

async fn measure(what: &str, length: Duration, console: &Terminal) -> Usage {
    let cpu = || [THREADS, ""].map(|prefix| process::threads_cpu(prefix).unwrap_or_default());
    let (began, before, mut resident_mib) = (Instant::now(), cpu(), Vec::new());
    for part in 0..=PARTS {
        sleep_until(began + length * part / PARTS).await;
        resident_mib.extend(process::resident().map(|bytes| bytes >> 20));
        console.status(format!("{what}: {} of {} s", began.elapsed().as_secs(), length.as_secs()));
    }
    let (after, took) = (cpu(), began.elapsed());
    let [server_cores, all_cores] =
        [0, 1].map(|at| after[at].saturating_sub(before[at]).div_duration_f64(took));
    Usage { server_cores, all_cores, resident_mib }
}

async fn wait_for_clients(admin: &Channel, clients: u32, console: &Terminal) {
    let give_up_at = Instant::now() + JOIN_WITHIN;
    while Instant::now() < give_up_at {
        let joined =
            worldmesh::extension::fetch_status(admin.clone()).await.map_or(0, |status| status.clients);
        if joined >= clients {
            return;
        }
        console.status(format!("{joined} of {clients} bots have joined"));
        sleep(Duration::from_millis(250)).await;
    }
}

/// The mean of what the bots received, and of what they sent.
fn flows(bots: &[Bot], snapshots_per_s: f64) -> [Flow; 2] {
    let traffic = || bots.iter().map(|bot| bot.client().traffic());
    let ticks = traffic().map(|traffic| traffic.ticks).sum::<u64>().max(1);
    let down = traffic().fold((0, 0), |sum, traffic| (sum.0 + traffic.packets, sum.1 + traffic.bytes));
    let up =
        traffic().fold((0, 0), |sum, traffic| (sum.0 + traffic.sent_packets, sum.1 + traffic.sent_bytes));
    [down, up].map(|(packets, bytes)| Flow {
        datagrams_per_s: (packets as f64 / ticks as f64 * snapshots_per_s).max(1.0),
        bytes: (bytes / packets.max(1)) as usize,
    })
}

pub(crate) async fn gateway(arguments: BenchGateway, console: &Terminal) -> Result<(), Failure> {
    enough_movers(arguments.workload, arguments.clients as usize)?;
    if process::threads_cpu(THREADS).is_none() {
        return Err(Failure::input("this benchmark reads its threads' times from /proc, so it needs Linux"));
    }
    warn_of_debug_build(console);
    let runtime = |name| Builder::new_multi_thread().thread_name(name).enable_all().build();
    let (server, players) = (runtime(THREADS)?, runtime("bots")?);
    let outcome = run(arguments, [server.handle(), players.handle()], console).await;
    [server, players].into_iter().for_each(Runtime::shutdown_background);
    outcome
}

async fn run(
    BenchGateway { workload, clients, zones, seconds }: BenchGateway,
    [server, players]: [&Handle; 2],
    console: &Terminal,
) -> Result<(), Failure> {
    let title = LoadedGame {
        rules: played(workload, clients as usize),
        behaviour: Arc::new(|_| Box::new(Aimer::default())),
        page: Default::default(),
    };
    let plan = LocalOptions {
        api: None,
        rules: title.rules.clone(),
        page: Default::default(),
        port: server.spawn(Port::bind(ANY_PORT, PortSecurity::default())).await??,
        gateway_runtime: server.clone(),
        listener: TcpListener::bind(ANY_PORT).await?,
        zones,
        zone_listen: ANY_PORT,
        data: None,
        // A gateway that shed work would look cheaper than it is.
        pacing: Pacing { sheds: false, ..Pacing::default() },
        follow_links: true,
    };
    let cluster = LocalCluster::start(plan).await?;
    let (ready, admin, address) = (cluster.ready(), cluster.admin.clone(), cluster.gateway);
    let (interrupt, stop) = (worldmesh_net::stop_on_signal()?, CancellationToken::new());
    let interrupted = || Failure::run("interrupted");
    let work = async {
        ready.await;
        let playing =
            worldmesh_testkit::play(title.bots("bot-", clients), Swarm::local(address), stop.clone());
        let measuring = async {
            let _stop = stop.drop_guard_ref();
            wait_for_clients(&admin, clients, console).await;
            sleep(WARM_UP).await;
            measure("worldmesh", seconds, console).await
        };
        tokio::join!(players.spawn(playing), measuring)
    };
    let (bots, usage) = cluster.run(interrupt.run_until_cancelled(work)).await?.0.ok_or_else(interrupted)?;
    let players = bots?;
    let bots = BotReport::of(&players);
    let [down, up] = flows(&players, bots.snapshots_per_s);

    let floor = async {
        let bare = Bare::start(server, clients as usize, down, up).await;
        let bare = bare.map_err(|error| Failure::run(format!("the bare server failed: {error}")))?;
        sleep(WARM_UP).await;
        let (before, length) = (bare.delivered(), seconds.min(LONGEST_BARE_RUN));
        let usage = measure("bare quinn", length, console).await;
        let per_s = |at: usize| (bare.delivered()[at] - before[at]) as f64 / length.as_secs_f64();
        Ok::<_, Failure>((usage.server_cores, [0, 1].map(|at| per_s(at).round() as u64)))
    };
    let (bare_cores, bare_datagrams_per_s) =
        interrupt.run_until_cancelled(floor).await.ok_or_else(interrupted)??;
    let (clients, tick_rate) = (f64::from(clients), f64::from(title.rules.catalog().settings().tick_rate));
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
    console.result(&report)?;
    all_played_well(&report.bots)?;
    all_joined(&report.bots, "lower --clients")
}
