//! Leadership, by a lease in the store.
//!
//! The lease has no expiry, so no two clocks are ever compared: a standby takes it when it has itself watched
//! the beat stand still. Two leaders for a moment do no harm, since the map is only a goal and the store checks
//! every burial and login for itself.

use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{Lease, Request};

const RENEW_EVERY: Duration = Duration::from_millis(250);
const TAKE_AFTER: Duration = Duration::from_millis(1500);
/// A leader that has not renewed for this long lets its members go, in case a standby can reach the store.
const RESIGN_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Office {
    holder: u64,
    seen: Lease,
    /// For how long the lease has been watched without a change.
    still: Duration,
    /// When its own last renewal was answered, while it leads.
    renewed: Option<Time>,
}

impl Office {
    pub(crate) fn new(entropy: u64) -> Self {
        Self { holder: entropy.max(1), seen: Lease::default(), still: Duration::ZERO, renewed: None }
    }

    pub(crate) fn leads(&self) -> bool {
        self.renewed.is_some()
    }

    /// Its name in the lease.
    pub(crate) fn holder(&self) -> u64 {
        self.holder
    }

    pub(crate) fn term(&self) -> u64 {
        self.seen.term
    }

    /// The survey to make now, which renews or takes the lease if it is time.
    pub(crate) fn survey(&self, now: Time) -> Request {
        let writes = match self.renewed {
            Some(renewed) => now >= renewed + RENEW_EVERY,
            None => [0, self.holder].contains(&self.seen.holder) || self.still >= TAKE_AFTER,
        };
        if writes {
            Request::RenewLease { holder: self.holder, seen: self.seen }
        } else {
            Request::ReadClusterState
        }
    }

    /// Takes in the lease from a survey that came `elapsed` after the last.
    pub(crate) fn observe(&mut self, now: Time, lease: Lease, elapsed: Duration) {
        let changed = std::mem::replace(&mut self.seen, lease) != lease;
        self.still = if changed { Duration::ZERO } else { self.still + elapsed };
        self.renewed = if changed { Some(now) } else { self.renewed }.filter(|_| lease.holder == self.holder);
    }

    /// The store failed, so the leader may not have been able to renew.
    pub(crate) fn excuse(&mut self) {
        self.still = Duration::ZERO;
    }

    pub(crate) fn resigns_at(&self) -> Option<Time> {
        self.renewed.map(|renewed| renewed + RESIGN_AFTER)
    }

    pub(crate) fn resign(&mut self) {
        self.renewed = None;
    }
}
