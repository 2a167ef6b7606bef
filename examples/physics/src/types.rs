//! What is in the yard. The engine's x and y are the world's x and z.

use worldmesh::prelude::*;

/// A ball or a crate.
#[derive(Kind, Default)]
#[net(id = 1)]
pub struct Prop(pub Body, pub Shape);

/// Someone's avatar, which is a body like any other. It kicks what is within its range.
#[derive(Kind, Default)]
#[net(id = 2, importance = 4, range = 2)]
pub struct Player(pub Body, pub Shape);

/// All that lasts of a rigid body. Other zones see it exactly, but for its position.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1)]
pub struct Body {
    /// Where its middle is.
    #[net(id = 1)]
    pub position: Position,
    /// How it is turned, in radians.
    #[net(id = 2, audience = Server)]
    pub angle: f64,
    /// Along x and z, in metres a second.
    #[net(id = 3, audience = Server)]
    pub velocity: DVec2,
    /// In radians a second.
    #[net(id = 4, audience = Server)]
    pub spin: f64,
    /// The angle for clients, which blend this type the short way round. It is too coarse for the engine.
    #[net(id = 5)]
    pub facing: Angle,
}

impl Body {
    /// One that is at rest here.
    pub fn at(x: f64, z: f64) -> Self {
        Self { position: Position::new(x, 0.0, z), ..Self::default() }
    }

    /// Whether both are at rest, and no part of one is much farther than this from the other's.
    pub(crate) fn is_at_rest_near(&self, other: &Self, within_m: f64) -> bool {
        [self, other].iter().all(|body| body.velocity == DVec2::ZERO && body.spin == 0.0)
            && self.position.distance(*other.position) + (self.angle - other.angle).abs() < within_m
    }
}

/// What a body looks like. It never changes.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 2)]
pub struct Shape(pub Form);

/// Each is a metre wide.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// Round, light and bouncy.
    #[default]
    Ball = 1,
    /// Square, and twice as heavy.
    Crate = 2,
    /// Round, and heavy enough to push both.
    Person = 3,
}

/// One tick of playing.
#[derive(Input, Clone, Copy, Debug, Default)]
#[net(id = 1)]
pub struct Controls {
    /// The way to walk, along x and z.
    #[net(id = 1, min = -1, max = 1, step = 0.015625)]
    pub way: Vec2,
    /// Whether to kick.
    #[net(id = 2)]
    pub kick: bool,
}

/// Sends a body off at this velocity, whichever zone runs it.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Kick(pub DVec2);
