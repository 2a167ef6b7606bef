//! The rules of Frontier, a small open-world game: its types, its movement, its economy, and its bots. The server and
//! every client share this crate.

mod bot;
mod carts;
mod checks;
mod dungeons;
mod economy;
mod fights;
mod guilds;
mod items;
mod movement;
mod shop;
mod talk;
mod types;

pub use bot::Rambler;
pub use movement::{MAP_RADIUS_M, drive, step, walk_towards};
pub use {carts::*, dungeons::*, economy::*, fights::*, guilds::*, items::*, shop::*, talk::*, types::*};

use worldmesh_model::prelude::*;

/// Declares everything that Frontier's server and clients must agree on.
pub fn declare(schema: &mut impl Declare) {
    schema.settings().name = "frontier".to_owned();
    schema.settings().rewind_s = 0.4;
    schema.constant::<Player, _>(Catalogue::new());
    schema.kind::<Npc>();
    schema.kind::<Structure>();
    schema.kind::<Loot>();
    schema.kind::<Vault>();
    schema.kind::<Cart>();
    schema.kind::<Guild>();
    schema.kind::<Dungeon>();

    schema.input::<Controls>();
    schema.input::<Reins>();
    schema.rpc::<Attack>();
    schema.rpc::<Shoot>();
    schema.rpc::<Veil>();
    schema.rpc::<Grab>();
    schema.rpc::<Ask>();
    schema.rpc::<Buy>();
    schema.rpc::<Stow>();
    schema.rpc::<Wear>();
    schema.rpc::<Board>();
    schema.rpc::<Ring>();
    schema.rpc::<Alight>();
    schema.rpc::<Say>();
    schema.rpc::<Wave>();
    schema.rpc::<Ignore>();
    schema.rpc::<Listen>();
    schema.rpc::<Enlist>();
    schema.rpc::<Resign>();
    schema.rpc::<Confide>();
    schema.rpc::<Deposit>();
    schema.rpc::<Withdraw>();
    schema.rpc::<Delve>();
    schema.rpc::<Surface>();

    schema.event::<Bought>();
    schema.event::<Declined>();
    schema.event::<Tracer>();
    schema.event::<Bell>();
    schema.event::<Said>();
    schema.event::<Notice>();
    schema.event::<Confided>();
    schema.event::<Granted>();
    schema.event::<Traded>();
    schema.message::<Bite>();
    schema.message::<Heal>();
    schema.message::<Take>();
    schema.message::<Gift>();
    schema.message::<Offer>();
    schema.message::<Goods>();
    schema.message::<Seat>();
    schema.message::<Apply>();
    schema.message::<Admitted>();
    schema.message::<Resigned>();
    schema.message::<Draft>();
    schema.message::<Knock>();
    schema.message::<Summons>();
    schema.message::<Retreat>();
    schema.message::<Bequest>();
    schema.message::<Grant>();
}
