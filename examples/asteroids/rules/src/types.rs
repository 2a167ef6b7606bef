//! What a level is made of. Velocities are in metres a tick.

use worldmesh_model::prelude::*;

/// The radius of a ship.
pub const SHIP_RADIUS_M: f64 = 2.0;
/// The radius of the largest asteroid.
pub const LARGEST_M: f64 = 12.0;

/// Someone's avatar. It sees far enough to notice an asteroid that it has touched.
#[derive(Kind, Default)]
#[net(id = 1, importance = 4, range = 18)]
pub struct Ship {
    /// Where it is going.
    pub flight: Flight,
    /// Who flies it, and how well.
    pub record: Record,
    /// When it can fire.
    pub gun: Gun,
    /// Present from its destruction until it respawns.
    pub wrecked: Option<Wrecked>,
    /// A wreck is in no group, so nobody sees it.
    pub groups: Groups,
    /// The pilot of a wreck has a free camera.
    pub sight: Sight,
}

/// A drifting, spinning rock.
#[derive(Kind, Default)]
#[net(id = 2)]
pub struct Asteroid(pub Drift, pub Rock);

/// It is wholly transient, so it never touches the store.
#[derive(Kind, Default)]
#[net(id = 3, importance = 2, range = 20)]
pub struct Bullet(pub Shot);

/// There is one, and every client sees it wherever they are.
#[derive(Kind, Default)]
#[net(id = 4, static, always_relevant)]
pub struct Scoreboard(pub Scores);

/// A ship's motion, which its pilot predicts.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1, predicted)]
pub struct Flight {
    /// Where it is.
    #[net(id = 1)]
    pub position: Position,
    /// It flies along its own x axis.
    #[net(id = 2, bits = 12)]
    pub rotation: Quat,
    /// Others need only see where it is.
    #[net(id = 3, audience = Autonomous)]
    pub velocity: Vec3,
    /// A respawn counts as a teleport.
    #[net(id = 4)]
    pub jumps: Teleports,
    /// A wreck does not answer the stick.
    #[net(id = 5, audience = Autonomous)]
    pub dead: bool,
}

/// A pilot, and their score.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 2, durable)]
pub struct Record {
    /// Their name.
    #[net(id = 1)]
    pub name: Text<24>,
    /// All that they have ever hit.
    #[net(id = 2)]
    pub points: u32,
}

/// A ship's gun.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 3, transient)]
pub struct Gun {
    /// It can fire while this is off.
    #[net(id = 1, audience = Authority)]
    pub cooling: Timer,
}

/// A ship that was destroyed.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 4, requires(Flight))]
pub struct Wrecked {
    /// When it flies again.
    #[net(id = 1)]
    pub respawns: Timer,
}

/// An asteroid's motion.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 5)]
pub struct Drift {
    /// Where it is.
    #[net(id = 1)]
    pub position: Position,
    /// How it is turned.
    #[net(id = 2, bits = 8)]
    pub rotation: Quat,
    /// Where it is going.
    #[net(id = 3, audience = Authority)]
    pub velocity: Vec3,
    /// How far it turns in a tick.
    #[net(id = 4, audience = Authority)]
    pub spin: Quat,
    /// One that is shot comes back somewhere else.
    #[net(id = 5)]
    pub jumps: Teleports,
}

/// An asteroid's radius, in metres.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 6)]
pub struct Rock(#[net(min = 0, max = 12, step = 0.25)] pub f32);

/// A bullet's flight.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 7, transient)]
pub struct Shot {
    /// Where it is.
    #[net(id = 1)]
    pub position: Position,
    /// Where it is going.
    #[net(id = 2, audience = Authority)]
    pub velocity: Vec3,
    /// Who fired it.
    #[net(id = 3)]
    pub shooter: Option<EntityId>,
    /// When it is spent.
    #[net(id = 4, audience = Authority)]
    pub spent: Timer,
}

/// One line of the scoreboard.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// The pilot's ship, which most clients do not have in view.
    #[net(id = 1)]
    pub ship: Option<EntityId>,
    /// Their name and score.
    #[net(id = 2)]
    pub record: Record,
}

/// The best pilots.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 8, durable)]
pub struct Scores {
    /// The middle of the level.
    #[net(id = 1)]
    pub position: Position,
    /// Best first.
    #[net(id = 2)]
    pub best: List<Standing, 10>,
}

/// One tick of flying.
#[derive(Input, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1)]
pub struct Stick {
    /// Roll, yaw and pitch: the turn about each of the ship's own axes.
    #[net(id = 1, min = -1, max = 1, step = 0.015625)]
    pub turn: Vec3,
    /// Whether the engine burns.
    #[net(id = 2)]
    pub thrust: bool,
    /// Whether the trigger is held.
    #[net(id = 3)]
    pub fire: bool,
}

/// Moves the camera of a wreck's pilot. A newer one soon follows, so one may be lost.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 1, unreliable)]
pub struct Look(pub Vec3);

/// The pilot has this many points now.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Scored(pub u32);

/// A bullet from this ship has struck.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Hit(pub Option<EntityId>);

/// The ship's bullet has destroyed something.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 2)]
pub struct Point;

/// A pilot's new score, for the scoreboard.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 3, durable)]
pub struct Report(pub Record);
