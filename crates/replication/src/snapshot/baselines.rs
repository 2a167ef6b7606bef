//! The samples that one shard's clients hold or are being sent, shared among them, and each tick's shared encodings.
//!
//! A sample is counted once for every client that has it as a baseline or in flight, and lives as long as
//! that, however old. The delta from it to the present is encoded at most once a tick, and kept in it.
//!
//! The time here goes to cache misses. So a sample is one cache line, and its *details*, the lanes after the
//! position, which seldom change, are shared by all the samples of an entity that agree on them.

use super::bits::{BitWriter, MAX_BITS, low_bytes};
use super::delta::{Details, EntityHeader, Trajectory, Velocity, put_delta, put_entry, small_delta};
use super::pool::{Pool, RefCounts};
use super::record::{Encoding, NO_SAMPLE, SampleId};
use crate::feed::Subscriber;
use crate::prefetch::prefetch;
use crate::table::{Lanes, Table};
use rustc_hash::FxHashMap;
use std::hint::select_unpredictable;
use std::num::NonZeroU32;
use worldmesh_model::{Catalog, Point, Tick};

/// How many of an entity's samples of one tick are searched for one with the same velocity. Clients that
/// come to one sample share every later encoding for as long as their acknowledgements keep in step.
const SIBLINGS_SEARCHED: usize = 16;

/// Samples are made in the order of their ids, and this many ids ahead are fetched.
const SAMPLES_AHEAD: u32 = 16;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct SharedSample {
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

const _: () = assert!(size_of::<SharedSample>() == 64);

/// The newest sample of one row of the table.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
struct RowCache {
    round: u32,
    sample: SampleId,
    /// The row's later lanes in [`Baselines::details`], which this holds.
    details: u32,
    /// The row's count of changes to them, when they were copied.
    details_version: u32,
}

#[derive(Debug, Default)]
pub(super) struct Baselines {
    samples: Pool<SharedSample>,
    details: Pool<Lanes>,
    by_row: Vec<RowCache>,
    /// Counts ticks, skipping 0.
    round: u32,
    pub(super) tick: Tick,
    /// The live source of the last row to be encoded in this round, and the tick that its feed has reached.
    live_source: Option<(NonZeroU32, Tick)>,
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
        for sample in self.new.drain(..) {
            counts.release(sample);
        }
        self.long.clear();
        self.entries.clear();
        if self.round == u32::MAX {
            for sample in self.samples.items_mut() {
                sample.round = 0;
            }
            for cached in &mut self.by_row {
                cached.round = 0;
            }
        }
        self.round = self.round.wrapping_add(1).max(1);
        self.tick = tick;
        self.live_source = None;
    }

    /// How many samples are held.
    pub(super) fn held(&self) -> usize {
        self.samples.len()
    }

    #[inline]
    pub(super) fn counts(&mut self) -> RefCounts<'_> {
        self.samples.counts()
    }

    /// Gives, for a baseline, its last encoding, how many ticks ago it was sent, and whether that encoding is this
    /// tick's. That of [`NO_SAMPLE`] never is.
    #[inline]
    pub(super) fn cached_encodings(&self) -> impl Fn(SampleId) -> (Encoding, u32, bool) {
        let samples = self.samples.items();
        let round = self.round;
        let tick = self.tick.0 as u32;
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
    pub(super) fn prefetch_rows(&mut self, table: &Table, rows: impl Iterator<Item = u32> + Clone) {
        self.by_row.resize(table.hot.len(), RowCache::default());
        for row in rows.clone() {
            prefetch(&self.by_row[row as usize]);
            prefetch(&table.warm[row as usize]);
        }
        for cached in rows.map(|row| &self.by_row[row as usize]) {
            self.details.prefetch_count(cached.details);
            self.prefetch_sample(select_unpredictable(cached.round == self.round, cached.sample, NO_SAMPLE));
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
    pub(super) fn encode_delta(
        &mut self,
        catalog: &Catalog,
        world: &Subscriber,
        row: u32,
        id: SampleId,
    ) -> Encoding {
        let table = world.table();
        let tick = self.tick;
        let as_of = self.as_of(world, row);
        let present = self.details_of(table, row);
        let base = &self.samples[id];
        let point = table.hot[row as usize].point;
        let behind = u64::from((tick.0 as u32).wrapping_sub(base.sent)) + u64::from(base.lag);
        let trajectory = Trajectory { as_of: tick - behind, point: base.point, velocity: base.velocity };
        let usual = (base.details == present && as_of == tick).then(|| small_delta(&trajectory, point, tick));
        let (bits, len) = match usual.flatten() {
            Some(small) => small,
            None => {
                let details = (base.details != present).then(|| {
                    let replica = &table.rows[row];
                    let widths = catalog[replica.kind].view(replica.role).widths();
                    Details { widths, old: &self.details[base.details], new: &replica.lanes }
                });
                put_delta(&mut self.scratch, &trajectory, point, details, as_of, tick);
                self.take_scratch()
            }
        };
        let to = self.find_or_add_sample(
            row,
            Trajectory { as_of, point, velocity: trajectory.velocity_to(point, as_of) },
        );
        let base = &mut self.samples[id];
        base.round = self.round;
        base.encoding = Encoding { bits, len, to };
        self.encodings += 1;
        Encoding { bits, len, to }
    }

    /// Encodes a fetched `row` against nothing.
    pub(super) fn encode_entry(&mut self, catalog: &Catalog, world: &Subscriber, row: u32) -> Encoding {
        if let Some(entry) = self.entries.get(&row) {
            return *entry;
        }
        let table = world.table();
        let as_of = self.as_of(world, row);
        let replica = &table.rows[row];
        let header = EntityHeader {
            id: replica.id,
            kind: replica.kind,
            role: replica.role,
            space: replica.cell.space,
        };
        let widths = catalog[replica.kind].view(replica.role).widths();
        put_entry(&mut self.scratch, widths, header, &replica.lanes, self.tick.since(as_of));
        self.details_of(table, row);
        let (bits, len) = self.take_scratch();
        let point = table.hot[row as usize].point;
        let to = self.find_or_add_sample(row, Trajectory { as_of, point, velocity: Velocity::default() });
        self.encodings += 1;
        *self.entries.entry(row).or_insert(Encoding { bits, len, to })
    }

    #[inline]
    fn as_of(&mut self, world: &Subscriber, row: u32) -> Tick {
        match (self.live_source, world.table().warm[row as usize].live_source) {
            (Some((last, as_of)), Some(zone)) if last == zone => as_of,
            (_, zone) => {
                let as_of = world.row_as_of(row).min(self.tick);
                self.live_source = zone.map(|zone| (zone, as_of));
                as_of
            }
        }
    }

    /// The row's present later lanes.
    #[inline]
    fn details_of(&mut self, table: &Table, row: u32) -> u32 {
        let RowCache { details, details_version: count, .. } = &mut self.by_row[row as usize];
        if *count != table.warm[row as usize].details {
            self.details.counts().release(*details);
            *details = self.details.take();
            *count = table.warm[row as usize].details;
            self.details[*details].clear();
            self.details[*details].extend_from_slice(&table.rows[row].lanes);
        }
        *details
    }

    /// What is in `scratch`, as the bits and length of an encoding.
    fn take_scratch(&mut self) -> (u64, u32) {
        let bytes = self.scratch.bytes();
        let len = self.scratch.len() as u32;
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
    fn find_or_add_sample(
        &mut self,
        row: u32,
        Trajectory { as_of, point, velocity }: Trajectory,
    ) -> SampleId {
        let cached = &mut self.by_row[row as usize];
        let round = self.round;
        let sibling = if cached.round == round { cached.sample } else { NO_SAMPLE };
        let mut id = sibling;
        let mut searched = 0;
        while id != NO_SAMPLE && searched < SIBLINGS_SEARCHED {
            if self.samples[id].velocity == velocity {
                return id;
            }
            id = self.samples[id].sibling;
            searched += 1;
        }
        let id = self.samples.take();
        let details = cached.details;
        cached.round = round;
        cached.sample = id;
        self.prefetch_sample(id + SAMPLES_AHEAD);
        if let Some(sample) = self.samples.items().get((id + SAMPLES_AHEAD / 2) as usize) {
            self.details.prefetch_count(sample.details);
        }
        let sent = self.tick.0 as u32;
        let lag = self.tick.since(as_of) as u32;
        let sample = SharedSample { sent, lag, point, velocity, details, sibling, ..SharedSample::default() };
        // A sample lets go of its later lanes only now, when its cache line has to be fetched anyway.
        let mut counts = self.details.counts();
        counts.release(std::mem::replace(&mut self.samples[id], sample).details);
        counts.hold(details);
        self.new.push(id);
        id
    }
}
