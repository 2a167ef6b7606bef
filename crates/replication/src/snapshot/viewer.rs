//! What the gateway remembers about one client: its view, its baselines, and what is in flight to it.

use super::ack::Ack;
use super::baseline_age::BaselineAge;
use super::budget::Budget;
use super::packet::{MAX_VIEW, WINDOW};
use super::pool::RefCounts;
use super::record::{NO_SAMPLE, OutgoingRecord, SampleId};
use super::stats::Stats;
use crate::prefetch::prefetch;
use crate::table::{Revision, Table};
use crate::view_key::ViewKey;
use bytes::Bytes;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use worldmesh_model::{EntityId, Point, Sight, SpaceId, Tick};

/// The most unreliable events that wait for one client's next snapshot.
const MAX_NOTICES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SlotState {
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
    /// The row's revision at the last tick, as if it were not special.
    pub(super) revision: Revision,
    pub(super) state: SlotState,
    /// For how many ticks it has been beyond the margin.
    pub(super) ticks_outside: u8,
    /// It is new, has changed since it was last sent, or its last record was lost.
    pub(super) dirty: bool,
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
    pub(super) fn is_ordinary(&self) -> bool {
        self.state as u8 | self.ticks_outside == 0
    }

    /// It was sent, with or without a sample in a datagram.
    #[inline]
    fn mark_sent(&mut self, in_flight: bool) {
        self.dirty = false;
        self.sent = self.sent.max(1) + u8::from(in_flight);
    }
}

/// A datagram with records, not yet acknowledged or lost.
#[derive(Debug)]
pub(super) struct SentDatagram {
    pub(super) sequence: u64,
    tick: Tick,
    /// Each alias and its sample, or [`NO_SAMPLE`] for a leave.
    records: Vec<(u32, SampleId)>,
}

/// What the next client's snapshot will read first. It is fetched a little at a time during this client's, since a
/// processor drops requests that come in a burst.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct NextViewer<'a> {
    slots: &'a [Slot],
    records: &'a [(u32, SampleId)],
}

impl NextViewer<'_> {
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
    pub(super) avatar_alias: Option<u32>,

    /// The avatar's, as it was last seen.
    pub(super) sight: Arc<Sight>,
    /// What the gateway follows for this client, besides its avatar.
    pub(super) followed: Vec<ViewKey>,
    /// Unreliable events, for the next snapshot.
    pub(super) unreliable_events: Vec<Bytes>,
    /// Where the avatar or its camera was last seen.
    pub(super) focus: Option<(SpaceId, Point)>,
    pub(super) slots: Vec<Slot>,
    /// Lowest first, which keeps the gaps between aliases short.
    free: BinaryHeap<Reverse<u32>>,
    /// The number of the last datagram.
    sequence: u64,
    newest_ack: Ack,
    /// The number of the newest datagram that was acknowledged.
    newest_acked_sequence: u64,
    baseline_age: BaselineAge,
    datagrams_in_flight: VecDeque<SentDatagram>,
    ticks_in_flight: usize,
    /// The alias, sample and entity of each record on the stream.
    pub(super) streaming: VecDeque<(u32, SampleId, EntityId)>,
    /// How many were acknowledged.
    streamed: u64,
    spare_buffers: Vec<Vec<(u32, SampleId)>>,
    pub(super) budget: Budget,
    /// Whether the last records that a short budget had room for were all of entities that it controls.
    pub(super) got_only_controlled: bool,
    /// Bytes that it may be sent. Negative after a record larger than its budget.
    pub(super) credit: f64,
    /// By alias, what each has gained by waiting, and for how many ticks. Empty unless the last tick had more to send
    /// than fitted.
    pub(super) priorities: Vec<(f32, u32)>,
}

impl Viewer {
    /// A client that sees from `avatar` and holds nothing yet.
    pub fn new(avatar: EntityId) -> Self {
        Self {
            avatar,
            avatar_alias: None,

            sight: Arc::default(),
            followed: Vec::new(),
            unreliable_events: Vec::new(),
            focus: None,
            slots: Vec::new(),
            free: BinaryHeap::default(),
            sequence: 0,
            newest_ack: Ack::default(),
            newest_acked_sequence: 0,
            baseline_age: BaselineAge::default(),
            datagrams_in_flight: VecDeque::new(),
            ticks_in_flight: 0,
            streaming: VecDeque::new(),
            streamed: 0,
            spare_buffers: Vec::new(),
            budget: Budget::default(),
            got_only_controlled: false,
            credit: 0.0,
            priorities: Vec::new(),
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
    pub fn queue_unreliable_event(&mut self, event: Bytes) {
        if self.unreliable_events.len() < MAX_NOTICES {
            self.unreliable_events.push(event);
        }
    }

    pub(super) fn as_next(&self) -> NextViewer<'_> {
        NextViewer {
            slots: &self.slots,
            records: self.datagrams_in_flight.front().map_or(&[], |datagram| &datagram.records),
        }
    }

    /// Gives `row` an alias, unless the view is full.
    pub(super) fn enter(&mut self, row: u32, revision: Revision) {
        let revision = revision.with_special(false);
        let slot = Slot {
            row,
            base: NO_SAMPLE,
            revision,
            state: SlotState::Visible,
            dirty: true,
            sent: 0,
            ticks_outside: 0,
        };
        match self.free.pop() {
            Some(Reverse(alias)) => self.slots[alias as usize] = slot,
            None if self.slots.len() < MAX_VIEW => self.slots.push(slot),
            None => {}
        }
    }

    /// Lists the aliases that have something to send, in order.
    #[inline(never)]
    pub(super) fn list_due(&self, due: &mut Vec<u32>) {
        due.resize(self.slots.len(), 0);
        let list = &mut due[..];
        let mut count = 0;
        for (slot, alias) in self.slots.iter().zip(0..) {
            // Whether an entity changed is unpredictable, so this does not branch on it.
            list[count] = alias;
            count += usize::from(slot.dirty);
        }
        due.truncate(count);
        if !self.streaming.is_empty() {
            due.retain(|alias| self.slots[*alias as usize].state != SlotState::Streaming);
        }
    }

    /// A travel gives the avatar, whose row is `own`, a new alias. The old one's leave is taken out of `due` until the
    /// client has acknowledged the new one, or a lost datagram could leave it with neither.
    pub(super) fn keep_avatar_in_view(&mut self, own: u32, due: &mut Vec<u32>) {
        let is_own =
            |slot: &Slot| slot.row == own && matches!(slot.state, SlotState::Visible | SlotState::Streaming);
        if self.avatar_alias.is_some_and(|alias| is_own(&self.slots[alias as usize])) {
            return;
        }
        let Some(new) = self.slots.iter().position(is_own) else { return };
        match self.avatar_alias {
            Some(old)
                if self.slots[old as usize].state == SlotState::Leaving
                    && self.slots[new].base == NO_SAMPLE =>
            {
                due.retain(|alias| *alias != old);
            }
            _ => self.avatar_alias = Some(new as u32),
        }
    }

    /// Takes a visible entity out of view. The client is told only if it may have heard of it.
    pub(super) fn leave(&mut self, alias: u32) {
        let slot = &mut self.slots[alias as usize];
        slot.state = SlotState::Leaving;
        slot.dirty = true;
        if !slot.is_known() {
            slot.state = SlotState::Free;
            slot.dirty = false;
            self.free.push(Reverse(alias));
        }
    }

    pub(super) fn window_is_full(&self) -> bool {
        self.ticks_in_flight >= WINDOW
    }

    /// Starts the next datagram.
    pub(super) fn begin_datagram(&mut self, tick: Tick) -> SentDatagram {
        self.sequence += 1;
        SentDatagram { sequence: self.sequence, tick, records: self.spare_buffers.pop().unwrap_or_default() }
    }

    /// These records are in `datagram`.
    #[inline(never)]
    pub(super) fn add_records(
        &mut self,
        datagram: &mut SentDatagram,
        records: &[OutgoingRecord],
        mut counts: RefCounts<'_>,
    ) {
        let slots = &mut self.slots[..];
        datagram.records.extend(records.iter().map(move |&OutgoingRecord { alias, encoding, .. }| {
            slots[alias as usize].mark_sent(encoding.to != NO_SAMPLE);
            counts.hold(encoding.to);
            (alias, encoding.to)
        }));
    }

    /// This record is on the stream.
    pub(super) fn add_streamed_record(
        &mut self,
        &OutgoingRecord { alias, encoding, .. }: &OutgoingRecord,
        table: &Table,
        mut counts: RefCounts<'_>,
    ) {
        let slot = &mut self.slots[alias as usize];
        slot.mark_sent(false);
        slot.state = SlotState::Streaming;
        counts.hold(encoding.to);
        self.streaming.push_back((alias, encoding.to, table.rows[slot.row].id));
    }

    /// The datagram was sent.
    pub(super) fn finish_datagram(&mut self, datagram: SentDatagram) {
        if datagram.records.is_empty() {
            return self.spare_buffers.push(datagram.records);
        }
        self.ticks_in_flight +=
            usize::from(self.datagrams_in_flight.back().is_none_or(|last| last.tick != datagram.tick));
        self.datagrams_in_flight.push_back(datagram);
    }

    /// Takes in an acknowledgement. A client that lies here harms only its own view. Returns the number of its
    /// newest datagram, unless an earlier one had that.
    pub(super) fn acknowledge(&mut self, ack: &Ack, mut counts: RefCounts<'_>) -> Option<u64> {
        let streamed = ack.streamed.wrapping_sub(self.streamed);
        if streamed <= self.streaming.len() as u64 {
            self.streamed = ack.streamed;
            for (alias, sample, _) in self.streaming.drain(..streamed as usize) {
                let slot = &mut self.slots[alias as usize];
                slot.state = SlotState::Visible;
                counts.release(std::mem::replace(&mut slot.base, sample));
            }
        }
        let newest = self.sequence.checked_sub((self.sequence as u16).wrapping_sub(ack.newest).into());
        let newest = newest.filter(|newest| *newest > self.newest_acked_sequence)?;
        self.newest_acked_sequence = newest;
        self.newest_ack = ack.clone();
        Some(newest)
    }

    /// Counts each datagram up to the newest acknowledged as delivered or lost: the client will accept
    /// none of them now. This waits for the next build, so that the slots are fetched from memory once a tick.
    pub(super) fn process_acks(&mut self, tick: Tick, mut counts: RefCounts<'_>, stats: &mut Stats) {
        let newest = self.newest_acked_sequence;
        let unanswered = self.datagrams_in_flight.iter().find(|datagram| datagram.sequence > newest);
        let age = self.baseline_age.update(unanswered.map_or(0, |datagram| tick.since(datagram.tick)) + 1);
        while let Some(mut datagram) = self
            .datagrams_in_flight
            .pop_front_if(|datagram| datagram.sequence <= newest && tick.since(datagram.tick) >= age)
        {
            let received = self.newest_ack.covers(newest - datagram.sequence);

            self.ticks_in_flight -=
                usize::from(self.datagrams_in_flight.front().is_none_or(|next| next.tick != datagram.tick));
            if received {
                stats.delivered += 1;
                self.on_delivered(&datagram.records, &mut counts);
            } else {
                stats.lost += 1;
                self.on_lost(&datagram.records, &mut counts);
            }
            datagram.records.clear();
            self.spare_buffers.push(datagram.records);
        }
    }

    #[inline(never)]
    fn on_delivered(&mut self, records: &[(u32, SampleId)], counts: &mut RefCounts<'_>) {
        let slots = &mut self.slots[..];
        let mut counts = counts.reborrow();
        for &(alias, sample) in records {
            let slot = &mut slots[alias as usize];
            counts.release(std::mem::replace(&mut slot.base, sample));
            if sample == NO_SAMPLE {
                std::hint::cold_path();
                slot.state = SlotState::Free;
                slot.dirty = false;
                self.free.push(Reverse(alias));
            } else {
                slot.sent -= 1;
            }
        }
    }

    fn on_lost(&mut self, records: &[(u32, SampleId)], counts: &mut RefCounts<'_>) {
        for &(alias, sample) in records {
            let slot = &mut self.slots[alias as usize];
            slot.sent -= u8::from(sample != NO_SAMPLE);
            slot.dirty |= sample == NO_SAMPLE || !slot.is_in_flight() && slot.state == SlotState::Visible;
            counts.release(sample);
        }
    }

    /// Each reference that it holds to a sample.
    pub(super) fn into_samples(self) -> impl Iterator<Item = SampleId> {
        let sent = self
            .datagrams_in_flight
            .into_iter()
            .flat_map(|datagram| datagram.records)
            .map(|(_, sample)| sample);
        let streaming = self.streaming.into_iter().map(|(_, sample, _)| sample);
        sent.chain(streaming).chain(self.slots.into_iter().map(|slot| slot.base))
    }
}
