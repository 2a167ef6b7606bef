//! Clocks for measuring what code costs.

use std::sync::LazyLock;
use std::time::Duration;

/// Measures the CPU time of the thread that made it.
#[derive(Debug)]
pub struct CpuClock(Duration);

impl CpuClock {
    /// One whose first lap starts now.
    pub fn start() -> Self {
        let mut clock = Self(Duration::ZERO);
        clock.lap();
        clock
    }

    /// The CPU time since the last lap.
    pub fn lap(&mut self) -> Duration {
        let now = cpu_time::ThreadTime::try_now().map_or(self.0, |time| time.as_duration());
        now.saturating_sub(std::mem::replace(&mut self.0, now))
    }
}

/// A clock for timing short stretches of code. Only the differences between its readings mean anything.
pub fn stopwatch() -> Duration {
    static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
