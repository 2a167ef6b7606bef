//! The cell map's life: when the next one is planned, and its way through the store to the zones.
//!
//! A map is announced only once the store has it, so a new leader carries on from the last that any zone has seen.
//! Whenever the outcome of a save is in doubt, the stored map is read and taken as the truth.

use super::admin::Edit;
use super::{Edited, Orchestrator, Output, Refusal};
use crate::balancer::{self, Balancer, Move, Plan, Reason, Standing};
use crate::members::{MemberKey, Peer};
use prost::Message;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Cell, CellMap, Time, ZoneId};
use worldmesh_proto::control::v1::{self as control, orchestrator_frame::Body};
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_store::{Request, StoredMap};
use worldmesh_telemetry::{TraceSpan, start_span};

/// Zones that start together get one map, not one each...
const SETTLE: Duration = Duration::from_millis(300);
/// ...and a world that is starting also waits for those that have registered and not yet joined, up to this long.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// After zones have come or gone, loads are not judged until they are measured afresh, and unloaded rows claimed.
const MEASURE_FOR: Duration = Duration::from_secs(3);
const PER_CLAIM: Duration = Duration::from_micros(50);
/// A move's line in the log names this many of its cells.
const LOGGED_CELLS: usize = 8;

/// What a map that is being saved is for.
#[derive(Debug)]
enum Purpose {
    Plan(Plan),
    Edits(Vec<(u64, Edit, Edited)>),
}

#[derive(Debug, Default)]
pub(super) struct Mapping {
    /// The last that was announced. It is shared with observations.
    pub(super) map: Arc<CellMap>,
    /// Whether that is known to be the stored one.
    confirmed: bool,
    saving: Option<(CellMap, Purpose, TraceSpan)>,
    /// The trace of the operator who asked for the next map.
    pub(super) caller: Option<TraceContext>,
    pub(super) edits: VecDeque<(u64, Edit)>,
    pub(super) balancer: Balancer,
    pub(super) cell_moves: u64,
    pub(super) last_join: Time,
    /// Since when the map has been for other zones than there are.
    outdated_since: Option<Time>,
    round_at: Time,
}

impl Mapping {
    pub(super) fn doubt(&mut self) {
        self.confirmed = false;
    }
}

fn decode(stored: &StoredMap) -> Result<CellMap, Malformed> {
    let change =
        control::MapChange::decode(&stored.bytes[..]).map_err(|_| Malformed("it is not a cell map"))?;
    let map = CellMap::default().changed(change.try_into()?).ok_or(Malformed("it is only part of one"))?;
    Ok(CellMap { version: stored.version, ..map })
}

fn whole(map: &CellMap) -> control::MapChange {
    CellMap::default().change_to(map).into()
}

impl Orchestrator {
    pub(super) fn standings(&self, now: Time) -> BTreeMap<ZoneId, Standing> {
        self.membership.as_ref().map(|membership| self.members.standings(now, membership)).unwrap_or_default()
    }

    /// Asks the store for whatever the map needs next, if anything.
    pub(super) fn tend_map(&mut self, now: Time) {
        if !self.mapping.confirmed {
            return self.poll(Request::ReadMap);
        }
        let (zones, mapping) = (self.standings(now), &mut self.mapping);
        let staying = balancer::staying(&mapping.map, &zones).filter(|staying| *staying != mapping.map.zones);
        mapping.outdated_since = staying.as_ref().map(|_| mapping.outdated_since.unwrap_or(now));
        if let (Some(staying), Some(since)) = (staying, mapping.outdated_since) {
            let is_new = |zone: &ZoneId| mapping.map.zones.binary_search(zone).is_err();
            let expected =
                |(zone, standing): (&ZoneId, &Standing)| *standing == Standing::Silent && is_new(zone);
            let settled = match staying.iter().all(is_new) {
                true => now >= mapping.last_join + SETTLE && !zones.iter().any(expected),
                // The entities of a zone that has gone are stalled until there is another map.
                false => {
                    now >= mapping.last_join + SETTLE
                        || !mapping.map.zones.iter().all(|zone| zones.contains_key(zone))
                }
            };
            if settled || now >= since + LONGEST_WAIT {
                self.poll(Request::CountUnowned);
            }
        } else if !mapping.edits.is_empty() {
            self.save_edits(now);
        } else if now >= mapping.round_at {
            self.balance(now, &[]);
        }
    }

    /// One round of the balancer. `unloaded` has the rows that no live zone owns.
    pub(super) fn balance(&mut self, now: Time, unloaded: &[(Cell, u32)]) {
        let (zones, mapping) = (self.standings(now), &mut self.mapping);
        mapping.round_at = now + balancer::ROUND;
        let demand = self.members.demand(&mapping.map, unloaded);
        let mut plan = mapping.balancer.round(now, &mapping.map, demand, &zones);
        let Some(next) = plan.map.take() else { return };
        if next.zones != mapping.map.zones {
            let rows = unloaded.iter().fold(0, |sum: u32, (_, rows)| sum.saturating_add(*rows));
            mapping.balancer.rest_until(now + MEASURE_FOR + PER_CLAIM * rows);
        }
        self.save(next, Purpose::Plan(plan));
    }

    fn save_edits(&mut self, now: Time) {
        let mut next = CellMap { version: self.mapping.map.version + 1, ..CellMap::clone(&self.mapping.map) };
        let mut made = Vec::new();
        for (ticket, edit) in std::mem::take(&mut self.mapping.edits) {
            match self.check(now, edit, &next) {
                Ok(()) => made.push((ticket, edit, edit.apply(&mut next))),
                Err(refusal) => self.outputs.push_back(Output::Edited(ticket, Err(refusal))),
            }
        }
        if !made.is_empty() {
            self.save(next, Purpose::Edits(made));
        }
    }

    fn save(&mut self, next: CellMap, purpose: Purpose) {
        let map = StoredMap { version: next.version, bytes: whole(&next).encode_to_vec() };
        let caller = self.mapping.caller.take();
        let dropped = self.mapping.map.zones.iter().filter(|zone| !next.zones.contains(zone));
        let parent = self.chronicle.recovery_of(dropped).or(caller.as_ref());
        let step =
            start_span!("move cells", parent, version = next.version as i64, zones = next.zones.len() as i64);
        self.mapping.saving = Some((next, purpose, step));
        self.poll(Request::SaveMap { holder: self.office.holder(), map });
    }

    /// The outcome of a save. If it is not known to have been `saved`, it still may have been.
    pub(super) fn map_saved(&mut self, now: Time, saved: bool) {
        let Some((next, purpose, step)) = self.mapping.saving.take() else { return };
        let moved_before = self.mapping.cell_moves;
        match (purpose, saved) {
            (Purpose::Plan(plan), true) => {
                step.active(|| self.record(&plan, &next));
                self.note_moves(now, &plan.moves);
            }
            (Purpose::Plan(_), false) => {}
            (Purpose::Edits(made), _) => {
                for (ticket, edit, edited) in made {
                    if saved {
                        self.note_edit(now, edit, edited);
                    }
                    let moved = u64::from(saved && edited.from != edited.to);
                    self.mapping.cell_moves += moved;
                    self.figures.pinned.add(moved);
                    let outcome = saved.then_some(edited).ok_or(Refusal::Unsaved);
                    self.outputs.push_back(Output::Edited(ticket, outcome));
                }
            }
        }
        step.set("cells", (self.mapping.cell_moves - moved_before) as usize);
        if saved {
            step.active(|| self.announce_map(next, step.context().cloned()));
        } else {
            step.fail("the store did not confirm the map");
            self.mapping.doubt();
        }
    }

    pub(super) fn map_read(&mut self, stored: &StoredMap) {
        // The map is only a goal, so nothing is lost by planning another.
        let map = decode(stored).unwrap_or_else(|error| {
            tracing::error!(%error, "the stored cell map cannot be read, so it is replaced");
            CellMap { version: stored.version, ..CellMap::default() }
        });
        self.mapping.confirmed = true;
        if map != *self.mapping.map {
            self.announce_map(map, None);
        }
    }

    /// Tells operators who are waiting that their edits will not be made.
    pub(super) fn drop_edits(&mut self) {
        let dropped = self.mapping.edits.drain(..);
        self.outputs.extend(dropped.map(|(ticket, _)| Output::Edited(ticket, Err(Refusal::Unsaved))));
    }

    fn record(&mut self, plan: &Plan, next: &CellMap) {
        let (before, after) = (format!("{:.2}", plan.before), format!("{:.2}", plan.after));
        tracing::info!(version = next.version, zones = next.zones.len(), %before, %after, "a new cell map");
        let old = &self.mapping.map;
        // A world that starts is given out, not moved.
        let starts = old.zones.iter().all(|zone| next.zones.binary_search(zone).is_err());
        for Move { from, to, reason, cells, entities, cost } in &plan.moves {
            let named = cells.iter().take(LOGGED_CELLS).map(|cell| format!("{},{}", cell.x, cell.z));
            let at = named
                .chain((cells.len() > LOGGED_CELLS).then(|| "…".to_owned()))
                .collect::<Vec<_>>()
                .join(" ");
            let load = format!("{cost:.4}");
            tracing::info!(%from, %to, cells = cells.len(), entities, %load, at, "cells move, because {reason}");
            let moved = if starts && *reason == Reason::Orphaned { 0 } else { cells.len() as u64 };
            self.mapping.cell_moves += moved;
            self.figures.moved(*reason, moved);
        }
        if let pins @ 1.. = old.pins.len() - next.pins.len() {
            tracing::warn!(pins, "cells are no longer pinned, because their zone is leaving");
        }
    }

    fn announce_map(&mut self, next: CellMap, trace: Option<TraceContext>) {
        let change = control::MapChange { trace, ..self.mapping.map.change_to(&next).into() };
        self.mapping.map = Arc::new(next);
        let readers = self.members.links.iter().filter(|(_, peer)| match peer {
            Peer::Zone(_) => true,
            Peer::Gateway(gateway) => gateway.wants_map,
            Peer::Waiting(_) => false,
        });
        for key in readers.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.send(key, Body::Map(change.clone()));
        }
    }

    /// To a member that has just joined, so that every later change follows from what it has.
    pub(super) fn send_map(&mut self, key: MemberKey) {
        if self.mapping.map.version > 0 {
            self.send(key, Body::Map(whole(&self.mapping.map)));
        }
    }
}
