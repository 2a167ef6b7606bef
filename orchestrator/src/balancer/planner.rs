//! The planner: a pure function from the map and each cell's cost to a list of moves.
//!
//! It measures the imbalance, runs its passes over a [`Partition`], and keeps the result if that is worth it. A plan
//! is *forced* if zones have come or gone. What must hold:
//! - Every cell ends with a zone that is staying. A pinned cell stays with its zone, if that zone does.
//! - A plan that is not forced moves cells only if a zone is over the tolerance or has no cell. It leaves no zone
//!   busier than the busiest was, and takes enough off the busy ones to pay for what it moves.

use super::partition::Partition;
use super::plan::Plan;
use super::{levelling, reassign, split, tidy};
use crate::availability::Availability;
use crate::demand::Demand;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{CellMap, ZoneId};

/// A zone may be this far above the mean. Closer than that, chance alone would keep cells moving.
const TOLERANCE: f64 = 0.045;
/// Where zones are nearly idle, a difference of this share of a core is not worth a handoff either...
const IDLE_TOLERANCE_LOAD: f64 = 0.01;
/// ...up to this far above the mean.
const IDLE_TOLERANCE: f64 = 0.2;
/// Nor, in any case, is the cost of this many entities, or this share of a core.
const MIN_TOLERANCE_ENTITIES: f64 = 2.0;
const MIN_TOLERANCE_LOAD: f64 = 0.0005;
/// The least pressure while a zone has no cell.
const UNUSED_ZONE_PRESSURE: f64 = 1.5;
/// A plan must take at least this much excess off the busy zones for each unit of load that it moves.
const MIN_GAIN_PER_LOAD_MOVED: f64 = 0.05;

/// Plans the next map. `demand` is in cell order, and `zones` has every live zone.
pub fn plan(map: &CellMap, demand: &[Demand], zones: &BTreeMap<ZoneId, Availability>) -> Plan {
    plan_if(map, demand, zones, |pressure| pressure > 1.0)
}

/// Like [`plan`], but unless it is forced, it looks for moves only if `should_try` accepts the pressure.
pub(super) fn plan_if(
    map: &CellMap,
    demand: &[Demand],
    zones: &BTreeMap<ZoneId, Availability>,
    should_try: impl FnOnce(f64) -> bool,
) -> Plan {
    let Some(next_zones) = next_zones(map, zones) else { return Plan::default() };
    let is_forced = next_zones != map.zones;
    let mut partition = Partition::new(map, demand, zones);
    let target = partition.target_load();
    let tolerance = tolerance(target, demand);
    let before = partition.imbalance();
    let excess = partition.excess(target);
    // However light a world is, it is spread over its zones once it has cells for them.
    let has_unused_zone = has_unused_zone(map, demand, zones);
    let pressure = (excess.largest / tolerance).max(if has_unused_zone { UNUSED_ZONE_PRESSURE } else { 0.0 });
    let no_moves = Plan { before, after: before, pressure, ..Plan::default() };
    if !is_forced && (map.paused || !should_try(pressure)) {
        return no_moves;
    }

    run_passes(&mut partition, target, if is_forced { 0.0 } else { tolerance }, map.paused);

    let moves = partition.moves();
    let after = partition.imbalance();
    let gain = excess.total - partition.excess(target).total;
    let load_moved: f64 = moves.iter().map(|moved| moved.cost).sum();
    let gains_too_little =
        gain < (MIN_GAIN_PER_LOAD_MOVED * load_moved).max(tolerance / 2.0) && !has_unused_zone;
    if !is_forced && (gains_too_little || after > before || moves.is_empty()) {
        return no_moves;
    }
    Plan { moves, after, map: Some(partition.next_map(map, next_zones)), ..no_moves }
}

/// All that moves cells, in order. `target` is the load that each zone should end with.
fn run_passes(partition: &mut Partition<'_>, target: f64, tolerance: f64, is_paused: bool) {
    // A world that no zone has any of is only cut up, which needs no links and is quicker without.
    if partition.is_unassigned() {
        reassign::from_leaving_zones(partition);
        split::busy_regions(partition, target);
    }
    partition.link_cells();
    reassign::from_leaving_zones(partition);
    if !is_paused {
        split::busy_regions(partition, target);
        tidy::borders(partition, target);
        levelling::even_out(partition, target, tolerance);
    }
}

/// The zones that the next map would be for, or `None` if no zone can take a cell.
pub(crate) fn next_zones(map: &CellMap, zones: &BTreeMap<ZoneId, Availability>) -> Option<Vec<ZoneId>> {
    if !zones.values().any(|availability| *availability == Availability::Open) {
        return None;
    }
    let staying = zones.iter().filter(|(zone, availability)| match availability {
        Availability::Open => true,
        Availability::Silent => map.zones.binary_search(zone).is_ok(),
        Availability::Draining => false,
    });
    Some(staying.map(|(zone, _)| *zone).collect())
}

/// Whether the map gives an open zone no cell, although there are more cells to give than zones that have some.
fn has_unused_zone(map: &CellMap, demand: &[Demand], zones: &BTreeMap<ZoneId, Availability>) -> bool {
    let runs = map.cells.chunk_by(|a, b| a.1 == b.1).map(|run| run[0].1);
    let used: BTreeSet<_> = runs.chain(map.pins.values().copied()).collect();
    demand.len() > used.len()
        && zones
            .iter()
            .any(|(zone, availability)| *availability == Availability::Open && !used.contains(zone))
}

/// How much more than `target` a zone may have.
fn tolerance(target: f64, demand: &[Demand]) -> f64 {
    let cost: f64 = demand.iter().map(|cell| cell.cost).sum();
    let entities: f64 = demand.iter().map(|cell| f64::from(cell.entities)).sum();
    let by_load = IDLE_TOLERANCE_LOAD.min(IDLE_TOLERANCE * target).max(TOLERANCE * target);
    by_load.max(MIN_TOLERANCE_ENTITIES * cost / entities.max(1.0)).max(MIN_TOLERANCE_LOAD)
}
