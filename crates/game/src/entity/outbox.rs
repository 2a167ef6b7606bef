//! An avatar's events, from the call that makes them until its client has acknowledged them.

use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::{Generation, Tick};
use worldmesh_replication::wire::{EventNumber, Events};

/// The most that may be unacknowledged, with [`OVERHEAD`] for each event. Any more are dropped.
pub(super) const MAX_BYTES: usize = 256 << 10;
const OVERHEAD: usize = 16;
/// The most unreliable events for one client in a tick.
pub(super) const MAX_UNRELIABLE: usize = 64;
/// An event that waits for a commit is held this long even if that comes sooner. A busy zone may put the commit off
/// for as long, and when a client hears of it must not depend on that.
const HELD_TICKS: u8 = 3;

#[derive(Debug)]
struct Held {
    event: Bytes,
    commit: u64,
    ticks_left: u8,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    held: VecDeque<Held>,
    unacknowledged: VecDeque<(EventNumber, Bytes)>,
    bytes: usize,
    /// This tick's unreliable events.
    unreliable: Vec<Bytes>,
    /// Of the last event numbered in this zone.
    ordinal: u64,
    /// How many of `unacknowledged` have been sent.
    sent: usize,
    /// Since when those have been waiting for an acknowledgement.
    waiting_since: Tick,
}

impl Outbox {
    /// What [`Self::pack`] wrote, in the zone that adopts the avatar.
    pub(super) fn unpack(packed: &Bytes) -> Self {
        let unacknowledged = Events::decode(packed).map(|events| events.events).unwrap_or_default();
        let bytes = unacknowledged.iter().map(|(_, event)| event.len() + OVERHEAD).sum();
        Self { unacknowledged: unacknowledged.into(), bytes, ..Self::default() }
    }

    pub(super) fn pack(self) -> Bytes {
        assert!(self.held.is_empty(), "an avatar that awaits a commit is not clean");
        Events { after: EventNumber::default(), events: self.unacknowledged.into() }.encode()
    }

    /// Takes an event that may go once `commit` is answered, or now. Returns false if there is no room.
    pub(crate) fn push(&mut self, event: Bytes, generation: Generation, commit: Option<u64>) -> bool {
        if self.bytes + event.len() + OVERHEAD > MAX_BYTES {
            return false;
        }
        self.bytes += event.len() + OVERHEAD;
        match commit {
            Some(commit) => self.held.push_back(Held { event, commit, ticks_left: HELD_TICKS }),
            None => self.number(event, generation),
        }
        true
    }

    pub(crate) fn push_unreliable(&mut self, event: Bytes) {
        if self.unreliable.len() < MAX_UNRELIABLE {
            self.unreliable.push(event);
        }
    }

    pub(super) fn take_unreliable(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.unreliable)
    }

    pub(super) fn unreliable_len(&self) -> usize {
        self.unreliable.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    fn number(&mut self, event: Bytes, generation: Generation) {
        self.ordinal += 1;
        self.unacknowledged
            .push_back((EventNumber { generation: generation.0, ordinal: self.ordinal }, event));
    }

    pub(super) fn holds_events(&self) -> bool {
        !self.held.is_empty()
    }

    /// Counts a tick, and lets go of the events that waited for commits up to `answered`.
    pub(crate) fn release(&mut self, answered: u64, generation: Generation) {
        for held in &mut self.held {
            held.ticks_left = held.ticks_left.saturating_sub(1);
        }
        while let Some(held) = self.held.pop_front_if(|held| held.commit <= answered && held.ticks_left == 0)
        {
            self.number(held.event, generation);
        }
    }

    pub(super) fn acknowledge(&mut self, number: EventNumber, tick: Tick) {
        while let Some((_, event)) = self.unacknowledged.pop_front_if(|(oldest, _)| *oldest <= number) {
            self.bytes -= event.len() + OVERHEAD;
            self.sent = self.sent.saturating_sub(1);
            self.waiting_since = tick;
        }
    }

    /// Has all that is unacknowledged sent again.
    pub(super) fn resend_all(&mut self) {
        self.sent = 0;
    }

    /// What is new, or everything if nothing was acknowledged for `resend_ticks` ticks.
    pub(super) fn due(&mut self, tick: Tick, resend_ticks: u64) -> Option<Events> {
        if self.sent == 0 || tick.since(self.waiting_since) >= resend_ticks {
            self.sent = 0;
            self.waiting_since = tick;
        }
        let from = std::mem::replace(&mut self.sent, self.unacknowledged.len());
        (from < self.unacknowledged.len()).then(|| Events {
            after: from.checked_sub(1).map(|last| self.unacknowledged[last].0).unwrap_or_default(),
            events: self.unacknowledged.range(from..).cloned().collect(),
        })
    }
}
