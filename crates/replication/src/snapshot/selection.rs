//! Turns what a client is due into records, and selects those that fit its budget.

use super::baselines::Baselines;
use super::packet::{HEADER_BITS, event_bytes, is_oversize};
use super::priority::Ranking;
use super::record::{Encoding, NO_SAMPLE, OutgoingRecord};
use super::viewer::{Slot, SlotState, Viewer};
use crate::feed::Subscriber;
use worldmesh_model::Catalog;

/// The most oversize records on one client's stream.
const MAX_STREAMING: usize = 16;
/// What a record's framing is estimated at during selection. Its real size is charged afterwards.
const TYPICAL_FRAMING_BITS: i64 = 8;

/// Samples are fetched ahead when more than one in this many has had to be encoded.
const PREFETCH_ABOVE_ONE_IN: usize = 32;

/// What the selection for every client reads in a tick.
#[derive(Clone, Copy)]
pub(super) struct SelectionContext<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) world: &'a Subscriber,
    pub(super) full_snapshots: bool,
    /// The distance, in steps, beyond which everything counts as equally far.
    pub(super) far_steps: i32,
}

impl SelectionContext<'_> {
    #[inline(always)]
    fn encode(&self, baselines: &mut Baselines, slot: &Slot, record: &mut OutgoingRecord) {
        (record.encoding, record.age) = if slot.state == SlotState::Leaving {
            (Encoding::default(), OutgoingRecord::LEAVE)
        } else if slot.base == NO_SAMPLE || self.full_snapshots {
            (baselines.encode_entry(self.catalog, self.world, slot.row), OutgoingRecord::ENTRY)
        } else {
            let (_, age, _) = baselines.cached_encodings()(slot.base);
            (baselines.encode_delta(self.catalog, self.world, slot.row, slot.base), age)
        };
    }
}

/// What one client's records may take in this tick.
struct Space {
    /// In all its packets together.
    bits: i64,
    /// The bits of one datagram that records may fill.
    room: usize,
}

/// The records for the client at hand. Its buffers are reused for the next.
#[derive(Debug, Default)]
pub(super) struct Selection {
    /// In order of alias.
    pub(super) records: Vec<OutgoingRecord>,
    /// The indices in `records` of those that no other client has had encoded.
    pending: Vec<u32>,
    /// Whether many of the last client's samples were new to this tick, and so were not in the cache.
    should_prefetch: bool,
    ranking: Ranking,
    taken: Vec<bool>,
}

impl Selection {
    /// Selects as much of `due` as the budget allows. What is left out keeps its priority and gains more, so
    /// nothing starves. `room` is the bits of a datagram that records may fill.
    pub(super) fn select(
        &mut self,
        context: SelectionContext<'_>,
        baselines: &mut Baselines,
        viewer: &mut Viewer,
        due: &[u32],
        room: usize,
    ) {
        let event_cost: usize = viewer.unreliable_events.iter().map(|event| event_bytes(event)).sum();
        let budget = ((viewer.credit - event_cost as f64) * 8.0) as i64;
        self.copy_cached_encodings(baselines, &viewer.slots, due);
        let rows = self.pending.iter().map(|index| viewer.slots[due[*index as usize] as usize].row);
        baselines.prefetch_rows(context.world.table(), rows);
        // A client that was short last tick probably is again: rank first, and encode only what is sent.
        if viewer.priorities.is_empty() && due.len() as i64 * TYPICAL_FRAMING_BITS < budget {
            for &index in &self.pending {
                let record = &mut self.records[index as usize];
                context.encode(baselines, &viewer.slots[record.alias as usize], record);
            }
            let lengths = self.records.iter().map(|record| record.encoding.len);
            let (bits, longest) =
                lengths.fold((0, 0), |(bits, longest), len| (bits + i64::from(len), longest | len));
            if bits + due.len() as i64 * TYPICAL_FRAMING_BITS <= budget
                && HEADER_BITS + longest as usize <= room
            {
                return;
            }
        }
        self.fit_to_budget(context, baselines, viewer, due, Space { bits: budget, room });
    }

    /// Copies the encodings that there are. Whether there is one is unpredictable, so nothing here branches on it.
    #[inline(never)]
    fn copy_cached_encodings(&mut self, baselines: &Baselines, slots: &[Slot], due: &[u32]) {
        self.records.resize(due.len(), OutgoingRecord::default());
        self.pending.resize(due.len(), 0);
        if self.should_prefetch {
            for alias in due {
                baselines.prefetch_sample(slots[*alias as usize].base);
            }
        }
        let cached_encodings = baselines.cached_encodings();
        let pending = &mut self.pending[..];
        let mut count = 0;
        for ((record, &alias), index) in self.records.iter_mut().zip(due).zip(0..) {
            let slot = &slots[alias as usize];
            let (encoding, age, is_current) = cached_encodings(slot.base);
            let is_ready = is_current & (slot.state != SlotState::Leaving);
            *record = OutgoingRecord {
                encoding,
                alias,
                age: std::hint::select_unpredictable(is_ready, age, OutgoingRecord::PENDING),
            };
            pending[count] = index;
            count += usize::from(!is_ready);
        }
        self.pending.truncate(count);
        self.should_prefetch = count * PREFETCH_ABOVE_ONE_IN > due.len();
    }

    /// Keeps the most urgent records, for as long as there are `bits` left. What the client controls goes first,
    /// until it has had half of them, but not twice running if it left room for nothing else.
    fn fit_to_budget(
        &mut self,
        context: SelectionContext<'_>,
        baselines: &mut Baselines,
        viewer: &mut Viewer,
        due: &[u32],
        Space { mut bits, room }: Space,
    ) {
        self.ranking.rank(context.catalog.settings(), context.world.table(), viewer, context.far_steps, due);
        self.taken.clear();
        self.taken.resize(due.len(), false);
        let mut streaming = viewer.streaming.len();
        let mut all_fit = true;
        let half = bits / 2;
        let ahead = if viewer.got_only_controlled { &[] } else { &self.ranking.controlled[..] };
        for (turn, &index) in ahead.iter().chain(&self.ranking.ranked).enumerate() {
            let is_ahead = turn < ahead.len();
            if self.taken[index as usize] || is_ahead && bits <= half {
                continue;
            }
            if bits <= 0 {
                all_fit = false;
                break;
            }
            let record = &mut self.records[index as usize];
            if record.age == OutgoingRecord::PENDING {
                context.encode(baselines, &viewer.slots[record.alias as usize], record);
            }
            if is_oversize(record, room) {
                // The stream and the datagrams overtake each other, so an alias uses one at a time.
                if viewer.slots[record.alias as usize].is_in_flight() || streaming >= MAX_STREAMING {
                    continue;
                }
                streaming += 1;
            }
            bits -= TYPICAL_FRAMING_BITS + i64::from(record.encoding.len);
            self.taken[index as usize] = true;
            viewer.got_only_controlled = is_ahead;
            viewer.priorities[record.alias as usize] = (0.0, 0);
        }
        if all_fit {
            viewer.priorities.clear();
            viewer.got_only_controlled = false;
        }
        let mut count = 0;
        for (index, taken) in self.taken.iter().enumerate() {
            self.records[count] = self.records[index];
            count += usize::from(*taken);
        }
        self.records.truncate(count);
    }
}
