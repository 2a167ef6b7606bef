//! What the gateway's ticks cost, and which work it sheds while it cannot keep up.

use worldmesh_model::Time;
use worldmesh_model::clock::Pacing;
use worldmesh_proto::control::v1::Shedding;
use worldmesh_telemetry::{LoadShedder, TickCost, TickStats};

/// What is shed, in order. Each level includes those before it.
pub(super) const SHEDDING_LEVELS: [Shedding; 3] =
    [Shedding::DistantUpdates, Shedding::ByteBudgets, Shedding::NewLogins];

pub(super) struct LoadMonitor {
    tick_stats: TickStats,
    /// `None` if it never sheds.
    shedder: Option<LoadShedder>,
}

impl LoadMonitor {
    pub(super) fn new(pacing: Pacing) -> Self {
        let shedder = pacing.sheds.then(|| LoadShedder::new(&SHEDDING_LEVELS));
        Self { tick_stats: TickStats::default(), shedder }
    }

    /// `tick_rate` is `None` until the world is known.
    pub(super) fn record(&mut self, now: Time, cost: TickCost, tick_rate: Option<u32>) {
        self.tick_stats.record(now, cost);
        if let (Some(shedder), Some(tick_rate)) = (&mut self.shedder, tick_rate) {
            shedder.record(now, cost, tick_rate);
        }
    }

    pub(super) fn tick_stats(&self) -> &TickStats {
        &self.tick_stats
    }

    pub(super) fn shedding(&self) -> Shedding {
        self.shedder.as_ref().map_or(Shedding::Unspecified, LoadShedder::shedding)
    }
}
