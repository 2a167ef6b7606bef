//! What a worker's ticks cost, by which the gateway decides to shed work.

use std::time::{Duration, Instant};
use worldmesh_model::Time;
use worldmesh_telemetry::{CpuClock, TickCost};

/// A worker with no players gets no ticks. After this long without one, what it has spent is no tick's cost.
const IDLE_AFTER: Duration = Duration::from_secs(2);

pub(super) struct CostMeter {
    cpu: CpuClock,
    /// The time since the last tick that does not count.
    left_out: Duration,
    last_cost: TickCost,
    last_ended_at: Option<Time>,
}

impl CostMeter {
    /// Call it on the worker's own thread.
    pub(super) fn start() -> Self {
        Self {
            cpu: CpuClock::start(),
            left_out: Duration::ZERO,
            last_cost: TickCost::default(),
            last_ended_at: None,
        }
    }

    /// Runs work that gives way to ticks. If it counted, strangers could make the gateway send its players less.
    pub(super) fn leave_out(&mut self, work: impl FnOnce()) {
        let began = Instant::now();
        work();
        self.left_out += began.elapsed();
    }

    /// What the tick before the one that `began` cost.
    pub(super) fn last_tick(&mut self, began: Time) -> TickCost {
        if self.last_ended_at.is_none_or(|at| began > at + IDLE_AFTER) {
            *self = Self::start();
        }
        self.last_cost
    }

    pub(super) fn end_tick(&mut self, began: Time, now: Time) {
        let cpu = self.cpu.lap().saturating_sub(std::mem::take(&mut self.left_out));
        self.last_cost = TickCost { took: now - began, cpu };
        self.last_ended_at = Some(now);
    }
}
