//! Cuts a set of cells into compact parts of equal cost.

use super::plan::Demand;

/// A cell, and the caller's name for it.
type Piece = (Demand, u32);

fn cost(cells: &[Piece]) -> f64 {
    cells.iter().map(|(cell, _)| cell.cost).sum()
}

/// Halves `cells` across their longer spread, again and again, and calls `give` with each and its zone. The first
/// zone has `kept` besides.
pub(super) fn bisect(cells: &mut [Piece], zones: &[usize], kept: f64, give: &mut impl FnMut(u32, usize)) {
    if let [zone] = *zones {
        return cells.iter().for_each(|(_, cell)| give(*cell, zone));
    }
    let [along_x, along_z] = spread(cells);
    // The second number lets a cut take one step in the middle of a row, so that parts balance to the cell.
    let by_z = along_z > along_x * 1.1;
    let key = |(Demand { cell, .. }, _): &Piece| {
        (cell.space, if by_z { (cell.z, cell.x) } else { (cell.x, cell.z) })
    };
    let (low_zones, high_zones) = zones.split_at(zones.len() / 2);
    let share = (kept + cost(cells)) * low_zones.len() as f64 / zones.len() as f64;

    // A search for the weighted median, which orders the cells no more than it must.
    let (mut unsure, mut sum) = (0..cells.len(), kept);
    while !unsure.is_empty() {
        let middle = unsure.len() / 2;
        let (below, (median, _), _) = cells[unsure.clone()].select_nth_unstable_by_key(middle, key);
        // A cell goes to the side that has its middle.
        match sum + cost(below) {
            before if before + median.cost / 2.0 < share => {
                (unsure.start, sum) = (unsure.start + middle + 1, before + median.cost)
            }
            _ => unsure.end = unsure.start + middle,
        }
    }
    // Each zone gets a cell, if there are enough.
    let fewest = low_zones.len() - usize::from(kept > 0.0);
    let at = unsure.start.max(fewest).min(cells.len().saturating_sub(high_zones.len()));
    if at != unsure.start {
        cells.sort_unstable_by_key(key);
    }
    let (low, high) = cells.split_at_mut(at);
    bisect(low, low_zones, kept, give);
    bisect(high, high_zones, 0.0, give);
}

/// For each axis, the sum of the cells' distances from their centre, weighted by cost.
fn spread(cells: &[Piece]) -> [f64; 2] {
    let places =
        || cells.iter().map(|(Demand { cell, cost, .. }, _)| ([cell.x, cell.z].map(f64::from), *cost));
    let moment = places().fold([0.0; 2], |sum, (at, cost)| [sum[0] + cost * at[0], sum[1] + cost * at[1]]);
    let (total, offset) = (cost(cells), |at: f64, centre: f64| (at - centre).abs());
    let [x, z] = moment.map(|moment| moment / total);
    places().fold([0.0; 2], |sum, (at, cost)| {
        [sum[0] + cost * offset(at[0], x), sum[1] + cost * offset(at[1], z)]
    })
}
