//! Blows, shots and the veil.

use worldmesh_model::prelude::*;

/// How far a player can strike, or reach for loot or a cart.
pub const REACH_M: f64 = 8.0;
/// How far a shot carries.
pub const SHOT_M: f64 = 30.0;
/// The mana that the veil takes.
pub const VEIL_COST: u8 = 60;

/// Grows back by itself.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[net(id = 12)]
pub struct Mana(#[net(max = 100)] pub u8);

impl Default for Mana {
    fn default() -> Self {
        Self(100)
    }
}

/// A player's part in fights.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 7)]
pub struct Fighter {
    /// Nothing hurts a player who has yet to take a step.
    #[net(id = 1, audience = Authority)]
    pub awake: bool,
    /// The tick from which they can strike or shoot again.
    #[net(id = 2, audience = Authority)]
    pub ready_at: u64,
    /// The last player to hurt them, whom they see at any distance and through any veil.
    #[net(id = 3, audience = Autonomous)]
    pub foe: Option<EntityId>,
}

/// What a player is seen to be doing, for a client to animate.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 13, transient)]
pub struct Actions {
    /// The animations to play, oldest first.
    #[net(id = 1)]
    pub current: List<Action, 4>,
    /// When the oldest ends.
    #[net(id = 2, audience = Authority)]
    pub ends: Timer,
}

/// One thing to animate.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Action {
    #[default]
    Strike = 0,
    Shoot = 1,
    Cast = 2,
    Wave = 3,
}

/// Only other veiled players see one who has this, and wolves lose their scent.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 14, requires(Groups, Sight))]
pub struct Veiled {
    /// When it lifts.
    #[net(id = 1)]
    pub lifts: Timer,
}

/// Strikes an animal or a player within reach.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Attack(pub Option<EntityId>);

/// Shoots along the ground, at whatever the player sees there.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 5)]
pub struct Shoot(#[net(bits = 16)] pub Angle);

/// Casts the veil.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 6)]
pub struct Veil;

/// The streak of a shot. It is only for show, so it may be lost.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 3, unreliable)]
pub struct Tracer {
    /// The player who shot.
    #[net(id = 1)]
    pub shooter: Option<EntityId>,
    /// The direction of the shot.
    #[net(id = 2)]
    pub aim: Angle,
    /// How far it went.
    #[net(id = 3, min = 0, max = 30, step = 0.25)]
    pub length_m: f32,
}

/// Takes away hit points.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Bite(pub u16);

/// Gives back hit points. A well keeps sending it, so losing one does not matter.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 2, unreliable)]
pub struct Heal(pub u16);
