//! From zones' reports to what each cell costs, which is all that the balancer knows of load.

use crate::balancer::Demand;
use worldmesh_model::{Cell, CellMap, ZoneId};
use worldmesh_proto::control::v1::Report;

/// A row that no zone has loaded counts as this share of a core, if there is no entity to compare it with.
const ROW_COST: f64 = 1e-5;

/// What each occupied cell, or pinned instance, costs, in cell order. `unloaded` has the rows that no live zone owns.
pub(crate) fn of<'a>(
    reports: impl Iterator<Item = (ZoneId, &'a Report)> + Clone,
    map: &CellMap,
    unloaded: &[(Cell, u32)],
) -> Vec<Demand> {
    let weight = |report: &Report| report.cells.iter().map(|cell| f64::from(cell.weight)).sum::<f64>();
    let priced = reports.clone().map(|(_, report)| report).filter(|report| report.price > 0.0);
    let (cost, weight) = priced
        .map(|report| (report.price, weight(report)))
        .fold((0.0, 0.0), |sums, (price, weight)| (sums.0 + price * weight, sums.1 + weight));
    let usual_price = if weight > 0.0 { cost / weight } else { 1.0 };

    // Each with the zone that has the entities.
    let mut parts = Vec::new();
    for (zone, report) in reports {
        let price = if report.price > 0.0 { report.price } else { usual_price };
        parts.extend(report.cells.iter().map(|cell| {
            (
                Cell::from(cell.cell.unwrap_or_default()).unit(),
                Some(zone),
                cell.entities,
                price * f64::from(cell.weight),
            )
        }));
    }
    // No cost that a zone reports can stop the planner from ending.
    parts.retain(|(.., cost)| cost.is_finite() && *cost >= 0.0);
    let (entities, cost) =
        parts.iter().fold((0.0, 0.0), |sums, part| (sums.0 + f64::from(part.2), sums.1 + part.3));
    let row_cost = if cost > 0.0 { cost / entities.max(1.0) } else { ROW_COST };
    parts.extend(unloaded.iter().map(|&(cell, rows)| (cell.unit(), None, rows, row_cost * f64::from(rows))));
    parts.sort_unstable_by_key(|(cell, zone, ..)| (*cell, *zone));

    let whole = |parts: &[(Cell, Option<ZoneId>, u32, f64)]| {
        let (cell, owner) = (parts[0].0, map.owner(parts[0].0));
        let entities = parts.iter().fold(0, |sum: u32, part| sum.saturating_add(part.2));
        let elsewhere =
            parts.iter().filter(|part| part.1.is_some() && part.1 != owner).map(|part| u64::from(part.2));
        let in_flight = 2 * elsewhere.sum::<u64>() > entities.into();
        Demand { cell, entities, cost: parts.iter().map(|part| part.3).sum(), in_flight }
    };
    parts.chunk_by(|a, b| a.0 == b.0).map(whole).collect()
}
