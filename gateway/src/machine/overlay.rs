//! Tells the clients that ask which zones run the world around them, for a game to draw.
//!
//! This is a gateway's only use for the cell map. Only a gateway that shows zones is sent one.

use super::{Gateway, Output};
use worldmesh_model::{Cell, CellMap, MapChange, Settings, ZoneId};
use worldmesh_proto::control::v1 as control;
use worldmesh_replication::wire::{Frame, Zones};

/// A client is shown this many cells beyond its interest radius...
const BEYOND: f64 = 3.0;
/// ...and at most this many on each side of its own.
const MAX_REACH: f64 = 16.0;

/// What one client was last told.
#[derive(Default)]
pub(super) struct Overlay {
    /// The avatar's zone and cell then, and the map's version.
    basis: Option<(ZoneId, Cell, u64)>,
    zones: Zones,
}

fn around(owner: ZoneId, centre: Cell, map: &CellMap, settings: &Settings) -> Zones {
    let radius_m = if settings.interest_radius_m > 0.0 { settings.interest_radius_m } else { f64::INFINITY };
    let reach = ((radius_m / settings.cell_size_m).ceil() + BEYOND).min(MAX_REACH) as i32;
    let (x, z, side) = (centre.x.saturating_sub(reach), centre.z.saturating_sub(reach), 2 * reach + 1);
    let cells = (0..side * side)
        .map(|at| Cell { x: x.saturating_add(at % side), z: z.saturating_add(at / side), ..centre })
        .map(|cell| map.owner(cell).unwrap_or_default());
    Zones { owner, x, z, side: side as u32, cells: cells.collect() }
}

impl Gateway {
    /// Has it tell the clients that ask which zones are around them.
    pub(crate) fn showing_zones(mut self, shows: bool) -> Self {
        self.map = shows.then(CellMap::default);
        self
    }

    pub(super) fn map_changed(&mut self, change: control::MapChange) {
        let Some(map) = &mut self.map else { return };
        match MapChange::try_from(change).ok().and_then(|change| map.changed(change)) {
            Some(next) => *map = next,
            // The next link starts with a whole one.
            None => self.outputs.push_back(Output::ResetOrchestrator),
        }
    }

    pub(super) fn tend_overlays(&mut self) {
        let (Some(map), Some(cluster)) = (&self.map, &self.cluster) else { return };
        for (key, player) in &mut self.players {
            let Some(overlay) = &mut player.overlay else { continue };
            let Some(avatar) = cluster.feeds.table().get_autonomous(player.avatar) else { continue };
            let basis = Some((avatar.source, avatar.cell, map.version));
            if std::mem::replace(&mut overlay.basis, basis) == basis {
                continue;
            }
            let zones = around(avatar.source, avatar.cell, map, cluster.catalog.settings());
            if zones != overlay.zones {
                self.outputs.push_back(Output::Frame(*key, Frame::Zones(zones.clone()).encode()));
                overlay.zones = zones;
            }
        }
    }
}
