//! The cell map: which zone should own which cell.
//!
//! It is a tree of cuts, so it gives every cell of the unbounded plane an owner in constant space. It is a
//! goal only: the store says who does own an entity, and visibility never depends on the map.

use crate::{Cell, ZoneId};
use std::collections::BTreeMap;

/// The direction across which a region is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Cells are ordered by x, then z.
    X,
    /// Cells are ordered by z, then x.
    Z,
}

impl Axis {
    /// A cell's place in this order. The second number lets a cut take one step in the middle of a row, so
    /// that regions balance to the cell.
    pub fn key(self, cell: Cell) -> (i32, i32) {
        match self {
            Self::X => (cell.x, cell.z),
            Self::Z => (cell.z, cell.x),
        }
    }
}

/// A region of the plane, and who should own each part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Region {
    /// One zone has it all.
    Zone(ZoneId),
    /// It is cut in two.
    Cut {
        /// The order of cells.
        axis: Axis,
        /// The first key of `high`.
        at: (i32, i32),
        /// The cells before `at`.
        low: Box<Region>,
        /// The rest.
        high: Box<Region>,
    },
}

/// Who should own each cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CellMap {
    /// The whole plane.
    pub plane: Region,
    /// The cells that an operator has given to a zone, whatever their region.
    pub moved: BTreeMap<Cell, ZoneId>,
}

impl CellMap {
    /// The zone that should own `cell`.
    pub fn owner(&self, cell: Cell) -> ZoneId {
        self.moved.get(&cell).copied().unwrap_or_else(|| self.plane.owner(cell))
    }
}

impl Region {
    /// The zone whose part of the region has `cell`.
    pub fn owner(&self, cell: Cell) -> ZoneId {
        let mut region = self;
        loop {
            match region {
                Self::Zone(zone) => return *zone,
                Self::Cut { axis, at, low, high } => region = if axis.key(cell) < *at { low } else { high },
            }
        }
    }
}
