//! The sample game behind the protocol's test vectors and the fuzz targets. It has every type of field, and every way
//! for a component to be hidden.

use super::pick;
use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, predicted)]
pub struct Motion {
    #[net(id = 1)]
    pub position: Position,
    #[net(id = 2, bits = 10)]
    pub yaw: Angle,
    #[net(id = 3, audience = Autonomous, min = -20, max = 20, step = 0.01)]
    pub velocity: Vec2,
    #[net(id = 4)]
    pub jumps: Teleports,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 2)]
pub struct Sheet {
    #[net(id = 1, audience = Autonomous)]
    pub gold: u32,
    #[net(id = 2, max = 100)]
    pub health: u8,
    #[net(id = 3, audience = Server)]
    pub threat: u32,
    #[net(id = 4, audience = Authority)]
    pub plan: u32,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 3, predicted)]
pub struct Flight {
    #[net(id = 1)]
    pub position: Position,
    #[net(id = 2)]
    pub rotation: Quat,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 4)]
pub struct Stunned;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 5)]
pub struct Quest(#[net(audience = Autonomous)] pub Timer);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 8)]
pub struct Fuse(pub Timer);

#[derive(Field, Clone, Copy, Default)]
pub enum Mood {
    #[default]
    Calm = 1,
    Angry = 5,
    Gone = 70_000,
}

#[derive(Field, Clone, Copy, Default)]
pub struct Pouch(pub Mood, #[net(max = 999)] pub List<u16, 2>);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 6)]
pub struct Integers(
    pub bool,
    pub u8,
    pub i16,
    pub u32,
    pub i32,
    pub u64,
    pub i64,
    #[net(min = -5, max = 2)] pub i8,
    #[net(min = -9, max = 4e9)] pub i64,
    pub Option<EntityId>,
    pub SpaceId,
);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 7)]
pub struct Floats(
    pub f32,
    pub f64,
    pub Vec4,
    pub DVec2,
    #[net(min = -1, max = 1, step = 0.01)] pub Vec3,
    #[net(min = -1e6, max = 1e6, step = 0.001)] pub f64,
    pub Angle,
    #[net(bits = 24)] pub Quat,
);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 300)]
pub struct Containers(pub Text<13>, pub Blob<150>, pub [[i8; 2]; 2], pub List<Pouch, 3>);

#[derive(Kind, Default)]
#[net(id = 1)]
pub struct Walker {
    pub motion: Motion,
    pub sight: Sight,
    pub sheet: Sheet,
    pub groups: Groups,
    pub stunned: Option<Stunned>,
    pub quest: Option<Quest>,
    pub topics: Topics,
}

#[derive(Kind, Default)]
#[net(id = 2)]
pub struct Drone(pub Controller, pub Flight, pub Option<Sheet>);

#[derive(Kind, Default)]
#[net(id = 3)]
pub struct Rider(pub Motion, pub Attachment);

#[derive(Kind, Default)]
#[net(id = 500)]
pub struct Everything(pub Flight, pub Integers, pub Floats, pub Containers, pub Fuse);

#[derive(Input, Clone, Copy)]
#[net(id = 1)]
pub struct Controls {
    #[net(id = 1)]
    pub heading: Angle,
    #[net(id = 2, min = -1, max = 1, step = 0.125)]
    pub pace: f32,
}

#[derive(Input, Clone, Copy)]
#[net(id = 200)]
pub struct Steer(pub Quat);

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
pub struct Configure(pub Integers, pub Floats);

#[derive(Rpc, Clone, Copy)]
#[net(id = 2, open)]
pub struct Give(pub Pouch, pub Text<100>, pub Blob<3>, pub [bool; 2]);

#[derive(Rpc, Clone, Copy)]
#[net(id = 3, unreliable)]
pub struct Wave;

#[derive(Event, Clone, Copy)]
#[net(id = 1)]
pub struct Said(pub Text<6>, pub Mood, #[net(max = 100)] pub u8, pub f32);

#[derive(Event, Clone, Copy)]
#[net(id = 2, unreliable)]
pub struct Sparked(pub Option<EntityId>, pub Angle);

#[derive(Event, Clone, Copy)]
#[net(id = 130, committed)]
pub struct Dumped(pub Integers, pub Floats, pub Containers);

pub fn schema() -> Schema {
    Schema::of(|schema| {
        let rng = &mut Rng::new(5);
        schema.settings().name = "vectors".to_owned();
        schema.kind::<Walker>();
        schema.kind::<Drone>();
        schema.kind::<Rider>();
        schema.constant::<Everything, _>(Integers::any(rng));
        schema.constant::<Everything, _>(Floats::any(rng));
        schema.constant::<Everything, _>(Containers::any(rng, 4));
        schema.input::<Controls>();
        schema.input::<Steer>();
        schema.rpc::<Configure>();
        schema.rpc::<Give>();
        schema.rpc::<Wave>();
        schema.event::<Said>();
        schema.event::<Sparked>();
        schema.event::<Dumped>();
    })
}

/// Random bits, which are often an edge case for some integer width.
fn bits(rng: &mut Rng) -> u64 {
    let any = rng.bits();
    pick(rng, &[0, 1, u64::MAX, 1 << 63, 1 << 31, (1 << 53) + 1, any, any, any])
}

pub fn rotation(rng: &mut Rng) -> Quat {
    Quat::from_array([(); 4].map(|()| rng.range(-1.0..1.0) as f32)).normalize()
}

impl Integers {
    pub fn any(rng: &mut Rng) -> Self {
        Self(
            rng.chance(0.5),
            bits(rng) as u8,
            bits(rng) as i16,
            bits(rng) as u32,
            bits(rng) as i32,
            bits(rng),
            bits(rng) as i64,
            rng.below(8) as i8 - 5,
            pick(rng, &[-9, 0, 4_000_000_000]),
            EntityId::from_bits(bits(rng)),
            SpaceId(bits(rng) >> 22),
        )
    }
}

impl Floats {
    pub fn any(rng: &mut Rng) -> Self {
        Self(
            pick(rng, &[-0.0, 0.1, f32::MAX, 1e-42]),
            pick(rng, &[-0.0, 0.1, f64::MIN, 5e-324]),
            Vec4::new(rng.unit() as f32, -1.5, 0.0, 1e10),
            DVec2::new(rng.unit(), -1e300),
            Vec3::new(rng.range(-1.0..1.0) as f32, -1.0, 1.0),
            rng.range(-1e6..1e6),
            Angle(rng.range(-10.0..10.0) as f32),
            rotation(rng),
        )
    }
}

impl Pouch {
    pub fn any(rng: &mut Rng) -> Self {
        let coins = &[999, rng.below(999) as u16][..rng.below(3) as usize];
        Self(pick(rng, &[Mood::Calm, Mood::Angry, Mood::Gone]), coins.try_into().unwrap())
    }
}

impl Containers {
    pub fn any(rng: &mut Rng, blob_bytes: usize) -> Self {
        let blob: Vec<_> = (0..blob_bytes).map(|_| rng.bits() as u8).collect();
        let pouches: Vec<_> = (0..rng.below(4)).map(|_| Pouch::any(rng)).collect();
        Self(
            Text::truncated(pick(rng, &["", "\u{feff}a\0b", "世界🌍é!", "thirteen long"])),
            blob[..].try_into().unwrap(),
            [[i8::MIN, i8::MAX], [bits(rng) as i8, -1]],
            pouches[..].try_into().unwrap(),
        )
    }
}
