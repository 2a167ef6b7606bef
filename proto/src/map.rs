//! The cell map to and from its message, in which neighbouring cells of one zone are one run.

use crate::control::v1::{self as control, CellRun};
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Cell, CellMap, MapChange, ZoneId};

/// Far above any real map, so that a damaged run cannot ask for all of memory.
const MAX_CELLS: u64 = 1 << 24;

fn write_runs(cells: impl IntoIterator<Item = (Cell, ZoneId)>) -> Vec<CellRun> {
    let mut runs = Vec::<CellRun>::new();
    let mut expected = None;
    for (cell, zone) in cells {
        match runs.last_mut() {
            Some(run) if expected == Some((cell, zone)) => run.more += 1,
            _ => runs.push(CellRun { first: Some(cell.into()), more: 0, zone: zone.0 }),
        }
        expected = cell.z.checked_add(1).map(|z| (Cell { z, ..cell }, zone));
    }
    runs
}

fn read_runs(runs: &[CellRun], known: impl Fn(ZoneId) -> bool) -> Result<Vec<(Cell, ZoneId)>, Malformed> {
    if runs.iter().map(|run| u64::from(run.more) + 1).sum::<u64>() > MAX_CELLS {
        return Err(Malformed("a cell map has too many cells"));
    }
    let mut cells = Vec::new();
    for run in runs {
        let first = Cell::from(run.first.unwrap_or_default());
        let zone = ZoneId(run.zone);
        let in_order = cells.last().is_none_or(|(previous, _)| *previous < first);
        let last = first.z.checked_add_unsigned(run.more).filter(|_| in_order && known(zone));
        let last = last.ok_or(Malformed("a cell map is out of order, or names an unknown zone"))?;
        cells.extend((first.z..=last).map(|z| (Cell { z, ..first }, zone)));
    }
    Ok(cells)
}

impl From<MapChange> for control::MapChange {
    fn from(MapChange { base, next: CellMap { version, zones, cells, pins, paused } }: MapChange) -> Self {
        let zones = zones.into_iter().map(|zone| zone.0).collect();
        Self { base, version, zones, cells: write_runs(cells), pins: write_runs(pins), paused, trace: None }
    }
}

impl TryFrom<control::MapChange> for MapChange {
    type Error = Malformed;

    fn try_from(change: control::MapChange) -> Result<Self, Malformed> {
        let control::MapChange { base, version, zones, cells, pins, paused, trace: _ } = change;
        let zones: Vec<_> = zones.into_iter().map(ZoneId).collect();
        if !zones.is_sorted_by(|a, b| a < b) {
            return Err(Malformed("a cell map's zones are out of order"));
        }
        let listed = |zone| zones.binary_search(&zone).is_ok();
        let cells = read_runs(&cells, |zone| zone == ZoneId::WORLD || listed(zone))?;
        let pins = read_runs(&pins, listed)?.into_iter().collect();
        Ok(Self { base, next: CellMap { version, zones, cells, pins, paused } })
    }
}
