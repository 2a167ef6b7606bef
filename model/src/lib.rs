//! Ids, ticks, the grid and the schema of a worldmesh world.
mod grid;
mod ids;
pub use grid::*;
pub use ids::*;
