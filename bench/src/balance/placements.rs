//! The ways of giving cells to zones that the balance benchmark compares.

use std::collections::BTreeMap;
use worldmesh_model::{Cell, CellMap, Rng, Time, ZoneId};
use worldmesh_orchestrator::balancer::{Availability, Balancer, Demand};

pub(super) enum Placement {
    /// The orchestrator's own.
    Balancer(Box<Balancer>, CellMap),
    /// Rectangles of equal area between these two corners, drawn afresh when zones come or go.
    Grid([Cell; 2]),
    /// Rendezvous hashing, which moves the fewest cells that any hashing can.
    Hash,
}

impl Placement {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Balancer(..) => "balancer",
            Self::Grid(_) => "grid",
            Self::Hash => "hash",
        }
    }

    /// Takes in what the zones last reported.
    pub(super) fn update(&mut self, now: Time, demand: &[Demand], zones: &[ZoneId]) {
        if let Self::Balancer(balancer, map) = self {
            let zones: BTreeMap<_, _> = zones.iter().map(|zone| (*zone, Availability::Open)).collect();
            if let Some(next) = balancer.round(now, map, demand.to_vec(), &zones).map {
                *map = next;
            }
        }
    }

    pub(super) fn owner(&self, cell: Cell, zones: &[ZoneId]) -> ZoneId {
        let owner = match self {
            Self::Balancer(_, map) => map.owner(cell),
            Self::Grid([low, high]) => {
                let share =
                    |at: i32, low: i32, high: i32| (f64::from(at - low) + 0.5) / f64::from(high - low + 1);
                let count = zones.len();
                let rows = (count as f64).sqrt().round() as usize;
                let rank = (share(cell.z, low.z, high.z) * count as f64) as usize;
                let row = (0..rows)
                    .map(|row| row * count / rows..(row + 1) * count / rows)
                    .find(|row| row.contains(&rank));
                row.map(|row| zones[row.start + (share(cell.x, low.x, high.x) * row.len() as f64) as usize])
            }
            Self::Hash => {
                let draw =
                    |zone: &ZoneId| Rng::from_parts(&[cell.x as u64, cell.z as u64, zone.0.into()]).bits();
                zones.iter().copied().max_by_key(draw)
            }
        };
        owner.expect("there is a zone, and the cell is within the bounds")
    }
}
