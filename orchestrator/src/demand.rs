//! What each cell costs, worked out from the zones' reports. It is all that the balancer knows of load.

use worldmesh_model::{Cell, CellMap, ZoneId};
use worldmesh_proto::control::v1::Report;

/// A cell that takes this much of a core is hot.
const HOT_COST: f64 = 0.5;
/// A row that no zone has loaded counts as this share of a core, if there is no entity to compare it with.
const DEFAULT_ROW_COST: f64 = 1e-5;

/// What one occupied cell costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// The cell.
    pub cell: Cell,
    /// The share of a core that its entities take.
    pub cost: f64,
    /// The number of its entities.
    pub entities: u32,
    /// Whether most of them have yet to be handed off after its last move. The cell then counts for its new zone,
    /// and is not moved again.
    pub in_flight: bool,
}

impl Demand {
    /// Whether it costs so much that operators should be told.
    pub(crate) fn is_hot(&self) -> bool {
        self.cost >= HOT_COST
    }
}

/// The entities of one cell that one zone owns.
struct Share {
    cell: Cell,
    /// `None` for rows that no live zone owns.
    zone: Option<ZoneId>,
    entities: u32,
    cost: f64,
}

/// What each occupied cell, or pinned instance, costs, in cell order. `unowned` counts the rows that no live zone
/// owns.
pub(crate) fn from_reports<'a>(
    reports: impl Iterator<Item = (ZoneId, &'a Report)> + Clone,
    map: &CellMap,
    unowned: &[(Cell, u32)],
) -> Vec<Demand> {
    let mean_price = mean_price(reports.clone().map(|(_, report)| report));
    let mut shares = Vec::new();
    for (zone, report) in reports {
        let price = if report.price > 0.0 { report.price } else { mean_price };
        shares.extend(report.cells.iter().map(|reported| Share {
            cell: Cell::from(reported.cell.unwrap_or_default()).unit(),
            zone: Some(zone),
            entities: reported.entities,
            cost: price * f64::from(reported.weight),
        }));
    }
    // A cost that is negative or not finite could keep the planner from ending.
    shares.retain(|share| share.cost.is_finite() && share.cost >= 0.0);

    let row_cost = mean_entity_cost(&shares);
    for &(cell, rows) in unowned {
        shares.push(Share {
            cell: cell.unit(),
            zone: None,
            entities: rows,
            cost: row_cost * f64::from(rows),
        });
    }
    shares.sort_unstable_by_key(|share| (share.cell, share.zone));
    shares.chunk_by(|a, b| a.cell == b.cell).map(|shares| sum_of_cell(shares, map)).collect()
}

/// The cost of a unit of weight, over the zones that have measured it. It stands in for those that have not.
fn mean_price<'a>(reports: impl Iterator<Item = &'a Report>) -> f64 {
    let mut total_cost = 0.0;
    let mut total_weight = 0.0;
    for report in reports.filter(|report| report.price > 0.0) {
        let weight: f64 = report.cells.iter().map(|cell| f64::from(cell.weight)).sum();
        total_cost += report.price * weight;
        total_weight += weight;
    }
    if total_weight > 0.0 { total_cost / total_weight } else { 1.0 }
}

fn mean_entity_cost(shares: &[Share]) -> f64 {
    let mut entities: f64 = 0.0;
    let mut cost = 0.0;
    for share in shares {
        entities += f64::from(share.entities);
        cost += share.cost;
    }
    if cost > 0.0 { cost / entities.max(1.0) } else { DEFAULT_ROW_COST }
}

/// `shares` are all of one cell.
fn sum_of_cell(shares: &[Share], map: &CellMap) -> Demand {
    let cell = shares[0].cell;
    let owner = map.owner(cell);
    let entities = shares.iter().fold(0, |sum: u32, share| sum.saturating_add(share.entities));
    let in_other_zones: u64 = shares
        .iter()
        .filter(|share| share.zone.is_some() && share.zone != owner)
        .map(|share| u64::from(share.entities))
        .sum();
    Demand {
        cell,
        entities,
        cost: shares.iter().map(|share| share.cost).sum(),
        in_flight: 2 * in_other_zones > entities.into(),
    }
}
