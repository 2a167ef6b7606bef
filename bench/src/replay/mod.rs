//! `replay`: a recording through a cluster to one client, over real sockets or in virtual time.

mod audience;
mod game;

use crate::Recording;
use crate::arguments::Replay;
use audience::Audience;
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use worldmesh::extension::Failure;
use worldmesh::extension::Terminal;
use worldmesh::extension::no_violations;
use worldmesh::extension::{LocalCluster, LocalOptions};
use worldmesh::extension::{all_played_well, while_playing};
use worldmesh::game::Rules;
use worldmesh_model::Settings;
use worldmesh_model::clock::Pacing;
use worldmesh_proto::control::v1::StatusResponse;
use worldmesh_sim::{ClientLink, Cluster, Options};
use worldmesh_testkit::{Bot, BotReport, Impairment, Swarm};

const ACCOUNT: &str = "audience";
const ONE_WAY: Duration = Duration::from_millis(50);
/// No throttling: a server waits for a late zone and makes up every tick, where a game would skip ahead.
const PATIENT: Pacing = Pacing { wait_ticks: 60.0, catch_up_ticks: 90, sheds: false };
/// How much longer than the recording a run may take: to start, to log in, and for the last leaves.
const SLACK: Duration = Duration::from_secs(60);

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

/// What a run is made of.
struct Show<'a> {
    rules: Arc<Rules>,
    audience: Audience,
    zones: u32,
    loss: f64,
    limit: Duration,
    ticks: u64,
    console: &'a Terminal,
}

/// The client's report, the bytes of records that it received, and the cluster's last status.
type Outcome = (BotReport, u64, StatusResponse);

impl Show<'_> {
    /// Shows how far it has come. Returns whether it is over.
    fn progress(&self) -> bool {
        let score = self.audience.score();
        self.console
            .status(format!("tick {} of {}, {} entities seen", score.ticks, self.ticks, score.entities));
        score.finished
    }

    fn in_virtual_time(&self) -> Result<Outcome, Failure> {
        let clients = ClientLink { delay: ONE_WAY..ONE_WAY, loss: self.loss, duplication: 0.0 };
        let mut cluster = Cluster::new(
            self.rules.clone(),
            Options { clients, pacing: PATIENT, check: false, ..Options::default() },
        );
        cluster.add_zones(self.zones as usize);
        cluster.run_until(SLACK, |cluster| cluster.ready_zones().len() == self.zones as usize);
        let bot = cluster.add_bot(ACCOUNT, self.audience.clone());
        cluster.run_until(self.limit, |cluster| self.progress() || cluster.failure(bot).is_some());
        let violations = cluster.violations();
        no_violations(violations.count, &violations.examples)?;
        Ok((cluster.bot_report(), cluster.client(bot).traffic().record_bytes, cluster.status()))
    }

    async fn in_real_time(&self) -> Result<Outcome, Failure> {
        let stop = worldmesh_net::stop_on_signal()?;
        let bot = Bot::new(self.rules.catalog().schema().clone(), ACCOUNT, Box::new(self.audience.clone()))?;
        let plan = LocalOptions {
            api: None,
            gateway_runtime: tokio::runtime::Handle::current(),
            rules: self.rules.clone(),
            page: Default::default(),
            port: worldmesh_gateway::Port::bind(worldmesh::extension::ANY_PORT, Default::default()).await?,
            listener: worldmesh_net::bind("--listen", worldmesh::extension::ANY_PORT).await?,
            zones: self.zones,
            zone_listen: worldmesh::extension::ANY_PORT,
            data: None,
            pacing: PATIENT,
            follow_links: false,
        };
        let cluster = LocalCluster::start(plan).await?;
        let (ready, gateway) = (cluster.ready(), cluster.gateway);
        let work = async {
            stop.run_until_cancelled(ready).await;
            let playing = worldmesh_testkit::play(
                vec![bot],
                Swarm { impairment: Impairment { loss: self.loss, delay: ONE_WAY }, ..Swarm::local(gateway) },
                stop.clone(),
            );
            let watch = async || {
                if self.progress() {
                    stop.cancel();
                }
            };
            while_playing(playing, Some(self.limit), &stop, watch).await
        };
        let (bots, status) = cluster.run(work).await?;
        Ok((BotReport::of(&bots), bots[0].client().traffic().record_bytes, status))
    }
}

pub(crate) fn replay(arguments: Replay, runtime: &Runtime, console: &Terminal) -> Result<(), Failure> {
    let Replay { file, zones, cell_size, tile, loss, fast } = arguments;
    console.status("reading the recording".to_owned());
    let recording =
        Recording::read(&file, Settings::default().tick_rate).and_then(|recording| recording.tiled(tile));
    let recording = Arc::new(recording.map_err(Failure::input)?);
    let rules = Rules::new(|game| game::build(game, &recording, cell_size)).map_err(Failure::input)?;
    let (audience, ticks) = (Audience::new(&recording, rules.catalog().settings()), recording.ticks());
    let limit = Duration::from_secs(ticks) / recording.tick_rate() + SLACK;
    let show = Show { rules, audience, zones, loss, limit, ticks, console };
    let (client, record_bytes, status) =
        if fast { show.in_virtual_time() } else { runtime.block_on(show.in_real_time()) }?;
    all_played_well(&client)?;

    let score = show.audience.score();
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
    // It must still have been kept up to date. A sample needs one datagram each way, and half is left to luck.
    let held = score.held as f64 / recording.entity_ticks() as f64;
    let stale = loss > 0.0 && held < (1.0 - loss).powi(2) / 2.0;
    let violations = lost + score.duplicated + score.ghosts + u64::from(stale);
    console.result(&Report {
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
