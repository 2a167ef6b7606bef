//! Guilds. Each is one placeless entity, known by its name, and is parked unless it is being dealt with.

use worldmesh_model::prelude::*;

/// The most members of a guild.
pub const GUILD_SIZE: usize = 50;

/// Its members see it for as long as it is awake, and nobody else does.
#[derive(Kind, Default)]
#[net(id = 7, placeless)]
pub struct Guild {
    /// Its members.
    pub roll: Roll,
    /// Its gold.
    pub bank: Bank,
}

/// A guild's members.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 18, durable)]
pub struct Roll(#[net(audience = Authority)] pub List<Option<EntityId>, GUILD_SIZE>);

/// A guild's gold, which any member can take out.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 19, durable)]
pub struct Bank {
    /// The balance.
    #[net(id = 1)]
    pub gold: u32,
    /// When the vault next takes its hundredth. The guild wakes for that.
    #[net(id = 2, audience = Authority)]
    pub tithe: Timer,
}

/// A player's guild.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 20, durable)]
pub struct Membership {
    /// Its name, from when they apply.
    #[net(id = 1)]
    pub name: Text<24>,
    /// The guild, from when it admits them.
    #[net(id = 2)]
    pub guild: Option<EntityId>,
}

/// Joins the guild with this name, or founds it.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 16)]
pub struct Enlist(pub Text<24>);

/// Leaves the guild. The last to go takes its gold.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 17)]
pub struct Resign;

/// Says something to the guild, wherever its members are.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 18)]
pub struct Confide(pub Text<120>);

/// Puts gold in the guild's bank.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 19)]
pub struct Deposit(pub u16);

/// Takes gold out of it.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 20)]
pub struct Withdraw(pub u16);

/// A member of the guild has spoken.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 7)]
pub struct Confided {
    /// The speaker's name.
    #[net(id = 1)]
    pub speaker: Text<24>,
    /// What they said.
    #[net(id = 2)]
    pub text: Text<120>,
}

/// Asks a guild for a place. It answers with [`Admitted`], or refuses it.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 8, durable)]
pub struct Apply;

/// The player is on the guild's roll.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 9, durable)]
pub struct Admitted;

/// The player has left.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 10, durable)]
pub struct Resigned;

/// Asks a guild for gold. It answers with a [`Gift`](crate::Gift), or refuses it.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 11, durable)]
pub struct Draft(pub u16);
