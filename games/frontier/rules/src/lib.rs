//! The rules of Frontier, a small open-world game: its types, its movement, its economy, and its bots. The server and
//! every client share this crate.

mod bot;
mod economy;
mod movement;
mod types;

pub use bot::Rambler;
pub use economy::*;
pub use movement::{MAP_RADIUS_M, step, walk_towards};
pub use types::*;

use worldmesh_model::prelude::*;

/// Declares everything that Frontier's server and clients must agree on.
pub fn declare(schema: &mut impl Declare) {
    schema.settings().name = "frontier".to_owned();
    schema.kind::<Player>();
    schema.kind::<Npc>();
    schema.kind::<Structure>();
    schema.kind::<Loot>();
    schema.kind::<Vault>();
    schema.input::<Controls>();
    schema.rpc::<Attack>();
    schema.rpc::<Grab>();
    schema.rpc::<Ask>();
    schema.rpc::<Buy>();
    schema.event::<Bought>();
    schema.event::<Declined>();
    schema.message::<Bite>();
    schema.message::<Heal>();
    schema.message::<Take>();
    schema.message::<Gift>();
    schema.message::<Offer>();
    schema.message::<Goods>();
}
