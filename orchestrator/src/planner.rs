//! Decides when the cell map is drawn again: after zones come or go, and when it has grown lopsided.

use crate::partition::{Occupancy, busiest, partition};
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::{Cell, CellMap, Region, Time, ZoneId};

/// Zones that start together get one map, not one each.
const SETTLE: Duration = Duration::from_millis(300);
/// How long a first map waits for zones that are alive in the store but have not joined, as after a change of
/// leader. Leaving them out would move all their cells.
const WAIT_FOR_ABSENT: Duration = Duration::from_secs(2);
/// The least time between maps for the same zones.
const REST: Duration = Duration::from_secs(5);
/// Such a map must bring the busiest zone down to this share of its entities, to pay for its handoffs.
const WORTHWHILE: f64 = 0.8;
/// The most cells that operators may have moved. Every map lists them all.
const MAX_MOVED: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Planner {
    pub(crate) map: Option<CellMap>,
    pub(crate) cell_moves: u64,
    /// When the zones last changed, if there has been no map since.
    changed: Option<Time>,
    /// Whether the map names a dead zone, whose entities are stalled until there is another.
    urgent: bool,
    rest_until: Time,
}

impl Planner {
    pub(crate) fn zones_changed(&mut self, now: Time) {
        self.changed = Some(now);
    }

    pub(crate) fn zone_died(&mut self, now: Time) {
        (self.changed, self.urgent) = (Some(now), self.map.is_some());
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.changed.is_none()
    }

    /// Whether it is time to draw a map for a changed set of zones.
    pub(crate) fn is_due(&self, now: Time, all_joined: bool) -> bool {
        let wait = if all_joined || self.map.is_some() { SETTLE } else { WAIT_FOR_ABSENT };
        self.changed.is_some_and(|changed| self.urgent || now >= changed + wait)
    }

    pub(crate) fn redraw(&mut self, now: Time, occupancy: &Occupancy, zones: &[ZoneId]) {
        (self.changed, self.urgent) = (None, false);
        self.map.iter_mut().for_each(|map| map.moved.retain(|_, zone| zones.contains(zone)));
        self.adopt(now, occupancy, partition(occupancy, zones), "the zones changed");
    }

    /// Draws a better map if there is one and it is time. Returns whether it did.
    pub(crate) fn rebalance(
        &mut self,
        now: Time,
        occupancy: impl FnOnce() -> Occupancy,
        zones: &[ZoneId],
    ) -> bool {
        let Some(map) = self.map.as_ref().filter(|_| self.is_settled() && now >= self.rest_until) else {
            return false;
        };
        self.rest_until = now + REST / 5;
        let occupancy = occupancy();
        let better = |new: &Region| {
            (busiest(&occupancy, new) as f64) < busiest(&occupancy, &map.plane) as f64 * WORTHWHILE
        };
        let new = partition(&occupancy, zones).filter(better);
        new.map(|new| self.adopt(now, &occupancy, Some(new), "one zone had too many entities")).is_some()
    }

    /// Gives `cell` to `zone`, or back to its region. Returns its owner before and after.
    pub(crate) fn move_cell(&mut self, cell: Cell, zone: Option<ZoneId>) -> Result<[ZoneId; 2], String> {
        let map = self.map.as_mut().ok_or("there is no cell map yet")?;
        let from = map.owner(cell);
        match zone {
            Some(_) if map.moved.len() >= MAX_MOVED && !map.moved.contains_key(&cell) => {
                return Err(format!("{MAX_MOVED} cells are already moved; give some back first"));
            }
            Some(zone) => _ = map.moved.insert(cell, zone),
            None => _ = map.moved.remove(&cell),
        }
        self.cell_moves += u64::from(map.owner(cell) != from);
        Ok([from, map.owner(cell)])
    }

    fn adopt(&mut self, now: Time, occupancy: &Occupancy, plane: Option<Region>, reason: &str) {
        let kept = self.map.as_ref().map_or_else(BTreeMap::new, |map| map.moved.clone());
        let map = plane.map(|plane| CellMap { plane, moved: kept });
        let moved = match (&self.map, &map) {
            (Some(old), Some(new)) => {
                occupancy.keys().filter(|cell| old.owner(**cell) != new.owner(**cell)).count()
            }
            _ => 0,
        };
        tracing::info!(cells = occupancy.len(), moved, "a new cell map, because {reason}");
        self.cell_moves += moved as u64;
        (self.map, self.rest_until) = (map, now + REST);
    }
}
