//! The pass that finds a zone for every cell of those that are dead or draining.

use super::partition::Partition;
use super::plan::Reason;
use std::collections::VecDeque;

/// An empty zone takes a whole region as it is, the busiest first. Other regions go to their neighbours. If no open
/// zone has a cell, one gets them all, to be split.
pub(super) fn from_leaving_zones(partition: &mut Partition<'_>) {
    let mut empty = partition.empty_zones();
    let is_unassigned = partition.is_unassigned();
    let mut leaving: Vec<_> =
        (0..partition.regions().len()).filter(|zone| partition.region(*zone).is_leaving()).collect();
    leaving.sort_by(|a, b| partition.compare_loads(*b, *a));
    leaving.retain(|zone| !partition.region(*zone).cells.is_empty());
    let mut for_neighbours = Vec::new();
    for zone in leaving {
        let cells = partition.region(zone).cells.clone();
        let replacement = if is_unassigned { empty.first().copied() } else { empty.pop() };
        if let Some(replacement) = replacement {
            for cell in cells {
                partition.give(cell, replacement, Reason::Orphaned);
            }
        } else {
            for_neighbours.extend(cells);
        }
    }
    let is_leaving = |partition: &Partition<'_>, zone| partition.region(zone).is_leaving();
    to_neighbours(partition, &for_neighbours, is_leaving, Reason::Orphaned);
}

/// Gives `cells` to the open zones around them, by a flood fill from the outside in. `is_excluded` is true of their
/// own zones, and of any other that may take none.
pub(super) fn to_neighbours(
    partition: &mut Partition<'_>,
    cells: &[u32],
    is_excluded: impl Fn(&Partition<'_>, usize) -> bool,
    reason: Reason,
) {
    let can_take =
        |partition: &Partition<'_>, zone| partition.region(zone).is_open() && !is_excluded(partition, zone);
    let mut queue = VecDeque::new();
    for &cell in cells {
        let around = partition.links(cell).map(|link| partition.owner(link));
        if let Some(to) = partition.idlest(around.filter(|zone| can_take(partition, *zone))) {
            queue.push_back((cell, to));
        }
    }
    let mut unchecked = cells.iter();
    loop {
        while let Some((cell, to)) = queue.pop_front() {
            if is_excluded(partition, partition.owner(cell)) {
                partition.give(cell, to, reason);
                queue.extend(partition.links(cell).map(|link| (link, to)));
            }
        }
        // A piece that adjoins no zone which can take it goes to the idlest.
        let Some(&cell) = unchecked.find(|cell| is_excluded(partition, partition.owner(**cell))) else {
            return;
        };
        let idlest = partition.idlest(partition.open_zones().filter(|zone| can_take(partition, *zone)));
        queue.push_back((cell, idlest.expect("a zone is staying")));
    }
}
