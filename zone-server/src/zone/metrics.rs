//! The counters and histograms of a running zone. Nothing here is ever read back.

use super::load::LADDER;
use std::time::Duration;
use worldmesh_telemetry::{Counter, Histogram, Metrics, TickMetrics};

/// The time of each phase of a tick.
#[derive(Debug)]
pub(super) struct Phases {
    pub(super) feeds: Histogram,
    pub(super) inputs: Histogram,
    pub(super) systems: Histogram,
    pub(super) pack: Histogram,
    pub(super) handoffs: Histogram,
    pub(super) publish: Histogram,
    pub(super) commit: Histogram,
}

#[derive(Debug)]
pub(super) struct ZoneMetrics {
    pub(super) ticks: TickMetrics,
    pub(super) phases: Phases,
    pub(super) given: Counter,
    adopted: Counter,
    handoff_delay: Histogram,
    pub(super) late_mail: Counter,
    pub(super) undone: Counter,
    pub(super) quarantines: Counter,
    pub(super) dropped_messages: Counter,
    pub(super) dropped_events: Counter,
}

impl ZoneMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let phase = |name| TickMetrics::phase(metrics, name);
        let handoffs = metrics.named("worldmesh.handoffs", "{handoff}", "Entities that changed zones");
        let faults = metrics.named("worldmesh.game.faults", "{fault}", "Calls of game code that went wrong");
        Self {
            ticks: TickMetrics::new(metrics, &LADDER),
            phases: Phases {
                feeds: phase("feeds"),
                inputs: phase("inputs"),
                systems: phase("systems"),
                pack: phase("pack"),
                handoffs: phase("handoffs"),
                publish: phase("publish"),
                commit: phase("commit"),
            },
            given: handoffs.with("direction", "out").counter(),
            adopted: handoffs.with("direction", "in").counter(),
            handoff_delay: metrics
                .named(
                    "worldmesh.handoff.delay",
                    "s",
                    "From when an entity's next tick was due until its new zone runs it",
                )
                .histogram(),
            late_mail: metrics
                .named("worldmesh.mail.late", "{message}", "Durable messages that took more than three ticks")
                .counter(),
            undone: faults.with("outcome", "undone").counter(),
            quarantines: faults.with("outcome", "quarantined").counter(),
            dropped_messages: metrics.drops("messages"),
            dropped_events: metrics.drops("events"),
        }
    }

    /// Counts an entity that runs here this long after its next tick was due.
    pub(super) fn adopted(&self, delay: Duration) {
        self.adopted.add(1);
        self.handoff_delay.record(delay);
    }
}
