//! What the server and its clients share: the types, and how a player moves.
//!
//! The ids name things in the store, so keep them once a world has been saved.

use worldmesh_model::prelude::*;

/// The ground reaches this far from the origin.
pub const EDGE_M: f64 = 40.0;
const STRIDE_M: f64 = 0.2;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
pub struct Place(pub Position);

#[derive(Kind, Default)]
#[net(id = 1)]
pub struct Player {
    pub place: Place,
}

#[derive(Kind, Default)]
#[net(id = 2, static)]
pub struct Tree {
    pub place: Place,
}

/// One tick of a player's keys.
#[derive(Input, Clone, Copy)]
#[net(id = 1)]
pub struct Walk {
    #[net(id = 1, min = -1, max = 1)]
    pub x: i8,
    #[net(id = 2, min = -1, max = 1)]
    pub z: i8,
}

pub fn declare(schema: &mut impl Declare) {
    schema.settings().name = "my-game".to_owned();
    // Small, so that a short walk leads to another server.
    schema.settings().cell_size_m = 16.0;
    schema.kind::<Player>();
    schema.kind::<Tree>();
    schema.input::<Walk>();
}

pub fn step(Place(position): &mut Place, walk: Walk) {
    position.x = (position.x + f64::from(walk.x) * STRIDE_M).clamp(-EDGE_M, EDGE_M);
    position.z = (position.z + f64::from(walk.z) * STRIDE_M).clamp(-EDGE_M, EDGE_M);
}
