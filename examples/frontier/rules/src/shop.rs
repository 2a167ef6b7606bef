//! What Frontier takes from programs outside it, such as a web shop, and what it tells them.

use worldmesh_model::prelude::*;

/// Puts an item that was paid for in a player's bag. If the bag is full, it waits until there is room.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 16, durable, outside)]
pub struct Grant {
    /// The item's number.
    #[net(id = 1, min = 1, max = 41)]
    pub item: u16,
    /// The shop's number for the order.
    #[net(id = 2)]
    pub order: u64,
}

/// A [`Grant`] has arrived.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 8, outside)]
pub struct Granted {
    /// The shop's number for the order.
    #[net(id = 1)]
    pub order: u64,
    /// The item.
    #[net(id = 2)]
    pub item: u16,
    /// Who has it.
    #[net(id = 3)]
    pub player: Text<24>,
}

/// A player has bought an item from another.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 9, outside)]
pub struct Traded {
    /// Who sold it.
    #[net(id = 1)]
    pub seller: Option<EntityId>,
    /// The item.
    #[net(id = 2)]
    pub item: u16,
}
