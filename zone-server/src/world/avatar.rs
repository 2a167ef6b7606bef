//! An avatar's link to its client: the session that it obeys, the inputs that it has yet to apply, and its events.
//!
//! Clients repeat inputs until they see them applied, so anything here may arrive twice or not at all. An
//! input is queued only if it is the very next one, which makes them take effect once and in order. RPCs are
//! numbered with the inputs, and so get the same.

use super::OrderHistory;
use super::outbox::{self, Outbox};
use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::{EntityId, SessionNumber, Settings, Tick};
use worldmesh_proto::zone::v1::{AvatarSession, Events, Inputs, TopicCursor};
use worldmesh_replication::wire::{Action, EventNumber, MAX_INPUTS, MAX_UNRELIABLE};

/// The most unused ticks that an avatar can save up. It never gets more steps than ticks have passed.
const MAX_ALLOWANCE: u32 = 16;
const MAX_INPUTS_PER_TICK: u32 = 4;
const MAX_RPCS_PER_TICK: u32 = 4;
/// A stream of RPCs can keep an avatar from ever being clean enough to hand off. Once it has held up a handoff for this
/// many ticks, its RPCs wait for this many, which is less than it can save steps up for.
const HURRY_AFTER: u32 = 30;
const HUSH: u64 = 12;
/// An avatar is parked once its session has been silent for this long.
const SILENCE_S: f64 = 10.0;

#[derive(Debug, Default)]
pub(crate) struct Avatar {
    session: SessionNumber,
    applied: u32,
    /// The inputs after `applied`, at most [`MAX_INPUTS`].
    queue: VecDeque<Bytes>,
    /// At most [`MAX_UNRELIABLE`] RPCs.
    unreliable: VecDeque<Bytes>,
    allowance: u32,
    heard: Tick,
    /// The tick of its last RPC, for how many ticks such have held up a handoff, and until when none is taken.
    pub(super) called: Tick,
    hurried: u32,
    hushed_until: Tick,
    logout: bool,
    /// Whether the game has yet to be told of a login.
    pub(super) joining: bool,
    /// Why the game has ended the session. The gateway is told until it logs the client out.
    kicked: Option<String>,
    pub(super) outbox: Outbox,
    pub(super) history: OrderHistory,
    /// The broadcasts that it was offered before it came to this zone.
    pub(crate) cursors: Vec<TopicCursor>,
}

/// How many more inputs and RPCs an avatar takes in this tick.
pub(super) struct Turn {
    inputs: u32,
    rpcs: u32,
}

type Depth = fn(&Avatar) -> usize;

impl Avatar {
    /// Each of its queues' name in metrics, bound and depth.
    pub(crate) const QUEUES: [(&str, usize, Depth); 4] = [
        ("avatar_inputs", MAX_INPUTS, |avatar| avatar.queue.len()),
        ("avatar_unreliable_rpcs", MAX_UNRELIABLE, |avatar| avatar.unreliable.len()),
        ("avatar_event_bytes", outbox::MAX_BYTES, |avatar| avatar.outbox.bytes),
        ("avatar_unreliable_events", outbox::MAX_UNRELIABLE, |avatar| avatar.outbox.unreliable.len()),
    ];

    /// One that comes from the store. It has missed ticks, so it may catch up on its client's backlog.
    pub(crate) fn new(
        session: SessionNumber,
        applied: u32,
        joining: bool,
        history: OrderHistory,
        tick: Tick,
    ) -> Box<Self> {
        Box::new(Self {
            session,
            applied,
            allowance: MAX_ALLOWANCE,
            heard: tick,
            joining,
            history,
            ..Self::default()
        })
    }

    pub(crate) fn from_control(control: AvatarSession) -> Box<Self> {
        let Inputs { session, first, inputs, logout, unreliable, .. } = control.queued.unwrap_or_default();
        Box::new(Self {
            session: SessionNumber(session),
            applied: first.saturating_sub(1),
            queue: inputs.into(),
            unreliable: unreliable.into(),
            allowance: control.allowance,
            heard: Tick(control.heard),
            logout,
            kicked: control.kick,
            outbox: Outbox::unpack(&control.events),
            cursors: control.cursors,
            history: OrderHistory { proven: control.proven, repeats_until: control.repeats_until },
            ..Self::default()
        })
    }

    pub(crate) fn into_control(self, id: EntityId) -> AvatarSession {
        let Self {
            session,
            applied,
            queue,
            unreliable,
            allowance,
            heard,
            logout,
            kicked,
            outbox,
            cursors,
            history,
            ..
        } = self;
        let queued = Inputs {
            avatar: id.to_bits(),
            session: session.0,
            first: applied + 1,
            inputs: queue.into(),
            unreliable: unreliable.into(),
            logout,
            ..Inputs::default()
        };
        AvatarSession {
            queued: Some(queued),
            allowance,
            heard: heard.0,
            events: outbox.pack(),
            kick: kicked,
            cursors,
            proven: history.proven,
            repeats_until: history.repeats_until,
        }
    }

    pub(crate) fn session(&self) -> SessionNumber {
        self.session
    }

    pub(crate) fn applied(&self) -> u32 {
        self.applied
    }

    /// `claim` is the avatar's own. Returns whether its progress changed.
    pub(super) fn receive(&mut self, inputs: &Inputs, claim: u16, tick: Tick) -> bool {
        let (session, before) = (SessionNumber(inputs.session), (self.session, self.applied));
        if session < self.session {
            return false;
        }
        if session > self.session {
            // A client that resumes carries on with its numbering, and any other starts afresh.
            if SessionNumber(inputs.since) > self.session {
                (self.applied, self.queue, self.unreliable, self.outbox, self.kicked) = Default::default();
                self.joining = true;
                self.history.repeats_until = self.history.repeats_until.map(|_| 0);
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
        // A gateway that has yet to see the last claim cannot say which of these came before it.
        if inputs.claim == u32::from(claim) {
            self.history.repeats_until.get_or_insert(inputs.sent_before_claim);
            let known = (self.applied - seen) as usize + self.queue.len();
            let room = MAX_INPUTS.saturating_sub(self.queue.len());
            self.queue.extend(inputs.inputs.iter().skip(known).take(room).cloned());
        }
        let rpcs = inputs.unreliable.iter().filter(|order| Action::is_rpc(order));
        self.unreliable.extend(rpcs.take(MAX_UNRELIABLE.saturating_sub(self.unreliable.len())).cloned());
        (self.session, self.applied) != before
    }

    /// The session and the last input, for its row. Until the game has been told of a login, the row is of an earlier
    /// session, so that whichever zone loads it tells the game.
    pub(super) fn saved(&self) -> (SessionNumber, u32) {
        (SessionNumber(self.session.0.saturating_sub(self.joining.into())), self.applied)
    }

    pub(super) fn hurry(&mut self, tick: Tick) {
        self.hurried += u32::from(tick.since(self.called) < HUSH && tick >= self.hushed_until);
        if self.hurried >= HURRY_AFTER {
            (self.hurried, self.hushed_until) = (0, tick + HUSH);
        }
    }

    /// Starts a tick that comes `elapsed` after the last.
    pub(super) fn begin_turn(&mut self, tick: Tick, elapsed: u64) -> Turn {
        self.allowance = (u64::from(self.allowance) + elapsed).min(MAX_ALLOWANCE.into()) as u32;
        let rpcs = if tick < self.hushed_until { 0 } else { MAX_RPCS_PER_TICK };
        Turn { inputs: self.allowance.min(MAX_INPUTS_PER_TICK), rpcs }
    }

    /// The next order to apply in this turn, and whether it is reliable.
    pub(super) fn take(&mut self, turn: &mut Turn) -> Option<(Bytes, bool)> {
        if self.kicked.is_some() {
            return None;
        }
        match self.queue.front().map(|next| Action::is_rpc(next)) {
            Some(true) if turn.rpcs > 0 => turn.rpcs -= 1,
            Some(false) if turn.inputs > 0 => {
                (turn.inputs, self.allowance) = (turn.inputs - 1, self.allowance - 1)
            }
            _ => {
                turn.rpcs = turn.rpcs.checked_sub(1)?;
                return Some((self.unreliable.pop_front()?, false));
            }
        }
        self.applied += 1;
        Some((self.queue.pop_front()?, true))
    }

    pub(super) fn kick(&mut self, reason: String) {
        self.kicked.get_or_insert(reason);
    }

    /// What to send its client at the end of `tick`.
    pub(super) fn due(&mut self, tick: Tick, patience: u64) -> Option<Events> {
        // Whichever word of the kick gets through must have the last events with it.
        if self.kicked.is_some() {
            self.outbox.start_again();
        }
        let events = self.outbox.due(tick, patience).map(|events| events.encode()).unwrap_or_default();
        let (unreliable, kick) = (std::mem::take(&mut self.outbox.unreliable), self.kicked.clone());
        (!events.is_empty() || !unreliable.is_empty() || kick.is_some()).then_some(Events {
            avatar: 0,
            session: self.session.0,
            events,
            unreliable,
            kick,
        })
    }

    pub(super) fn is_heard(&self) -> bool {
        self.outbox.is_empty() && self.kicked.is_none()
    }

    pub(super) fn is_idle(&self, tick: Tick, settings: &Settings) -> bool {
        self.logout && (self.queue.is_empty() || self.kicked.is_some())
            || tick.since(self.heard) > settings.ticks(SILENCE_S)
    }
}
