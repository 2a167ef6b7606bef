//! Handoff: an entity that is well inside another zone's cell goes there after the tick, and runs there
//! from the next.
//!
//! Only clean entities leave, so the store is never more than one generation behind an entity. The sender
//! remembers it until the receiver has committed it, so that it can be taken back if the receiver dies.
//!
//! An entity takes all that is attached to it along, in the same tick.
//!
//! Both ends set the pace, from the time that their ticks have to spare.

use super::Owned;
use super::running::Running;
use crate::world::{Avatar, BATCH, InputState, Origin, Subscriber};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use worldmesh_model::{Cell, CellMap, EntityId, Generation, KindId, Settings, SpaceId, Tick, Time, ZoneId};
use worldmesh_proto::zone::v1::{Handoff, Settled, transfer};
use worldmesh_replication::feed::Identity;
use worldmesh_store::Row;

/// How far from this zone's cells an entity must be, or a quarter of a cell if that is less.
const DEAD_BAND_M: f64 = 2.0;
/// How long an adopted entity stays, which bounds the handoffs of one that swings widely.
const STAY_S: f64 = 0.5;
/// How long messages and inputs are still forwarded after a handoff.
const FORWARD_S: f64 = 5.0;
/// A cell move keeps this many ticks' handoffs ready, which covers the time that their next zone needs to prepare.
const TICKS_AHEAD: usize = 4;
/// An entity that has been too unclean to leave for this long is reported as stuck.
const STUCK_S: f64 = 2.0;

/// What became of a stray in a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    /// It left, or no longer has to.
    Done,
    /// It waits only for its turn.
    Queued,
    /// It waits for something else, and holds up no other.
    Held,
}

#[derive(Debug, Default)]
struct Stray {
    /// The tick at which its next zone was first prepared for it.
    prepared_since: Option<Tick>,
    /// Since when it has been due to leave, and has been unclean at every try.
    unclean_since: Option<Tick>,
}

/// What one tick's strays have found out about cells, which holds for the others.
#[derive(Debug, Default)]
struct Survey {
    owners: FxHashMap<Cell, Option<ZoneId>>,
    /// Whether a cell's owner sees all around it.
    prepared: FxHashMap<Cell, bool>,
}

impl Survey {
    fn owner(&mut self, cell: Cell, map: &CellMap) -> Option<ZoneId> {
        *self.owners.entry(cell).or_insert_with(|| map.owner(cell))
    }
}

#[derive(Debug)]
struct Departure {
    to: ZoneId,
    tick: Tick,
    /// As it left, until the receiver has committed it. `None` for a transient entity.
    row: Option<Row>,
}

#[derive(Debug, Default)]
pub(super) struct Handoffs {
    /// Entities in cells that the map gives to another zone, oldest first, so that none is passed over for ever.
    strays: Vec<EntityId>,
    /// The same, by id.
    is_stray: FxHashMap<EntityId, Stray>,
    departures: BTreeMap<EntityId, Departure>,
    /// Received, and waiting for the tick after their last.
    arrivals: BTreeMap<u64, (ZoneId, Handoff)>,
    /// Those that left at the end of the last tick.
    pub(super) released: Vec<Owned>,
    pub(super) adopted: u64,
}

impl Handoffs {
    /// Returns whether it was not one already.
    pub(super) fn add_stray(&mut self, id: EntityId) -> bool {
        let new = !self.is_stray.contains_key(&id);
        self.is_stray.entry(id).or_default();
        self.strays.extend(new.then_some(id));
        new
    }

    pub(super) fn strays(&self) -> usize {
        self.strays.len()
    }

    /// The strays that only their own writes and mail have kept here, oldest first.
    pub(super) fn stuck(&self, tick: Tick, settings: &Settings) -> impl Iterator<Item = EntityId> {
        let patience = settings.ticks(STUCK_S);
        let is_stuck =
            move |stray: &Stray| stray.unclean_since.is_some_and(|since| tick.since(since) >= patience);
        self.strays.iter().copied().filter(move |id| self.is_stray.get(id).is_some_and(is_stuck))
    }

    pub(super) fn arrive(&mut self, from: ZoneId, handoff: Handoff) {
        self.arrivals.insert(handoff.id, (from, handoff));
    }

    pub(super) fn is_arriving(&self, id: EntityId) -> bool {
        self.arrivals.contains_key(&id.to_bits())
    }

    /// Whether nothing is on its way here, and all that has left is committed elsewhere.
    pub(super) fn is_settled(&self) -> bool {
        self.arrivals.is_empty() && self.departures.values().all(|departure| departure.row.is_none())
    }

    /// Where an entity that left lately went.
    pub(super) fn went_to(&self, id: EntityId) -> Option<ZoneId> {
        self.departures.get(&id).map(|departure| departure.to)
    }

    /// Whether it left at `tick` or later.
    pub(super) fn left_since(&self, id: EntityId, tick: Tick) -> bool {
        self.departures.get(&id).is_some_and(|departure| departure.tick >= tick)
    }

    pub(super) fn settle(&mut self, settled: &Settled) {
        if let Some(departure) = EntityId::from_bits(settled.id).and_then(|id| self.departures.get_mut(&id)) {
            departure.row.take_if(|row| row.generation.handed_off().0 == settled.generation);
        }
    }

    pub(super) fn forget(&mut self, id: EntityId) {
        self.departures.remove(&id);
    }

    pub(super) fn forget_old(&mut self, tick: Tick, settings: &Settings) {
        let keep = settings.ticks(FORWARD_S);
        self.departures.retain(|_, departure| departure.row.is_some() || tick.since(departure.tick) < keep);
    }

    /// Adopts nothing more from a dead zone. Returns what it was sent and did not settle.
    pub(super) fn zone_died(&mut self, zone: ZoneId) -> Vec<Row> {
        self.arrivals.retain(|_, (from, _)| *from != zone);
        self.departures
            .extract_if(.., |_, departure| departure.to == zone)
            .filter_map(|(_, departure)| departure.row)
            .collect()
    }

    /// Every handoff that is not known to be committed.
    pub(super) fn in_transit(&mut self) -> impl Iterator<Item = Row> {
        self.departures.values_mut().filter_map(|departure| departure.row.take())
    }
}

impl Running {
    pub(super) fn adopt(&mut self, now: Time, tick: Tick) {
        let due: Vec<_> =
            self.handoffs.arrivals.extract_if(.., |_, (_, handoff)| handoff.tick < tick.0).collect();
        for (id, (from, handoff)) in due {
            handoff.trace.into_iter().for_each(|trace| self.traces.adopt(self.id, from, trace));
            let kind = KindId(u16::try_from(handoff.kind).unwrap_or(0));
            // Both zones were checked against one stored schema. Stopping lets the sender take it back.
            let words = self
                .rules
                .read_state(kind, &handoff.state)
                .expect("a peer hands off what this zone can read");
            let id = EntityId::from_bits(id).expect("a peer hands off real entities");
            let (generation, space) = (Generation(handoff.generation), SpaceId(handoff.space));
            let identity =
                Identity { id, kind, generation, space, seed: handoff.seed, claim: handoff.claim as u16 };
            let entity = self.world.add(
                identity,
                &words,
                (
                    handoff.session.map(Avatar::from_control),
                    handoff.input_state.map(|helm| InputState(helm).into()),
                ),
                Origin::Handoff(from, handoff.commit),
            );
            entity.stays_until = tick + self.rules.catalog().settings().ticks(STAY_S);
            let handle = entity.handle;
            self.world.costs.inherit(self.world.publisher.place_of(handle).0, handoff.cost_ns);
            self.world.attachments.joining(id).into_iter().for_each(|ticks| *ticks = handoff.joining);
            self.returned(id);
            if handoff.build != self.world.breakers.build() {
                self.world.ledger.retried.insert(id);
            }
            self.make_up_broadcasts(id);
            self.handoffs.adopted += 1;
            self.figures.adopted.add(1);
            self.figures.handoff_delay.record(now.saturating_sub(self.ticker.start(Tick(handoff.tick) + 1)));
        }
        self.traces.adopted();
    }

    pub(super) fn hand_off(&mut self, tick: Tick) {
        let moved = std::mem::take(&mut self.world.moved);
        for (index, &id) in moved.iter().enumerate() {
            if index % BATCH == 0 {
                self.world.warm(moved[index..].iter().copied());
            }
            let Some(entity) = self.world.get(id) else { continue };
            let (cell, _) = self.world.publisher.place_of(entity.handle);
            self.coverage.touch(cell, tick, &mut self.view);
            if self.map.owner(cell).is_some_and(|to| to != self.id && !self.moves.defer(cell, to)) {
                self.handoffs.add_stray(id);
            }
        }
        for (id, to) in self.world.separated(self.view.table()) {
            let family = self.world.attachments.family(id);
            if self.peers.takes_entities(to, tick)
                && self.are_free(&family, tick)
                && self.peers.take_intake(to)
            {
                family.into_iter().for_each(|id| self.send_away(id, to, tick));
            }
        }
        let (strays, mut survey) = (std::mem::take(&mut self.handoffs.strays), Survey::default());
        let (allowance, mut queued) = (self.giving_allowance(), 0);
        for (index, id) in strays.iter().enumerate() {
            let has_turn = self.handoffs.released.len() < allowance;
            if has_turn && index % BATCH == 0 {
                self.world.warm(strays[index..].iter().copied());
            }
            let verdict = match has_turn {
                true => self.try_handoff(*id, tick, &mut survey),
                false => Verdict::Queued,
            };
            queued += usize::from(verdict == Verdict::Queued);
            match verdict {
                Verdict::Done => _ = self.handoffs.is_stray.remove(id),
                _ => self.handoffs.strays.push(*id),
            }
        }
        self.advance_moves(tick, (TICKS_AHEAD * allowance).saturating_sub(queued));
    }

    /// One that cannot leave yet plays on where it is.
    fn try_handoff(&mut self, id: EntityId, tick: Tick, survey: &mut Survey) -> Verdict {
        let root = self.world.get(id).filter(|_| self.world.attachments.parent_of(id).is_none());
        let Some(entity) = root else { return Verdict::Done };
        let ((cell, point), grid) =
            (self.world.publisher.place_of(entity.handle), self.rules.catalog().grid());
        let Some(to) = survey.owner(cell, &self.map).filter(|to| *to != self.id) else {
            return Verdict::Done;
        };
        let stray = self.handoffs.is_stray.entry(id).or_default();
        let unclean_since = stray.unclean_since.take();
        if !self.peers.takes_entities(to, tick) {
            return Verdict::Held;
        }
        // Its next zone should see around it from its first tick there, so that zone is told ahead.
        let prepared = *survey.prepared.entry(cell).or_insert_with(|| {
            let ready = self
                .coverage
                .around(cell)
                .all(|cell| self.world.publisher.is_watching(Subscriber::Zone(to), cell));
            if let (false, Some(frame)) = (ready, self.peers.frame(to)) {
                frame.expect.push(cell.into());
            }
            ready
        });
        let (low, high) = grid.span(cell.space, point, grid.steps(DEAD_BAND_M).min(grid.cell_steps() / 4));
        let corners = [low, high, Cell { z: high.z, ..low }, Cell { z: low.z, ..high }];
        stray.prepared_since = stray.prepared_since.or(prepared.then_some(tick));
        let is_foreign = |corner: &Cell| *corner == cell || survey.owner(*corner, &self.map) != Some(self.id);
        let is_past_band = cell.space == SpaceId::PLACELESS || corners.iter().all(is_foreign);
        if tick < entity.stays_until || !is_past_band {
            return Verdict::Held;
        }
        let (family, settings) = (self.world.attachments.family(id), self.rules.catalog().settings());
        // What a client controls may rewind in its first tick there, so that zone must have the past around it too.
        let lacks_past = stray.prepared_since.map_or(0, |since| tick.since(since))
            < settings.ticks(settings.rewind_s)
            && family.iter().any(|id| self.world.get(*id).is_some_and(|entity| entity.helm.is_some()));
        if !self.are_free(&family, tick) {
            self.handoffs.is_stray.entry(id).or_default().unclean_since = unclean_since.or(Some(tick));
            Verdict::Held
        } else if lacks_past {
            Verdict::Held
        } else if prepared && self.peers.take_intake(to) {
            family.into_iter().for_each(|id| self.send_away(id, to, tick));
            Verdict::Done
        } else {
            Verdict::Queued
        }
    }

    fn are_free(&mut self, family: &[EntityId], tick: Tick) -> bool {
        let is_clean = |id: &EntityId| self.world.get(*id).is_some_and(|entity| self.world.is_clean(entity));
        let are_free = family.iter().all(|id| is_clean(id) && !self.mailbox.is_expected_by(*id));
        if !are_free {
            self.world.hurry(family, tick);
        }
        are_free
    }

    fn send_away(&mut self, id: EntityId, to: ZoneId, tick: Tick) {
        let entity = self.world.get(id).expect("it was just checked");
        let (identity, words) = (entity.identity, self.world.words(entity));
        let layout = &self.rules.catalog()[identity.kind];
        let row = layout.is_stored().then(|| self.world.row(entity, &words, false));
        let (cell, _) = self.world.publisher.place_of(entity.handle);
        let cost_ns = self.world.costs.rate(cell) as u32;
        let (progress, joining) =
            (entity.progress(), self.world.attachments.joining(id).map_or(0, |ticks| *ticks));
        let (mut avatar, helm) = self.world.release(id);
        avatar.iter_mut().for_each(|avatar| self.advance_cursors(&mut avatar.cursors, tick));
        let handoff = Handoff {
            id: id.to_bits(),
            kind: identity.kind.0.into(),
            generation: identity.generation.handed_off().0,
            space: identity.space.0,
            seed: identity.seed,
            tick: tick.0,
            state: layout.write_tagged(&words, true).into(),
            session: avatar.map(|avatar| avatar.into_control(id)),
            trace: self.traces.give(cell, tick),
            claim: identity.claim.into(),
            cost_ns,
            joining,
            commit: self.world.ledger.answered(),
            build: self.world.breakers.build(),
            input_state: helm.map(|helm| helm.0),
        };
        self.peers.transfer(to, transfer::Body::Handoff(handoff.into()));
        self.figures.given.add(1);
        self.handoffs.departures.insert(id, Departure { to, tick, row });
        self.handoffs.released.push(Owned { identity, words, progress });
    }
}
