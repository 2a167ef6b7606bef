//! `bots`: real clients that play for a while, and report.

use crate::arguments::Bots;
use crate::binary::LoadedGame;
use crate::failure::Failure;
use crate::terminal::Terminal;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use worldmesh_client::Error;
use worldmesh_replication::wire::{Close, is_name};
use worldmesh_testkit::{BotReport, Impairment, Swarm, Transport};

const STATUS_EVERY: Duration = Duration::from_millis(250);

pub(crate) async fn bots(
    loaded_game: LoadedGame,
    arguments: Bots,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let Bots { gateway, count, seconds, transport, loss, delay_ms, accounts, credentials, .. } = arguments;
    require_packets_for_loss(transport, loss)?;
    let trust = credentials.trust(&gateway[0])?;
    let stop = worldmesh_net::stop_on_signal()?;
    let mut addresses = Vec::new();
    for gateway in gateway {
        let found = worldmesh_client::resolve_all(&gateway).await;
        if found.is_empty() {
            return Err(Failure::input(format!("cannot find the host of {gateway}; check --gateway")));
        }
        addresses.extend(found);
    }
    // Two runs with the same accounts would log each other out.
    let prefix = accounts.unwrap_or_else(|| format!("bot-{:08x}-", RandomState::new().hash_one(()) as u32));
    if !is_name(&format!("{prefix}{}", count - 1)) {
        return Err(Failure::input(format!("{}; change --accounts", Close::Account)));
    }
    let impairment = Impairment { loss, delay: Duration::from_secs_f64(delay_ms / 1e3) };
    let mut bots = loaded_game.bots(&prefix, count);
    credentials.give_tokens(&mut bots, &prefix, seconds)?;
    let usual = Swarm::local(addresses[0]);
    let swarm = Swarm { gateways: addresses, trust, transport, impairment, ..usual };
    let playing = worldmesh_testkit::play(bots, swarm, stop.clone());
    let started = Instant::now();
    let show = async || {
        terminal.status(format!("{count} bots, {} of {} s", started.elapsed().as_secs(), seconds.as_secs()))
    };
    let bots = while_playing(playing, Some(seconds), &stop, show).await;
    let report = BotReport::of(&bots);
    terminal.result(&report)?;
    all_played_well(&report)?;
    let remedy = if bots.iter().any(|bot| matches!(bot.failure(), Some(Error::Mismatch(_)))) {
        "check --game, and that this is the servers' build"
    } else {
        "check --gateway and that the cluster is running, or raise --seconds"
    };
    all_joined(&report, remedy)
}

/// Fails if bots are to lose packets on a transport whose packets only the system sees.
pub fn require_packets_for_loss(transport: Transport, loss: f64) -> Result<(), Failure> {
    if transport == Transport::WebSocket && loss > 0.0 {
        return Err(Failure::input("--loss drops UDP packets, and --transport websocket is TCP; drop one"));
    }
    Ok(())
}

/// Waits for `playing`, which is told to stop after `seconds`, and calls `each` a few times a second.
pub async fn while_playing<T>(
    playing: impl Future<Output = T>,
    seconds: Option<Duration>,
    stop: &CancellationToken,
    mut each: impl AsyncFnMut(),
) -> T {
    let timer = async {
        sleep(seconds.unwrap_or(Duration::MAX)).await;
        stop.cancel();
        std::future::pending().await
    };
    let ticker = async {
        loop {
            each().await;
            sleep(STATUS_EVERY).await;
        }
    };
    tokio::select! { result = playing => result, never = timer => never, never = ticker => never }
}

/// Fails unless the bots that joined played to the end and found nothing wrong.
pub fn all_played_well(report: &BotReport) -> Result<(), Failure> {
    super::no_violations(report.violations, &report.problems)?;
    match report.stranded {
        0 => Ok(()),
        lost => Err(Failure::run(format!(
            "{lost} of {} bots were disconnected and did not resume: {}",
            report.bots,
            cause(report)
        ))),
    }
}

/// Fails, with `remedy`, unless every bot joined.
pub fn all_joined(report: &BotReport, remedy: &str) -> Result<(), Failure> {
    match report.bots - report.connected {
        0 => Ok(()),
        absent => Err(Failure::run(format!(
            "{absent} of {} bots could not join: {}; {remedy}",
            report.bots,
            cause(report)
        ))),
    }
}

fn cause(report: &BotReport) -> &str {
    report.problems.last().map_or("their logins were not done in time", String::as_str)
}
