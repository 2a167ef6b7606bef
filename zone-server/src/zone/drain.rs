//! Draining: a zone that is to exit first gives everything away, by ordinary cell moves and handoffs.
//!
//! It is the zone that knows it is draining, and says so in each report, so a drain outlasts a change of leader.
//! If it cannot finish, the zone commits what it has, and others claim that from the store.

use super::running::Running;
use std::time::Duration;
use worldmesh_model::Time;

/// How long an empty zone stays, so that its peers stop sending messages by way of it before it goes.
const LINGER: Duration = Duration::from_millis(300);
/// How long a drain waits for an orchestrator. A standby takes over within this.
const LEADERLESS: Duration = Duration::from_millis(2500);

#[derive(Debug)]
pub(super) struct Drain {
    deadline: Time,
    /// A signal must end the process. An operator's drain is given up if it would stop a part of the world.
    signalled: bool,
    /// When it last had anything to give away, and when it last heard from an orchestrator.
    occupied: Time,
    pub(super) led: Time,
    pub(super) vacated: bool,
}

impl Running {
    pub(super) fn begin_drain(&mut self, now: Time, within: Duration, signalled: bool) {
        if self.stopping.is_some() {
            return;
        }
        if signalled && (within.is_zero() || self.ticker.last().is_none()) {
            self.stopping = Some(0);
            return;
        }
        tracing::info!(entities = self.world.len(), "draining, for at most {within:?}");
        let deadline = now.saturating_add(within);
        let drain =
            self.drain.get_or_insert(Drain { deadline, signalled, occupied: now, led: now, vacated: false });
        (drain.deadline, drain.signalled) = (drain.deadline.min(deadline), drain.signalled | signalled);
        self.pulse.hurry(now);
    }

    /// It cannot go on draining, for this reason.
    pub(super) fn cut_drain_short(&mut self, now: Time, cause: &str) {
        let Some(drain) = self.drain.as_ref().filter(|_| self.stopping.is_none()) else { return };
        let can_be_claimed = !self.map.zones.contains(&self.id) && !self.store.failing;
        if drain.signalled || drain.vacated || now >= drain.deadline && can_be_claimed {
            if let entities @ 1.. = self.world.len() {
                tracing::warn!(entities, "{cause}, so what is left goes to the store");
            }
            self.stopping = Some(0);
        } else {
            tracing::warn!("the drain is given up, because {cause}");
            self.drain = None;
            self.pulse.hurry(now);
        }
    }

    /// It follows each tick.
    pub(super) fn tend_drain(&mut self, now: Time) {
        let Some(drain) = self.drain.as_mut().filter(|_| self.stopping.is_none()) else { return };
        drain.vacated = !self.map.zones.contains(&self.id)
            && self.world.len() == 0
            && self.handoffs.is_settled()
            && self.claims.is_empty();
        drain.occupied = if drain.vacated { drain.occupied } else { now };
        if now >= drain.occupied + LINGER {
            self.stopping = Some(0);
        } else if now >= drain.deadline {
            self.cut_drain_short(now, "the time for draining is up");
        } else if self.map.zones.contains(&self.id)
            && (now >= drain.led + LEADERLESS || self.pulse.due().is_none() && self.peers.zones().is_empty())
        {
            self.cut_drain_short(now, "there is no orchestrator to move its cells");
        }
    }
}
