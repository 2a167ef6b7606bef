//! How a zone leaves. It *drains*, which gives everything away by ordinary cell moves and handoffs. Then it *stops*,
//! which is a few ticks that only deliver messages. Then it makes its last commit.
//!
//! It is the zone that knows it is draining, and says so in each report, so a drain outlasts a change of leader.
//! If it cannot finish, the zone commits what it has, and others claim that from the store.

use super::interface::End;
use std::ops::RangeInclusive;
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_proto::Heartbeat;

/// How long an empty zone stays, so that its peers stop sending messages by way of it before it goes.
const LINGER: Duration = Duration::from_millis(300);
/// How long a drain waits for an orchestrator. A standby takes over within this.
const LEADERLESS: Duration = Duration::from_millis(2500);
/// How many ticks a stopping zone runs. The least lets through what other stopping zones are sending, and
/// the most ends a game whose handlers answer each other for ever.
const LAST_TICKS: RangeInclusive<u32> = 3..=15;

/// Who asked for a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DrainCause {
    /// It must end the process.
    Signal,
    /// It is given up if it would stop a part of the world.
    Operator,
}

/// How far a drain has come.
#[derive(Clone, Copy)]
pub(super) struct DrainProgress {
    pub(super) has_ticked: bool,
    pub(super) entities: usize,
    pub(super) is_in_map: bool,
    /// Whether any handoff or claim is under way.
    pub(super) has_transfers: bool,
    pub(super) has_peers: bool,
    pub(super) is_store_failing: bool,
}

#[derive(Debug)]
struct Drain {
    deadline: Time,
    cause: DrainCause,
    /// When it last had anything to give away.
    occupied_at: Time,
    /// When it last heard from an orchestrator.
    heard_at: Time,
    vacated: bool,
}

#[derive(Debug, Default)]
pub(super) struct Shutdown {
    drain: Option<Drain>,
    /// Once it is stopping: how many ticks it has run since.
    stopping: Option<u32>,
    /// Why it may not run. The zone still exits through a last commit.
    refusal: Option<String>,
}

impl Shutdown {
    pub(super) fn has_begun(&self) -> bool {
        self.drain.is_some() || self.is_stopping()
    }

    pub(super) fn is_draining(&self) -> bool {
        self.drain.is_some() && !self.is_stopping()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    /// Whether a drain has given everything away.
    pub(super) fn is_vacated(&self) -> bool {
        self.drain.as_ref().is_some_and(|drain| drain.vacated)
    }

    /// Whether it is stopping, and has run its last ticks. `is_quiet` says if its reliable messages and events have arrived.
    pub(super) fn has_run_last_ticks(&self, is_quiet: impl FnOnce() -> bool) -> bool {
        self.stopping
            .is_some_and(|ticks| ticks >= *LAST_TICKS.end() || ticks >= *LAST_TICKS.start() && is_quiet())
    }

    pub(super) fn stop(&mut self) {
        self.stopping.get_or_insert(0);
    }

    pub(super) fn refuse(&mut self, reason: String) {
        self.refusal = Some(reason);
        self.stop();
    }

    pub(super) fn count_tick(&mut self) {
        if let Some(ticks) = &mut self.stopping {
            *ticks += 1;
        }
    }

    /// The last commit has begun. Whatever arrives from now on, no further tick may run.
    pub(super) fn begin_exit(&mut self) {
        self.stopping = Some(u32::MAX);
    }

    /// The last commit is answered.
    pub(super) fn end(&mut self) -> End {
        self.refusal.take().map_or(End::Clean, End::Failed)
    }

    pub(super) fn heard_orchestrator(&mut self, now: Time) {
        if let Some(drain) = &mut self.drain {
            drain.heard_at = now;
        }
    }

    pub(super) fn begin_drain(
        &mut self,
        now: Time,
        within: Duration,
        cause: DrainCause,
        progress: DrainProgress,
        heartbeat: &mut Heartbeat,
    ) {
        if self.is_stopping() {
            return;
        }
        if cause == DrainCause::Signal && (within.is_zero() || !progress.has_ticked) {
            return self.stop();
        }
        tracing::info!(entities = progress.entities, "draining, for at most {within:?}");
        let deadline = now.saturating_add(within);
        let drain = self.drain.get_or_insert(Drain {
            deadline,
            cause,
            occupied_at: now,
            heard_at: now,
            vacated: false,
        });
        drain.deadline = drain.deadline.min(deadline);
        if cause == DrainCause::Signal {
            drain.cause = cause;
        }
        heartbeat.hurry(now);
    }

    /// It cannot go on draining, for this reason.
    pub(super) fn cut_drain_short(
        &mut self,
        now: Time,
        reason: &str,
        progress: DrainProgress,
        heartbeat: &mut Heartbeat,
    ) {
        let Some(drain) = self.drain.as_ref().filter(|_| self.stopping.is_none()) else { return };
        let can_be_claimed = !progress.is_in_map && !progress.is_store_failing;
        if drain.cause == DrainCause::Signal || drain.vacated || now >= drain.deadline && can_be_claimed {
            if progress.entities > 0 {
                tracing::warn!(entities = progress.entities, "{reason}, so what is left goes to the store");
            }
            self.stop();
        } else {
            tracing::warn!("the drain is given up, because {reason}");
            self.drain = None;
            heartbeat.hurry(now);
        }
    }

    /// It follows each tick of a drain.
    pub(super) fn continue_drain(&mut self, now: Time, progress: DrainProgress, heartbeat: &mut Heartbeat) {
        let Some(drain) = self.drain.as_mut().filter(|_| self.stopping.is_none()) else { return };
        drain.vacated = !progress.is_in_map && progress.entities == 0 && !progress.has_transfers;
        if !drain.vacated {
            drain.occupied_at = now;
        }
        let is_leaderless =
            now >= drain.heard_at + LEADERLESS || heartbeat.due().is_none() && !progress.has_peers;
        if now >= drain.occupied_at + LINGER {
            self.stop();
        } else if now >= drain.deadline {
            self.cut_drain_short(now, "the time for draining is up", progress, heartbeat);
        } else if progress.is_in_map && is_leaderless {
            self.cut_drain_short(now, "there is no orchestrator to move its cells", progress, heartbeat);
        }
    }
}
