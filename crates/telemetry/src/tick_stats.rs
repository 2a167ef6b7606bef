//! What a server's ticks have cost, over a sliding window. Its driver does the measuring.

use std::collections::VecDeque;
use std::time::Duration;

const WINDOW: Duration = Duration::from_secs(5);

/// What one tick cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TickCost {
    /// The time from its start to its end.
    pub took: Duration,
    /// The thread's CPU time since the previous tick ended, which covers the events in between.
    pub cpu: Duration,
}

impl TickCost {
    /// Waiting for a core shows only in the one, and the events between ticks only in the other.
    pub(crate) fn busy(self) -> Duration {
        self.took.max(self.cpu)
    }
}

/// The ticks of the last 5 s.
#[derive(Debug, Default)]
pub struct TickStats {
    /// Each with when it ended.
    ticks: VecDeque<(Duration, TickCost)>,
}

impl TickStats {
    /// Takes in a tick that ended at `now`.
    pub fn record(&mut self, now: Duration, cost: TickCost) {
        // Two are kept, however long a tick takes.
        while self.ticks.len() > 1 && self.ticks.pop_front_if(|(at, _)| *at + WINDOW < now).is_some() {}
        self.ticks.push_back((now, cost));
    }

    /// CPU time over elapsed time.
    pub fn load(&self) -> f64 {
        let cpu: Duration = self.ticks.iter().skip(1).map(|(_, cost)| cost.cpu).sum();
        match self.ticks.front().zip(self.ticks.back()) {
            Some(((first, _), (last, _))) if last > first => cpu.div_duration_f64(*last - *first),
            _ => 0.0,
        }
    }

    /// The 99th percentile of the time that a tick takes.
    pub fn tick_ms_p99(&self) -> f64 {
        let mut times: Vec<_> = self.ticks.iter().map(|(_, cost)| cost.took).collect();
        let Some(rank) = (times.len() * 99).div_ceil(100).checked_sub(1) else { return 0.0 };
        times.select_nth_unstable(rank).1.as_secs_f64() * 1e3
    }

    /// The most time that any of the last few ticks took.
    pub fn recent_peak(&self) -> Duration {
        self.ticks.iter().rev().take(8).map(|(_, cost)| cost.busy()).max().unwrap_or_default()
    }
}
