//! Chat, waves and the news.

use worldmesh_model::prelude::*;

/// How far a voice carries.
pub const EARSHOT_M: f64 = 30.0;

/// Counts a player's lines, to stop a flood.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 17, transient)]
pub struct Voice {
    /// The lines that they have said since the count began.
    #[net(id = 1, audience = Authority)]
    pub lines: u8,
    /// When the count begins again.
    #[net(id = 2, audience = Authority)]
    pub resets: Timer,
}

/// Says something to those near.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 12)]
pub struct Say(pub Text<120>);

/// Waves. It does not matter if one is lost.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 13, unreliable)]
pub struct Wave;

/// Stops or starts seeing and hearing another player.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 14)]
pub struct Ignore(pub Option<EntityId>, pub bool);

/// Starts or stops getting the news.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 15)]
pub struct Listen(pub bool);

/// Someone near has spoken.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 5)]
pub struct Said {
    /// The player who spoke.
    #[net(id = 1)]
    pub speaker: Option<EntityId>,
    /// What they said.
    #[net(id = 2)]
    pub text: Text<120>,
}

/// A line from the world itself: the greeting, or the news.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 6)]
pub struct Notice(pub Text<120>);
