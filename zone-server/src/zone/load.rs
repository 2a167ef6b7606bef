//! What a zone does about its own load: how fast entities may come and go, and what it sheds.

use std::time::Duration;
use worldmesh_game::World;
use worldmesh_model::Time;
use worldmesh_proto::control::v1::Shedding;
use worldmesh_telemetry::{LoadShedder, TickCost, TickStats};

/// What an overloaded zone sheds, in order.
pub(super) const LADDER: [Shedding; 2] = [Shedding::LooseSaves, Shedding::NewLogins];

/// Well above what a handoff costs either end, since a zone may be giving and taking at once.
const HANDOFF_COST: Duration = Duration::from_micros(20);
/// An overloaded zone must still be able to give cells away.
const FEWEST_HANDOFFS: usize = 64;
const MOST_HANDOFFS: usize = 512;

pub(super) struct Load {
    tick_rate: u32,
    stats: TickStats,
    /// `None` if it sheds nothing.
    shedder: Option<LoadShedder>,
}

impl Load {
    pub(super) fn new(tick_rate: u32, sheds: bool) -> Self {
        Self { tick_rate, stats: TickStats::default(), shedder: sheds.then(|| LoadShedder::new(&LADDER)) }
    }

    pub(super) fn stats(&self) -> &TickStats {
        &self.stats
    }

    /// Takes in what the last tick cost.
    pub(super) fn record(&mut self, now: Time, spent: TickCost, world: &mut World) {
        self.stats.record(now, spent);
        world.charge(spent.cpu);
        let Some(shedder) = &mut self.shedder else { return };
        if shedder.record(now, spent, self.tick_rate)
            && let Some((cell, entities, _)) = world.weights().max_by(|a, b| a.2.total_cmp(&b.2))
        {
            tracing::warn!(entities, "its costliest cell is {},{}", cell.x, cell.z);
        }
        world.ledger_mut().set_shedding(self.shedding() >= Shedding::LooseSaves);
    }

    pub(super) fn shedding(&self) -> Shedding {
        self.shedder.as_ref().map_or(Shedding::Unspecified, LoadShedder::shedding)
    }

    fn tick_length(&self) -> Duration {
        Duration::from_secs(1) / self.tick_rate
    }

    /// How many entities it may give away in a tick. A tick that overruns anyway may take a quarter longer for it,
    /// since that is the way out.
    pub(super) fn giving_allowance(&self) -> usize {
        let peak = self.stats.recent_peak();
        let relief =
            if peak > self.tick_length() { (peak / 4).div_duration_f64(HANDOFF_COST) as usize } else { 0 };
        self.handoff_allowance().max(relief.min(MOST_HANDOFFS))
    }

    /// How many handoffs fit in what recent ticks have left of their time.
    pub(super) fn handoff_allowance(&self) -> usize {
        let spare = self.tick_length().saturating_sub(self.stats.recent_peak());
        (spare.div_duration_f64(HANDOFF_COST) as usize).clamp(FEWEST_HANDOFFS, MOST_HANDOFFS)
    }
}
