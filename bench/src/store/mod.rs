//! `bench store`: what a real database takes for the commits of many zones.
//!
//! The simulator plays Frontier on two zones, and their requests are recorded. Many copies of that world are then
//! replayed into one store, at the recorded pace and with a connection for each zone. No game runs meanwhile, so the
//! database alone is the limit.

mod connection;
mod copy;
mod recording;

use crate::checks::warn_of_debug_build;
use crate::process;
use crate::scratch_store::ScratchStore;
use clap::value_parser;
use connection::Connection;
use copy::WorldCopy;
use recording::{Recording, ZONES};
use serde::Serialize;
use std::thread;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use worldmesh::extension::{Failure, LoadedGame, SCRATCH_STORE, Terminal, store_location};
use worldmesh_sim::measure::StoreExchange;
use worldmesh_store::{JOURNAL_KEPT, Lease, Location, Reply, Request, StoreError};

/// The copies start evenly over this time, since zones do not commit in step.
const STAGGER: Duration = Duration::from_millis(800);
/// As often as an orchestrator renews its lease. Every other time, it also numbers events.
const LEAD_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct StoreArguments {
    /// A store that holds no world: sqlite:PATH or postgres://… [default: a temporary SQLite file]
    #[arg(long, value_name = SCRATCH_STORE, value_parser = store_location())]
    store: Option<Location>,
    /// How many zones commit, an even number
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(2..=512))]
    zones: u32,
    /// How many players each zone has
    #[arg(long, value_name = "N", default_value_t = 160, value_parser = value_parser!(u32).range(1..=500))]
    players_per_zone: u32,
    /// How many seconds are replayed first. Frontier's loot lies for 60
    #[arg(long, value_name = "S", default_value_t = 70, value_parser = value_parser!(u32).range(2..=300))]
    warm_up: u32,
    /// How many seconds are measured
    #[arg(long, value_name = "S", default_value_t = 60, value_parser = value_parser!(u32).range(1..=300))]
    seconds: u32,
    /// The id of PostgreSQL's main process on this machine, whose CPU time is measured with its children's
    #[arg(long, value_name = "PID")]
    server_pid: Option<u32>,
}

/// `docs/reference/commands.md` defines each key.
#[derive(Serialize)]
struct Report {
    zones: u32,
    players: u32,
    commits_per_s: f64,
    writes_per_s: f64,
    letters_per_s: f64,
    commit_ms_p50: Option<f64>,
    commit_ms_p99: Option<f64>,
    behind_s: f64,
    server_cores: Option<f64>,
    players_per_core: Option<f64>,
}

/// The commits of the measured time.
#[derive(Default)]
struct Tally {
    times: Vec<Duration>,
    writes: usize,
    letters: usize,
    /// The most by which a copy's last request was late.
    behind: Duration,
}

pub(crate) fn run(
    arguments: StoreArguments,
    game: &LoadedGame,
    runtime: &Runtime,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let StoreArguments { store, zones, players_per_zone, warm_up, seconds, server_pid } = arguments;
    if !zones.is_multiple_of(ZONES) {
        return Err(Failure::input(format!("--zones is {zones}, but zones are replayed in pairs")));
    }
    if let Some(pid) = server_pid.filter(|pid| process::family_cpu(*pid).is_none()) {
        return Err(Failure::input(format!("--server-pid is {pid}, but /proc has no such process")));
    }
    if let Some(location) = &store {
        ScratchStore::check(location)?;
    }
    warn_of_debug_build(terminal);
    let stop = runtime.block_on(async { worldmesh_net::stop_on_signal() })?;
    let warm_up = Duration::from_secs(warm_up.into());
    let length = warm_up + Duration::from_secs(seconds.into());
    let recording = Recording::make(game, ZONES * players_per_zone, length, |done| {
        terminal.status(format!("recording: {} of {} s", done.as_secs(), length.as_secs()));
        !stop.is_cancelled()
    });
    let recording = recording.ok_or_else(|| Failure::run("interrupted"))?;

    let rows = (0..zones / ZONES).flat_map(|index| copy::generated_rows(&recording, index));
    let scratch = ScratchStore::create(store, rows.collect())?;
    let replay = Replay { recording: &recording, warm_up, server_pid, stop, terminal };
    let measured = replay.measure(&scratch, zones / ZONES);
    let erased = scratch.erase();
    let (mut tally, server_cpu) = measured?;
    erased?;

    tally.times.sort_unstable();
    let percentile_ms = |percent: usize| {
        tally.times.get(tally.times.len() * percent / 100).map(|time| time.as_micros() as f64 / 1e3)
    };
    let players = zones * players_per_zone;
    let per_s = |count: usize| (count as f64 / f64::from(seconds)).round();
    let server_cores = server_cpu.map(|cpu| cpu.as_secs_f64() / f64::from(seconds));
    terminal.result(&Report {
        zones,
        players,
        commits_per_s: per_s(tally.times.len()),
        writes_per_s: per_s(tally.writes),
        letters_per_s: per_s(tally.letters),
        commit_ms_p50: percentile_ms(50),
        commit_ms_p99: percentile_ms(99),
        behind_s: tally.behind.as_secs_f64(),
        server_cores,
        players_per_core: server_cores
            .filter(|cores| *cores > 0.0)
            .map(|cores| (f64::from(players) / cores).round()),
    })
}

struct Replay<'a> {
    recording: &'a Recording,
    warm_up: Duration,
    server_pid: Option<u32>,
    stop: CancellationToken,
    terminal: &'a Terminal,
}

impl Replay<'_> {
    /// Gives the commits that follow the warm-up, and the CPU time that the server took for them.
    fn measure(&self, scratch: &ScratchStore, count: u32) -> Result<(Tally, Option<Duration>), Failure> {
        let mut copies = Vec::new();
        for index in 0..count {
            let connections = (0..ZONES).map(|_| Connection::open(scratch)).collect::<Result<_, _>>()?;
            copies.push(WorldCopy::new(self.recording, index, connections)?);
        }
        let mut leader = Connection::open(scratch)?;
        let exchanges = &self.recording.exchanges;
        let (first, rest) =
            exchanges.split_at(exchanges.partition_point(|exchange| exchange.at < self.warm_up));
        self.play_all("warming up", first, &mut copies, &mut leader)?;
        let server_cpu = || process::family_cpu(self.server_pid?);
        let before = server_cpu();
        let tally = self.play_all("measuring", rest, &mut copies, &mut leader)?;
        Ok((tally, server_cpu().zip(before).map(|(after, before)| after.saturating_sub(before))))
    }

    /// Plays a part of the recording in every copy, and waits for them all.
    fn play_all(
        &self,
        stage: &str,
        part: &[StoreExchange],
        copies: &mut [WorldCopy],
        leader: &mut Connection,
    ) -> Result<Tally, Failure> {
        let began = Instant::now();
        let apart = STAGGER / copies.len() as u32;
        let stop = &self.stop;
        let total = thread::scope(|scope| {
            let starts = (0..).map(|index| began + apart * index);
            let threads: Vec<_> = (copies.iter_mut().zip(starts))
                .map(|(copy, start)| {
                    scope.spawn(move || play(copy, part, start, stop).inspect_err(|_| stop.cancel()))
                })
                .collect();
            let is_playing = || {
                self.terminal.status(format!("{stage}: {} s", began.elapsed().as_secs()));
                !threads.iter().all(|thread| thread.is_finished())
            };
            lead(leader, is_playing).inspect_err(|_| stop.cancel())?;
            let mut total = Tally::default();
            for thread in threads {
                let tally = thread.join().expect("a replay does not panic")?;
                total.times.extend(tally.times);
                total.writes += tally.writes;
                total.letters += tally.letters;
                total.behind = total.behind.max(tally.behind);
            }
            Ok::<_, StoreError>(total)
        })?;
        if stop.is_cancelled() { Err(Failure::run("interrupted")) } else { Ok(total) }
    }
}

fn play(
    copy: &mut WorldCopy,
    part: &[StoreExchange],
    start: Instant,
    stop: &CancellationToken,
) -> Result<Tally, StoreError> {
    let mut tally = Tally::default();
    for exchange in part.iter().take_while(|_| !stop.is_cancelled()) {
        let due = start + (exchange.at - part[0].at);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        tally.behind = due.elapsed();
        let connection = copy.replay(exchange)?;
        if let Request::Commit(commit) = &exchange.request {
            tally.times.push(connection.took);
            tally.writes += commit.writes.len();
            tally.letters += commit.sent.len();
        }
    }
    Ok(tally)
}

/// Asks of the store what the leading orchestrator does, while the zones are busy.
fn lead(connection: &mut Connection, is_playing: impl Fn() -> bool) -> Result<(), StoreError> {
    let mut seen = Lease::default();
    while is_playing() {
        if let Reply::ClusterState(state) = connection.execute(&Request::RenewLease { holder: 1, seen })? {
            seen = state.lease;
        }
        if seen.beat.is_multiple_of(2) {
            while connection.execute(&Request::NumberEvents { kept: JOURNAL_KEPT })? == Reply::Numbered(true)
            {
            }
        }
        thread::sleep(LEAD_EVERY);
    }
    Ok(())
}
