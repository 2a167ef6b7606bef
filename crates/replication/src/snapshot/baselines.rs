//! The samples that one shard's clients hold or are being sent, shared among them, and each tick's shared encodings.
//!
//! A sample is counted once for every client that has it as a baseline or in flight, and lives as long as
//! that, however old. The delta from it to the present is encoded at most once a tick, and kept in it.
//!
//! The time here goes to cache misses. So a sample is one cache line, and the lanes after the position,
//! which seldom change, are shared by all the samples of an entity that agree on them.

use super::bits::{BitWriter, MAX_BITS, low_bytes};
use super::delta::{Course, Details, Label, Velocity, put_delta, put_entry, small_delta};
use super::pool::{Counts, NONE, Pool};
use crate::feed::Subscriber;
use crate::{Lanes, Table, prefetch};
use rustc_hash::FxHashMap;
use std::hint::select_unpredictable;
use std::num::NonZeroU32;
use worldmesh_model::{Catalog, Point, Tick};

/// Names a sample.
pub(super) type SampleId = u32;
pub(super) const NO_SAMPLE: SampleId = NONE;

/// How many of an entity's samples of one tick are searched for one with the same velocity. Clients that
/// meet on one sample share every later encoding for as long as their acknowledgements keep in step.
const MEETING_POINTS: usize = 16;

/// Samples are made in the order of their places, and this many places ahead are fetched.
const SAMPLES_AHEAD: u32 = 16;

/// The way from one baseline to the present.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Encoding {
    /// The bits themselves, or where they start in `long` if there are more than [`MAX_BITS`].
    pub(super) bits: u64,
    pub(super) len: u32,
    /// What the client holds once it has decoded them.
    pub(super) to: SampleId,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Sample {
    /// The low bits of the tick in which it was sent.
    sent: u32,
    /// How many ticks its state is older than that.
    lag: u32,
    point: Point,
    velocity: Velocity,
    /// Its later lanes, in [`Baselines::details`].
    details: u32,
    /// The sample of the same row and tick that was made before it.
    sibling: SampleId,
    /// The round in which `encoding` was made.
    round: u32,
    encoding: Encoding,
}

const _: () = assert!(size_of::<Sample>() == 64);

/// What was last made for one row of the table.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
struct Made {
    round: u32,
    sample: SampleId,
    /// Its later lanes, which it holds, and the row's count of changes to them then.
    details: (u32, u32),
}

#[derive(Debug, Default)]
pub(super) struct Baselines {
    samples: Pool<Sample>,
    details: Pool<Lanes>,
    by_row: Vec<Made>,
    /// Counts ticks, skipping 0.
    round: u32,
    pub(super) tick: Tick,
    /// The zone that vouched for the last row to be encoded in this round, and up to which tick.
    voucher: Option<(NonZeroU32, Tick)>,
    /// This round's entries, by row.
    entries: FxHashMap<u32, Encoding>,
    /// This round's samples, each held once so that its encodings stay valid through the round.
    new: Vec<SampleId>,
    long: Vec<u8>,
    scratch: BitWriter,
    pub(super) encodings: u64,
}

impl Baselines {
    pub(super) fn begin(&mut self, tick: Tick) {
        let mut counts = self.samples.counts();
        self.new.drain(..).for_each(|sample| counts.release(sample));
        self.long.clear();
        self.entries.clear();
        if self.round == u32::MAX {
            self.samples.items_mut().iter_mut().for_each(|sample| sample.round = 0);
            self.by_row.iter_mut().for_each(|made| made.round = 0);
        }
        (self.round, self.tick, self.voucher) = (self.round.wrapping_add(1).max(1), tick, None);
    }

    /// How many samples are held.
    pub(super) fn held(&self) -> usize {
        self.samples.len()
    }

    #[inline]
    pub(super) fn counts(&mut self) -> Counts<'_> {
        self.samples.counts()
    }

    /// Gives, for a baseline, its last encoding, how many ticks ago it was sent, and whether that encoding is this
    /// tick's. That of [`NO_SAMPLE`] never is.
    #[inline]
    pub(super) fn known(&self) -> impl Fn(SampleId) -> (Encoding, u32, bool) {
        let (samples, round, tick) = (self.samples.items(), self.round, self.tick.0 as u32);
        move |base| {
            let sample = &samples[base as usize];
            (sample.encoding, tick.wrapping_sub(sample.sent), sample.round == round)
        }
    }

    #[inline]
    pub(super) fn prefetch_sample(&self, id: SampleId) {
        prefetch(self.samples.items().as_ptr().wrapping_add(id as usize));
    }

    /// Readies these rows for encoding, and starts to bring what that will read into the cache.
    #[inline]
    pub(super) fn fetch(&mut self, table: &Table, rows: impl Iterator<Item = u32> + Clone) {
        self.by_row.resize(table.hot.len(), Made::default());
        for row in rows.clone() {
            prefetch(&self.by_row[row as usize]);
            prefetch(&table.warm[row as usize]);
        }
        for made in rows.map(|row| &self.by_row[row as usize]) {
            self.details.prefetch_count(made.details.0);
            self.prefetch_sample(select_unpredictable(made.round == self.round, made.sample, NO_SAMPLE));
        }
    }

    /// Writes the bits of `encoding`.
    pub(super) fn write(&self, encoding: &Encoding, out: &mut BitWriter) {
        match encoding.len {
            ..=MAX_BITS => out.put(encoding.bits, encoding.len),
            len => out.append(&self.long[encoding.bits as usize..], len as usize),
        }
    }

    /// Encodes a fetched `row` against a sample of it, for which there is no encoding yet in this tick.
    #[inline]
    pub(super) fn delta(
        &mut self,
        catalog: &Catalog,
        world: &Subscriber,
        row: u32,
        id: SampleId,
    ) -> Encoding {
        let (table, tick) = (world.table(), self.tick);
        let (as_of, present) = (self.as_of(world, row), self.details_of(table, row));
        let (base, point) = (&self.samples[id], table.hot[row as usize].point);
        let behind = u64::from((tick.0 as u32).wrapping_sub(base.sent)) + u64::from(base.lag);
        let course = Course { as_of: tick - behind, point: base.point, velocity: base.velocity };
        let usual = (base.details == present && as_of == tick).then(|| small_delta(&course, point, tick));
        let (bits, len) = match usual.flatten() {
            Some(small) => small,
            None => {
                let details = (base.details != present).then(|| {
                    let replica = &table.rows[row];
                    let widths = catalog[replica.kind].view(replica.role).widths();
                    Details { widths, old: &self.details[base.details], new: &replica.lanes }
                });
                put_delta(&mut self.scratch, &course, point, details, as_of, tick);
                self.take_scratch()
            }
        };
        let to = self.sample(row, Course { as_of, point, velocity: course.velocity_to(point, as_of) });
        let base = &mut self.samples[id];
        (base.round, base.encoding) = (self.round, Encoding { bits, len, to });
        self.encodings += 1;
        Encoding { bits, len, to }
    }

    /// Encodes a fetched `row` against nothing.
    pub(super) fn entry(&mut self, catalog: &Catalog, world: &Subscriber, row: u32) -> Encoding {
        if let Some(entry) = self.entries.get(&row) {
            return *entry;
        }
        let (table, as_of) = (world.table(), self.as_of(world, row));
        let replica = &table.rows[row];
        let label =
            Label { id: replica.id, kind: replica.kind, role: replica.role, space: replica.cell.space };
        let widths = catalog[replica.kind].view(replica.role).widths();
        put_entry(&mut self.scratch, widths, label, &replica.lanes, self.tick.since(as_of));
        self.details_of(table, row);
        let ((bits, len), point) = (self.take_scratch(), table.hot[row as usize].point);
        let to = self.sample(row, Course { as_of, point, velocity: Velocity::default() });
        self.encodings += 1;
        *self.entries.entry(row).or_insert(Encoding { bits, len, to })
    }

    #[inline]
    fn as_of(&mut self, world: &Subscriber, row: u32) -> Tick {
        match (self.voucher, world.table().warm[row as usize].voucher) {
            (Some((last, as_of)), Some(zone)) if last == zone => as_of,
            (_, zone) => {
                let as_of = world.row_as_of(row).min(self.tick);
                self.voucher = zone.map(|zone| (zone, as_of));
                as_of
            }
        }
    }

    /// The row's present later lanes.
    #[inline]
    fn details_of(&mut self, table: &Table, row: u32) -> u32 {
        let (details, count) = &mut self.by_row[row as usize].details;
        if *count != table.warm[row as usize].details {
            self.details.counts().release(*details);
            (*details, *count) = (self.details.take(), table.warm[row as usize].details);
            self.details[*details].clear();
            self.details[*details].extend_from_slice(&table.rows[row].lanes);
        }
        *details
    }

    /// What is in `scratch`, as the bits and length of an encoding.
    fn take_scratch(&mut self) -> (u64, u32) {
        let (bytes, len) = (self.scratch.bytes(), self.scratch.len() as u32);
        let bits = if len <= MAX_BITS {
            low_bytes(bytes)
        } else {
            self.long.extend_from_slice(bytes);
            (self.long.len() - bytes.len()) as u64
        };
        self.scratch.clear();
        (bits, len)
    }

    /// This round's sample of `row` with this velocity, and with the row's present later lanes.
    #[inline(always)]
    fn sample(&mut self, row: u32, Course { as_of, point, velocity }: Course) -> SampleId {
        let (made, round) = (&mut self.by_row[row as usize], self.round);
        let sibling = if made.round == round { made.sample } else { NO_SAMPLE };
        let (mut id, mut searched) = (sibling, 0);
        while id != NO_SAMPLE && searched < MEETING_POINTS {
            if self.samples[id].velocity == velocity {
                return id;
            }
            (id, searched) = (self.samples[id].sibling, searched + 1);
        }
        let (id, details) = (self.samples.take(), made.details.0);
        (made.round, made.sample) = (round, id);
        self.prefetch_sample(id + SAMPLES_AHEAD);
        if let Some(sample) = self.samples.items().get((id + SAMPLES_AHEAD / 2) as usize) {
            self.details.prefetch_count(sample.details);
        }
        let (sent, lag) = (self.tick.0 as u32, self.tick.since(as_of) as u32);
        let sample = Sample { sent, lag, point, velocity, details, sibling, ..Sample::default() };
        // A sample lets go of its later lanes only now, when its cache line has to be fetched anyway.
        let mut counts = self.details.counts();
        counts.release(std::mem::replace(&mut self.samples[id], sample).details);
        counts.hold(details);
        self.new.push(id);
        id
    }
}
