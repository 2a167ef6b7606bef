//! The client's end of snapshots. A packet is decoded whole before any of it takes effect.

use super::bits::BitReader;
use super::delta::{Label, Sample, read_delta, read_entry, read_label};
use super::packet::{Cursor, Record, read_header, read_notice};
use super::{Ack, Route, Seen, WINDOW};
use crate::prefetch::{prefetch, prefetch_all};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{CLAIM_LANE, Catalog, EntityId, Tick};

/// How many aliases ahead of the record at hand their samples are fetched.
const AHEAD: usize = 8;

/// What happened to one entity in a client's view. These three are all that can, so a `match` needs no other arm.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// It came into view.
    Entered(Seen<'a>),
    /// A newer sample of it arrived.
    Changed(Seen<'a>),
    /// It went out of view or was despawned, by this tick.
    Left(EntityId, Tick),
}

#[derive(Debug)]
struct Held {
    label: Label,
    /// Whether it is the alias that its id stands for.
    is_shown: bool,
    /// The tick of its last record.
    heard: Tick,
    /// Oldest first: the newest baseline that was named, and up to [`WINDOW`] later samples.
    samples: VecDeque<Sample>,
}

impl Held {
    fn newest(&self) -> &Sample {
        self.samples.back().expect("an alias is held only with a sample")
    }
}

enum Decoded {
    /// With the index of its baseline.
    Delta(usize, Sample),
    Entry(Label, Sample),
    Leave,
}

/// A client's view, built from snapshots.
pub struct Decoder {
    catalog: Arc<Catalog>,
    tick: Tick,
    ack: Ack,
    aliases: Vec<Option<Held>>,
    /// An entity that re-enters before its leave arrives has two aliases. This is the later one.
    by_id: FxHashMap<EntityId, u32>,
    decoded: Vec<(u32, Decoded)>,
    spare: Vec<Sample>,
    notices: Vec<Vec<u8>>,
}

impl Decoder {
    /// An empty view, for packets from about `tick` on.
    pub fn new(catalog: Arc<Catalog>, tick: Tick) -> Self {
        let (ack, aliases, by_id, decoded, spare, notices) = Default::default();
        Self { catalog, tick, ack, aliases, by_id, decoded, spare, notices }
    }

    /// The tick of the newest datagram.
    pub fn tick(&self) -> Tick {
        self.tick
    }

    /// What to tell the gateway.
    pub fn ack(&self) -> &Ack {
        &self.ack
    }

    /// The unreliable events in the packet that was last given to [`Self::receive`], if that took it.
    pub fn notices(&self) -> &[Vec<u8>] {
        &self.notices
    }

    /// The entity with this id, if it is in view.
    pub fn get(&self, id: EntityId) -> Option<Seen<'_>> {
        self.seen(*self.by_id.get(&id)?)
    }

    /// Everything in view.
    pub fn entities(&self) -> impl Iterator<Item = Seen<'_>> {
        (0..self.aliases.len() as u32).filter_map(|alias| self.seen(alias))
    }

    fn seen(&self, alias: u32) -> Option<Seen<'_>> {
        let held = self.aliases[alias as usize].as_ref().filter(|held| held.is_shown)?;
        Some(Seen { catalog: &self.catalog, label: held.label, sample: held.newest() })
    }

    /// Applies a packet and reports what it changed. Returns false for a datagram that came too late or
    /// twice. After an error the view is as it was.
    pub fn receive(
        &mut self,
        route: Route,
        packet: &[u8],
        mut report: impl FnMut(Change<'_>),
    ) -> Result<bool, Malformed> {
        self.notices.clear();
        let mut reader = BitReader::new(packet);
        let (sequence, tick) = read_header(&mut reader, self.tick)?;
        let ahead = sequence.wrapping_sub(self.ack.newest);
        let newer = if tick == self.tick { ahead as i16 > 0 } else { tick > self.tick && ahead != 0 };
        if route == Route::Datagram && !newer {
            return Ok(false);
        }
        self.decoded.clear();
        let notices =
            std::iter::from_fn(|| read_notice(&mut reader).transpose()).collect::<Result<_, _>>()?;
        let (mut cursor, mut fetched) = (Cursor::default(), 0);
        while !reader.is_done() {
            let (alias, record) = cursor.read(&mut reader)?;
            let until = alias as usize + AHEAD;
            self.prefetch(std::mem::replace(&mut fetched, until).max(alias as usize)..until);
            let decoded = self.decode(&mut reader, alias, record, tick)?;
            self.decoded.push((alias, decoded));
        }
        match route {
            Route::Datagram => {
                self.ack.record(ahead);
                self.tick = tick;
            }
            Route::Stream => self.ack.streamed += 1,
        }
        let mut decoded = std::mem::take(&mut self.decoded);
        // An entity whose role changes gets a new alias. Its old one leaves last, so that it stays in view.
        for (alias, decoded) in decoded.extract_if(.., |(_, decoded)| !matches!(decoded, Decoded::Leave)) {
            self.apply(alias, decoded, tick, &mut report);
        }
        decoded.drain(..).for_each(|(alias, leave)| self.apply(alias, leave, tick, &mut report));
        (self.decoded, self.notices) = (decoded, notices);
        Ok(true)
    }

    /// Starts to bring into the cache the samples of those of `aliases` that the last packet had too.
    #[inline]
    fn prefetch(&self, aliases: Range<usize>) {
        for alias in aliases {
            prefetch(self.aliases.as_ptr().wrapping_add(alias + AHEAD));
            if let Some(Some(held)) = self.aliases.get(alias)
                && held.heard >= self.tick
            {
                held.samples.iter().for_each(prefetch_all);
            }
        }
    }

    #[inline]
    fn decode(
        &mut self,
        reader: &mut BitReader<'_>,
        alias: u32,
        record: Record,
        tick: Tick,
    ) -> Result<Decoded, Malformed> {
        let mut fresh = || {
            let mut sample = self.spare.pop().unwrap_or_default();
            sample.sent = tick;
            sample
        };
        Ok(match record {
            Record::Leave => Decoded::Leave,
            Record::Entry => {
                let (label, mut sample) = (read_label(reader)?, fresh());
                let layout =
                    self.catalog.kind(label.kind).ok_or(Malformed("an entity is of an unknown kind"))?;
                read_entry(reader, layout.view(label.role).widths(), &mut sample)?;
                Decoded::Entry(label, sample)
            }
            Record::Delta(age) => {
                let missing = Malformed("a delta names a baseline that is not held");
                let Held { label, samples, .. } =
                    self.aliases.get(alias as usize).and_then(Option::as_ref).ok_or(missing)?;
                let base = samples.iter().position(|sample| sample.sent + age == tick).ok_or(missing)?;
                let mut sample = fresh();
                read_delta(
                    reader,
                    self.catalog[label.kind].view(label.role).widths(),
                    &samples[base],
                    &mut sample,
                )?;
                Decoded::Delta(base, sample)
            }
        })
    }

    #[inline]
    fn apply(&mut self, alias: u32, decoded: Decoded, tick: Tick, report: &mut impl FnMut(Change<'_>)) {
        let (obsolete, mut sample, before, entered) = match decoded {
            Decoded::Leave => return self.vacate(alias, tick, report),
            Decoded::Delta(base, sample) => (base, sample, None, false),
            Decoded::Entry(label, sample) => {
                let before = self.get(label.id).map(|seen| seen.lanes()[CLAIM_LANE]);
                (0, sample, before, self.enter(alias, label, tick, report))
            }
        };
        let Held { samples, heard, .. } =
            self.aliases[alias as usize].as_mut().expect("it was decoded against this");
        *heard = tick;
        let before = before.or(samples.back().map(|newest| newest.lanes[CLAIM_LANE]));
        sample.discontinuous = before.is_some_and(|claim| claim != sample.lanes[CLAIM_LANE]);
        self.spare.extend(samples.drain(..obsolete));
        if samples.len() > WINDOW {
            self.spare.extend(samples.remove(1));
        }
        samples.push_back(sample);
        if let Some(seen) = self.seen(alias) {
            report(if entered { Change::Entered(seen) } else { Change::Changed(seen) });
        }
    }

    /// Readies an alias for an entry, which may be a repeat. Returns whether the entity is new to the view.
    fn enter(&mut self, alias: u32, label: Label, tick: Tick, report: &mut impl FnMut(Change<'_>)) -> bool {
        self.aliases.resize_with(self.aliases.len().max(alias as usize + 1), || None);
        if self.aliases[alias as usize].as_ref().is_some_and(|held| held.label == label) {
            return false;
        }
        self.vacate(alias, tick, report);
        let before = self.get(label.id).map(|seen| seen.sample.sent);
        let is_shown = before <= Some(tick);
        if is_shown && let Some(earlier) = self.by_id.insert(label.id, alias) {
            self.aliases[earlier as usize].iter_mut().for_each(|held| held.is_shown = false);
        }
        self.aliases[alias as usize] = Some(Held { label, is_shown, heard: tick, samples: VecDeque::new() });
        before.is_none()
    }

    fn vacate(&mut self, alias: u32, tick: Tick, report: &mut impl FnMut(Change<'_>)) {
        if let Some(Held { label, is_shown: true, .. }) =
            self.aliases.get_mut(alias as usize).and_then(Option::take)
        {
            self.by_id.remove(&label.id);
            report(Change::Left(label.id, tick));
        }
    }
}
