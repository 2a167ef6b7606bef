//! The client's end of snapshots. A packet is decoded whole before any of it takes effect.

use super::ack::Ack;
use super::bits::BitReader;
use super::delta::{EntityHeader, SampleChange, read_delta, read_entity_header, read_entry, skip_delta};
use super::history::History;
use super::link::Route;
use super::packet::{Cursor, read_event, read_header};
use super::record::RecordKind;
use super::seen::Seen;
use crate::prefetch::prefetch_lines;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{CLAIM_LANE, Catalog, EntityId, KindId, Role, Tick};

/// How many aliases ahead of the record at hand their samples are fetched.
const PREFETCH_AHEAD: usize = 16;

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

/// What the client holds under one alias.
#[derive(Debug)]
struct AliasState {
    header: EntityHeader,
    /// Whether it is the alias that its id stands for.
    is_shown: bool,
    history: History,
}

enum DecodedRecord {
    /// With the index of its baseline.
    Delta(usize, SampleChange),
    Entry(EntityHeader, SampleChange),
    /// The entry of an entity of this kind, which is not kept.
    Ignored(KindId),
    Leave,
}

/// A client's view, built from snapshots.
pub struct Decoder {
    catalog: Arc<Catalog>,
    tick: Tick,
    ack: Ack,
    aliases: Vec<Option<AliasState>>,
    /// By alias, the tick of its last record. It is apart so that reading it brings no sample into the cache.
    last_record_ticks: Vec<Tick>,
    /// An entity that re-enters before its leave arrives has two aliases. This is the later one.
    by_id: FxHashMap<EntityId, u32>,
    /// By alias, the kind of each entity that is not kept. `None` if all are.
    ignored: Option<Vec<Option<KindId>>>,
    decoded: Vec<(u32, DecodedRecord)>,
    unreliable_events: Vec<Vec<u8>>,
}

impl Decoder {
    /// An empty view, for packets from about `tick` on.
    pub fn new(catalog: Arc<Catalog>, tick: Tick) -> Self {
        Self {
            catalog,
            tick,
            ack: Ack::default(),
            aliases: Vec::new(),
            last_record_ticks: Vec::new(),
            by_id: FxHashMap::default(),
            ignored: None,
            decoded: Vec::new(),
            unreliable_events: Vec::new(),
        }
    }

    /// Has it keep only what its client controls. It still reads and acknowledges every record, so a gateway cannot
    /// tell. This is for a load test, whose thousand views would take more of the machine than the gateway does.
    pub fn keeping_only_controlled(self) -> Self {
        Self { ignored: Some(Vec::new()), ..self }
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
    pub fn unreliable_events(&self) -> &[Vec<u8>] {
        &self.unreliable_events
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
        Some(Seen { catalog: &self.catalog, alias, header: held.header, sample: held.history.newest() })
    }

    /// Applies a packet and reports what it changed. Returns false for a datagram that came too late or
    /// twice. After an error the view is as it was.
    pub fn receive(
        &mut self,
        route: Route,
        packet: &[u8],
        mut report: impl FnMut(Change<'_>),
    ) -> Result<bool, Malformed> {
        self.unreliable_events.clear();
        let mut reader = BitReader::new(packet);
        let (sequence, tick) = read_header(&mut reader, self.tick)?;
        let ahead = sequence.wrapping_sub(self.ack.newest);
        let newer = if tick == self.tick { ahead as i16 > 0 } else { tick > self.tick && ahead != 0 };
        if route == Route::Datagram && !newer {
            return Ok(false);
        }
        self.decoded.clear();
        let unreliable_events =
            std::iter::from_fn(|| read_event(&mut reader).transpose()).collect::<Result<_, _>>()?;
        let mut cursor = Cursor::default();
        let mut fetched = 0;
        while !reader.is_done() {
            let (alias, record) = cursor.read(&mut reader)?;
            if let (RecordKind::Delta(_), Some(kind)) = (record, self.ignored_kind(alias)) {
                skip_delta(&mut reader, || self.catalog[kind].view(Role::Client).widths())?;
                continue;
            }
            let until = alias as usize + PREFETCH_AHEAD;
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
        let mut leaves = Vec::new();
        for (alias, decoded) in decoded.drain(..) {
            match decoded {
                DecodedRecord::Leave => leaves.push(alias),
                _ => self.apply(alias, decoded, tick, &mut report),
            }
        }
        for alias in leaves {
            self.free_alias(alias, tick, &mut report);
        }
        self.decoded = decoded;
        self.unreliable_events = unreliable_events;
        Ok(true)
    }

    #[inline]
    fn ignored_kind(&self, alias: u32) -> Option<KindId> {
        *self.ignored.as_ref()?.get(alias as usize)?
    }

    fn set_ignored_kind(&mut self, alias: u32, kind: Option<KindId>) {
        if let Some(ignored) = &mut self.ignored {
            ignored.resize(ignored.len().max(alias as usize + 1), None);
            ignored[alias as usize] = kind;
        }
    }

    /// Starts to bring into the cache the samples of those of `aliases` that the last packet had too.
    #[inline]
    fn prefetch(&self, aliases: Range<usize>) {
        for alias in aliases {
            if self.last_record_ticks.get(alias).is_some_and(|tick| *tick >= self.tick) {
                prefetch_lines(self.aliases.as_ptr().wrapping_add(alias));
            }
        }
    }

    #[inline]
    fn decode(
        &self,
        reader: &mut BitReader<'_>,
        alias: u32,
        record: RecordKind,
        tick: Tick,
    ) -> Result<DecodedRecord, Malformed> {
        Ok(match record {
            RecordKind::Leave => DecodedRecord::Leave,
            RecordKind::Entry => {
                let header = read_entity_header(reader)?;
                let layout =
                    self.catalog.kind(header.kind).ok_or(Malformed("an entity is of an unknown kind"))?;
                let change = read_entry(reader, layout.view(header.role).widths(), tick)?;
                if self.ignored.is_some() && header.role == Role::Client {
                    DecodedRecord::Ignored(header.kind)
                } else {
                    DecodedRecord::Entry(header, change)
                }
            }
            RecordKind::Delta(age) => {
                let missing = Malformed("a delta names a baseline that is not held");
                let AliasState { header, history, .. } =
                    self.aliases.get(alias as usize).and_then(Option::as_ref).ok_or(missing)?;
                let (index, base) = history.find(tick, age).ok_or(missing)?;
                let earlier_lanes = history.earlier_lanes(index);
                let mut change = read_delta(reader, &base, tick, || {
                    let lanes = earlier_lanes.unwrap_or(&history.newest().lanes);
                    (self.catalog[header.kind].view(header.role).widths(), &lanes[..])
                })?;
                if change.lanes.is_none() {
                    change.lanes = earlier_lanes.cloned().map(Box::new);
                }
                DecodedRecord::Delta(index, change)
            }
        })
    }

    #[inline(always)]
    fn apply(&mut self, alias: u32, decoded: DecodedRecord, tick: Tick, report: &mut impl FnMut(Change<'_>)) {
        let (base, change, earlier_claim, entered) = match decoded {
            DecodedRecord::Leave => return self.free_alias(alias, tick, report),
            DecodedRecord::Ignored(kind) => {
                self.free_alias(alias, tick, report);
                return self.set_ignored_kind(alias, Some(kind));
            }
            DecodedRecord::Delta(base, change) => (Some(base), change, None, false),
            DecodedRecord::Entry(header, change) => {
                let claim = self.get(header.id).map(|seen| seen.lanes()[CLAIM_LANE]);
                (None, change, claim, self.enter(alias, header, tick, report))
            }
        };
        self.last_record_ticks[alias as usize] = tick;
        let held = self.aliases[alias as usize].as_mut().expect("it was decoded against this");
        held.history.push(tick, base, change, earlier_claim);
        if let Some(seen) = self.seen(alias) {
            report(if entered { Change::Entered(seen) } else { Change::Changed(seen) });
        }
    }

    /// Readies an alias for an entry, which may be a repeat. Returns whether the entity is new to the view.
    fn enter(
        &mut self,
        alias: u32,
        header: EntityHeader,
        tick: Tick,
        report: &mut impl FnMut(Change<'_>),
    ) -> bool {
        self.aliases.resize_with(self.aliases.len().max(alias as usize + 1), || None);
        self.last_record_ticks.resize(self.aliases.len(), tick);
        if self.aliases[alias as usize].as_ref().is_some_and(|held| held.header == header) {
            return false;
        }
        self.free_alias(alias, tick, report);
        let before = self.get(header.id).map(|seen| seen.sample.sent);
        let is_shown = before <= Some(tick);
        if is_shown
            && let Some(earlier) = self.by_id.insert(header.id, alias)
            && let Some(held) = &mut self.aliases[earlier as usize]
        {
            held.is_shown = false;
        }
        self.aliases[alias as usize] = Some(AliasState { header, is_shown, history: History::default() });
        before.is_none()
    }

    fn free_alias(&mut self, alias: u32, tick: Tick, report: &mut impl FnMut(Change<'_>)) {
        self.set_ignored_kind(alias, None);
        if let Some(AliasState { header, is_shown: true, .. }) =
            self.aliases.get_mut(alias as usize).and_then(Option::take)
        {
            self.by_id.remove(&header.id);
            report(Change::Left(header.id, tick));
        }
    }
}
