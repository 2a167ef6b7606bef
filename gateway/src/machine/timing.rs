//! Follows a login, and a sample of a client's inputs, to the tick in which each takes effect.

use worldmesh_model::Time;
use worldmesh_telemetry::{Histogram, TraceSpan, start_span};

/// A login, from when the orchestrator is first asked until the avatar obeys the new session.
#[derive(Default)]
pub(super) struct Arrival {
    began: Time,
    // Fields drop in this order, so the child ends first.
    _finding: TraceSpan,
    pub(super) login: TraceSpan,
}

impl Arrival {
    pub(super) fn begin(now: Time, resume: bool) -> Self {
        Self { began: now, login: start_span!("login", None, resume), _finding: TraceSpan::default() }
    }

    /// There is a session. Some zone has yet to claim its avatar, or to hear of the session.
    pub(super) fn seated(self) -> Self {
        Self { _finding: start_span!("find avatar", self.login.context()), ..self }
    }

    pub(super) fn end(self, now: Time, duration: &Histogram) {
        duration.record(now - self.began);
    }
}

/// Times one input at a time.
#[derive(Default)]
pub(super) struct InputTimer {
    /// The number of the newest input that has come.
    newest: u32,
    timed: Option<(u32, Time)>,
}

impl InputTimer {
    /// Inputs up to this number have come. Clients repeat them, and only an input's first arrival counts.
    pub(super) fn came(&mut self, now: Time, newest: u32) {
        if newest > self.newest {
            self.newest = newest;
            self.timed.get_or_insert((newest, now));
        }
    }

    pub(super) fn applied(&mut self, now: Time, applied: u32, latency: &Histogram) {
        if let Some((_, came)) = self.timed.take_if(|(number, _)| *number <= applied) {
            latency.record(now - came);
        }
    }
}
