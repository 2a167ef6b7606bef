//! The pass that cuts the busiest regions up among the zones that have none, and frees more zones for overloaded
//! ones.

use super::bisect::{Piece, bisect};
use super::partition::Partition;
use super::plan::Reason;
use super::reassign;

/// A zone with this many times the target load is relieved by bringing another zone there. Passing so much on from
/// neighbour to neighbour would move more, and stretch every region on the way.
const OVERLOADED_ABOVE: f64 = 1.6;
/// Only a zone with less than this much of the target load is taken from its place.
const SPARE_BELOW: f64 = 0.85;

pub(super) fn busy_regions(partition: &mut Partition<'_>, target: f64) {
    for (zone, helpers) in choose_helpers(partition, target).into_iter().enumerate() {
        if helpers.is_empty() {
            continue;
        }
        let demand = partition.demand();
        let mut pieces: Vec<_> = partition
            .movable_cells(zone)
            .map(|index| Piece { demand: demand[index as usize], index })
            .collect();
        let fixed = partition.region(zone).cells.iter().filter(|cell| partition.is_fixed(**cell));
        let fixed_load = fixed.map(|cell| partition.cost(*cell)).sum();
        bisect(&mut pieces, &[vec![zone], helpers].concat(), fixed_load, &mut |cell, to| {
            if to != zone {
                partition.give(cell, to, Reason::Split);
            }
        });
    }
}

/// What bounds the number of parts that a region can be cut into.
#[derive(Clone, Copy)]
struct Limits {
    movable_cells: usize,
    min_load: f64,
}

/// For each zone, the others that will share its region. Those have no cells by the time that this returns.
fn choose_helpers(partition: &mut Partition<'_>, target: f64) -> Vec<Vec<usize>> {
    let zones = partition.regions().len();
    let mut empty = partition.empty_zones().into_iter();
    let mut helpers = vec![Vec::new(); zones];
    let mut is_helper = vec![false; zones];
    // Each is measured when it is first needed, since that visits all of the region's cells.
    let mut limits: Vec<Option<Limits>> = vec![None; zones];
    loop {
        let parts = |zone: usize| helpers[zone].len() + 1;
        let load_per_part = |zone: usize| partition.region(zone).load / parts(zone) as f64;
        let is_divisible = |&zone: &usize| {
            let Limits { movable_cells, min_load } = *limits[zone].get_or_insert_with(|| Limits {
                movable_cells: partition.movable_cells(zone).count(),
                min_load: partition.min_load(zone),
            });
            movable_cells >= parts(zone)
                && partition.region(zone).cells.len() > parts(zone)
                && load_per_part(zone) > min_load
        };
        let candidates = partition.open_zones().filter(|zone| !is_helper[*zone]).filter(is_divisible);
        let Some(busiest) = candidates.max_by(|a, b| load_per_part(*a).total_cmp(&load_per_part(*b))) else {
            return helpers;
        };
        let is_spare = |&zone: &usize| {
            !is_helper[zone]
                && helpers[zone].is_empty()
                && partition.region(zone).load < SPARE_BELOW * target
                && partition.movable_cells(zone).count() == partition.region(zone).cells.len()
        };
        if let Some(helper) = empty.next() {
            is_helper[helper] = true;
            helpers[busiest].push(helper);
        } else if load_per_part(busiest) > OVERLOADED_ABOVE * target
            && let Some(helper) = partition.idlest(partition.open_zones().filter(is_spare))
        {
            is_helper[helper] = true;
            helpers[busiest].push(helper);
            let cells = partition.region(helper).cells.clone();
            reassign::to_neighbours(partition, &cells, |_, zone| is_helper[zone], Reason::Freed);
            limits.fill(None);
        } else {
            return helpers;
        }
    }
}
