//! The balancer: decides which zone should own which cell. It does no I/O, and moves nothing itself.
//!
//! [`plan`] is a pure function from the cost of each cell to a list of moves. [`Balancer`] says when to act on
//! one, from what it has seen in earlier rounds.

mod bisect;
mod board;
mod damping;
mod levelling;
mod plan;
mod regions;
#[cfg(test)]
mod tests;

pub use plan::{Demand, Move, Plan, Reason, Standing, plan};

pub(crate) use plan::staying;

use damping::Damping;
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::{CellMap, Time, ZoneId};

/// How often the balancer looks, which is how often zones report.
pub const ROUND: Duration = Duration::from_millis(500);
/// A zone must be over the tolerance for this long, unless it is over by [`URGENT`] times as much.
const PATIENCE: Duration = Duration::from_secs(3);
const URGENT: f64 = 2.0;
/// A new zone's share is put right once, as soon as it is measured, from this much of the tolerance. Left near the
/// limit, it would set off moves at some random later time.
const CORRECT_ABOVE: f64 = 0.5;
/// Cost that is remembered and not there is no basis for fine balance. If all were such, the tolerance would be
/// this many times wider.
const LEEWAY: f64 = 4.0;
/// Zones report at different moments, so an entity that changes hands can be counted twice or not at all. Loads
/// are not judged for this long after a plan...
const REST: Duration = Duration::from_secs(1);
/// ...nor, up to this long after it, while more than so many entities have yet to follow.
const WAIT_FOR_FLIGHT: Duration = Duration::from_secs(10);
const MAX_IN_FLIGHT: u32 = 256;

/// What the balancer remembers between rounds.
#[derive(Debug, Default)]
pub struct Balancer {
    damping: Damping,
    /// Since when a zone has been over the tolerance, with nothing tried.
    pressed_since: Option<Time>,
    /// The pressure that the last try left.
    left_over: f64,
    rest_until: Time,
    /// Whether the last plan gave cells to a zone whose speed was not yet measured.
    guessed: bool,
}

impl Balancer {
    /// One round. The plan has a map if zones have come or gone, or if it is time to even the load out.
    pub fn round(
        &mut self,
        now: Time,
        map: &CellMap,
        mut demand: Vec<Demand>,
        zones: &BTreeMap<ZoneId, Standing>,
    ) -> Plan {
        let in_flight: u32 = demand.iter().filter(|cell| cell.in_flight).map(|cell| cell.entities).sum();
        let wait = if in_flight > MAX_IN_FLIGHT { WAIT_FOR_FLIGHT } else { Duration::ZERO };
        let resting = now < self.rest_until + wait;
        if !resting {
            self.damping.observe(now, &demand, zones.len());
        }
        let (leeway, mut tried) = (1.0 + LEEWAY * self.damping.apply(&mut demand), false);
        let plan = plan::plan_if(map, &demand, zones, |pressure| {
            if resting {
                return false;
            }
            let pressure = pressure / leeway;
            self.pressed_since = (pressure > 1.0).then(|| self.pressed_since.unwrap_or(now));
            self.left_over = self.left_over.min(pressure);
            let lasting = self.pressed_since.is_some_and(|since| now >= since + PATIENCE);
            let corrects = std::mem::take(&mut self.guessed) && pressure > CORRECT_ABOVE;
            // What could not be helped a moment ago is not tried again at once.
            tried = lasting || corrects || pressure > URGENT.max(self.left_over + 0.5);
            tried
        });
        if tried || plan.map.is_some() {
            (self.pressed_since, self.left_over) =
                (None, if plan.map.is_some() { 0.0 } else { plan.pressure });
        }
        if let Some(next) = &plan.map {
            self.guessed |= next.zones.iter().any(|zone| map.zones.binary_search(zone).is_err());
            self.rest_until(now + REST);
        }
        plan
    }

    /// Loads will not be known before `time`.
    pub(crate) fn rest_until(&mut self, time: Time) {
        self.rest_until = self.rest_until.max(time);
    }

    /// What it would do now, if it were neither paused nor waiting to see whether an imbalance lasts.
    pub fn dry_run(
        &self,
        map: &CellMap,
        mut demand: Vec<Demand>,
        zones: &BTreeMap<ZoneId, Standing>,
    ) -> Plan {
        self.damping.apply(&mut demand);
        plan(&CellMap { paused: false, ..map.clone() }, &demand, zones)
    }
}
