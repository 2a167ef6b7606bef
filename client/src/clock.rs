//! The world's time as a client knows it, from the snapshots that arrive. All times here are in ticks.
//!
//! The *present* is the tick whose snapshot would arrive about now. It runs on the local clock, and is slewed towards
//! what arrivals say, or jumps there if it is far out. Inputs are made at its rate, so a clock that drifts neither
//! starves the server nor builds a queue. Other entities are shown a *delay* behind it, which follows the longest
//! recent wait for a snapshot, outages aside.

use std::time::Duration;
use worldmesh_model::{Tick, Time};

/// The most by which the present runs fast or slow, as a share.
const SLEW_LIMIT: f64 = 0.05;
/// The weight of each arrival in the moving average of the error.
const SMOOTHING_FACTOR: f64 = 0.1;
/// A larger error is jumped over: at once if the present is behind, and after this many arrivals if it is ahead, since
/// those may only have been held up.
const JUMP_S: f64 = 0.25;
const LATE_ARRIVALS: u32 = 8;
/// The delay's margin over the longest wait, and its bound.
const DELAY_MARGIN: f64 = 0.5;
const MAX_DELAY_S: f64 = 0.25;
/// A longer wait is an outage. No delay could hide the next one, so it does not raise the delay.
const OUTAGE_S: f64 = 0.5;
/// For each tick: how much of the longest wait is forgotten, and how far the delay may rise.
const WAIT_DECAY: f64 = 0.005;
const DELAY_RISE: f64 = 0.25;
/// The most inputs that are made up for after the game was held up.
const DUE_INPUTS_CAP: f64 = 5.0;
/// An input may be made this much early, so that slewing does not call for a second wake-up.
const EARLY_TOLERANCE: f64 = 0.06;

#[derive(Debug, Default)]
pub(crate) struct Clock {
    now: Option<Time>,
    tick_rate: f64,
    /// The tick of the newest snapshot, once there is one.
    newest: Option<f64>,
    present: f64,
    /// How far `present` is estimated to be behind. Slewing works it off.
    error: f64,
    late_arrivals: u32,
    longest_wait: f64,
    delay: f64,
    /// The moment that is shown. It goes back only at a restart, and never passes the newest snapshot.
    moment: f64,
    due_inputs: f64,
}

impl Clock {
    /// Returns the ticks that have passed.
    pub(crate) fn update(&mut self, now: Time, tick_rate: u32, newest: Option<Tick>) -> f64 {
        self.tick_rate = tick_rate.into();
        let elapsed =
            self.now.replace(now).map_or(0.0, |last| now.saturating_sub(last).as_secs_f64() * self.tick_rate);
        let slew = self.error.clamp(-SLEW_LIMIT * elapsed, SLEW_LIMIT * elapsed);
        self.present = self.present + elapsed + slew;
        self.error -= slew;
        self.due_inputs = (self.due_inputs + elapsed + slew).min(DUE_INPUTS_CAP);
        self.longest_wait = (self.longest_wait - WAIT_DECAY * elapsed).max(1.0);
        if let Some(newest) = newest.map(|tick| tick.0 as f64).filter(|newest| Some(*newest) > self.newest) {
            self.handle_snapshot(newest);
        }
        self.delay = (self.longest_wait + DELAY_MARGIN).min(self.delay + DELAY_RISE * elapsed);
        self.moment = (self.present - self.delay).min(self.newest.unwrap_or(0.0)).max(self.moment);
        elapsed
    }

    fn handle_snapshot(&mut self, newest: f64) {
        let error = newest - self.present;
        let jump_threshold = (JUMP_S * self.tick_rate).max(2.0);
        let Some(previous) = self.newest.replace(newest) else {
            self.present = newest;
            self.delay = 1.0 + DELAY_MARGIN;
            self.due_inputs = 1.0;
            return;
        };
        self.late_arrivals = if error < -jump_threshold { self.late_arrivals + 1 } else { 0 };
        if error > jump_threshold || self.late_arrivals >= LATE_ARRIVALS {
            self.present = newest;
            self.error = 0.0;
            self.late_arrivals = 0;
        } else if self.late_arrivals == 0 {
            self.error += SMOOTHING_FACTOR * (error - self.error);
            let wait = self.present - previous;
            if wait <= (OUTAGE_S * self.tick_rate).max(2.0) {
                self.longest_wait = self.longest_wait.max(wait.min(MAX_DELAY_S * self.tick_rate));
            }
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

    pub(crate) fn delay(&self) -> f64 {
        self.delay
    }

    pub(crate) fn moment(&self) -> f64 {
        self.moment
    }

    /// No input is due for the time before now.
    pub(crate) fn start_inputs(&mut self) {
        self.due_inputs = 1.0;
    }

    pub(crate) fn take_input(&mut self) -> bool {
        let due = self.newest.is_some() && self.due_inputs >= 1.0 - EARLY_TOLERANCE;
        if due {
            self.due_inputs -= 1.0;
        }
        due
    }

    pub(crate) fn next_input_at(&self) -> Option<Time> {
        self.newest?;
        let wait_ticks = (1.0 - self.due_inputs).max(0.0);
        Some(self.now? + Duration::from_secs_f64(wait_ticks / self.tick_rate))
    }
}
