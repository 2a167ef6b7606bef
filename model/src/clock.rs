//! The cluster clock as one server sees it, and the pacing of ticks by it.
//!
//! Cluster time is the time since tick 0 began. Nothing here reads a clock: callers say what time it is.

use crate::Tick;
use std::collections::VecDeque;
use std::time::Duration;

/// A reading of one process's monotonic clock.
pub type Time = Duration;

/// How many exchanges the offset is chosen from.
const SAMPLES: usize = 8;

/// The tick that is running at `cluster_time`.
pub fn tick_at(cluster_time: Duration, tick_rate: u32) -> Tick {
    Tick((cluster_time.as_micros() * u128::from(tick_rate) / 1_000_000) as u64)
}

/// The cluster time at which `tick` begins, rounded up so that [`tick_at`] gives `tick` back.
pub fn start_of(tick: Tick, tick_rate: u32) -> Duration {
    Duration::from_micros((u128::from(tick.0) * 1_000_000).div_ceil(u128::from(tick_rate)) as u64)
}

/// How a server trades delay for completeness when it, or a zone that feeds it, is late.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pacing {
    /// How long a tick waits for a feed that was on time before, in ticks. Waiting longer rides out longer
    /// hiccups of a zone without a skipped sample, and delays everyone when it does.
    pub wait_ticks: f64,
    /// How many missed ticks are run back to back after a stall. Beyond that they are skipped.
    pub catch_up_ticks: u64,
    /// Whether a server that cannot keep its tick sheds work.
    pub sheds: bool,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { wait_ticks: 0.75, catch_up_ticks: 8, sheds: true }
    }
}

/// One question to the orchestrator about the time, and its answer.
#[derive(Debug)]
struct Exchange {
    round_trip: Duration,
    /// Cluster time less local time.
    offset_us: i64,
}

/// Says which tick to run and when. The ticks it gives out only rise, whatever the clock does.
#[derive(Debug)]
pub struct Ticker {
    tick_rate: u32,
    pacing: Pacing,
    samples: VecDeque<Exchange>,
    offset_us: Option<i64>,
    last: Option<Tick>,
}

impl Ticker {
    /// A ticker that gives out nothing until its first [`Self::synchronise`].
    pub fn new(tick_rate: u32, pacing: Pacing) -> Self {
        Self { tick_rate, pacing, samples: VecDeque::new(), offset_us: None, last: None }
    }

    /// Takes in the orchestrator's answer to a question asked at `asked`.
    pub fn synchronise(&mut self, asked: Time, answered: Time, cluster_time: Duration) {
        let round_trip = answered.saturating_sub(asked);
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        let offset_us = cluster_time.as_micros() as i64 - (asked + round_trip / 2).as_micros() as i64;
        self.samples.push_back(Exchange { round_trip, offset_us });
        // The quickest exchange had the least room for asymmetric delay. Of equals, the newest counts.
        self.offset_us =
            self.samples.iter().rev().min_by_key(|sample| sample.round_trip).map(|sample| sample.offset_us);
    }

    /// Lets the next exchange decide, since it may be with another orchestrator.
    pub fn forget_exchanges(&mut self) {
        self.samples.clear();
    }

    /// The cluster's time, as far as it is known.
    pub fn cluster_time(&self, now: Time) -> Option<Duration> {
        Some(Duration::from_micros((now.as_micros() as i64 + self.offset_us?).max(0) as u64))
    }

    /// The last tick that was run.
    pub fn last(&self) -> Option<Tick> {
        self.last
    }

    /// The next tick to run. It may not have begun yet.
    pub fn next(&self, now: Time) -> Option<Tick> {
        let current = tick_at(self.cluster_time(now)?, self.tick_rate);
        Some(match self.last {
            Some(last) if current.since(last + 1) <= self.pacing.catch_up_ticks => last + 1,
            _ => current,
        })
    }

    /// The next tick and when to run it: at its start if what it needs is `ready`, and else at its deadline.
    pub fn schedule(&self, now: Time, ready: impl FnOnce(Tick) -> bool) -> Option<(Tick, Time)> {
        let tick = self.next(now)?;
        // After a skip the next tick moves with the clock, so a deadline a tick or more away would never come.
        let skipped = self.last.is_none_or(|last| tick != last + 1);
        Some((tick, if skipped || ready(tick) { self.start(tick) } else { self.deadline(tick) }))
    }

    /// Records that `tick` was run.
    pub fn ran(&mut self, tick: Tick) {
        assert!(self.last < Some(tick), "ticks never go back");
        self.last = Some(tick);
    }

    /// When `tick` begins on the local clock.
    pub fn start(&self, tick: Tick) -> Time {
        let local_us = start_of(tick, self.tick_rate).as_micros() as i64 - self.offset_us.unwrap_or(0);
        Duration::from_micros(local_us.max(0) as u64)
    }

    /// When `tick` stops waiting for feeds.
    pub fn deadline(&self, tick: Tick) -> Time {
        self.start(tick) + Duration::from_secs_f64(self.pacing.wait_ticks / f64::from(self.tick_rate))
    }
}
