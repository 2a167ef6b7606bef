//! The planner: a pure function from the map and each cell's cost to a list of moves.
//!
//! It works in four steps, on a [`Board`]: rehouse the cells of zones that are gone, cut busy regions up for
//! zones that are spare, tidy the borders, and level the loads. What must hold:
//! - Every cell ends with a zone that is staying. A pinned cell stays with its zone, if that zone does.
//! - A plan that nothing forced moves cells only if a zone is over the tolerance or has no cell, leaves no zone busier than the
//!   busiest was, and takes enough off the busy ones to pay for what it moves.

use super::board::Board;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use worldmesh_model::{Cell, CellMap, ZoneId};

/// A zone may be this far above the mean. Closer than that, chance alone would keep cells moving.
const TOLERANCE: f64 = 0.045;
/// Where zones are nearly idle, a difference of this share of a core is not worth a handoff either...
const TRIFLE: f64 = 0.01;
/// ...up to this far above the mean.
const IDLE_TOLERANCE: f64 = 0.2;
/// Nor, in any case, is the cost of this many entities, or this share of a core.
const TRIFLING_ENTITIES: f64 = 2.0;
const NOTHING: f64 = 0.0005;
/// The pressure of a zone that has nothing to do.
const UNUSED: f64 = 1.5;
/// A plan must take at least this much excess off the busy zones for each unit of load that it moves.
const CHARGE: f64 = 0.05;

/// What one occupied cell costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// The cell.
    pub cell: Cell,
    /// The share of a core that its entities take.
    pub cost: f64,
    /// How many there are.
    pub entities: u32,
    /// Whether most of them have yet to follow its last move. It counts where it is going, and stays there.
    pub in_flight: bool,
}

/// What the planner may do with a live zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It can give and take cells.
    Open,
    /// It cannot be told of a change, so it keeps what it has.
    Silent,
    /// It must give up all its cells.
    Draining,
}

/// Why cells move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Their zone is dead, or they have had none.
    Orphaned,
    /// Their zone is draining.
    Drained,
    /// A zone with no cells takes a share of a busy one's.
    Split,
    /// Their zone is needed for such a share.
    Freed,
    /// This zone has too much. It is their own, or passes load on through theirs.
    Busy(ZoneId),
    /// They were all but surrounded by another zone's.
    Tidied,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Orphaned => f.write_str("they have no live zone"),
            Self::Drained => f.write_str("their zone is draining"),
            Self::Split => f.write_str("a spare zone takes a share of a busy one"),
            Self::Freed => f.write_str("their zone is needed in a busier place"),
            Self::Busy(zone) => write!(f, "zone {zone} has too much load"),
            Self::Tidied => f.write_str("it shortens a border"),
        }
    }
}

/// Cells that go from one zone to another for one reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// [`ZoneId::WORLD`] if they have had no zone.
    pub from: ZoneId,
    /// Their next zone.
    pub to: ZoneId,
    /// Why.
    pub reason: Reason,
    /// In order.
    pub cells: Vec<Cell>,
    /// The entities in them.
    pub entities: u64,
    /// The share of a core that those take.
    pub cost: f64,
}

/// What the planner would do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In order of source, destination and reason.
    pub moves: Vec<Move>,
    /// The next map, if there is to be one. Zones can come and go with no cell moving.
    pub map: Option<CellMap>,
    /// The busiest zone's load over the mean, before the moves.
    pub before: f64,
    /// The same after them.
    pub after: f64,
    /// How far the worst zone is above what it could be brought to, in tolerances. Below 1, all is well.
    pub pressure: f64,
}

/// Plans the next map. `demand` is in cell order, and `zones` has every live zone.
pub fn plan(map: &CellMap, demand: &[Demand], zones: &BTreeMap<ZoneId, Standing>) -> Plan {
    plan_if(map, demand, zones, |pressure| pressure > 1.0)
}

/// Like [`plan`], but unless zones have come or gone it looks for moves only if `wanted` by the pressure.
pub(super) fn plan_if(
    map: &CellMap,
    demand: &[Demand],
    zones: &BTreeMap<ZoneId, Standing>,
    wanted: impl FnOnce(f64) -> bool,
) -> Plan {
    let Some(staying) = staying(map, zones) else { return Plan::default() };
    let mut board = Board::new(map, demand, zones);
    let (forced, level, before) = (staying != map.zones, board.level(), board.imbalance());
    let tolerance = tolerance(level, demand);
    let (worst, excess) = board.excess(level);
    // However light a world is, it is spread over its zones once it has cells for them.
    let unused = has_unused_zone(map, demand, zones);
    let pressure = (worst / tolerance).max(if unused { UNUSED } else { 0.0 });
    let unmoved = Plan { before, after: before, pressure, ..Plan::default() };
    if !forced && (map.paused || !wanted(unmoved.pressure)) {
        return unmoved;
    }

    // A world that no zone has any of is only cut up, which needs no links and is quicker without.
    if board.is_vacant() {
        board.rehouse();
        board.split(level);
    }
    board.link();
    board.rehouse();
    if !map.paused {
        board.split(level);
        board.tidy(level);
        board.even_out(level, if forced { 0.0 } else { tolerance });
    }
    let (moves, after) = (board.moves(), board.imbalance());
    let gain = excess - board.excess(level).1;
    let price = (CHARGE * moves.iter().map(|step| step.cost).sum::<f64>()).max(tolerance / 2.0);
    if !forced && (gain < price && !unused || after > before || moves.is_empty()) {
        return unmoved;
    }
    Plan { moves, after, map: Some(board.next_map(map, staying)), ..unmoved }
}

/// The zones that the next map would be for, unless none can take a cell.
pub(crate) fn staying(map: &CellMap, zones: &BTreeMap<ZoneId, Standing>) -> Option<Vec<ZoneId>> {
    let stays = |(zone, standing): (&ZoneId, &Standing)| match standing {
        Standing::Open => Some(*zone),
        Standing::Silent => map.zones.binary_search(zone).ok().map(|_| *zone),
        Standing::Draining => None,
    };
    zones
        .values()
        .any(|standing| *standing == Standing::Open)
        .then(|| zones.iter().filter_map(stays).collect())
}

/// Whether the map gives an open zone no cell, although there are more cells to give than zones that have some.
fn has_unused_zone(map: &CellMap, demand: &[Demand], zones: &BTreeMap<ZoneId, Standing>) -> bool {
    let runs = map.cells.chunk_by(|a, b| a.1 == b.1).map(|run| run[0].1);
    let used: BTreeSet<_> = runs.chain(map.pins.values().copied()).collect();
    demand.len() > used.len()
        && zones.iter().any(|(zone, standing)| *standing == Standing::Open && !used.contains(zone))
}

/// How much more than `level` a zone may have.
fn tolerance(level: f64, demand: &[Demand]) -> f64 {
    let cost: f64 = demand.iter().map(|cell| cell.cost).sum();
    let entities: f64 = demand.iter().map(|cell| f64::from(cell.entities)).sum();
    let by_load = TRIFLE.min(IDLE_TOLERANCE * level).max(TOLERANCE * level);
    by_load.max(TRIFLING_ENTITIES * cost / entities.max(1.0)).max(NOTHING)
}
