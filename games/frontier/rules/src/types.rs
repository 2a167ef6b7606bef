//! What Frontier's world is made of.

use crate::{Minted, Purse};
use worldmesh_model::prelude::*;

/// Someone's avatar.
#[derive(Kind, Default)]
#[net(id = 1, importance = 2, range = 8)]
pub struct Player {
    /// Where they are.
    pub motion: Motion,
    /// How hurt they are.
    pub health: Health,
    /// What they carry.
    pub slots: Slots,
    /// What they are called.
    pub name: Name,
    /// Their gold and their trading.
    pub purse: Purse,
    /// What they started with.
    pub minted: Minted,
    /// Their part in fights.
    pub fighter: Fighter,
}

/// An animal.
#[derive(Kind, Default)]
#[net(id = 2, range = 8)]
pub struct Npc {
    /// Where it is.
    pub motion: Motion,
    /// How hurt it is.
    pub health: Health,
    /// What it is and wants.
    pub mind: Mind,
    /// All the loot that it has dropped.
    pub minted: Minted,
}

/// Something built, which never changes and so is sent to each client once.
#[derive(Kind, Default)]
#[net(id = 3, importance = 0.5, range = 10)]
pub struct Structure {
    /// Where and what it is.
    pub site: Site,
}

/// The place of something that walks. A player gets their own exactly, so that they can replay it.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1, predicted)]
pub struct Motion {
    /// Where it stands.
    #[net(id = 1)]
    pub position: Position,
    /// Which way it faces.
    #[net(id = 2, bits = 10)]
    pub yaw: Angle,
}

/// Hit points.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[net(id = 2)]
pub struct Health(#[net(max = 100)] pub u16);

impl Health {
    /// Unhurt.
    pub const FULL: Self = Self(100);
}

impl Default for Health {
    fn default() -> Self {
        Self::FULL
    }
}

/// How far a player can strike, or reach for loot.
pub const REACH_M: f64 = 8.0;

/// A player's part in fights.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 7)]
pub struct Fighter {
    /// Nothing hurts a player who has yet to take a step.
    #[net(id = 1, audience = Authority)]
    pub awake: bool,
    /// The tick from which they can strike again.
    #[net(id = 2, audience = Authority)]
    pub ready_at: u64,
}

/// An item number in each of nine slots, or 0 for none.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 3, durable)]
pub struct Slots(pub [u16; 9]);

/// A player's name.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 4, durable)]
pub struct Name(pub Text<24>);

/// What an animal is, which everyone sees, and its plans, which nobody does.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 5)]
pub struct Mind {
    /// What it is.
    #[net(id = 1)]
    pub species: Species,
    /// Where it is going.
    #[net(id = 2, audience = Authority)]
    pub goal: DVec3,
    /// The tick until which it stands still.
    #[net(id = 3, audience = Authority)]
    pub rests_until: u64,
}

/// A kind of animal.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Species {
    /// Harmless.
    #[default]
    Deer = 0,
    /// Bites a player who comes close.
    Wolf = 1,
}

/// Where and what a structure is.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 6, durable)]
pub struct Site {
    /// Where it stands.
    #[net(id = 1)]
    pub position: Position,
    /// Which way it faces.
    #[net(id = 2, bits = 6)]
    pub yaw: Angle,
    /// What it is.
    #[net(id = 3)]
    pub building: Building,
}

/// A kind of structure.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Building {
    /// Scenery.
    #[default]
    Hut = 0,
    /// Scenery.
    Tower = 1,
    /// Heals the players around it.
    Well = 2,
}

/// One tick of a player's walking.
#[derive(Input, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1)]
pub struct Controls {
    /// Which way to face.
    #[net(id = 1, bits = 10)]
    pub heading: Angle,
    /// The share of full speed.
    #[net(id = 2, min = 0, max = 1, step = 0.125)]
    pub pace: f32,
}

/// Strikes an animal or a player within reach.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Attack(pub Option<EntityId>);

/// Takes away hit points.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Bite(pub u16);

/// Gives back hit points. A well keeps sending it, so losing one does not matter.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 2, unreliable)]
pub struct Heal(pub u16);
