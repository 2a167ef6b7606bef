//! An avatar's link to its client: the session that it obeys, and the inputs that it has yet to apply.
//!
//! Clients repeat inputs until they see them applied, so anything here may arrive twice or not at all. An
//! input is queued only if it is the very next one, which makes them take effect once and in order.

use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::{EntityId, SessionNumber, Settings, Tick};
use worldmesh_proto::zone::v1::{Control, Inputs};
use worldmesh_replication::wire::MAX_INPUTS;

/// The most unused ticks that an avatar can save up. It never gets more steps than ticks have passed.
const MAX_ALLOWANCE: u32 = 16;
const MAX_INPUTS_PER_TICK: u32 = 4;
/// An avatar is parked once its session has been silent for this long.
const SILENCE_S: f64 = 10.0;

#[derive(Debug)]
pub(crate) struct Avatar {
    session: SessionNumber,
    applied: u32,
    /// The inputs after `applied`, at most [`MAX_INPUTS`].
    queue: VecDeque<Bytes>,
    allowance: u32,
    heard: Tick,
    logout: bool,
}

impl Avatar {
    pub(crate) fn new(session: SessionNumber, applied: u32, tick: Tick) -> Box<Self> {
        Box::new(Self { session, applied, queue: VecDeque::new(), allowance: 0, heard: tick, logout: false })
    }

    pub(crate) fn from_control(control: Control) -> Box<Self> {
        let Inputs { session, first, inputs, logout, .. } = control.queued.unwrap_or_default();
        let (session, applied, heard) =
            (SessionNumber(session), first.saturating_sub(1), Tick(control.heard));
        Box::new(Self { session, applied, queue: inputs.into(), allowance: control.allowance, heard, logout })
    }

    pub(crate) fn into_control(self, id: EntityId) -> Control {
        let Self { session, applied, queue, allowance, heard, logout } = self;
        let queued = Inputs {
            avatar: id.to_bits(),
            session: session.0,
            first: applied + 1,
            inputs: queue.into(),
            logout,
        };
        Control { queued: Some(queued), allowance, heard: heard.0 }
    }

    pub(crate) fn session(&self) -> SessionNumber {
        self.session
    }

    /// The trailer of its Autonomous view.
    pub(crate) fn progress(&self) -> [u32; 2] {
        [self.session.0, self.applied]
    }

    /// Returns whether its progress changed.
    pub(super) fn receive(&mut self, inputs: &Inputs, tick: Tick) -> bool {
        let (session, before) = (SessionNumber(inputs.session), self.progress());
        if session < self.session {
            return false;
        }
        if session > self.session {
            (self.session, self.applied, self.logout) = (session, 0, false);
            self.queue.clear();
        }
        self.heard = tick;
        self.logout |= inputs.logout;
        // The client saw these applied, by a zone whose work was then lost. It will not send them again.
        let seen = inputs.first.saturating_sub(1);
        if seen > self.applied {
            self.queue.drain(..self.queue.len().min((seen - self.applied) as usize));
            self.applied = seen;
        }
        let known = (self.applied - seen) as usize + self.queue.len();
        let room = MAX_INPUTS.saturating_sub(self.queue.len());
        self.queue.extend(inputs.inputs.iter().skip(known).take(room).cloned());
        self.progress() != before
    }

    /// The inputs to apply in a tick that comes `elapsed` after the last.
    pub(super) fn take(&mut self, elapsed: u64) -> Vec<Bytes> {
        self.allowance = (u64::from(self.allowance) + elapsed).min(MAX_ALLOWANCE.into()) as u32;
        let count = self.allowance.min(MAX_INPUTS_PER_TICK).min(self.queue.len() as u32);
        self.allowance -= count;
        self.applied += count;
        self.queue.drain(..count as usize).collect()
    }

    pub(super) fn is_idle(&self, tick: Tick, settings: &Settings) -> bool {
        self.logout && self.queue.is_empty() || tick.since(self.heard) > settings.ticks(SILENCE_S)
    }
}
