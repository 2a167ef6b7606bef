//! Dungeons. Each guild has its own, as has each player who is in none.

use crate::Minted;
use worldmesh_model::prelude::*;

/// The wall of a dungeon is this far from its middle.
pub const DUNGEON_RADIUS_M: f64 = 24.0;
/// Guildmates this near to a player go down, and come up, with them.
pub const PARTY_M: f64 = 20.0;

/// The keeper of one dungeon.
#[derive(Kind, Default)]
#[net(id = 8)]
pub struct Dungeon {
    /// Where parties arrive.
    pub stairs: Stairs,
    /// The treasure that it was made with.
    pub minted: Minted,
}

/// The way into a dungeon.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 21)]
pub struct Stairs(pub Position);

/// Where a player left the open world.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 22)]
pub struct WayBack(#[net(audience = Authority)] pub DVec3);

/// Takes the player and their party down.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 21)]
pub struct Delve;

/// Brings them up again.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 22)]
pub struct Surface;

/// Asks a dungeon to let these players in, and opens it if need be.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 12, durable)]
pub struct Knock(pub List<Option<EntityId>, 8>);

/// Lets a player in.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 13)]
pub struct Summons {
    /// The dungeon's space.
    #[net(id = 1)]
    pub space: SpaceId,
    /// Where to stand.
    #[net(id = 2)]
    pub at: DVec3,
}

/// The party is going up.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 14)]
pub struct Retreat;

/// Tells the vault how much gold an entity of a closed dungeon had minted, so that the audit still balances.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 15, durable)]
pub struct Bequest {
    /// The gold that the sender had minted.
    #[net(id = 1)]
    pub minted: u64,
    /// Whether the sender is the dungeon's keeper.
    #[net(id = 2)]
    pub is_keeper: bool,
}
