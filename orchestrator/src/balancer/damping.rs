//! Keeps the balancer from chasing load that comes and goes.
//!
//! A cell whose crowd has left and come back is planned for as if the crowd were always there. Each place that
//! it visits then keeps its zones, and nothing more has to move. A crowd that moves on and does not return
//! leaves no trace.

use super::plan::Demand;
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::{Cell, Time};

/// How long a crowd is remembered after it has left. Slower swings are followed.
const MEMORY: Duration = Duration::from_secs(90);
/// A cell has a crowd if it has this many entities, and this much of a zone's share. Fewer come and go by chance.
const CROWD: u32 = 16;
const CROWD_SHARE: f64 = 0.01;
/// The crowd has left when the cost is below this much of its peak...
const EBB: f64 = 0.4;
/// ...and is back when it is above this much.
const FLOOD: f64 = 0.7;

#[derive(Debug)]
struct Tide {
    peak: Demand,
    /// When it was last near its peak.
    high_at: Time,
    /// When it was last well below.
    low_at: Option<Time>,
    recurring: bool,
}

#[derive(Debug, Default)]
pub(super) struct Damping(BTreeMap<Cell, Tide>);

impl Damping {
    /// Takes in this round's `demand`, which is in cell order.
    pub(super) fn observe(&mut self, now: Time, demand: &[Demand], zones: usize) {
        let least = CROWD_SHARE * demand.iter().map(|cell| cell.cost).sum::<f64>() / zones.max(1) as f64;
        for crowd in demand.iter().filter(|cell| cell.entities >= CROWD && cell.cost >= least) {
            self.0.entry(crowd.cell).or_insert(Tide {
                peak: *crowd,
                high_at: now,
                low_at: None,
                recurring: false,
            });
        }
        self.0.retain(|cell, tide| {
            let present = demand.binary_search_by_key(cell, |demand| demand.cell).map(|at| demand[at]);
            // By entities, since costs swing together whenever the machine is disturbed.
            let share = present.map_or(0.0, |now| f64::from(now.entities) / f64::from(tide.peak.entities));
            if share < EBB {
                tide.low_at = Some(now);
            } else if let (Ok(present), true) = (present, share > FLOOD) {
                tide.low_at.take_if(|at| now > *at + MEMORY);
                (tide.high_at, tide.recurring) = (now, tide.low_at.is_some());
                if share >= 1.0 {
                    tide.peak = Demand { in_flight: false, ..present };
                }
            }
            now <= tide.high_at + MEMORY
        });
    }

    /// Raises each cell with a recurring crowd to its peak. Returns how much of the cost is then made up.
    pub(super) fn apply(&self, demand: &mut Vec<Demand>) -> f64 {
        let total =
            |demand: &[Demand]| demand.iter().map(|cell| cell.cost).sum::<f64>().max(f64::MIN_POSITIVE);
        let (occupied, real) = (demand.len(), total(demand));
        for Tide { peak, .. } in self.0.values().filter(|tide| tide.recurring) {
            match demand[..occupied].binary_search_by_key(&peak.cell, |demand| demand.cell) {
                Ok(at) => demand[at].cost = demand[at].cost.max(peak.cost),
                Err(_) => demand.push(Demand { entities: 0, ..*peak }),
            }
        }
        demand.sort_by_key(|demand| demand.cell);
        1.0 - real / total(demand)
    }
}
