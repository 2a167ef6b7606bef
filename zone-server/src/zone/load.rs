//! What a zone does about its own load: how fast entities may come and go, and what it sheds.

use super::running::Running;
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_proto::control::v1::Shedding;
use worldmesh_telemetry::TickCost;

pub(super) const LADDER: [Shedding; 2] = [Shedding::LooseSaves, Shedding::NewLogins];

/// Well above what a handoff costs either end, since a zone may be giving and taking at once.
const HANDOFF_COST: Duration = Duration::from_micros(20);
/// An overloaded zone must still be able to give cells away.
const FEWEST_HANDOFFS: usize = 64;
const MOST_HANDOFFS: usize = 512;

impl Running {
    pub(super) fn spent(&mut self, now: Time, spent: TickCost) {
        self.meter.record(now, spent);
        self.figures.vitals.spent(spent);
        self.world.charge(spent.cpu);
        let Some(overload) = &mut self.overload else { return };
        if overload.record(now, spent, self.rules.catalog().settings().tick_rate)
            && let Some((cell, entities, _)) = self.world.weights().max_by(|a, b| a.2.total_cmp(&b.2))
        {
            tracing::warn!(entities, "its costliest cell is {},{}", cell.x, cell.z);
        }
        self.world.ledger.shedding = self.shedding() >= Shedding::LooseSaves;
    }

    pub(super) fn shedding(&self) -> Shedding {
        self.overload.as_ref().map_or(Shedding::Unspecified, |overload| overload.shedding())
    }

    /// How many entities it may give away in a tick. A tick that overruns anyway may take a quarter longer for it,
    /// since that is the way out.
    pub(super) fn giving_allowance(&self) -> usize {
        let (tick, peak) =
            (Duration::from_secs(1) / self.rules.catalog().settings().tick_rate, self.meter.recent_peak());
        let relief = if peak > tick { (peak / 4).div_duration_f64(HANDOFF_COST) as usize } else { 0 };
        self.handoff_allowance().max(relief.min(MOST_HANDOFFS))
    }

    /// How many handoffs fit in what recent ticks have left of their time.
    pub(super) fn handoff_allowance(&self) -> usize {
        let tick = Duration::from_secs(1) / self.rules.catalog().settings().tick_rate;
        let spare = tick.saturating_sub(self.meter.recent_peak());
        (spare.div_duration_f64(HANDOFF_COST) as usize).clamp(FEWEST_HANDOFFS, MOST_HANDOFFS)
    }
}
