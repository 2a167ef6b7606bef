//! The clocks of simulated processes, which differ from virtual time as real ones differ from true time.

use std::time::Duration;
use worldmesh_model::Time;

const MILLION: u128 = 1_000_000;
/// What a true wall clock reads at virtual time zero.
const UNIX_AT_START: Duration = Duration::from_secs(1_800_000_000);

/// What a true wall clock reads.
pub(crate) fn unix_time(now: Time) -> Duration {
    UNIX_AT_START + now
}

/// A process's monotonic clock.
pub(crate) struct Clock {
    started: Time,
    /// The microseconds that it counts in each second.
    rate: u32,
    /// What it has gained in jumps.
    ahead: Duration,
}

impl Clock {
    /// It reads zero at `started`, and runs fast by the share `drift`.
    pub(crate) fn new(started: Time, drift: f64) -> Self {
        Self { started, rate: (1e6 * (1.0 + drift)).round() as u32, ahead: Duration::ZERO }
    }

    pub(crate) fn jump(&mut self, by: Duration) {
        self.ahead += by;
    }

    pub(crate) fn read(&self, now: Time) -> Time {
        match u128::from(self.rate) {
            MILLION => now - self.started + self.ahead,
            rate => Duration::from_nanos_u128((now - self.started).as_nanos() * rate / MILLION) + self.ahead,
        }
    }

    /// The first virtual time at which it reads `local`.
    pub(crate) fn when(&self, local: Time) -> Time {
        let counted = local.saturating_sub(self.ahead);
        let elapsed = match u128::from(self.rate) {
            MILLION => counted,
            rate => Duration::from_nanos_u128((counted.as_nanos() * MILLION).div_ceil(rate)),
        };
        self.started + elapsed
    }
}
