//! The samples that clients hold or are being sent, shared among them, and each tick's shared encodings.
//!
//! A sample is counted once for every client that has it as a baseline or in flight, and lives as long as
//! that, however old. The delta from it to the present is encoded at most once a tick, and kept in it.

use super::bits::{BitWriter, MAX_BITS, low_bytes};
use super::delta::{Label, Sample, Velocity, put_delta, put_entry};
use crate::feed::Subscriber;
use worldmesh_model::{Catalog, Tick, point_of};

/// Names a sample.
pub(super) type SampleId = u32;
pub(super) const NO_SAMPLE: SampleId = u32::MAX;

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
    /// How many ticks ago the baseline was sent, or 0 for an entry.
    pub(super) age: u64,
}

/// What is read for every update, apart from the samples so that it stays in cache.
#[derive(Clone, Copy, Debug, Default)]
struct Head {
    /// The round in which `encoding` was made.
    round: u32,
    encoding: Encoding,
}

/// What was made for one row of the table in one round.
#[derive(Clone, Copy, Debug, Default)]
struct Made {
    round: u32,
    entry: Option<Encoding>,
    samples: [SampleId; MEETING_POINTS],
    count: u8,
}

#[derive(Debug, Default)]
pub(super) struct Baselines {
    /// By sample, as are `heads` and `samples`.
    holders: Vec<u32>,
    heads: Vec<Head>,
    samples: Vec<Sample>,
    free: Vec<SampleId>,
    by_row: Vec<Made>,
    /// Counts ticks, skipping 0.
    round: u32,
    pub(super) tick: Tick,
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
        self.by_row.resize(rows, Made::default());
        if self.round == u32::MAX {
            self.heads.iter_mut().for_each(|head| head.round = 0);
            self.by_row.fill(Made::default());
        }
        (self.round, self.tick) = (self.round.wrapping_add(1).max(1), tick);
    }

    /// How many samples are held.
    pub(super) fn held(&self) -> usize {
        self.heads.len() - self.free.len()
    }

    #[inline]
    pub(super) fn hold(&mut self, sample: SampleId) {
        self.holders[sample as usize] += 1;
    }

    /// Does nothing for [`NO_SAMPLE`].
    #[inline]
    pub(super) fn release(&mut self, sample: SampleId) {
        if let Some(holders) = self.holders.get_mut(sample as usize) {
            *holders -= 1;
            if *holders == 0 {
                self.free.push(sample);
            }
        }
    }

    /// The encoding of `row` against `base`, which is a sample of that row or [`NO_SAMPLE`].
    #[inline]
    pub(super) fn encoding(
        &mut self,
        catalog: &Catalog,
        world: &Subscriber,
        row: u32,
        base: SampleId,
    ) -> Encoding {
        match self.heads.get(base as usize) {
            Some(head) if head.round == self.round => head.encoding,
            _ => self.encode(catalog, world, row, base),
        }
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

    fn encode(&mut self, catalog: &Catalog, world: &Subscriber, row: u32, base: SampleId) -> Encoding {
        let made = &mut self.by_row[row as usize];
        if made.round != self.round {
            *made = Made { round: self.round, ..Made::default() };
        }
        if let (NO_SAMPLE, Some(entry)) = (base, made.entry) {
            return entry;
        }
        self.encodings += 1;
        let replica = &world.table().rows[row];
        let (lanes, as_of) = (&replica.lanes[..], world.as_of(replica).min(self.tick));
        let widths = catalog[replica.kind].view(replica.role).widths();
        self.scratch.clear();
        let (velocity, age) = match self.samples.get(base as usize) {
            Some(base) => {
                put_delta(&mut self.scratch, widths, base, lanes, as_of, self.tick);
                (base.velocity_to(point_of(lanes), as_of), self.tick.since(base.sent))
            }
            None => {
                let label = Label {
                    id: replica.id,
                    kind: replica.kind,
                    role: replica.role,
                    space: replica.cell.space,
                };
                put_entry(&mut self.scratch, widths, label, lanes, self.tick.since(as_of));
                (Velocity::default(), 0)
            }
        };
        let len = self.scratch.len() as u32;
        let bits = if len <= MAX_BITS {
            low_bytes(self.scratch.bytes())
        } else {
            self.long.extend_from_slice(self.scratch.bytes());
            (self.long.len() - self.scratch.bytes().len()) as u64
        };
        let encoding = Encoding { bits, len, age, to: self.sample(row, lanes, as_of, velocity) };
        match self.heads.get_mut(base as usize) {
            Some(head) => (head.round, head.encoding) = (self.round, encoding),
            None => self.by_row[row as usize].entry = Some(encoding),
        }
        encoding
    }

    /// This round's sample of `row` with this velocity.
    fn sample(&mut self, row: u32, lanes: &[u32], as_of: Tick, velocity: Velocity) -> SampleId {
        let made = &mut self.by_row[row as usize];
        let mut known = made.samples[..made.count.into()].iter();
        if let Some(id) = known.find(|id| self.samples[**id as usize].velocity == velocity) {
            return *id;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.holders.push(0);
            self.heads.push(Head::default());
            self.samples.push(Sample::default());
            self.heads.len() as SampleId - 1
        });
        (self.holders[id as usize], self.heads[id as usize].round) = (1, 0);
        let sample = &mut self.samples[id as usize];
        (sample.sent, sample.as_of, sample.velocity) = (self.tick, as_of, velocity);
        sample.set_lanes(lanes);
        self.new.push(id);
        if let Some(slot) = made.samples.get_mut(usize::from(made.count)) {
            *slot = id;
            made.count += 1;
        }
        id
    }
}
