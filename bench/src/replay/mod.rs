//! `replay`: a recording through a cluster to one client, over real sockets or in virtual time.

mod game;
mod spectator;

use crate::recording::{Recording, UpAxis};
use clap::value_parser;
use serde::Serialize;
use spectator::Spectator;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use worldmesh::extension::{
    ANY_PORT, Failure, LocalCluster, LocalOptions, MAX_LOCAL_ZONES, Terminal, all_played_well, no_violations,
    number, while_playing,
};
use worldmesh::game::Rules;
use worldmesh_model::Settings;
use worldmesh_model::clock::Pacing;
use worldmesh_proto::control::v1::StatusResponse;
use worldmesh_sim::{ClientLink, Cluster, Options};
use worldmesh_testkit::{Bot, BotReport, Impairment, Swarm};

const ACCOUNT: &str = "audience";
const ONE_WAY_DELAY: Duration = Duration::from_millis(50);
/// No throttling: a server waits for a late zone and makes up every tick, where a game would skip ahead.
const NEVER_SKIP: Pacing = Pacing { wait_ticks: 60.0, catch_up_ticks: 90, sheds: false };
/// How much longer than the recording a run may take: to start, to log in, and for the last leaves.
const SLACK: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct ReplayArguments {
    /// CSV with the columns t, id, x, y and z; it may be gzipped
    file: PathBuf,
    /// The column that holds height [default: y]
    #[arg(long, value_name = "AXIS", ignore_case = true)]
    up: Option<UpAxis>,
    /// How many zone servers
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=MAX_LOCAL_ZONES as i64))]
    zones: u32,
    /// The side of a cell, in metres
    #[arg(long, value_name = "M", default_value_t = 64.0, value_parser = number(1.0..=100_000.0))]
    cell_size: f64,
    /// Play K copies side by side
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    tile: u32,
    /// The share of packets to drop, in each direction
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = number(0.0..=1.0))]
    loss: f64,
    /// Run in virtual time
    #[arg(long)]
    fast: bool,
}

/// `docs/reference/commands.md` defines each key.
#[derive(Serialize)]
struct Report {
    entities: u64,
    handoffs: u64,
    cell_moves: u64,
    lost: u64,
    held: f64,
    duplicated: u64,
    max_error_m: f64,
    bits_per_update: f64,
    violations: u64,
}

/// One run of a recording.
struct Replay<'a> {
    rules: Arc<Rules>,
    spectator: Spectator,
    zones: u32,
    loss: f64,
    time_limit: Duration,
    ticks: u64,
    terminal: &'a Terminal,
}

struct Outcome {
    client: BotReport,
    /// The bytes of snapshot records that the client received.
    record_bytes: u64,
    /// The cluster's status at the end.
    status: StatusResponse,
}

impl Replay<'_> {
    /// Shows the progress, and returns whether the recording is over.
    fn progress(&self) -> bool {
        let score = self.spectator.score();
        self.terminal
            .status(format!("tick {} of {}, {} entities seen", score.ticks, self.ticks, score.entities));
        score.finished
    }

    fn in_virtual_time(&self) -> Result<Outcome, Failure> {
        let clients = ClientLink { delay: ONE_WAY_DELAY..ONE_WAY_DELAY, loss: self.loss, duplication: 0.0 };
        let mut cluster = Cluster::new(
            self.rules.clone(),
            Options { clients, pacing: NEVER_SKIP, check: false, ..Options::default() },
        );
        cluster.add_zones(self.zones as usize);
        cluster.run_until(SLACK, |cluster| cluster.ready_zones().len() == self.zones as usize);
        let bot = cluster.add_bot(ACCOUNT, self.spectator.clone());
        cluster.run_until(self.time_limit, |cluster| self.progress() || cluster.failure(bot).is_some());
        let violations = cluster.violations();
        no_violations(violations.count, &violations.examples)?;
        Ok(Outcome {
            client: cluster.bot_report(),
            record_bytes: cluster.client(bot).traffic().record_bytes,
            status: cluster.status(),
        })
    }

    async fn in_real_time(&self) -> Result<Outcome, Failure> {
        let stop = worldmesh_net::stop_on_signal()?;
        let bot = Bot::new(self.rules.catalog().schema().clone(), ACCOUNT, Box::new(self.spectator.clone()))?;
        let options = LocalOptions {
            api: None,
            gateway_threads: None,
            gateway_runtime: tokio::runtime::Handle::current(),
            rules: self.rules.clone(),
            page: Default::default(),
            port: worldmesh_gateway::Port::bind(ANY_PORT, Default::default()).await?,
            listener: worldmesh_net::bind("--listen", ANY_PORT).await?,
            zones: self.zones,
            zone_listen: worldmesh::extension::ANY_PORT,
            data: None,
            pacing: NEVER_SKIP,
            follow_links: false,
        };
        let cluster = LocalCluster::start(options).await?;
        let ready = cluster.ready();
        let gateway = cluster.gateway;
        let work = async {
            stop.run_until_cancelled(ready).await;
            let playing = worldmesh_testkit::play(
                vec![bot],
                Swarm {
                    impairment: Impairment { loss: self.loss, delay: ONE_WAY_DELAY },
                    ..Swarm::local(gateway)
                },
                stop.clone(),
            );
            let watch = async || {
                if self.progress() {
                    stop.cancel();
                }
            };
            while_playing(playing, Some(self.time_limit), &stop, watch).await
        };
        let (bots, status) = cluster.run(work).await?;
        Ok(Outcome {
            client: BotReport::of(&bots),
            record_bytes: bots[0].client().traffic().record_bytes,
            status,
        })
    }
}

pub(crate) fn run(arguments: ReplayArguments, runtime: &Runtime, terminal: &Terminal) -> Result<(), Failure> {
    let ReplayArguments { file, up, zones, cell_size, tile, loss, fast } = arguments;
    terminal.status("reading the recording".to_owned());
    let recording =
        Recording::read(&file, Settings::default().tick_rate, up).and_then(|recording| recording.tiled(tile));
    let recording = Arc::new(recording.map_err(Failure::input)?);
    let rules = Rules::new(|game| game::build(game, &recording, cell_size)).map_err(Failure::input)?;
    let spectator = Spectator::new(&recording, rules.catalog().settings());
    let ticks = recording.ticks();
    let time_limit = Duration::from_secs(ticks) / recording.tick_rate() + SLACK;
    let replay = Replay { rules, spectator, zones, loss, time_limit, ticks, terminal };
    let Outcome { client, record_bytes, status } =
        if fast { replay.in_virtual_time() } else { runtime.block_on(replay.in_real_time()) }?;
    all_played_well(&client)?;

    let score = replay.spectator.score();
    if !score.finished {
        let remedy = if loss > 0.0 { "; unless it was interrupted, lower --loss" } else { "" };
        let cause = client.problems.last().map(|problem| format!(": {problem}")).unwrap_or_default();
        return Err(Failure::run(format!(
            "the replay stopped at tick {} of {ticks}{cause}{remedy}",
            score.ticks
        )));
    }
    // Under loss a client skips samples by design, so only an entity that it never saw is lost.
    let lost = if loss > 0.0 {
        u64::from(recording.tracks()) - score.entities
    } else {
        recording.entity_ticks() - score.held
    };
    // It must still be kept up to date. A sample needs one datagram each way, and half of that rate is the margin.
    let held = score.held as f64 / recording.entity_ticks() as f64;
    let stale = loss > 0.0 && held < (1.0 - loss).powi(2) / 2.0;
    let violations = lost + score.duplicated + score.ghosts + u64::from(stale);
    terminal.result(&Report {
        entities: score.entities,
        handoffs: status.handoffs,
        cell_moves: status.cell_moves,
        lost,
        held,
        duplicated: score.duplicated,
        max_error_m: score.max_error_m,
        bits_per_update: record_bytes as f64 * 8.0 / recording.entity_ticks() as f64,
        violations,
    })?;
    no_violations(
        violations,
        &[format!("{lost} lost, {} duplicated, {} ghosts, {held:.2} held", score.duplicated, score.ghosts)],
    )
}
