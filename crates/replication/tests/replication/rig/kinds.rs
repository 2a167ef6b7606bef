//! The kinds of entity that the tests replicate.

use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, predicted)]
pub struct Body(#[net(id = 1)] pub Position);

/// One field for each audience.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 2)]
pub struct Sheet {
    #[net(id = 1)]
    pub health: u16,
    #[net(id = 2, audience = Autonomous)]
    pub gold: u32,
    #[net(id = 3, audience = Server)]
    pub threat: u32,
    #[net(id = 4, audience = Authority)]
    pub plan: u32,
}

/// Enough to outgrow a small datagram.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 3)]
pub struct Cargo(#[net(id = 1)] pub List<u32, 40>);

#[derive(Kind, Default)]
#[net(id = 1)]
pub struct Unit {
    pub body: Body,
    pub sheet: Sheet,
    pub cargo: Cargo,
}

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Calm = 0,
    Angry = 5,
}

/// Fields that reach a client unrounded. Their widths lie on both sides of each limit in the codec.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 4)]
pub struct Exact {
    #[net(id = 1)]
    pub flag: bool,
    #[net(id = 2, min = 0, max = 63)]
    pub six_bits: u8,
    #[net(id = 3, min = -64, max = 63)]
    pub seven_bits: i8,
    #[net(id = 4)]
    pub short: i16,
    #[net(id = 5, min = 0, max = 2147483647)]
    pub thirty_one_bits: u32,
    #[net(id = 6)]
    pub word: u32,
    #[net(id = 7)]
    pub wide: i64,
    #[net(id = 8)]
    pub double: f64,
    #[net(id = 9)]
    pub mood: Mood,
    #[net(id = 10)]
    pub target: Option<EntityId>,
    #[net(id = 11)]
    pub name: Text<23>,
    #[net(id = 12)]
    pub items: List<u16, 70>,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 5)]
pub struct Rounded {
    #[net(id = 1, bits = 24)]
    pub turn: Quat,
    #[net(id = 2, bits = 10)]
    pub yaw: Angle,
    #[net(id = 3, min = -50, max = 50, step = 0.01)]
    pub velocity: Vec3,
}

#[derive(Kind, Default)]
#[net(id = 2)]
pub struct Gadget {
    pub body: Body,
    pub exact: Exact,
    pub rounded: Rounded,
}

#[derive(Kind, Default)]
#[net(id = 3, importance = 1000)]
pub struct Boss(pub Body, pub Sheet);

impl Body {
    pub fn at([x, y, z]: [f64; 3]) -> Self {
        Self(Position::new(x, y, z))
    }
}

impl Sheet {
    pub fn health(health: u16) -> Self {
        Self { health, ..Self::default() }
    }
}

impl Cargo {
    /// Takes more than four bytes an item on the wire.
    pub fn random(rng: &mut Rng, items: u64) -> Self {
        let items: Vec<u32> = (0..items).map(|_| rng.bits() as u32).collect();
        Self(items[..].try_into().unwrap())
    }
}

impl Unit {
    pub fn at(position: [f64; 3]) -> Self {
        Self { body: Body::at(position), ..Self::default() }
    }
}
