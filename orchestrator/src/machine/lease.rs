//! Leader election, by a lease in the store.
//!
//! The lease has no expiry, so no two clocks are ever compared: a standby takes it when it has itself watched it go
//! unrenewed. Two leaders for a moment do no harm, since the map is only a goal, and the store checks for itself
//! every login and every request to mark a zone dead.

use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{Lease, Request};

pub(super) const RENEW_EVERY: Duration = Duration::from_millis(250);
/// A standby takes a lease that it has watched stay the same for this long.
const ELECTION_TIMEOUT: Duration = Duration::from_millis(1500);
/// A leader that has not renewed for this long lets its members go, in case a standby can reach the store.
const STEP_DOWN_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct LeaderLease {
    holder: u64,
    /// The lease as it was last read.
    seen: Lease,
    /// Its beat when its present term was first read.
    first_beat: u64,
    unchanged_for: Duration,
    /// When its own last renewal was answered, while it leads.
    renewed_at: Option<Time>,
    /// The last term in which it led, or 0.
    led_term: u64,
}

impl LeaderLease {
    pub(super) fn new(entropy: u64) -> Self {
        Self {
            holder: entropy.max(1),
            seen: Lease::default(),
            first_beat: 0,
            unchanged_for: Duration::ZERO,
            renewed_at: None,
            led_term: 0,
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.renewed_at.is_some()
    }

    /// This orchestrator's name in the lease.
    pub(super) fn holder(&self) -> u64 {
        self.holder
    }

    pub(super) fn term(&self) -> u64 {
        self.seen.term
    }

    pub(super) fn beat(&self) -> u64 {
        self.seen.beat
    }

    pub(super) fn first_beat(&self) -> u64 {
        self.first_beat
    }

    /// Whether no term has begun since this orchestrator's last [`Self::begin_term`].
    pub(super) fn was_last_to_lead(&self) -> bool {
        self.led_term == self.seen.term
    }

    pub(super) fn begin_term(&mut self) {
        self.led_term = self.seen.term;
    }

    /// A request for the cluster state, which also renews or takes the lease if it is time.
    pub(super) fn next_request(&self, now: Time) -> Request {
        let should_write = match self.renewed_at {
            Some(renewed_at) => now >= renewed_at + RENEW_EVERY,
            None => [0, self.holder].contains(&self.seen.holder) || self.unchanged_for >= ELECTION_TIMEOUT,
        };
        if should_write {
            Request::RenewLease { holder: self.holder, seen: self.seen }
        } else {
            Request::ReadClusterState
        }
    }

    /// Takes in the lease from a cluster state that came `elapsed` after the last.
    pub(super) fn observe(&mut self, now: Time, lease: Lease, elapsed: Duration) {
        if lease == self.seen {
            self.unchanged_for += elapsed;
        } else {
            if lease.term != self.seen.term {
                self.first_beat = lease.beat;
            }
            self.seen = lease;
            self.unchanged_for = Duration::ZERO;
            self.renewed_at = (lease.holder == self.holder).then_some(now);
        }
    }

    /// For when the store has failed, since the leader may then have been unable to renew.
    pub(super) fn restart_election_timeout(&mut self) {
        self.unchanged_for = Duration::ZERO;
    }

    pub(super) fn step_down_at(&self) -> Option<Time> {
        self.renewed_at.map(|renewed_at| renewed_at + STEP_DOWN_AFTER)
    }

    pub(super) fn step_down(&mut self) {
        self.renewed_at = None;
    }
}
