//! The metrics that zones and gateways share, since both run ticks on feeds.

use super::{Counter, Gauge, Histogram, Metrics};
use crate::{TickCost, TickStats, shedding_label};
use std::time::Duration;
use worldmesh_proto::control::v1::Shedding;

/// How a server that runs ticks is keeping up. The default measures nothing.
#[derive(Clone, Debug, Default)]
pub struct TickMetrics {
    tick: Histogram,
    skipped: Counter,
    feed_lag: Histogram,
    load: Gauge,
    mirrors: Gauge,
    shedding: Vec<(Shedding, Gauge)>,
}

impl TickMetrics {
    /// For a server that sheds what is on `levels`.
    pub fn new(metrics: &Metrics, levels: &[Shedding]) -> Self {
        let shedding = metrics.named("worldmesh.shedding", "{state}", "1 while a server does without this");
        let level = |level: &Shedding| {
            (*level, shedding.with("what", &shedding_label(*level).replace(' ', "_")).gauge())
        };
        Self {
            tick: metrics.named("worldmesh.tick.duration", "s", "The time that a tick takes").histogram(),
            skipped: metrics
                .named("worldmesh.ticks.skipped", "{tick}", "Ticks that a server was too far behind to run")
                .counter(),
            feed_lag: metrics
                .named(
                    "worldmesh.feed.lag",
                    "s",
                    "From the start of a tick until another zone's batch for it arrives",
                )
                .histogram(),
            load: metrics
                .named("worldmesh.load", "1", "The share of a core that the tick thread takes")
                .gauge(),
            mirrors: metrics
                .named("worldmesh.mirrors", "{entity}", "Entities that a server is fed and does not own")
                .gauge(),
            shedding: levels.iter().map(level).collect(),
        }
    }

    /// The time that one phase of a tick takes.
    pub fn phase(metrics: &Metrics, phase: &str) -> Histogram {
        metrics
            .named("worldmesh.tick.phase.duration", "s", "The time that a phase of a tick takes")
            .with("phase", phase)
            .histogram()
    }

    /// A tick begins, this many after the last.
    pub fn advanced(&self, ticks: u64) {
        if ticks > 1 {
            self.skipped.add(ticks - 1);
        }
    }

    /// A tick has ended.
    pub fn spent(&self, spent: TickCost) {
        self.tick.record(spent.took);
    }

    /// A batch has come, this long after its tick began.
    pub fn fed(&self, lag: Duration) {
        self.feed_lag.record(lag);
    }

    /// Brings the gauges up to date.
    pub fn sample(&self, stats: &TickStats, mirrors: usize, shedding: Shedding) {
        self.load.set(stats.load());
        self.mirrors.count(mirrors);
        for (level, gauge) in &self.shedding {
            gauge.set(shedding >= *level);
        }
    }
}
