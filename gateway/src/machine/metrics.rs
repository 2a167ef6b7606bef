//! What a gateway's state machine measures. Nothing here is ever read back.

use super::load::{LoadMonitor, SHEDDING_LEVELS};
use super::lobby::MAX_CLIENTS;
use super::players::Players;
use super::world::ReplicatedWorld;
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_replication::feed::MAX_LAG;
use worldmesh_replication::snapshot::{MAX_VIEW, Stats, WINDOW};
use worldmesh_telemetry::{
    Counter, Gauge, Histogram, Metrics, PhaseTimer, QueueGauge, SAMPLE_EVERY, TickCost, TickMetrics,
};

/// What shards measure. The default measures nothing.
#[derive(Clone, Default)]
pub(super) struct PlayerMetrics {
    pub(super) input_latency: Histogram,
    pub(super) login_duration: Histogram,
    pub(super) dropped_inputs: Counter,
}

impl PlayerMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            input_latency: metrics
                .named(
                    "worldmesh.input.latency",
                    "s",
                    "From an input's arrival until the snapshot that shows it applied",
                )
                .histogram(),
            login_duration: metrics
                .named("worldmesh.login.duration", "s", "From asking for a session until its avatar obeys it")
                .histogram(),
            dropped_inputs: metrics.drops("client_datagrams"),
        }
    }
}

/// The default measures nothing.
#[derive(Default)]
pub(super) struct GatewayMetrics {
    /// When the gauges are next sampled. `None` if nothing is measured.
    sample_at: Option<Time>,
    ticks: TickMetrics,
    feeds_phase: Histogram,
    snapshots_phase: Histogram,
    players: Gauge,
    /// The encoders' totals at the last sample.
    sampled_stats: Stats,
    updates: Counter,
    delivered_datagrams: Counter,
    lost_datagrams: Counter,
    clients: QueueGauge,
    unapplied_batches: QueueGauge,
    largest_view: QueueGauge,
    unacknowledged_snapshots: QueueGauge,
}

impl GatewayMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let datagrams = metrics.named(
            "worldmesh.snapshot.datagrams",
            "{datagram}",
            "Datagrams with entities, once their fate is known",
        );
        Self {
            sample_at: metrics.is_on().then_some(Time::ZERO),
            ticks: TickMetrics::new(metrics, &SHEDDING_LEVELS),
            feeds_phase: TickMetrics::phase(metrics, "feeds"),
            snapshots_phase: TickMetrics::phase(metrics, "snapshots"),
            players: metrics.named("worldmesh.players", "{client}", "Clients that are logged in").gauge(),
            sampled_stats: Stats::default(),
            updates: metrics
                .named("worldmesh.snapshot.updates", "{update}", "Entity updates sent to clients")
                .counter(),
            delivered_datagrams: datagrams.with("fate", "delivered").counter(),
            lost_datagrams: datagrams.with("fate", "lost").counter(),
            clients: metrics.queue("clients", MAX_CLIENTS),
            unapplied_batches: metrics.queue("feed_unapplied", MAX_LAG),
            largest_view: metrics.queue("client_view", MAX_VIEW),
            unacknowledged_snapshots: metrics.queue("client_snapshots", WINDOW),
        }
    }

    /// `ticks_passed` is more than 1 if some were skipped.
    pub(super) fn begin_tick(&self, ticks_passed: u64) -> PhaseTimer {
        self.ticks.advanced(ticks_passed);
        PhaseTimer::start(&self.feeds_phase)
    }

    pub(super) fn end_feeds_phase(&self, timer: &mut PhaseTimer) {
        timer.lap(&self.feeds_phase);
    }

    pub(super) fn end_snapshots_phase(&self, timer: &mut PhaseTimer) {
        timer.lap(&self.snapshots_phase);
    }

    pub(super) fn record_tick_cost(&self, cost: TickCost) {
        self.ticks.spent(cost);
    }

    pub(super) fn record_feed_lag(&self, lag: Duration) {
        self.ticks.fed(lag);
    }

    /// The next encoders count from zero.
    pub(super) fn encoders_replaced(&mut self) {
        self.sampled_stats = Stats::default();
    }

    /// Whether it is time to sample. If so, the next sample is scheduled.
    pub(super) fn poll_sample(&mut self, now: Time) -> bool {
        let is_due = self.sample_at.is_some_and(|at| at <= now);
        if is_due {
            self.sample_at = Some(now + SAMPLE_EVERY);
        }
        is_due
    }

    pub(super) fn sample_clients(&self, players: usize, all_clients: usize) {
        self.players.count(players);
        self.clients.set(all_clients);
    }

    pub(super) fn sample_world(&mut self, world: &ReplicatedWorld, players: &Players, load: &LoadMonitor) {
        let stats: Stats = players.each_shard().map(|shard| shard.stats()).sum();
        let before = std::mem::replace(&mut self.sampled_stats, stats);
        self.updates.add(stats.updates - before.updates);
        self.delivered_datagrams.add(stats.delivered - before.delivered);
        self.lost_datagrams.add(stats.lost - before.lost);
        self.unapplied_batches.set(world.feed_backlog());
        let mut most_aliases = 0;
        let mut most_in_flight = 0;
        for shard in players.each_shard() {
            for viewer in shard.viewers() {
                most_aliases = viewer.aliases().max(most_aliases);
                most_in_flight = viewer.ticks_in_flight().max(most_in_flight);
            }
        }
        self.largest_view.set(most_aliases);
        self.unacknowledged_snapshots.set(most_in_flight);
        self.ticks.sample(load.tick_stats(), world.table().entities(), load.shedding());
    }
}
