//! What the gateway remembers about one client: its view, its baselines, and what is in flight to it.

use super::baselines::{NO_SAMPLE, SampleId};
use super::choice::Chosen;
use super::pool::Counts;
use super::{Ack, MAX_VIEW, Stats, WINDOW};
use crate::feed::Key;
use crate::table::Stamp;
use crate::{Table, prefetch};
use bytes::Bytes;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use worldmesh_model::{EntityId, Point, Sight, SpaceId, Tick};

/// The most unreliable events that wait for one client's next snapshot.
const MAX_NOTICES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Visible,
    /// A record is on the reliable stream. Nothing else is sent for the alias until it is acknowledged.
    Streaming,
    /// The client must be told that it left.
    Leaving,
    Free,
}

/// One alias. Every slot of every client is read in every tick, so it is kept to 16 bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Slot {
    pub(super) row: u32,
    /// The newest sample that the client acknowledged.
    pub(super) base: SampleId,
    /// The row's at the last tick, as if it were not special.
    pub(super) stamp: Stamp,
    pub(super) state: State,
    /// For how many ticks it has been beyond the margin.
    pub(super) outside: u8,
    /// It is new, has changed since it was last sent, or its last record was lost.
    pub(super) owed: bool,
    /// 0 until it is first sent. Then 1, plus the number of its samples in datagrams in flight.
    sent: u8,
}

const _: () = assert!(size_of::<Slot>() == 16 && WINDOW < u8::MAX as usize);

impl Slot {
    /// Whether the client may have heard of it.
    pub(super) fn is_known(&self) -> bool {
        self.sent > 0
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.sent > 1
    }

    /// Whether it was simply in view at the last tick.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.state as u8 | self.outside == 0
    }

    /// What it owed was sent, with or without a sample in a datagram.
    #[inline]
    fn paid(&mut self, in_flight: bool) {
        (self.owed, self.sent) = (false, self.sent.max(1) + u8::from(in_flight));
    }
}

/// A datagram with records, not yet acknowledged or lost.
#[derive(Debug)]
pub(super) struct Flight {
    pub(super) sequence: u64,
    tick: Tick,
    /// Each alias and its sample, or [`NO_SAMPLE`] for a leave.
    records: Vec<(u32, SampleId)>,
}

/// What the next client's snapshot will read first. It is fetched a little at a time during this client's, since a
/// processor drops requests that come in a burst.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Upcoming<'a> {
    slots: &'a [Slot],
    records: &'a [(u32, SampleId)],
}

impl Upcoming<'_> {
    /// Call it for each alias in turn.
    #[inline(always)]
    pub(super) fn prefetch(self, alias: u32) {
        if alias.is_multiple_of(4) {
            prefetch(self.slots.as_ptr().wrapping_add(alias as usize));
            prefetch(self.records.as_ptr().wrapping_add(alias as usize));
        }
    }
}

/// One client's side of an [`Encoder`](super::Encoder). Give it back with
/// [`Encoder::close`](super::Encoder::close), which frees its baselines.
#[derive(Debug)]
pub struct Viewer {
    pub(super) avatar: EntityId,
    /// The alias under which the client has its avatar.
    avatar_alias: Option<u32>,
    /// The shard that has its baselines, from its first snapshot on.
    pub(super) shard: Option<usize>,
    /// The avatar's, as it was last seen.
    pub(super) sight: Arc<Sight>,
    /// What the gateway follows for this client's sake, besides its avatar.
    pub(super) followed: Vec<Key>,
    /// Unreliable events, for the next snapshot.
    pub(super) notices: Vec<Bytes>,
    /// Where the avatar or its camera was last seen.
    pub(super) focus: Option<(SpaceId, Point)>,
    pub(super) slots: Vec<Slot>,
    /// Lowest first, which keeps the gaps between aliases short.
    free: BinaryHeap<Reverse<u32>>,
    /// The number of the last datagram.
    sequence: u64,
    /// The newest acknowledgement, and the number of the datagram that it starts from.
    acknowledged: (u64, Ack),
    flights: VecDeque<Flight>,
    ticks_in_flight: usize,
    /// The alias, sample and entity of each record on the stream.
    pub(super) streaming: VecDeque<(u32, SampleId, EntityId)>,
    /// How many were acknowledged.
    streamed: u64,
    spare: Vec<Vec<(u32, SampleId)>>,
    /// Bytes that it may be sent. Negative after a record larger than its budget.
    pub(super) credit: f64,
    /// By alias, what each has gained by waiting, and for how many ticks. Empty unless the last tick had more to send
    /// than fitted.
    pub(super) priorities: Vec<(f32, u32)>,
}

impl Viewer {
    /// A client that sees from `avatar` and holds nothing yet.
    pub fn new(avatar: EntityId) -> Self {
        let (sight, followed, notices, focus, slots, free, flights, streaming, spare) = Default::default();
        let (sequence, acknowledged, ticks_in_flight, streamed, credit, priorities) = Default::default();
        Self {
            avatar,
            avatar_alias: None,
            shard: None,
            sight,
            followed,
            notices,
            focus,
            slots,
            free,
            sequence,
            acknowledged,
            flights,
            ticks_in_flight,
            streaming,
            streamed,
            spare,
            credit,
            priorities,
        }
    }

    /// The centre of its view, once that is known.
    pub fn focus(&self) -> Option<(SpaceId, Point)> {
        self.focus
    }

    /// How many entities are in its view, or are leaving it.
    pub fn aliases(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// How many ticks' snapshots it has yet to acknowledge.
    pub fn ticks_in_flight(&self) -> usize {
        self.ticks_in_flight
    }

    /// Has the next snapshot carry an unreliable event, if there is room for it.
    pub fn notify(&mut self, event: Bytes) {
        self.notices.extend((self.notices.len() < MAX_NOTICES).then_some(event));
    }

    pub(super) fn upcoming(&self) -> Upcoming<'_> {
        Upcoming { slots: &self.slots, records: self.flights.front().map_or(&[], |flight| &flight.records) }
    }

    /// Gives `row` an alias, unless the view is full.
    pub(super) fn enter(&mut self, row: u32, stamp: Stamp) {
        let stamp = stamp.with_special(false);
        let slot =
            Slot { row, base: NO_SAMPLE, stamp, state: State::Visible, owed: true, sent: 0, outside: 0 };
        match self.free.pop() {
            Some(Reverse(alias)) => self.slots[alias as usize] = slot,
            None => self.slots.extend((self.slots.len() < MAX_VIEW).then_some(slot)),
        }
    }

    /// Lists the aliases that have something to send, in order.
    #[inline(never)]
    pub(super) fn list_due(&self, due: &mut Vec<u32>) {
        due.resize(self.slots.len(), 0);
        let (places, mut count) = (&mut due[..], 0);
        for (slot, alias) in self.slots.iter().zip(0..) {
            // Whether an entity changed is a coin toss to the branch predictor.
            places[count] = alias;
            count += usize::from(slot.owed);
        }
        due.truncate(count);
        if !self.streaming.is_empty() {
            due.retain(|alias| self.slots[*alias as usize].state != State::Streaming);
        }
    }

    /// A travel gives the avatar, whose row is `own`, a new alias. The old one's leave is taken out of `due` until the
    /// client has acknowledged the new one, or a lost datagram could leave it with neither.
    pub(super) fn keep_avatar_in_view(&mut self, own: u32, due: &mut Vec<u32>) {
        let is_own = |slot: &Slot| slot.row == own && matches!(slot.state, State::Visible | State::Streaming);
        if self.avatar_alias.is_some_and(|alias| is_own(&self.slots[alias as usize])) {
            return;
        }
        let Some(new) = self.slots.iter().position(is_own) else { return };
        match self.avatar_alias {
            Some(old)
                if self.slots[old as usize].state == State::Leaving && self.slots[new].base == NO_SAMPLE =>
            {
                due.retain(|alias| *alias != old);
            }
            _ => self.avatar_alias = Some(new as u32),
        }
    }

    /// Takes a visible entity out of view. The client is told only if it may have heard of it.
    pub(super) fn leave(&mut self, alias: u32) {
        let slot = &mut self.slots[alias as usize];
        (slot.state, slot.owed) = (State::Leaving, true);
        if !slot.is_known() {
            (slot.state, slot.owed) = (State::Free, false);
            self.free.push(Reverse(alias));
        }
    }

    pub(super) fn window_is_full(&self) -> bool {
        self.ticks_in_flight >= WINDOW
    }

    /// Starts the next datagram.
    pub(super) fn next_flight(&mut self, tick: Tick) -> Flight {
        self.sequence += 1;
        Flight { sequence: self.sequence, tick, records: self.spare.pop().unwrap_or_default() }
    }

    /// These records are in the datagram of `flight`.
    #[inline(never)]
    pub(super) fn board(&mut self, flight: &mut Flight, records: &[Chosen], mut counts: Counts<'_>) {
        let slots = &mut self.slots[..];
        flight.records.extend(records.iter().map(move |&Chosen { alias, encoding, .. }| {
            slots[alias as usize].paid(encoding.to != NO_SAMPLE);
            counts.hold(encoding.to);
            (alias, encoding.to)
        }));
    }

    /// This record is on the stream.
    pub(super) fn stream(
        &mut self,
        &Chosen { alias, encoding, .. }: &Chosen,
        table: &Table,
        mut counts: Counts<'_>,
    ) {
        let slot = &mut self.slots[alias as usize];
        slot.paid(false);
        slot.state = State::Streaming;
        counts.hold(encoding.to);
        self.streaming.push_back((alias, encoding.to, table.rows[slot.row].id));
    }

    pub(super) fn launch(&mut self, flight: Flight) {
        if flight.records.is_empty() {
            return self.spare.push(flight.records);
        }
        self.ticks_in_flight += usize::from(self.flights.back().is_none_or(|last| last.tick != flight.tick));
        self.flights.push_back(flight);
    }

    /// Takes in an acknowledgement. A client that lies here harms only its own view.
    pub(super) fn acknowledge(&mut self, ack: &Ack, mut counts: Counts<'_>) {
        let streamed = ack.streamed.wrapping_sub(self.streamed);
        if streamed <= self.streaming.len() as u64 {
            self.streamed = ack.streamed;
            for (alias, sample, _) in self.streaming.drain(..streamed as usize) {
                let slot = &mut self.slots[alias as usize];
                slot.state = State::Visible;
                counts.release(std::mem::replace(&mut slot.base, sample));
            }
        }
        let newest = self.sequence.checked_sub((self.sequence as u16).wrapping_sub(ack.newest).into());
        if let Some(newest) = newest.filter(|newest| *newest > self.acknowledged.0) {
            self.acknowledged = (newest, ack.clone());
        }
    }

    /// Settles every datagram up to the newest that was acknowledged: the client will accept none of them
    /// now. This waits for the next build, so that the slots are fetched from memory once a tick.
    pub(super) fn settle(&mut self, mut counts: Counts<'_>, stats: &mut Stats) {
        let newest = self.acknowledged.0;
        while let Some(mut flight) = self.flights.pop_front_if(|flight| flight.sequence <= newest) {
            let received = self.acknowledged.1.covers(newest - flight.sequence);
            *if received { &mut stats.delivered } else { &mut stats.lost } += 1;
            self.ticks_in_flight -=
                usize::from(self.flights.front().is_none_or(|next| next.tick != flight.tick));
            match received {
                true => self.arrived(&flight.records, &mut counts),
                false => self.lost(&flight.records, &mut counts),
            }
            flight.records.clear();
            self.spare.push(flight.records);
        }
    }

    #[inline(never)]
    fn arrived(&mut self, records: &[(u32, SampleId)], counts: &mut Counts<'_>) {
        let (slots, mut counts) = (&mut self.slots[..], counts.again());
        for &(alias, sample) in records {
            let slot = &mut slots[alias as usize];
            counts.release(std::mem::replace(&mut slot.base, sample));
            if sample == NO_SAMPLE {
                std::hint::cold_path();
                (slot.state, slot.owed) = (State::Free, false);
                self.free.push(Reverse(alias));
            } else {
                slot.sent -= 1;
            }
        }
    }

    fn lost(&mut self, records: &[(u32, SampleId)], counts: &mut Counts<'_>) {
        for &(alias, sample) in records {
            let slot = &mut self.slots[alias as usize];
            slot.sent -= u8::from(sample != NO_SAMPLE);
            slot.owed |= sample == NO_SAMPLE || !slot.is_in_flight() && slot.state == State::Visible;
            counts.release(sample);
        }
    }

    /// Every hold that it has on a sample.
    pub(super) fn into_samples(self) -> impl Iterator<Item = SampleId> {
        let sent = self.flights.into_iter().flat_map(|flight| flight.records).map(|(_, sample)| sample);
        let streaming = self.streaming.into_iter().map(|(_, sample, _)| sample);
        sent.chain(streaming).chain(self.slots.into_iter().map(|slot| slot.base))
    }
}
