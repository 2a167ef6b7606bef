//! Handoff: an entity that is well inside another zone's cell goes there after the tick, and runs there
//! from the next.
//!
//! Only clean entities leave, so the store is never more than one generation behind an entity. The sender
//! remembers it until the receiver has committed it, so that it can be taken back if the receiver dies.

use super::Owned;
use super::running::Running;
use crate::world::{Avatar, Origin, Subscriber};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{Cell, EntityId, Generation, KindId, Settings, SpaceId, Tick, ZoneId};
use worldmesh_proto::zone::v1::{Handoff, Settled, transfer};
use worldmesh_replication::feed::Identity;
use worldmesh_store::Row;

/// How far from this zone's cells an entity must be, or a quarter of a cell if that is less.
const DEAD_BAND_M: f64 = 2.0;
/// How long an adopted entity stays, which bounds the handoffs of one that swings widely.
const STAY_S: f64 = 0.5;
/// How long messages and inputs are still forwarded after a handoff.
const FORWARD_S: f64 = 5.0;
/// Spreads a cell move over several ticks.
const MAX_HANDOFFS_PER_TICK: usize = 512;

#[derive(Debug)]
struct Departure {
    to: ZoneId,
    tick: Tick,
    /// As it left, until the receiver has committed it. `None` for a transient entity.
    row: Option<Row>,
}

#[derive(Debug, Default)]
pub(super) struct Handoffs {
    /// Entities in cells that the map gives to another zone.
    strays: BTreeSet<EntityId>,
    departures: BTreeMap<EntityId, Departure>,
    /// Received, and waiting for the tick after their last.
    arrivals: BTreeMap<u64, (ZoneId, Handoff)>,
    /// Those that left at the end of the last tick.
    pub(super) released: Vec<Owned>,
    pub(super) adopted: u64,
}

impl Handoffs {
    pub(super) fn arrive(&mut self, from: ZoneId, handoff: Handoff) {
        self.arrivals.insert(handoff.id, (from, handoff));
    }

    pub(super) fn is_arriving(&self, id: EntityId) -> bool {
        self.arrivals.contains_key(&id.to_bits())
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
    pub(super) fn adopt(&mut self, tick: Tick) {
        let due: Vec<_> =
            self.handoffs.arrivals.extract_if(.., |_, (_, handoff)| handoff.tick < tick.0).collect();
        for (id, (from, handoff)) in due {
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
                handoff.control.map(Avatar::from_control),
                Origin::Handoff(from),
            );
            entity.stays_until = tick + self.rules.catalog().settings().ticks(STAY_S);
            self.returned(id);
            self.handoffs.adopted += 1;
        }
    }

    pub(super) fn hand_off(&mut self, tick: Tick) {
        for id in std::mem::take(&mut self.world.moved) {
            let Some(entity) = self.world.get(id) else { continue };
            let (cell, _) = self.world.publisher.place_of(entity.handle);
            self.coverage.touch(cell, tick, &mut self.view);
            if self.map.as_ref().is_some_and(|map| map.owner(cell) != self.id) {
                self.handoffs.strays.insert(id);
            }
        }
        let (mut strays, mut prepared) = (std::mem::take(&mut self.handoffs.strays), FxHashMap::default());
        strays.retain(|id| {
            self.handoffs.released.len() >= MAX_HANDOFFS_PER_TICK
                || self.try_handoff(*id, tick, &mut prepared)
        });
        self.handoffs.strays = strays;
    }

    /// Returns whether the entity is still a stray. One that cannot leave yet plays on where it is.
    fn try_handoff(&mut self, id: EntityId, tick: Tick, prepared: &mut FxHashMap<Cell, bool>) -> bool {
        let (Some(entity), Some(map)) = (self.world.get(id), &self.map) else { return false };
        let (cell, point) = self.world.publisher.place_of(entity.handle);
        let (to, grid) = (map.owner(cell), self.rules.catalog().grid());
        if to == self.id {
            return false;
        }
        // Its next zone should see around it from its first tick there, so that zone is told ahead.
        let prepared = *prepared.entry(cell).or_insert_with(|| {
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
        let leaves = prepared
            && corners.iter().all(|corner| map.owner(*corner) != self.id)
            && tick >= entity.stays_until
            && self.world.is_clean(entity)
            && !self.mailbox.is_expected_by(id)
            && self.peers.is_responsive(to, tick);
        if leaves {
            self.send_away(id, to, tick);
        }
        !leaves
    }

    fn send_away(&mut self, id: EntityId, to: ZoneId, tick: Tick) {
        let entity = self.world.get(id).expect("it was just checked");
        let (identity, words) = (entity.identity, self.world.words(entity));
        let layout = &self.rules.catalog()[identity.kind];
        let row = layout.is_stored().then(|| self.world.row(entity, &words));
        let avatar = self.world.release(id);
        let progress = avatar.as_ref().map(|avatar| avatar.progress());
        let handoff = Handoff {
            id: id.to_bits(),
            kind: identity.kind.0.into(),
            generation: identity.generation.handed_off().0,
            space: identity.space.0,
            seed: identity.seed,
            tick: tick.0,
            state: layout.write_tagged(&words, true).into(),
            control: avatar.map(|avatar| avatar.into_control(id)),
            trace: None,
            claim: identity.claim.into(),
        };
        self.peers.transfer(to, transfer::Body::Handoff(handoff));
        self.handoffs.departures.insert(id, Departure { to, tick, row });
        self.handoffs.released.push(Owned { identity, words, progress });
    }
}
