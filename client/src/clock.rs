//! The world's time as a client knows it, from the snapshots that arrive. All times here are in ticks.
//!
//! The *present* is the tick whose snapshot would arrive about now. It runs on the local clock, and is nudged towards
//! what arrivals say, or jumps there if it is far out. Inputs are made at its rate, so a clock that drifts neither
//! starves the server nor builds a queue. Other entities are shown a *delay* behind it, which follows the longest
//! recent wait for a snapshot.

use std::time::Duration;
use worldmesh_model::{Tick, Time};

/// The most by which the present runs fast or slow, as a share.
const NUDGE: f64 = 0.05;
/// How much of each arrival's error is believed.
const BELIEF: f64 = 0.1;
/// A larger error is jumped over: at once if the present is behind, and after this many arrivals if it is ahead, since
/// those may only have been held up.
const JUMP_S: f64 = 0.25;
const LATE_ARRIVALS: u32 = 8;
/// The delay's margin over the longest wait, and its bound.
const MARGIN: f64 = 0.5;
const MAX_DELAY_S: f64 = 0.25;
/// For each tick: how much of the longest wait is forgotten, and how far the delay may rise.
const FORGET: f64 = 0.005;
const RISE: f64 = 0.25;
/// The most inputs that are made up for after the game was held up.
const MAX_OWED: f64 = 5.0;
/// An input may be made this much early, so that a nudge does not call for a second wake-up.
const EARLY: f64 = 0.06;

#[derive(Debug, Default)]
pub(crate) struct Clock {
    now: Option<Time>,
    tick_rate: f64,
    /// The newest snapshot's, once there is one.
    newest: Option<f64>,
    present: f64,
    /// What has yet to be nudged away.
    error: f64,
    late: u32,
    longest_wait: f64,
    pub(crate) delay: f64,
    /// What is shown. It goes back only at a restart, and never passes the newest snapshot.
    pub(crate) moment: f64,
    /// Inputs that are due.
    owed: f64,
}

impl Clock {
    /// Returns the ticks that have passed.
    pub(crate) fn update(&mut self, now: Time, tick_rate: u32, newest: Option<Tick>) -> f64 {
        self.tick_rate = tick_rate.into();
        let elapsed =
            self.now.replace(now).map_or(0.0, |last| now.saturating_sub(last).as_secs_f64() * self.tick_rate);
        let nudge = self.error.clamp(-NUDGE * elapsed, NUDGE * elapsed);
        (self.present, self.error) = (self.present + elapsed + nudge, self.error - nudge);
        self.owed = (self.owed + elapsed + nudge).min(MAX_OWED);
        self.longest_wait = (self.longest_wait - FORGET * elapsed).max(1.0);
        if let Some(newest) = newest.map(|tick| tick.0 as f64).filter(|newest| Some(*newest) > self.newest) {
            self.arrive(newest);
        }
        self.delay = (self.longest_wait + MARGIN).min(self.delay + RISE * elapsed);
        self.moment = (self.present - self.delay).min(self.newest.unwrap_or(0.0)).max(self.moment);
        elapsed
    }

    fn arrive(&mut self, newest: f64) {
        let (error, far) = (newest - self.present, (JUMP_S * self.tick_rate).max(2.0));
        let Some(previous) = self.newest.replace(newest) else {
            return (self.present, self.delay, self.owed) = (newest, 1.0 + MARGIN, 1.0);
        };
        self.late = if error < -far { self.late + 1 } else { 0 };
        if error > far || self.late >= LATE_ARRIVALS {
            (self.present, self.error, self.late) = (newest, 0.0, 0);
        } else if self.late == 0 {
            self.error += BELIEF * (error - self.error);
            self.longest_wait =
                self.longest_wait.max((self.present - previous).min(MAX_DELAY_S * self.tick_rate));
        }
    }

    /// The world has started again at `tick`, which may be earlier than what was last shown.
    pub(crate) fn restart(&mut self, tick: Tick) {
        let moment = self.moment.min(tick.0 as f64);
        *self = Self { now: self.now, tick_rate: self.tick_rate, moment, ..Self::default() };
    }

    pub(crate) fn present(&self) -> Option<f64> {
        self.newest.map(|_| self.present)
    }

    /// No input is owed for the time before now.
    pub(crate) fn start_inputs(&mut self) {
        self.owed = 1.0;
    }

    pub(crate) fn take_input(&mut self) -> bool {
        let due = self.newest.is_some() && self.owed >= 1.0 - EARLY;
        self.owed -= f64::from(due);
        due
    }

    pub(crate) fn next_input_at(&self) -> Option<Time> {
        Some(
            self.newest.and(self.now)? + Duration::from_secs_f64((1.0 - self.owed).max(0.0) / self.tick_rate),
        )
    }
}
