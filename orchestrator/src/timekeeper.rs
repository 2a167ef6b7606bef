//! The cluster's time. It never goes back, and it does not jump when another orchestrator takes over.

use std::time::Duration;
use worldmesh_model::clock::{start_of, tick_at};
use worldmesh_model::{Tick, Time};

#[derive(Debug)]
pub(crate) struct Timekeeper {
    tick_rate: u32,
    /// A moment on the local clock, and the cluster's time then.
    anchor: (Time, Duration),
    /// The highest committed tick at the last survey.
    committed: Option<Tick>,
}

impl Timekeeper {
    /// `age` is the world's, by this host's wall clock. That counts only if the world turns out to be stopped.
    pub(crate) fn new(tick_rate: u32, now: Time, age: Duration) -> Self {
        Self { tick_rate, anchor: (now, age), committed: None }
    }

    pub(crate) fn time(&self, now: Time) -> Duration {
        self.anchor.1 + now.saturating_sub(self.anchor.0)
    }

    pub(crate) fn tick(&self, now: Time) -> Tick {
        tick_at(self.time(now), self.tick_rate)
    }

    /// The cluster's time has been this late somewhere, whatever the wall clock says.
    pub(crate) fn catch_up_with(&mut self, now: Time, time: Duration) {
        self.anchor = (now, self.time(now).max(time));
    }

    pub(crate) fn catch_up_with_tick(&mut self, now: Time, tick: Tick) {
        self.catch_up_with(now, start_of(tick, self.tick_rate));
    }

    /// Takes in the highest committed tick. While another orchestrator keeps the time, this one follows it.
    pub(crate) fn surveyed(&mut self, now: Time, committed: Tick, keeps_time: bool) {
        match self.committed.replace(committed) {
            None => self.catch_up_with_tick(now, committed + 1),
            Some(before) if before < committed && !keeps_time => {
                self.anchor = (now, start_of(committed, self.tick_rate))
            }
            Some(_) => self.catch_up_with_tick(now, committed - 1),
        }
    }
}
