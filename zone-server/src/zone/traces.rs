//! A zone's parts of the traces that others begin. It begins none, so ticks and border crossings have no spans.

use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use worldmesh_model::{Cell, CellMap, Settings, Tick, ZoneId};
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_store::Orphan;
use worldmesh_telemetry::{TraceSpan, start_span};

/// A move counts as over once no entity has followed it for this long. Some, at a border, never do.
const MOVE_OVER_S: f64 = 2.0;
/// The dead zones whose recoveries are remembered.
const MAX_RECOVERIES: usize = 64;

/// The span of a cell move away from this zone.
#[derive(Debug)]
struct Giving {
    span: TraceSpan,
    cells: FxHashSet<Cell>,
    entities: usize,
    last: Tick,
}

impl Drop for Giving {
    fn drop(&mut self) {
        self.span.set("entities", self.entities);
    }
}

#[derive(Debug, Default)]
pub(super) struct Traces {
    giving: Option<Giving>,
    /// In this tick: each giver's context, and the span and the count of what was adopted from it.
    adopting: Vec<(TraceContext, TraceSpan, usize)>,
    /// For each zone that has left the map, the change that took it out.
    recoveries: BTreeMap<ZoneId, TraceContext>,
    /// Those of the commit in flight.
    claiming: Vec<TraceSpan>,
}

impl Traces {
    /// The map of `zone`, which has entities in the `occupied` cells, is changing.
    pub(super) fn map_changed(
        &mut self,
        zone: ZoneId,
        tick: Tick,
        old: &CellMap,
        new: &CellMap,
        occupied: impl Iterator<Item = Cell>,
        trace: Option<TraceContext>,
    ) {
        let Some(trace) = trace else { return };
        let is_lost = |cell: &Cell| old.owner(*cell) == Some(zone) && new.owner(*cell) != Some(zone);
        let cells: FxHashSet<_> = occupied.filter(is_lost).collect();
        if !cells.is_empty() {
            let span =
                start_span!("give cells", Some(&trace), zone = i64::from(zone.0), cells = cells.len() as i64);
            span.active(|| ());
            self.giving = Some(Giving { span, cells, entities: 0, last: tick });
        }
        let gone = old.zones.iter().filter(|zone| !new.zones.contains(zone));
        self.recoveries.extend(gone.map(|zone| (*zone, trace.clone())));
        while self.recoveries.len() > MAX_RECOVERIES {
            self.recoveries.pop_first();
        }
    }

    /// The context for a handoff from `cell`, if that is moving.
    pub(super) fn give(&mut self, cell: Cell, tick: Tick) -> Option<TraceContext> {
        let giving = self.giving.as_mut().filter(|giving| giving.cells.contains(&cell))?;
        giving.entities += 1;
        giving.last = tick;
        giving.span.active(|| giving.span.context().cloned())
    }

    /// Ends the span of a move that no entity has followed lately.
    pub(super) fn end_idle_move(&mut self, tick: Tick, settings: &Settings) {
        self.giving.take_if(|giving| giving.last < tick - settings.ticks(MOVE_OVER_S));
    }

    /// An entity that follows a cell move is being adopted.
    pub(super) fn adopt(&mut self, zone: ZoneId, from: ZoneId, trace: TraceContext) {
        match self.adopting.iter_mut().find(|(giver, ..)| *giver == trace) {
            Some((.., entities)) => *entities += 1,
            None => {
                let span = start_span!(
                    "adopt entities",
                    Some(&trace),
                    zone = i64::from(zone.0),
                    from = i64::from(from.0)
                );
                self.adopting.push((trace, span, 1));
            }
        }
    }

    /// This tick's adoptions are done.
    pub(super) fn adopted(&mut self) {
        for (_, span, entities) in self.adopting.drain(..) {
            span.set("entities", entities);
        }
    }

    /// A commit begins, with these claims.
    pub(super) fn claim(&mut self, zone: ZoneId, claims: &[Orphan]) {
        for (dead, trace) in &self.recoveries {
            if let rows @ 1.. = claims.iter().filter(|claim| claim.owner == Some(*dead)).count() as i64 {
                let zone = i64::from(zone.0);
                let from = i64::from(dead.0);
                self.claiming.push(start_span!("claim entities", Some(trace), zone, from, entities = rows));
            }
        }
    }

    /// That commit is answered.
    pub(super) fn claimed(&mut self) {
        self.claiming.clear();
    }

    /// A gateway has found the avatar of a new session in this zone.
    pub(super) fn host(zone: ZoneId, login: &TraceContext) {
        drop(start_span!("host avatar", Some(login), zone = i64::from(zone.0)));
    }
}
