//! The samples that clients hold or are being sent, shared among them, and each tick's shared encodings.
//!
//! A sample is counted once for every client that has it as a baseline or in flight, and lives as long as
//! that, however old. The delta from it to the present is encoded at most once a tick, and kept in it.
//!
//! The time here goes to cache misses. So a sample is one cache line, and the lanes after the position,
//! which seldom change, are shared by all the samples of an entity that agree on them.

use super::bits::{BitWriter, MAX_BITS, low_bytes};
use super::delta::{Course, Details, Label, Velocity, put_delta, put_entry};
use super::pool::{NONE, Pool};
use crate::Lanes;
use crate::feed::Subscriber;
use rustc_hash::FxHashMap;
use worldmesh_model::{Catalog, Point, Tick};

/// Names a sample.
pub(super) type SampleId = u32;
pub(super) const NO_SAMPLE: SampleId = NONE;

/// How many of an entity's samples of one tick are searched for one with the same velocity. Clients that
/// meet on one sample share every later encoding for as long as their acknowledgements keep in step.
const MEETING_POINTS: usize = 4;

/// The way from one baseline to the present.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Encoding {
    /// The bits themselves, or where they start in `long` if there are more than [`MAX_BITS`].
    bits: u64,
    pub(super) len: u32,
    /// What the client holds once it has decoded them.
    pub(super) to: SampleId,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Sample {
    sent: Tick,
    /// How many ticks its state is older than `sent`.
    lag: u32,
    point: Point,
    velocity: Velocity,
    /// Its later lanes, in [`Baselines::details`].
    details: u32,
    /// The round in which `encoding` was made.
    round: u32,
    encoding: Encoding,
}

const _: () = assert!(size_of::<Sample>() == 64);

/// What was last made for one row of the table.
#[derive(Clone, Copy, Debug)]
struct Made {
    round: u32,
    samples: [SampleId; MEETING_POINTS],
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
    /// This round's entries, by row.
    entries: FxHashMap<u32, Encoding>,
    /// This round's samples, each held once so that its encodings stay valid through the round.
    new: Vec<SampleId>,
    long: Vec<u8>,
    scratch: BitWriter,
    pub(super) encodings: u64,
}

impl Baselines {
    pub(super) fn begin(&mut self, tick: Tick, rows: usize) {
        while let Some(sample) = self.new.pop() {
            self.release(sample);
        }
        self.long.clear();
        self.entries.clear();
        self.by_row.resize(rows, Made { round: 0, samples: [NO_SAMPLE; MEETING_POINTS], details: (NONE, 0) });
        if self.round == u32::MAX {
            self.samples.iter_mut().for_each(|sample| sample.round = 0);
            self.by_row.iter_mut().for_each(|made| made.round = 0);
        }
        (self.round, self.tick) = (self.round.wrapping_add(1).max(1), tick);
    }

    /// How many samples are held.
    pub(super) fn held(&self) -> usize {
        self.samples.len()
    }

    #[inline]
    pub(super) fn hold(&mut self, sample: SampleId) {
        self.samples.hold(sample);
    }

    /// Does nothing for [`NO_SAMPLE`].
    #[inline]
    pub(super) fn release(&mut self, sample: SampleId) {
        self.samples.release(sample);
    }

    /// The encoding of `row` against `base`, which is a sample of that row or [`NO_SAMPLE`], and how many
    /// ticks ago that sample was sent.
    #[inline(always)]
    pub(super) fn encoding(
        &mut self,
        catalog: &Catalog,
        world: &Subscriber,
        row: u32,
        base: SampleId,
    ) -> (&Encoding, Option<u64>) {
        if base == NO_SAMPLE {
            return (self.entry(catalog, world, row), None);
        }
        if self.samples[base].round != self.round {
            self.encode_delta(catalog, world, row, base);
        }
        let base = &self.samples[base];
        (&base.encoding, Some(self.tick.since(base.sent)))
    }

    /// Writes `encoding` after the few bits of `framing`, in one go if they fit.
    #[inline(always)]
    pub(super) fn write(&self, (framing, count): (u64, u32), encoding: &Encoding, out: &mut BitWriter) {
        if count + encoding.len <= MAX_BITS {
            return out.put(framing | encoding.bits << count, count + encoding.len);
        }
        out.put(framing, count);
        match encoding.len {
            ..=MAX_BITS => out.put(encoding.bits, encoding.len),
            len => out.append(&self.long[encoding.bits as usize..], len as usize),
        }
    }

    fn encode_delta(&mut self, catalog: &Catalog, world: &Subscriber, row: u32, id: SampleId) {
        let (base, point) = (self.samples[id], world.table().hot[row as usize].point);
        let (as_of, present) = (world.row_as_of(row).min(self.tick), self.details_of(world, row));
        let details = (base.details != present).then(|| {
            let replica = &world.table().rows[row];
            Details {
                widths: catalog[replica.kind].view(replica.role).widths(),
                old: &self.details[base.details],
                new: &replica.lanes,
            }
        });
        let course =
            Course { as_of: base.sent - base.lag.into(), point: base.point, velocity: base.velocity };
        put_delta(&mut self.scratch, &course, point, details, as_of, self.tick);
        let encoding = self.finish(row, Course { as_of, point, velocity: course.velocity_to(point, as_of) });
        (self.samples[id].round, self.samples[id].encoding) = (self.round, encoding);
    }

    fn entry(&mut self, catalog: &Catalog, world: &Subscriber, row: u32) -> &Encoding {
        if self.entries.contains_key(&row) {
            return &self.entries[&row];
        }
        let (replica, as_of) = (&world.table().rows[row], world.row_as_of(row).min(self.tick));
        let label =
            Label { id: replica.id, kind: replica.kind, role: replica.role, space: replica.cell.space };
        let widths = catalog[replica.kind].view(replica.role).widths();
        put_entry(&mut self.scratch, widths, label, &replica.lanes, self.tick.since(as_of));
        self.details_of(world, row);
        let entry = self.finish(
            row,
            Course { as_of, point: world.table().hot[row as usize].point, velocity: Velocity::default() },
        );
        self.entries.entry(row).or_insert(entry)
    }

    /// The row's present later lanes.
    #[inline]
    fn details_of(&mut self, world: &Subscriber, row: u32) -> u32 {
        let (hot, (details, stamp)) =
            (&world.table().hot[row as usize], &mut self.by_row[row as usize].details);
        if *stamp != hot.details {
            self.details.release(*details);
            *details = self.details.insert(Lanes::from_slice(&world.table().rows[row].lanes)).0;
            *stamp = hot.details;
        }
        *details
    }

    /// Takes the bits in `scratch` as an encoding that leads to `course`, with the row's present later lanes.
    #[inline]
    fn finish(&mut self, row: u32, course: Course) -> Encoding {
        self.encodings += 1;
        let (bytes, len) = (self.scratch.bytes(), self.scratch.len() as u32);
        let bits = if len <= MAX_BITS {
            low_bytes(bytes)
        } else {
            self.long.extend_from_slice(bytes);
            (self.long.len() - bytes.len()) as u64
        };
        self.scratch.clear();
        Encoding { bits, len, to: self.sample(row, course) }
    }

    /// This round's sample of `row` with this velocity.
    #[inline]
    fn sample(&mut self, row: u32, Course { as_of, point, velocity }: Course) -> SampleId {
        let made = &mut self.by_row[row as usize];
        if std::mem::replace(&mut made.round, self.round) != self.round {
            made.samples = [NO_SAMPLE; MEETING_POINTS];
        }
        let place = made
            .samples
            .iter_mut()
            .find(|id| self.samples.get(**id).is_none_or(|known| known.velocity == velocity));
        if let Some(id) = place.as_deref().copied().filter(|id| *id != NO_SAMPLE) {
            return id;
        }
        let (sent, lag, details) = (self.tick, self.tick.since(as_of) as u32, made.details.0);
        let sample = Sample { sent, lag, point, velocity, details, round: 0, encoding: Encoding::default() };
        let (id, replaced) = self.samples.insert(sample);
        // A sample lets go of its later lanes only now, when its cache line has to be fetched anyway.
        self.details.release(replaced.map_or(NONE, |replaced| replaced.details));
        self.details.hold(details);
        self.new.push(id);
        place.into_iter().for_each(|place| *place = id);
        id
    }
}
