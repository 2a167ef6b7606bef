//! The cluster's time. It never goes back, and it does not jump when another orchestrator takes over.

use std::time::Duration;
use worldmesh_model::clock::{start_of, tick_at};
use worldmesh_model::{Tick, Time};
use worldmesh_proto::control::v1::Report;

/// A member's time that is further ahead than this is no error of its estimate, but an earlier leader's clock.
const ESTIMATE_ERROR: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct ClusterClock {
    tick_rate: u32,
    /// When it was last set, on the local clock.
    set_at: Time,
    /// The cluster's time then.
    set_to: Duration,
    /// The highest committed tick in the last cluster state.
    committed: Option<Tick>,
}

impl ClusterClock {
    /// `age` is the world's, by this host's wall clock. That counts only if the world turns out to be stopped.
    pub(super) fn new(tick_rate: u32, now: Time, age: Duration) -> Self {
        Self { tick_rate, set_at: now, set_to: age, committed: None }
    }

    pub(super) fn tick(&self, now: Time) -> Tick {
        tick_at(self.time(now), self.tick_rate)
    }

    /// Catches up with a member that is ahead, and gives the time to tell it.
    pub(super) fn answer_report(&mut self, now: Time, report: &Report) -> Duration {
        self.catch_up_with_tick(now, Tick(report.tick) - 1);
        let members_time = Duration::from_micros(report.cluster_us);
        if members_time > self.time(now) + ESTIMATE_ERROR {
            self.set(now, members_time);
        }
        self.time(now)
    }

    /// Takes in the highest committed tick. While another orchestrator keeps the time, this one follows it.
    pub(super) fn observe_committed(&mut self, now: Time, committed: Tick, keeps_time: bool) {
        match self.committed.replace(committed) {
            None => self.catch_up_with_tick(now, committed + 1),
            Some(before) if before < committed && !keeps_time => {
                self.set(now, start_of(committed, self.tick_rate))
            }
            Some(_) => self.catch_up_with_tick(now, committed - 1),
        }
    }

    fn time(&self, now: Time) -> Duration {
        self.set_to + now.saturating_sub(self.set_at)
    }

    fn set(&mut self, now: Time, time: Duration) {
        self.set_at = now;
        self.set_to = time;
    }

    /// Some server has reached `tick`, whatever the wall clock says.
    fn catch_up_with_tick(&mut self, now: Time, tick: Tick) {
        self.set(now, self.time(now).max(start_of(tick, self.tick_rate)));
    }
}
