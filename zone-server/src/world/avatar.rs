//! An avatar's link to its client: the session that it obeys, the inputs that it has yet to apply, and its events.
//!
//! Clients repeat inputs until they see them applied, so anything here may arrive twice or not at all. An
//! input is queued only if it is the very next one, which makes them take effect once and in order. RPCs are
//! numbered with the inputs, and so get the same.

use super::outbox::Outbox;
use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::{Command, EntityId, SessionNumber, Settings, Tick};
use worldmesh_proto::zone::v1::{Control, Inputs};
use worldmesh_replication::wire::{EventNumber, MAX_INPUTS};

/// The most unused ticks that an avatar can save up. It never gets more steps than ticks have passed.
const MAX_ALLOWANCE: u32 = 16;
const MAX_INPUTS_PER_TICK: u32 = 4;
const MAX_RPCS_PER_TICK: u32 = 4;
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
    pub(super) outbox: Outbox,
}

impl Avatar {
    /// One that comes from the store. It has missed ticks, so it may catch up on its client's backlog.
    pub(crate) fn new(session: SessionNumber, applied: u32, tick: Tick) -> Box<Self> {
        let (queue, outbox) = Default::default();
        Box::new(Self {
            session,
            applied,
            queue,
            allowance: MAX_ALLOWANCE,
            heard: tick,
            logout: false,
            outbox,
        })
    }

    pub(crate) fn from_control(control: Control) -> Box<Self> {
        let Inputs { session, first, inputs, logout, .. } = control.queued.unwrap_or_default();
        let (session, applied, heard) =
            (SessionNumber(session), first.saturating_sub(1), Tick(control.heard));
        let (queue, allowance, outbox) = (inputs.into(), control.allowance, Outbox::unpack(&control.events));
        Box::new(Self { session, applied, queue, allowance, heard, logout, outbox })
    }

    pub(crate) fn into_control(self, id: EntityId) -> Control {
        let Self { session, applied, queue, allowance, heard, logout, outbox } = self;
        let queued = Inputs {
            avatar: id.to_bits(),
            session: session.0,
            first: applied + 1,
            inputs: queue.into(),
            logout,
            ..Inputs::default()
        };
        Control { queued: Some(queued), allowance, heard: heard.0, events: outbox.pack() }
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
            // A client that resumes carries on with its numbering, and any other starts afresh.
            if SessionNumber(inputs.since) > self.session {
                (self.applied, self.queue, self.outbox) = Default::default();
            }
            (self.session, self.logout) = (session, false);
            self.outbox.start_again();
        }
        self.outbox
            .heard(EventNumber { generation: inputs.heard_generation, ordinal: inputs.heard_ordinal }, tick);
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
        let (mut steps, mut rpcs) = (self.allowance.min(MAX_INPUTS_PER_TICK), MAX_RPCS_PER_TICK);
        let mut taken = Vec::new();
        while let Some(is_rpc) = self.queue.front().map(|next| Command::is_rpc(next)) {
            let left = if is_rpc { &mut rpcs } else { &mut steps };
            if *left == 0 {
                break;
            }
            *left -= 1;
            self.allowance -= u32::from(!is_rpc);
            taken.extend(self.queue.pop_front());
        }
        self.applied += taken.len() as u32;
        taken
    }

    pub(super) fn is_idle(&self, tick: Tick, settings: &Settings) -> bool {
        self.logout && self.queue.is_empty() || tick.since(self.heard) > settings.ticks(SILENCE_S)
    }
}
