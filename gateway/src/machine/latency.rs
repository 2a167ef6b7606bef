//! Times a login, and a sample of a client's inputs, until the tick in which each takes effect.

use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{TraceSpan, start_span};

/// The spans of a login, from when the orchestrator is first asked until the avatar accepts the new session.
pub(super) struct LoginTrace {
    began: Time,
    // Fields drop in this order, so the child ends first.
    _find_avatar: TraceSpan,
    login: TraceSpan,
}

impl LoginTrace {
    pub(super) fn begin(now: Time, resume: bool) -> Self {
        Self { began: now, login: start_span!("login", None, resume), _find_avatar: TraceSpan::default() }
    }

    /// `None` if the login is not traced.
    pub(super) fn context(&self) -> Option<&TraceContext> {
        self.login.context()
    }

    /// There is a session. Some zone has yet to claim its avatar, or to hear of the session.
    pub(super) fn session_granted(self) -> Self {
        Self { _find_avatar: start_span!("find avatar", self.login.context()), ..self }
    }

    /// Returns how long the login took.
    pub(super) fn finish(self, now: Time) -> Duration {
        now - self.began
    }

    pub(super) fn fail(self, reason: Close) {
        self.login.fail(reason);
    }
}

/// Times one input at a time.
#[derive(Default)]
pub(super) struct InputTimer {
    /// The number of the newest input that was received.
    newest: u32,
    /// The number of the input that is being timed, and when it was received.
    timed: Option<(u32, Time)>,
}

impl InputTimer {
    /// Inputs up to this number were received. Clients repeat them, and only an input's first arrival counts.
    pub(super) fn received(&mut self, now: Time, newest: u32) {
        if newest > self.newest {
            self.newest = newest;
            self.timed.get_or_insert((newest, now));
        }
    }

    /// Inputs up to this number were applied. Returns the latency of the timed one, if it is among them.
    pub(super) fn applied(&mut self, now: Time, applied: u32) -> Option<Duration> {
        let (_, received_at) = self.timed.take_if(|(number, _)| *number <= applied)?;
        Some(now - received_at)
    }
}
