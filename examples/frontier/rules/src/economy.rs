//! Gold, loot and trades.
//!
//! Gold and items are only ever in a durable component or a durable message, so no crash can lose or copy any.
//! Whatever creates some records it in [`Minted`], which lets an audit compare the two totals.

use worldmesh_model::prelude::*;

/// Gold on the ground.
#[derive(Kind, Default)]
#[net(id = 4)]
pub struct Loot {
    /// Where it lies, and how much.
    pub pile: Pile,
}

/// Where loot goes that nobody picks up. There is one, by name, and it is parked between deposits.
#[derive(Kind, Default)]
#[net(id = 5, placeless)]
pub struct Vault {
    /// What it has taken in.
    pub hoard: Hoard,
    /// What closed dungeons had brought into the world.
    pub minted: Minted,
}

/// A player's gold, and their trading.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 8, durable)]
pub struct Purse {
    /// What they can spend.
    #[net(id = 1, audience = Autonomous)]
    pub gold: u32,
    /// The least that they sell an item for, or 0 if they sell nothing.
    #[net(id = 2)]
    pub asking: u16,
    /// How many of their offers are unanswered. Each keeps a slot free.
    #[net(id = 3, audience = Autonomous)]
    pub offers: u8,
    /// How many items they have ever bought.
    #[net(id = 4, audience = Autonomous)]
    pub bought: u32,
}

/// All that an entity has brought into the world.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 9, durable)]
pub struct Minted {
    /// The gold that it has created.
    #[net(id = 1, audience = Authority)]
    pub gold: u64,
    /// The sum of the items' numbers.
    #[net(id = 2, audience = Authority)]
    pub items: u64,
}

/// Where loot lies, and how much.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 10, durable)]
pub struct Pile {
    /// Where the loot lies.
    #[net(id = 1)]
    pub position: Position,
    /// How much gold it is.
    #[net(id = 2)]
    pub gold: u32,
    /// The tick at which it goes to the vault.
    #[net(id = 3, audience = Authority)]
    pub expires: u64,
}

/// What the vault has taken in.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 11, durable)]
pub struct Hoard {
    /// All the gold that the vault has.
    #[net(id = 1, audience = Authority)]
    pub gold: u64,
    /// How many dungeons have closed.
    #[net(id = 2, audience = Authority)]
    pub dungeons: u64,
}

/// Reaches for loot.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 2)]
pub struct Grab(pub Option<EntityId>);

/// Sets the player's asking price.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 3)]
pub struct Ask(pub u16);

/// Offers another player, near or far, gold for one of their items.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 4)]
pub struct Buy {
    /// The seller.
    #[net(id = 1)]
    pub from: Option<EntityId>,
    /// The price.
    #[net(id = 2)]
    pub gold: u16,
}

/// Confirms a trade to its buyer, once no crash can undo it.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 1, committed)]
pub struct Bought {
    /// Which of the player's purchases it was, counting from 1.
    #[net(id = 1)]
    pub number: u32,
    /// The item.
    #[net(id = 2)]
    pub item: u16,
}

/// An offer was turned down, and its gold is back.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 2)]
pub struct Declined;

/// Asks loot for its gold. The first to arrive wins.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 3)]
pub struct Take;

/// Gold, for a player, a guild or the vault.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 4, durable)]
pub struct Gift(pub u32);

/// A buyer's gold. The seller answers with [`Goods`], or refuses it.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 5, durable)]
pub struct Offer(pub u16);

/// An item that was paid for.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 6, durable)]
pub struct Goods(pub u16);
