//! An avatar's events, from the call that makes them until its client has heard them.

use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::{Generation, Tick};
use worldmesh_replication::wire::{EventNumber, Events};

/// The most that may be unheard, with [`OVERHEAD`] for each event. Any more are dropped.
pub(super) const MAX_BYTES: usize = 256 << 10;
const OVERHEAD: usize = 16;
/// The most unreliable events for one client in a tick.
pub(super) const MAX_UNRELIABLE: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// Each with the number of the commit that it waits for.
    held: VecDeque<(u64, Bytes)>,
    unheard: VecDeque<(EventNumber, Bytes)>,
    pub(super) bytes: usize,
    /// This tick's unreliable events.
    pub(super) unreliable: Vec<Bytes>,
    /// Of the last event numbered in this zone.
    ordinal: u64,
    /// How many of `unheard` have been sent, and since when they have been waiting for an answer.
    sent: (usize, Tick),
}

impl Outbox {
    /// What [`Self::pack`] wrote, in the zone that adopts the avatar.
    pub(super) fn unpack(packed: &Bytes) -> Self {
        let unheard = Events::decode(packed).map(|events| events.events).unwrap_or_default();
        let bytes = unheard.iter().map(|(_, event)| event.len() + OVERHEAD).sum();
        Self { unheard: unheard.into(), bytes, ..Self::default() }
    }

    pub(super) fn pack(self) -> Bytes {
        assert!(self.held.is_empty(), "an avatar that awaits a commit is not clean");
        Events { after: EventNumber::default(), events: self.unheard.into() }.encode()
    }

    /// Takes an event that may go once `commit` is answered, or now. Returns false if there is no room.
    pub(super) fn push(&mut self, event: Bytes, generation: Generation, commit: Option<u64>) -> bool {
        if self.bytes + event.len() + OVERHEAD > MAX_BYTES {
            return false;
        }
        self.bytes += event.len() + OVERHEAD;
        match commit {
            Some(commit) => self.held.push_back((commit, event)),
            None => self.number(event, generation),
        }
        true
    }

    pub(super) fn notify(&mut self, event: Bytes) {
        self.unreliable.extend((self.unreliable.len() < MAX_UNRELIABLE).then_some(event));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    fn number(&mut self, event: Bytes, generation: Generation) {
        self.ordinal += 1;
        self.unheard.push_back((EventNumber { generation: generation.0, ordinal: self.ordinal }, event));
    }

    /// Lets go of the events that waited for commits up to `answered`.
    pub(super) fn release(&mut self, answered: u64, generation: Generation) {
        while let Some((_, event)) = self.held.pop_front_if(|(commit, _)| *commit <= answered) {
            self.number(event, generation);
        }
    }

    pub(super) fn heard(&mut self, number: EventNumber, tick: Tick) {
        while let Some((_, event)) = self.unheard.pop_front_if(|(oldest, _)| *oldest <= number) {
            self.bytes -= event.len() + OVERHEAD;
            self.sent = (self.sent.0.saturating_sub(1), tick);
        }
    }

    /// Has all that is unheard sent again.
    pub(super) fn start_again(&mut self) {
        self.sent.0 = 0;
    }

    /// What is new, or everything if nothing was heard for `patience` ticks.
    pub(super) fn due(&mut self, tick: Tick, patience: u64) -> Option<Events> {
        if self.sent.0 == 0 || tick.since(self.sent.1) >= patience {
            self.sent = (0, tick);
        }
        let from = std::mem::replace(&mut self.sent.0, self.unheard.len());
        (from < self.unheard.len()).then(|| Events {
            after: from.checked_sub(1).map(|last| self.unheard[last].0).unwrap_or_default(),
            events: self.unheard.range(from..).cloned().collect(),
        })
    }
}
