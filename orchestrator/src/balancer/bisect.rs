//! Cuts a set of cells into compact parts of equal cost, by recursive coordinate bisection.

use crate::demand::Demand;

/// A cell, and the caller's name for it.
pub(super) struct Piece {
    pub(super) demand: Demand,
    pub(super) index: u32,
}

fn cost(pieces: &[Piece]) -> f64 {
    pieces.iter().map(|piece| piece.demand.cost).sum()
}

/// Halves `pieces` across their longer spread, again and again, and calls `give` with each index and its zone. The
/// first zone has `fixed_load` besides.
pub(super) fn bisect(
    pieces: &mut [Piece],
    zones: &[usize],
    fixed_load: f64,
    give: &mut impl FnMut(u32, usize),
) {
    if let [zone] = *zones {
        for piece in pieces {
            give(piece.index, zone);
        }
        return;
    }
    let by_z = is_longer_along_z(pieces);
    // The second number lets a cut turn once in the middle of a row, so that parts balance to the cell.
    let key = |piece: &Piece| {
        let cell = piece.demand.cell;
        (cell.space, if by_z { (cell.z, cell.x) } else { (cell.x, cell.z) })
    };
    let (low_zones, high_zones) = zones.split_at(zones.len() / 2);
    let low_share = (fixed_load + cost(pieces)) * low_zones.len() as f64 / zones.len() as f64;

    // A search for the weighted median, which orders the cells no more than it must.
    let mut undecided = 0..pieces.len();
    let mut low_load = fixed_load;
    while !undecided.is_empty() {
        let middle = undecided.len() / 2;
        let (below, median, _) = pieces[undecided.clone()].select_nth_unstable_by_key(middle, key);
        let load_before = low_load + cost(below);
        // A cell goes to the side that has its middle.
        if load_before + median.demand.cost / 2.0 < low_share {
            undecided.start += middle + 1;
            low_load = load_before + median.demand.cost;
        } else {
            undecided.end = undecided.start + middle;
        }
    }
    // Each zone gets a cell, if there are enough.
    let fewest = low_zones.len() - usize::from(fixed_load > 0.0);
    let cut = undecided.start.max(fewest).min(pieces.len().saturating_sub(high_zones.len()));
    if cut != undecided.start {
        pieces.sort_unstable_by_key(key);
    }
    let (low, high) = pieces.split_at_mut(cut);
    bisect(low, low_zones, fixed_load, give);
    bisect(high, high_zones, 0.0, give);
}

/// By the cells' distances from their centre, weighted by cost. Near a tie it says no.
fn is_longer_along_z(pieces: &[Piece]) -> bool {
    let mut moment_x = 0.0;
    let mut moment_z = 0.0;
    for Piece { demand, .. } in pieces {
        moment_x += demand.cost * f64::from(demand.cell.x);
        moment_z += demand.cost * f64::from(demand.cell.z);
    }
    let total = cost(pieces);
    let centre_x = moment_x / total;
    let centre_z = moment_z / total;
    let mut spread_x = 0.0;
    let mut spread_z = 0.0;
    for Piece { demand, .. } in pieces {
        spread_x += demand.cost * (f64::from(demand.cell.x) - centre_x).abs();
        spread_z += demand.cost * (f64::from(demand.cell.z) - centre_z).abs();
    }
    spread_z > spread_x * 1.1
}
