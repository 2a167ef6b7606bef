//! One run of a whole cluster and its bots, and what it used.
//!
//! CPU time is told apart by the threads' names. The gateway has a runtime of its own, so that its time is its alone.

use super::GatewayArguments;
use crate::games::{AimingBot, with_players};
use crate::process;
use cpu_time::ProcessTime;
use serde::Serialize;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use worldmesh::extension::{ANY_PORT, Failure, LoadedGame, LocalCluster, LocalOptions, Terminal};
use worldmesh_gateway::{Port, PortSecurity};
use worldmesh_model::clock::Pacing;
use worldmesh_testkit::{Bot, BotReport, Impairment, Meter, Swarm, Totals, play};

/// What the names of all the gateway's threads begin with.
pub(super) const GATEWAY_THREADS: &str = "gateway";
const BOT_THREADS: &str = "bots";
const JOIN_WITHIN: Duration = Duration::from_secs(60);
const JOINERS_DIAL_WITHIN: Duration = Duration::from_secs(1);
/// A missed snapshot is noticed when a later one comes.
const NOTICE_WITHIN: Duration = Duration::from_millis(250);
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// A thousand whole views take more of the machine than the gateway does, and push its memory out of the cache. Real
/// clients have machines of their own. It is odd, so that the bots with whole views are spread over their threads.
const FULL_VIEW_ONE_IN: usize = 9;
/// Memory is read at the start, and after each of this many parts of the run.
const PARTS: u32 = 10;

/// What was used while the clients played.
pub(super) struct Usage {
    pub(super) seconds: f64,
    pub(super) gateway_cores: f64,
    pub(super) bots_cores: f64,
    pub(super) all_cores: f64,
    pub(super) traffic: Totals,
    pub(super) resident_mib: Vec<u64>,
}

/// What came of `--joiners`.
#[derive(Serialize)]
pub(super) struct Rush {
    joiners_playing: u64,
    /// `None` if some never played.
    joiners_all_playing_s: Option<f64>,
    missed_snapshots: u64,
}

pub(super) struct Outcome {
    pub(super) tick_rate: u32,
    pub(super) bots: BotReport,
    pub(super) usage: Usage,
    pub(super) joiners: Option<(Rush, BotReport)>,
}

async fn measure(length: Duration, meter: &Meter, terminal: &Terminal) -> Usage {
    let cpu = || {
        let [gateway, bots] =
            [GATEWAY_THREADS, BOT_THREADS].map(|name| process::threads_cpu(name).unwrap_or_default());
        // A sum over threads would lose the time of one that ends.
        [gateway, bots, ProcessTime::now().as_duration()]
    };
    let began = Instant::now();
    let cpu_before = cpu();
    let traffic_before = meter.read();
    let mut resident_mib = Vec::new();
    for part in 0..=PARTS {
        sleep_until(began + length * part / PARTS).await;
        if let Some(bytes) = process::resident() {
            resident_mib.push(bytes >> 20);
        }
        terminal.status(format!("worldmesh: {} of {} s", began.elapsed().as_secs(), length.as_secs()));
    }
    let seconds = began.elapsed().as_secs_f64();
    let cpu_after = cpu();
    let traffic = meter.read() - traffic_before;
    let [gateway_cores, bots_cores, all_cores] = std::array::from_fn(|index| {
        cpu_after[index].saturating_sub(cpu_before[index]).as_secs_f64() / seconds
    });
    Usage { seconds, gateway_cores, bots_cores, all_cores, traffic, resident_mib }
}

/// Returns how long it took, unless it gave up.
async fn wait_until_joined(meter: &Meter, bots: u32, terminal: &Terminal) -> Option<Duration> {
    let began = Instant::now();
    let mut shown_at = began;
    while began.elapsed() < JOIN_WITHIN {
        let joined = meter.read().joined;
        if joined == u64::from(bots) {
            return Some(began.elapsed());
        }
        if shown_at.elapsed() > NOTICE_WITHIN {
            shown_at = Instant::now();
            terminal.status(format!("{joined} of {bots} bots have joined"));
        }
        sleep(CHECK_EVERY).await;
    }
    None
}

/// Has `joiners` all dial at once, while the bots of `first` play. Then it stops both.
async fn rush(
    joiners: Vec<Bot>,
    first: &Swarm,
    stop: &CancellationToken,
    terminal: &Terminal,
) -> (Rush, BotReport) {
    let count = joiners.len() as u32;
    let meter = Arc::new(Meter::default());
    let swarm = Swarm { stagger: JOINERS_DIAL_WITHIN / count, meter: meter.clone(), ..first.clone() };
    let watching = async {
        let _stop = stop.drop_guard_ref();
        let before = first.meter.read();
        let took = wait_until_joined(&meter, count, terminal).await;
        sleep(NOTICE_WITHIN).await;
        Rush {
            joiners_playing: meter.read().joined,
            joiners_all_playing_s: took.as_ref().map(Duration::as_secs_f64),
            missed_snapshots: (first.meter.read() - before).missed_snapshots,
        }
    };
    let (rush, joiners) = tokio::join!(biased; watching, play(joiners, swarm, stop.clone()));
    (rush, BotReport::of(&joiners))
}

/// Measures from `warm_up` after all have joined. The gateway's tasks run on `gateway_runtime`.
pub(super) async fn run(
    arguments: GatewayArguments,
    warm_up: Duration,
    gateway_runtime: &Handle,
    interrupt: &CancellationToken,
    terminal: &Terminal,
) -> Result<Outcome, Failure> {
    let GatewayArguments { workload, clients, zones, seconds, transport, threads, loss, joiners, full_views } =
        arguments;
    let game = LoadedGame {
        rules: with_players(workload, clients as usize),
        behaviour: Arc::new(|_| Box::new(AimingBot::default())),
        page: Default::default(),
    };
    let options = LocalOptions {
        api: None,
        rules: game.rules.clone(),
        page: Default::default(),
        port: gateway_runtime.spawn(Port::bind(ANY_PORT, PortSecurity::default())).await??,
        gateway_threads: threads.and_then(|threads| NonZeroUsize::new(threads.into())),
        gateway_runtime: gateway_runtime.clone(),
        listener: worldmesh_net::bind("--listen", ANY_PORT).await?,
        zones,
        zone_listen: ANY_PORT,
        data: None,
        // A gateway that shed work would look cheaper than it is.
        pacing: Pacing { sheds: false, ..Pacing::default() },
        follow_links: true,
    };
    let make_bots = |prefix, count| {
        let mut bots = game.bots(prefix, count);
        for (index, bot) in bots.iter_mut().enumerate() {
            if !full_views && index % FULL_VIEW_ONE_IN != 0 {
                bot.io().0.keep_only_controlled();
            }
        }
        bots
    };
    let bots = make_bots("bot-", clients);
    let joiners = make_bots("joiner-", joiners);
    let cluster = LocalCluster::start(options).await?;
    let ready = cluster.ready();
    let impairment = Impairment { loss, delay: Duration::ZERO };
    let swarm = Swarm { transport, impairment, ..Swarm::local(cluster.gateway) };
    let stop = CancellationToken::new();
    let measuring = async {
        let _stop = stop.drop_guard_ref();
        wait_until_joined(&swarm.meter, clients, terminal).await;
        sleep(warm_up).await;
        let usage = measure(seconds, &swarm.meter, terminal).await;
        (usage, if joiners.is_empty() { None } else { Some(rush(joiners, &swarm, &stop, terminal).await) })
    };
    let work = async {
        ready.await;
        tokio::join!(play(bots, swarm.clone(), stop.clone()), measuring)
    };
    let (finished, _status) = cluster.run(interrupt.run_until_cancelled(work)).await?;
    let (bots, (usage, joiners)) = finished.ok_or_else(|| Failure::run("interrupted"))?;
    Ok(Outcome {
        tick_rate: game.rules.catalog().settings().tick_rate,
        bots: BotReport::of(&bots),
        usage,
        joiners,
    })
}
