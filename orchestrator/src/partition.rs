//! Cuts the occupied world into one compact region for each zone, with equal numbers of entities.

use std::collections::BTreeMap;
use worldmesh_model::{Axis, Cell, Region, SpaceId, ZoneId};

/// Entities by cell.
pub(crate) type Occupancy = BTreeMap<Cell, u64>;

/// The plane cut up for `zones`, or `None` if there are none.
pub(crate) fn partition(occupancy: &Occupancy, zones: &[ZoneId]) -> Option<Region> {
    // The map cuts every space alike.
    let mut plane = Occupancy::new();
    for (cell, entities) in occupancy {
        *plane.entry(Cell { space: SpaceId::OPEN, ..*cell }).or_default() += entities;
    }
    (!zones.is_empty()).then(|| bisect(&mut plane.into_iter().collect::<Vec<_>>(), zones))
}

fn bisect(cells: &mut [(Cell, u64)], zones: &[ZoneId]) -> Region {
    if let [zone] = zones {
        return Region::Zone(*zone);
    }
    // Cutting across the longer spread keeps the border short.
    let axis = if spread(cells, Axis::Z) > spread(cells, Axis::X) * 1.1 { Axis::Z } else { Axis::X };
    cells.sort_unstable_by_key(|(cell, _)| axis.key(*cell));
    let (low_zones, high_zones) = zones.split_at(zones.len() / 2);
    let total: u64 = cells.iter().map(|(_, entities)| entities).sum();
    let (share, mut sum) = (total as f64 * low_zones.len() as f64 / zones.len() as f64, 0.0);
    // A cell goes to the side that has its middle.
    let is_low = |(_, entities): &&(Cell, u64)| {
        sum += *entities as f64;
        sum - *entities as f64 / 2.0 < share
    };
    let (low, high) = cells.split_at_mut(cells.iter().take_while(is_low).count());
    let key = |cell: Option<&(Cell, u64)>| cell.map(|(cell, _)| axis.key(*cell));
    let at = match (key(low.last()), key(high.first())) {
        (Some(last), Some(first)) if last.0 == first.0 => first,
        (Some(last), Some(first)) => (last.0 + ((first.0 - last.0) + 1) / 2, i32::MIN),
        (Some(last), None) => (last.0 + 1, i32::MIN),
        (None, first) => (first.map_or(0, |first| first.0), i32::MIN),
    };
    Region::Cut { axis, at, low: bisect(low, low_zones).into(), high: bisect(high, high_zones).into() }
}

/// The sum of the entities' distances along `axis` from their mean.
fn spread(cells: &[(Cell, u64)], axis: Axis) -> f64 {
    let places = || cells.iter().map(|(cell, entities)| (f64::from(axis.key(*cell).0), *entities as f64));
    let mean = places().map(|(at, weight)| at * weight).sum::<f64>()
        / places().map(|(_, weight)| weight).sum::<f64>();
    places().map(|(at, weight)| (at - mean).abs() * weight).sum()
}

/// The entities that `map` gives to its busiest zone.
pub(crate) fn busiest(occupancy: &Occupancy, map: &Region) -> u64 {
    let mut loads = BTreeMap::<ZoneId, u64>::new();
    occupancy.iter().for_each(|(cell, entities)| *loads.entry(map.owner(*cell)).or_default() += entities);
    loads.into_values().max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn square(from: i32, side: i32) -> Occupancy {
        let cell = |x, z| (Cell { space: SpaceId::OPEN, x, z }, 10);
        (from..from + side).flat_map(|x| (from..from + side).map(move |z| cell(x, z))).collect()
    }

    fn zones(count: u32) -> Vec<ZoneId> {
        (1..=count).map(ZoneId).collect()
    }

    /// The sides of occupied cells that two zones share.
    fn border(occupancy: &Occupancy, map: &Region) -> usize {
        let pairs = occupancy
            .keys()
            .flat_map(|a| [Cell { x: a.x + 1, ..*a }, Cell { z: a.z + 1, ..*a }].map(|b| (*a, b)));
        pairs.filter(|(a, b)| occupancy.contains_key(b) && map.owner(*a) != map.owner(*b)).count()
    }

    #[test]
    fn four_zones_get_the_quadrants_of_a_square_wherever_it_is() {
        for from in [-8, 0, 140_000, -140_000] {
            let world = square(from, 16);
            let map = partition(&world, &zones(4)).unwrap();
            assert_eq!((busiest(&world, &map), border(&world, &map)), (640, 32));
        }
    }

    #[test]
    fn any_number_of_zones_gets_even_and_compact_regions() {
        let world = square(-20, 40);
        for count in 1..=17 {
            let map = partition(&world, &zones(count)).unwrap();
            assert!(busiest(&world, &map) <= 16_000 / u64::from(count) + 20, "{count} zones");
            // Equal squares would share 2 × side × (√count − 1).
            assert!(
                border(&world, &map) as f64 <= 1.25 * 80.0 * (f64::from(count).sqrt() - 1.0),
                "{count} zones"
            );
        }
    }

    #[test]
    fn a_world_with_fewer_cells_than_zones_still_has_an_owner_everywhere() {
        for world in [square(3, 0), square(3, 1)] {
            let map = partition(&world, &zones(5)).unwrap();
            assert!(square(-9, 18).keys().all(|cell| zones(5).contains(&map.owner(*cell))));
        }
        assert_eq!(partition(&square(0, 4), &[]), None);
    }
}
