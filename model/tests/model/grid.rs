//! Cells and the cell map, against brute force.

use std::collections::BTreeSet;
use worldmesh_model::prelude::*;
use worldmesh_model::{Cell, Grid, SpaceId, distance_squared};

const SPACE: SpaceId = SpaceId(3);
/// The origin, 9,000 km out on a border between cells, and the edge.
const PLACES: [i32; 5] = [0, 900_000_000, -900_000_000, Grid::EDGE, -Grid::EDGE];

fn grid_of(resolution_m: f64, cell_size_m: f64) -> Grid {
    let mut settings = Settings::default();
    settings.resolution_m = resolution_m;
    settings.cell_size_m = cell_size_m;
    settings.grid()
}

fn grid() -> Grid {
    Settings::default().grid()
}

fn cell(x: i32, z: i32) -> Cell {
    Cell { space: SPACE, x, z }
}

/// Walks from the origin, a cell at a time.
fn index_by_walking(steps: i32, size: i32) -> i32 {
    let mut index = 0;
    while index * size > steps {
        index -= 1;
    }
    while (index + 1) * size <= steps {
        index += 1;
    }
    index
}

#[test]
fn a_cell_holds_its_low_border_and_not_its_high_one() {
    for cell_size_m in [64.0, 100.01] {
        let grid = grid_of(0.01, cell_size_m);
        let size = grid.cell_steps();
        for place in PLACES {
            let border = place / size * size;
            for steps in [place, border - size, border - 1, border, border + 1, border + size - 1] {
                let point = [steps, 77, steps];
                let index = index_by_walking(steps, size);
                assert_eq!(grid.cell(SPACE, point), cell(index, index));
                assert_eq!(grid.cell(SPACE, [steps, 0, -1]), cell(index, -1));
                let holders = cell(index, index).around(1).filter(|cell| grid.holds(*cell, point));
                assert_eq!(Vec::from_iter(holders), [cell(index, index)]);
            }
        }
    }
}

#[test]
fn positions_are_equally_exact_everywhere() {
    let grid = grid();
    for steps in PLACES.into_iter().flat_map(|place| place - 500..place + 500) {
        let metres = grid.metres(steps);
        assert_eq!(metres, format!("{steps}e-2").parse::<f64>().unwrap());
        assert_eq!(grid.point(DVec3::new(metres - 0.0049, metres, metres + 0.0049)), [steps; 3]);
        assert_eq!(grid.point(grid.position([steps, -steps, 1])), [steps, -steps, 1]);
    }
}

#[test]
fn the_edge_is_a_billion_steps_out_at_any_resolution() {
    assert_eq!(grid().edge_m(), 1e7);
    for resolution_m in [1e-4, 0.003, 0.07, 1.0] {
        let grid = grid_of(resolution_m, 64.0);
        assert_eq!([grid.steps(grid.edge_m()), grid.steps(-grid.edge_m())], [Grid::EDGE, -Grid::EDGE]);
    }
}

#[test]
fn distances_are_exact_from_corner_to_corner() {
    assert_eq!(distance_squared([-Grid::EDGE; 3], [Grid::EDGE; 3]), 12_000_000_000_000_000_000);
    for place in PLACES {
        assert_eq!(distance_squared([place; 3], [place - 1, place + 2, place - 2]), 9);
    }
}

#[test]
fn spans_and_rings_cover_everything_in_reach() {
    let grid = grid_of(1.0, 8.0);
    for x in PLACES.into_iter().flat_map(|place| place - 8..=place) {
        for radius in [0, 1, 7, 8, 9, 16] {
            let centre = [x, 0, -x];
            let points =
                (-radius..=radius).flat_map(|dx| (-radius..=radius).map(move |dz| [x + dx, 0, dz - x]));
            let cells = BTreeSet::from_iter(points.map(|point| grid.cell(SPACE, point)));
            assert_eq!(grid.span(SPACE, centre, radius), (*cells.first().unwrap(), *cells.last().unwrap()));
            assert!(cells.is_subset(&grid.cell(SPACE, centre).around(grid.rings(radius.into())).collect()));
        }
    }
    assert_eq!([0.0, 0.1, 8.0, 8.1].map(|reach_m| grid.rings(reach_m)), [0, 1, 1, 2]);
}
