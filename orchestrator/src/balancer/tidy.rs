//! The pass that shortens borders, by giving away the fragments and spikes that earlier moves have left. Levelling
//! then makes up for the load that they take along.

use super::partition::Partition;
use super::plan::Reason;

/// A detached piece of a region is given up if it is less than this much of the target load...
const FRAGMENT_BELOW: f64 = 0.25;
/// ...and none of its cells is more than this much. Heavy cells are placed for the sake of balance.
const LIGHT_CELL: f64 = 0.03;
/// A cell that touches one other zone on this many sides is a spike.
const SPIKE_SIDES: usize = 3;

pub(super) fn borders(partition: &mut Partition<'_>, target: f64) {
    give_away_fragments(partition, target);
    give_away_spikes(partition, target);
}

fn give_away_fragments(partition: &mut Partition<'_>, target: f64) {
    let mut seen = vec![false; partition.demand().len()];
    for zone in partition.open_zones().collect::<Vec<_>>() {
        let mut pieces = connected_pieces(partition, zone, &mut seen);
        // The zone keeps its largest.
        pieces.sort_by_key(Vec::len);
        pieces.pop();
        for piece in pieces {
            if piece.iter().all(|cell| is_light(partition, *cell, target))
                && piece.iter().map(|cell| partition.cost(*cell)).sum::<f64>() < FRAGMENT_BELOW * target
                && let Some((to, _)) = closest_neighbour(partition, &piece)
            {
                for cell in piece {
                    partition.give(cell, to, Reason::Tidied);
                }
            }
        }
    }
}

fn give_away_spikes(partition: &mut Partition<'_>, target: f64) {
    for cell in 0..partition.demand().len() as u32 {
        if partition.links_to(cell, partition.owner(cell)) <= 1
            && is_light(partition, cell, target)
            && let Some((to, sides)) = closest_neighbour(partition, &[cell])
            && sides >= SPIKE_SIDES
        {
            partition.give(cell, to, Reason::Tidied);
        }
    }
}

/// The zone's cells that are not yet `seen`, grouped by their links to each other.
fn connected_pieces(partition: &Partition<'_>, zone: usize, seen: &mut [bool]) -> Vec<Vec<u32>> {
    let mut pieces = Vec::new();
    for &start in &partition.region(zone).cells {
        if seen[start as usize] {
            continue;
        }
        seen[start as usize] = true;
        let mut piece = vec![start];
        let mut next = 0;
        while let Some(&cell) = piece.get(next) {
            for link in partition.links(cell) {
                if partition.owner(link) == zone && !seen[link as usize] {
                    seen[link as usize] = true;
                    piece.push(link);
                }
            }
            next += 1;
        }
        pieces.push(piece);
    }
    pieces
}

fn is_light(partition: &Partition<'_>, cell: u32, target: f64) -> bool {
    !partition.is_fixed(cell) && partition.cost(cell) <= LIGHT_CELL * target
}

/// The other open zone that touches the most sides of these cells, and how many.
fn closest_neighbour(partition: &Partition<'_>, cells: &[u32]) -> Option<(usize, usize)> {
    let mut zones = Vec::new();
    for &cell in cells {
        for link in partition.links(cell) {
            let zone = partition.owner(link);
            if zone != partition.owner(cell)
                && partition.distance(link, partition.position(cell)) <= 1.0
                && partition.region(zone).is_open()
            {
                zones.push(zone);
            }
        }
    }
    zones.sort_unstable();
    zones.chunk_by(usize::eq).map(|same| (same[0], same.len())).max_by_key(|(_, sides)| *sides)
}
