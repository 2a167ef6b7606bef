//! What the gateway remembers about one client: its view, its baselines, and what is in flight to it.

use super::baselines::{Baselines, NO_SAMPLE, SampleId};
use super::{Ack, MAX_VIEW, Stats, WINDOW};
use crate::feed::Key;
use crate::table::Hot;
use bytes::Bytes;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use worldmesh_model::{EntityId, Point, Sight, SpaceId, Tick};

/// The most unreliable events that wait for one client's next snapshot.
const MAX_NOTICES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Free,
    Visible,
    /// A record is on the reliable stream. Nothing else is sent for the alias until it is acknowledged.
    Streaming,
    /// The client must be told that it left.
    Leaving,
}

/// One alias. Every slot of every client is read in every tick, so it is kept to 16 bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub(super) row: u32,
    /// The newest sample that the client acknowledged.
    pub(super) base: SampleId,
    pub(super) life: u16,
    /// The row's version at the last tick.
    pub(super) version: u16,
    pub(super) state: State,
    /// It is new, has changed since it was last sent, or its last record was lost.
    pub(super) owed: bool,
    /// 0 until it is first sent. Then 1, plus the number of its samples in datagrams in flight.
    sent: u8,
    /// For how many ticks it has been beyond the margin.
    pub(super) outside: u8,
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

    /// What it owed was sent, with or without a sample in a datagram.
    #[inline]
    pub(super) fn paid(&mut self, in_flight: bool) {
        (self.owed, self.sent) = (false, self.sent.max(1) + u8::from(in_flight));
    }
}

/// A datagram with records, not yet acknowledged or lost.
#[derive(Debug)]
pub(super) struct Flight {
    pub(super) sequence: u64,
    pub(super) tick: Tick,
    /// Each alias and its sample, or [`NO_SAMPLE`] for a leave.
    pub(super) records: Vec<(u32, SampleId)>,
}

/// One client's side of an [`Encoder`](super::Encoder). Give it back with
/// [`Encoder::close`](super::Encoder::close), which frees its baselines.
#[derive(Debug)]
pub struct Viewer {
    pub(super) avatar: EntityId,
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
    pub(super) sequence: u64,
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
    /// By alias, what each has gained by waiting, and for how many ticks. Empty unless the last tick had more to send than fitted.
    pub(super) priorities: Vec<(f32, u32)>,
}

impl Viewer {
    /// A client that sees from `avatar` and holds nothing yet.
    pub fn new(avatar: EntityId) -> Self {
        let (sight, followed, notices, focus, slots, free, flights, streaming, spare) = Default::default();
        let (sequence, acknowledged, ticks_in_flight, streamed, credit, priorities) = Default::default();
        Self {
            avatar,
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

    /// Gives `row` an alias, unless the view is full.
    pub(super) fn enter(&mut self, row: u32, &Hot { life, version, .. }: &Hot) -> Option<u32> {
        let slot = Slot {
            row,
            base: NO_SAMPLE,
            life,
            version,
            state: State::Visible,
            owed: true,
            sent: 0,
            outside: 0,
        };
        if let Some(Reverse(alias)) = self.free.pop() {
            self.slots[alias as usize] = slot;
            return Some(alias);
        }
        (self.slots.len() < MAX_VIEW).then(|| {
            self.slots.push(slot);
            self.slots.len() as u32 - 1
        })
    }

    /// Takes a visible entity out of view. The client is told only if it may have heard of it.
    pub(super) fn leave(&mut self, alias: u32, baselines: &mut Baselines) {
        let slot = &mut self.slots[alias as usize];
        (slot.state, slot.owed) = (State::Leaving, true);
        if !slot.is_known() {
            self.vacate(alias, baselines);
        }
    }

    fn vacate(&mut self, alias: u32, baselines: &mut Baselines) {
        let slot = &mut self.slots[alias as usize];
        baselines.release(std::mem::replace(&mut slot.base, NO_SAMPLE));
        slot.state = State::Free;
        self.free.push(Reverse(alias));
    }

    pub(super) fn window_is_full(&self) -> bool {
        self.ticks_in_flight >= WINDOW
    }

    pub(super) fn record_list(&mut self) -> Vec<(u32, SampleId)> {
        self.spare.pop().unwrap_or_default()
    }

    pub(super) fn launch(&mut self, flight: Flight) {
        if flight.records.is_empty() {
            return self.spare.push(flight.records);
        }
        self.ticks_in_flight += usize::from(self.flights.back().is_none_or(|last| last.tick != flight.tick));
        self.flights.push_back(flight);
    }

    /// Takes in an acknowledgement. A client that lies here harms only its own view.
    pub(super) fn acknowledge(&mut self, ack: &Ack, baselines: &mut Baselines) {
        let streamed = ack.streamed.wrapping_sub(self.streamed);
        if streamed <= self.streaming.len() as u64 {
            self.streamed = ack.streamed;
            for (alias, sample, _) in self.streaming.drain(..streamed as usize) {
                let slot = &mut self.slots[alias as usize];
                slot.state = State::Visible;
                baselines.release(std::mem::replace(&mut slot.base, sample));
            }
        }
        let newest = self.sequence.checked_sub((self.sequence as u16).wrapping_sub(ack.newest).into());
        if let Some(newest) = newest.filter(|newest| *newest > self.acknowledged.0) {
            self.acknowledged = (newest, ack.clone());
        }
    }

    /// Settles every datagram up to the newest that was acknowledged: the client will accept none of them
    /// now. This waits for the next build, so that the slots are fetched from memory once a tick.
    pub(super) fn settle(&mut self, baselines: &mut Baselines, stats: &mut Stats) {
        let newest = self.acknowledged.0;
        while let Some(mut flight) = self.flights.pop_front_if(|flight| flight.sequence <= newest) {
            let received = self.acknowledged.1.covers(newest - flight.sequence);
            *if received { &mut stats.delivered } else { &mut stats.lost } += 1;
            self.ticks_in_flight -=
                usize::from(self.flights.front().is_none_or(|next| next.tick != flight.tick));
            for (alias, sample) in flight.records.drain(..) {
                let slot = &mut self.slots[alias as usize];
                match sample {
                    NO_SAMPLE if received => self.vacate(alias, baselines),
                    NO_SAMPLE => slot.owed = true,
                    _ => {
                        slot.sent -= 1;
                        slot.owed |= !received && !slot.is_in_flight() && slot.state == State::Visible;
                        baselines.release(if received {
                            std::mem::replace(&mut slot.base, sample)
                        } else {
                            sample
                        });
                    }
                }
            }
            self.spare.push(flight.records);
        }
    }

    /// Every hold that it has on a sample.
    pub(super) fn into_samples(self) -> impl Iterator<Item = SampleId> {
        let sent = self.flights.into_iter().flat_map(|flight| flight.records).map(|(_, sample)| sample);
        let streaming = self.streaming.into_iter().map(|(_, sample, _)| sample);
        sent.chain(streaming).chain(self.slots.into_iter().map(|slot| slot.base))
    }
}
