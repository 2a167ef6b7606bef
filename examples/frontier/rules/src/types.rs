//! What Frontier's world is made of.

use crate::{Actions, Bag, Fighter, Mana, Membership, Minted, Purse, Slots, Veiled, Voice, WayBack};
use worldmesh_model::prelude::*;

/// Someone's avatar.
#[derive(Kind, Default)]
#[net(id = 1, importance = 2, range = 30)]
pub struct Player {
    /// Where they are.
    pub motion: Motion,
    /// How hurt they are.
    pub health: Health,
    /// What they cast with.
    pub mana: Mana,
    /// Their current animations.
    pub actions: Actions,
    /// What they wear, for all to see.
    pub slots: Slots,
    /// The items that they carry, which only they see.
    pub bag: Bag,
    /// What they are called.
    pub name: Name,
    /// Their gold and their trading.
    pub purse: Purse,
    /// The gold and items that they started with, for the audit.
    pub minted: Minted,
    /// Their part in fights.
    pub fighter: Fighter,
    /// Present while they are invisible.
    pub veiled: Option<Veiled>,
    /// How much they have said lately.
    pub voice: Voice,
    /// Their seat on a cart.
    pub seat: Attachment,
    /// Their interest groups, which decide who sees them.
    pub groups: Groups,
    /// Whom they see.
    pub sight: Sight,
    /// Whether they get the news, and their guild's talk.
    pub topics: Topics,
    /// Their guild.
    pub membership: Membership,
    /// Their way out of a dungeon.
    pub way_back: WayBack,
}

/// An animal.
#[derive(Kind, Default)]
#[net(id = 2, range = 12)]
pub struct Npc {
    /// Where it is.
    pub motion: Motion,
    /// How hurt it is.
    pub health: Health,
    /// Its species and its AI state.
    pub mind: Mind,
    /// All the loot that it has dropped.
    pub minted: Minted,
}

/// Something built. It is sent to each client once.
#[derive(Kind, Default)]
#[net(id = 3, static, importance = 0.5, range = 10)]
pub struct Structure {
    /// Where and what it is.
    pub site: Site,
}

/// The place of something that walks or rolls. Whoever controls it gets it exactly, to predict it.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1, predicted)]
pub struct Motion {
    /// Where it stands.
    #[net(id = 1)]
    pub position: Position,
    /// Which way it faces.
    #[net(id = 2, bits = 10)]
    pub yaw: Angle,
    /// Climbing onto a cart counts as a teleport.
    #[net(id = 3)]
    pub jumps: Teleports,
}

impl Motion {
    /// Standing at `position`.
    pub fn at(position: Position) -> Self {
        Self { position, ..Self::default() }
    }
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
    /// Whom it is chasing.
    #[net(id = 4, audience = Authority)]
    pub prey: Option<EntityId>,
}

/// A kind of animal.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Species {
    /// Harmless.
    #[default]
    Deer = 0,
    /// Chases players, and bites them.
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
