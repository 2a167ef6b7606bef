//! Keeps a warning that peers can cause from filling the log.

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use std::time::Duration;

const WARN_EVERY: Duration = Duration::from_secs(10);

/// Says when one kind of warning may be logged.
#[derive(Debug)]
pub struct RareWarning(DefaultDirectRateLimiter);

impl Default for RareWarning {
    fn default() -> Self {
        Self(RateLimiter::direct(Quota::with_period(WARN_EVERY).expect("the period is not 0")))
    }
}

impl RareWarning {
    /// True the first time, and then at most once in 10 s.
    pub fn is_due(&self) -> bool {
        self.0.check().is_ok()
    }
}
