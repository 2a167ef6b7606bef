//! Operators' changes to the cell map, and why their calls are refused.

use crate::availability::Availability;
use std::fmt;
use worldmesh_model::{Cell, CellMap, ZoneId};

/// Pins are bounded because every change of the map lists them all.
const MAX_PINS: usize = 4096;

/// An operator's change to the cell map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Keep the cell with this zone, or with the one that has it.
    Pin(Cell, Option<ZoneId>),
    /// Let the balancer move the cell again.
    Unpin(Cell),
    /// Stop moving cells for the sake of load, or with `false` start again.
    Pause(bool),
}

/// The outcome of an [`Edit`] that is stored and announced. One that names no cell has no zones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edited {
    /// The cell's zone before.
    pub from: Option<ZoneId>,
    /// Its zone now.
    pub to: Option<ZoneId>,
}

/// Why an operator's call had no effect, or may have had none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It cannot be done, for this reason.
    Impossible(String),
    /// The store did not confirm it. Asking again is safe.
    Unsaved,
}

impl Refusal {
    pub(super) fn no_map() -> Self {
        Self::Impossible("there is no cell map yet; start a zone".to_owned())
    }

    pub(super) fn no_such_zone(zone: ZoneId) -> Self {
        Self::Impossible(format!("there is no live zone {zone}; `status` lists them"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Impossible(cause) => cause,
            Self::Unsaved => "the store did not confirm the change; see `status`, or try again",
        })
    }
}

impl Edit {
    /// Whether it can be applied to `map`. `availability_of` gives `None` for a zone that has not joined.
    pub(super) fn check(
        self,
        map: &CellMap,
        availability_of: impl Fn(ZoneId) -> Option<Availability>,
    ) -> Result<(), Refusal> {
        if map.zones.is_empty() {
            return Err(Refusal::no_map());
        }
        let Self::Pin(cell, zone) = self else { return Ok(()) };
        if let Some(zone) = zone {
            let availability = availability_of(zone).ok_or_else(|| Refusal::no_such_zone(zone))?;
            if availability != Availability::Open || !map.zones.contains(&zone) {
                let cause =
                    format!("zone {zone} takes no cells now: it is starting, draining or out of touch");
                return Err(Refusal::Impossible(cause));
            }
        }
        if map.pins.len() >= MAX_PINS && !map.pins.contains_key(&cell.unit()) {
            return Err(Refusal::Impossible(format!(
                "{MAX_PINS} cells are already pinned; unpin some first"
            )));
        }
        Ok(())
    }

    pub(super) fn apply(self, map: &mut CellMap) -> Edited {
        tracing::info!(edit = ?self, "an operator changes the cell map");
        let (cell, pin) = match self {
            Self::Pin(cell, zone) => (cell.unit(), zone.or(map.owner(cell))),
            Self::Unpin(cell) => (cell.unit(), None),
            Self::Pause(paused) => {
                map.paused = paused;
                return Edited::default();
            }
        };
        let from = map.owner(cell);
        match pin {
            Some(zone) => map.pins.insert(cell, zone),
            None => map.pins.remove(&cell),
        };
        Edited { from, to: map.owner(cell) }
    }
}
