//! The fixed obstacles. They follow from a cell's number, so every zone makes the same ones, and none is an entity.

use crate::types::Body;
use rapier2d_f64::prelude::{ColliderBuilder, Vector};
use worldmesh::prelude::*;

pub(crate) const CELL_M: f64 = 16.0;
/// From the middle of a yard to its walls.
pub(crate) const HALF_YARD_M: f64 = 2.0 * CELL_M;
const PILLAR_RADIUS_M: f64 = 1.5;

/// Every fifth row and column of cells is solid, which leaves yards of 4 by 4. Each other cell has a pillar.
pub(crate) fn obstacle(area: Area) -> ColliderBuilder {
    let half_m = area.size_m / 2.0;
    let shape = if area.cell.iter().any(|number| number.rem_euclid(5) == 2) {
        ColliderBuilder::cuboid(half_m, half_m)
    } else {
        ColliderBuilder::ball(PILLAR_RADIUS_M)
    };
    shape.translation(Vector::from_array((area.corner + half_m).to_array())).restitution(0.8)
}

/// A body in the yard around the origin, clear of its walls and pillars.
pub(crate) fn anywhere(rng: &mut Rng) -> Body {
    let mut coordinate = || rng.range(-1.0..2.0).floor() * CELL_M + rng.range(-5.0..5.0);
    Body::at(coordinate(), coordinate())
}
