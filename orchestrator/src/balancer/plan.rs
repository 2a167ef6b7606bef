//! What the planner gives: a list of moves, each with its reason, and the map that results.

use std::fmt;
use worldmesh_model::{Cell, CellMap, ZoneId};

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
