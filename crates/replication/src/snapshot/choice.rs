//! Turns what a client is due into records, and chooses those that fit its budget.

use super::baselines::{Baselines, Encoding, NO_SAMPLE};
use super::packet::{HEADER_BITS, Record, notice_bytes};
use super::priority::Ranking;
use super::viewer::{Slot, State, Viewer};
use crate::feed::Subscriber;
use worldmesh_model::Catalog;

/// The most oversize records on one client's stream.
const MAX_STREAMING: usize = 16;
/// What a record's framing is reckoned at while choosing. Its real size is charged afterwards.
const TYPICAL_FRAMING_BITS: i64 = 8;

/// Samples are fetched ahead when more than one in this many has had to be encoded.
const SCATTERED: usize = 32;

/// One record for one client.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Chosen {
    /// Empty for a leave.
    pub(super) encoding: Encoding,
    pub(super) alias: u32,
    /// A delta's age, or one of the constants.
    pub(super) age: u32,
}

impl Chosen {
    const ENTRY: u32 = u32::MAX;
    const LEAVE: u32 = u32::MAX - 1;
    /// It has yet to be encoded.
    const PENDING: u32 = 0;

    pub(super) fn record(&self) -> Record {
        match self.age {
            Self::ENTRY => Record::Entry,
            Self::LEAVE => Record::Leave,
            age => Record::Delta(age.into()),
        }
    }

    /// Whether it is too large for a datagram in which records may fill `room` bits.
    #[inline]
    pub(super) fn is_oversize(&self, room: usize) -> bool {
        HEADER_BITS + self.encoding.len as usize > room
    }
}

/// What all choices of one tick are made from.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) world: &'a Subscriber,
    pub(super) full_snapshots: bool,
    /// The distance, in steps, beyond which everything counts as equally far.
    pub(super) rim: i32,
}

impl Source<'_> {
    #[inline(always)]
    fn encode(&self, baselines: &mut Baselines, slot: &Slot, chosen: &mut Chosen) {
        (chosen.encoding, chosen.age) = if slot.state == State::Leaving {
            (Encoding::default(), Chosen::LEAVE)
        } else if slot.base == NO_SAMPLE || self.full_snapshots {
            (baselines.entry(self.catalog, self.world, slot.row), Chosen::ENTRY)
        } else {
            let (_, age, _) = baselines.known()(slot.base);
            (baselines.delta(self.catalog, self.world, slot.row, slot.base), age)
        };
    }
}

#[derive(Debug, Default)]
pub(super) struct Choice {
    /// In order of alias.
    pub(super) records: Vec<Chosen>,
    /// The places in `records` of those that no other client has had encoded.
    pending: Vec<u32>,
    /// Whether many of the last client's samples were new to this tick, and so were not in the cache.
    was_scattered: bool,
    ranking: Ranking,
    taken: Vec<bool>,
}

impl Choice {
    /// Chooses as much of `due` as the budget allows. What is left out keeps its priority and gains more, so
    /// nothing starves. `room` is the bits of a datagram that records may fill.
    pub(super) fn choose(
        &mut self,
        source: Source<'_>,
        baselines: &mut Baselines,
        viewer: &mut Viewer,
        due: &[u32],
        room: usize,
    ) {
        let notices: usize = viewer.notices.iter().map(|event| notice_bytes(event)).sum();
        let budget = ((viewer.credit - notices as f64) * 8.0) as i64;
        self.look_up(baselines, &viewer.slots, due);
        let rows = self.pending.iter().map(|place| viewer.slots[due[*place as usize] as usize].row);
        baselines.fetch(source.world.table(), rows);
        // A client that was short last tick probably is again: rank first, and encode only what is sent.
        if viewer.priorities.is_empty() && due.len() as i64 * TYPICAL_FRAMING_BITS < budget {
            for &place in &self.pending {
                let chosen = &mut self.records[place as usize];
                source.encode(baselines, &viewer.slots[chosen.alias as usize], chosen);
            }
            let lens = self.records.iter().map(|chosen| chosen.encoding.len);
            let (bits, longest) =
                lens.fold((0, 0), |(bits, longest), len| (bits + i64::from(len), longest | len));
            if bits + due.len() as i64 * TYPICAL_FRAMING_BITS <= budget
                && HEADER_BITS + longest as usize <= room
            {
                return;
            }
        }
        self.ration(source, baselines, viewer, due, (budget, room));
    }

    /// Copies the encodings that there are. Whether there is one is a coin toss, so nothing here branches on it.
    #[inline(never)]
    fn look_up(&mut self, baselines: &Baselines, slots: &[Slot], due: &[u32]) {
        self.records.resize(due.len(), Chosen::default());
        self.pending.resize(due.len(), 0);
        if self.was_scattered {
            due.iter().for_each(|alias| baselines.prefetch_sample(slots[*alias as usize].base));
        }
        let (known, pending, mut count) = (baselines.known(), &mut self.pending[..], 0);
        for ((chosen, &alias), place) in self.records.iter_mut().zip(due).zip(0..) {
            let slot = &slots[alias as usize];
            let (encoding, age, is_current) = known(slot.base);
            let is_ready = is_current & (slot.state != State::Leaving);
            *chosen = Chosen {
                encoding,
                alias,
                age: std::hint::select_unpredictable(is_ready, age, Chosen::PENDING),
            };
            pending[count] = place;
            count += usize::from(!is_ready);
        }
        self.pending.truncate(count);
        self.was_scattered = count * SCATTERED > due.len();
    }

    /// Keeps the most pressing records, for as long as there are `bits` left.
    fn ration(
        &mut self,
        source: Source<'_>,
        baselines: &mut Baselines,
        viewer: &mut Viewer,
        due: &[u32],
        (mut bits, room): (i64, usize),
    ) {
        let order =
            self.ranking.rank(source.catalog.settings(), source.world.table(), viewer, source.rim, due);
        self.taken.clear();
        self.taken.resize(due.len(), false);
        let (mut streaming, mut is_all) = (viewer.streaming.len(), true);
        for &place in order {
            if bits <= 0 {
                is_all = false;
                break;
            }
            let chosen = &mut self.records[place as usize];
            if chosen.age == Chosen::PENDING {
                source.encode(baselines, &viewer.slots[chosen.alias as usize], chosen);
            }
            if chosen.is_oversize(room) {
                // The stream and the datagrams overtake each other, so an alias uses one at a time.
                if viewer.slots[chosen.alias as usize].is_in_flight() || streaming >= MAX_STREAMING {
                    continue;
                }
                streaming += 1;
            }
            bits -= TYPICAL_FRAMING_BITS + i64::from(chosen.encoding.len);
            (self.taken[place as usize], viewer.priorities[chosen.alias as usize]) = (true, (0.0, 0));
        }
        if is_all {
            viewer.priorities.clear();
        }
        let mut count = 0;
        for (place, taken) in self.taken.iter().enumerate() {
            self.records[count] = self.records[place];
            count += usize::from(*taken);
        }
        self.records.truncate(count);
    }
}
