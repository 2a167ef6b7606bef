//! What a gateway's state machine measures. Nothing here is ever read back.

use super::relief::LADDER;
use super::{Gateway, MAX_CLIENTS};
use worldmesh_model::Time;
use worldmesh_replication::feed::MAX_LAG;
use worldmesh_replication::snapshot::{MAX_VIEW, Stats, Viewer, WINDOW};
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics, QueueGauge, SAMPLE_EVERY, TickMetrics};

type Depth = fn(&Viewer) -> usize;

const VIEWER_QUEUES: [(&str, usize, Depth); 2] =
    [("client_view", MAX_VIEW, Viewer::aliases), ("client_snapshots", WINDOW, Viewer::ticks_in_flight)];

#[derive(Default)]
pub(super) struct Figures {
    /// `None` if nothing is measured.
    sample_at: Option<Time>,
    pub(super) vitals: TickMetrics,
    pub(super) feeds_phase: Histogram,
    pub(super) snapshots_phase: Histogram,
    pub(super) input_latency: Histogram,
    pub(super) login: Histogram,
    players: Gauge,
    /// The encoder's totals, as they were last counted.
    pub(super) counted: Stats,
    updates: Counter,
    delivered: Counter,
    lost: Counter,
    clients: QueueGauge,
    unapplied: QueueGauge,
    viewer_queues: [QueueGauge; VIEWER_QUEUES.len()],
}

impl Gateway {
    /// Has it keep these metrics.
    pub fn measured(mut self, metrics: &Metrics) -> Self {
        let datagrams = metrics.named(
            "worldmesh.snapshot.datagrams",
            "{datagram}",
            "Datagrams with entities, once their fate is known",
        );
        self.figures = Figures {
            sample_at: metrics.is_on().then_some(Time::ZERO),
            vitals: TickMetrics::new(metrics, &LADDER),
            feeds_phase: TickMetrics::phase(metrics, "feeds"),
            snapshots_phase: TickMetrics::phase(metrics, "snapshots"),
            input_latency: metrics
                .named(
                    "worldmesh.input.latency",
                    "s",
                    "From an input's arrival until the snapshot that shows it applied",
                )
                .histogram(),
            login: metrics
                .named("worldmesh.login.duration", "s", "From asking for a session until its avatar obeys it")
                .histogram(),
            players: metrics.named("worldmesh.players", "{client}", "Clients that are logged in").gauge(),
            counted: Stats::default(),
            updates: metrics
                .named("worldmesh.snapshot.updates", "{update}", "Entity updates sent to clients")
                .counter(),
            delivered: datagrams.with("fate", "delivered").counter(),
            lost: datagrams.with("fate", "lost").counter(),
            clients: metrics.queue("clients", MAX_CLIENTS),
            unapplied: metrics.queue("feed_unapplied", MAX_LAG),
            viewer_queues: VIEWER_QUEUES.map(|(name, bound, _)| metrics.queue(name, bound)),
        };
        self
    }

    pub(super) fn sample_if_due(&mut self, now: Time) {
        let figures = &mut self.figures;
        let Some(due) = figures.sample_at.as_mut().filter(|due| **due <= now) else { return };
        *due = now + SAMPLE_EVERY;
        figures.players.count(self.players.len());
        figures.clients.set(self.players.len() + self.lobby.len());
        let Some(cluster) = &self.cluster else { return };
        let stats = cluster.encoder.stats();
        let before = std::mem::replace(&mut figures.counted, stats);
        figures.updates.add(stats.updates - before.updates);
        figures.delivered.add(stats.delivered - before.delivered);
        figures.lost.add(stats.lost - before.lost);
        figures.unapplied.set(cluster.feeds.backlog());
        for (gauge, (.., depth)) in figures.viewer_queues.iter().zip(VIEWER_QUEUES) {
            gauge.set(
                self.players
                    .values()
                    .filter_map(|player| player.viewer.as_ref())
                    .map(depth)
                    .max()
                    .unwrap_or(0),
            );
        }
        self.figures.vitals.sample(&self.meter, cluster.feeds.table().entities(), self.shedding());
    }
}
