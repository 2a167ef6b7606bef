//! What a controllable entity remembers of its inputs, and the extrapolation that follows from that.
//!
//! Only an input that has come changes state. In a tick with none, the entity is published with an *extrapolation*: how
//! far its last step would have taken it by now. Scenes and rewinds add that to its position, and nothing else does.

use worldmesh_model::prelude::DVec3;
use worldmesh_model::{EntityId, Progress, SessionNumber, Tick};

/// An entity is drawn at most this many steps ahead.
const EXTRAPOLATED_STEPS: u32 = 3;
/// After this many ticks with no input it is drawn going back to where it is, a step in each tick.
const HOLD_TICKS: u64 = 10;
/// The most steps that an entity saves up. It is twice a client's, since actions bunch up between zones too.
const MAX_SAVED: u64 = 32;

/// The input state of an avatar, or of an entity with a `Controller`. It goes along in a handoff.
#[derive(Debug, Default)]
pub struct InputState {
    /// The avatar that controls it, unless it is one.
    pub controller: Option<EntityId>,
    /// The session of the last input that it applied from its controller.
    pub session: u32,
    /// That input's number.
    pub applied: u32,
    /// How far its last step moved it, in metres.
    pub last_step: DVec3,
    /// The tick in which that step was taken.
    pub stepped: Tick,
    /// The sum of its counts of teleports before that step.
    pub teleports: u64,
    /// By how many such steps it is drawn ahead of its position.
    pub steps_ahead: u32,
    /// Each step takes the time of one tick. This is the last tick whose time has been taken, whoever was in control.
    pub spent: u64,
}

impl InputState {
    #[inline]
    pub(super) fn progress(&self) -> Progress {
        Progress { session: SessionNumber(self.session), applied: self.applied }
    }

    pub(crate) fn set_controller(&mut self, avatar: Option<EntityId>) {
        if self.controller != avatar {
            self.reset();
            self.controller = avatar;
        }
    }

    /// Another client is in control. No step is gained by that.
    pub(crate) fn reset(&mut self) {
        *self = Self { spent: self.spent, ..Self::default() };
    }

    /// An input from its controller has come. Returns false if a crash has repeated it, or a later one overtook it.
    pub(crate) fn accept(&mut self, session: u32, number: u32) -> bool {
        let is_new = (session, number) > (self.session, self.applied);
        if is_new {
            self.session = session;
            self.applied = number;
        }
        is_new
    }

    /// Takes the time for a step in `tick`, if there is any. Each client keeps to its own allowance, but clients that
    /// take turns would add theirs up.
    pub(crate) fn spend(&mut self, tick: Tick) -> bool {
        if self.spent >= tick.0 {
            return false;
        }
        self.spent = self.spent.max(tick.0.saturating_sub(MAX_SAVED)) + 1;
        true
    }

    pub(crate) fn record_step(&mut self, step: DVec3, tick: Tick, teleports: u64) {
        self.last_step = step;
        self.stepped = tick;
        self.teleports = teleports;
        // It takes the place of one that was drawn already, so the entity is never drawn going back.
        self.steps_ahead = self.steps_ahead.saturating_sub(1);
    }

    /// A handler may have held the last step back, as at a wall, so that it moved the entity only this far.
    pub(crate) fn shorten_step(&mut self, moved: DVec3) {
        if moved.length_squared() < self.last_step.length_squared() {
            self.last_step = moved;
        }
    }

    /// The entity was put somewhere, so its last step says nothing of where it is going.
    pub(crate) fn stop_extrapolating(&mut self) {
        self.last_step = DVec3::ZERO;
        self.steps_ahead = 0;
    }

    /// Gives the extrapolation at the end of `tick`, or `None` if there can be none until the next step.
    pub(crate) fn extrapolate(&mut self, tick: Tick) -> Option<DVec3> {
        let late_ticks = tick.since(self.stepped);
        if late_ticks > HOLD_TICKS {
            self.steps_ahead = self.steps_ahead.checked_sub(1)?;
        } else if late_ticks > 0 {
            self.steps_ahead = (self.steps_ahead + 1).min(EXTRAPOLATED_STEPS);
        }
        Some(self.last_step * f64::from(self.steps_ahead))
    }
}
