//! A kind that uses every type of field, and any state of it.

use proptest::array::{uniform2, uniform3, uniform4};
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, any, prop_compose, prop_oneof};
use std::sync::LazyLock;
use std::time::Duration;
use worldmesh_model::prelude::*;
use worldmesh_model::{Catalog, Layout, Role};

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1, predicted)]
pub struct Motion {
    #[net(id = 1)]
    pub position: Position,
    #[net(id = 2)]
    pub yaw: Angle,
    #[net(id = 3)]
    pub rotation: Quat,
    #[net(id = 4, min = -50, max = 50, step = 0.01)]
    pub velocity: Vec3,
    #[net(id = 5, min = 0, max = 1, step = 0.1, audience = Autonomous)]
    pub cooldowns: List<f32, 2>,
}

/// Every view shows these exactly.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 2)]
pub struct Scalars(pub Unsigned, pub Signed, pub Ranged, pub Raw);

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Unsigned(bool, u8, u16, u32, u64, Option<EntityId>);

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Signed(i8, i16, i32, i64);

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Ranged(#[net(max = 100)] u16, #[net(min = -5, max = 2)] i8, #[net(min = -9, max = 4e9)] i64);

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Raw(f32, f64, Vec2, Vec3, Vec4, DVec2, DVec3);

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Calm = 1,
    Angry = 5,
    Gone = 70_000,
}

#[derive(Field, Clone, Copy, Debug, Default, PartialEq)]
pub struct Pouch {
    #[net(id = 1)]
    pub mood: Mood,
    #[net(id = 2, max = 999)]
    pub coins: List<u16, 3>,
}

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 7)]
pub struct Marker;

pub struct Millis;

impl Codec<Duration> for Millis {
    type Wire = u32;

    fn encode(value: &Duration) -> u32 {
        value.as_millis() as u32
    }

    fn decode(wire: u32) -> Duration {
        Duration::from_millis(wire.into())
    }
}

/// Every view shows these exactly too.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 3, durable)]
pub struct Bag {
    #[net(id = 1)]
    pub name: Text<13>,
    #[net(id = 2)]
    pub icon: Blob<130>,
    #[net(id = 3)]
    pub board: [[i8; 2]; 3],
    #[net(id = 4)]
    pub pouches: List<Pouch, 3>,
    #[net(id = 5)]
    pub hands: [Pouch; 2],
    #[net(id = 300, codec = Millis)]
    pub age: Duration,
    #[net(id = 7)]
    pub nothing: Marker,
}

/// Every view rounds these.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 4)]
pub struct Look(
    #[net(min = -1, max = 1, step = 0.01)] pub Vec2,
    #[net(min = -1e6, max = 1e6, step = 0.001)] pub f64,
    #[net(bits = 4)] pub Angle,
    #[net(bits = 16)] pub Quat,
);

#[derive(Component, Clone, Copy, Debug, PartialEq)]
#[net(id = 5)]
pub struct Secrets {
    #[net(id = 1, audience = Authority)]
    pub authority: u8,
    #[net(id = 2, audience = Server)]
    pub server: u8,
    #[net(id = 3, audience = Autonomous)]
    pub autonomous: u8,
    #[net(id = 4)]
    pub client: u8,
}

impl Default for Secrets {
    fn default() -> Self {
        Self { authority: 1, server: 2, autonomous: 3, client: 4 }
    }
}

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 6, transient)]
pub struct Scratch(#[net(audience = Authority)] pub u32);

#[derive(Kind, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 9, importance = 0.1, range = 20)]
pub struct Everything {
    pub secrets: Secrets,
    pub scalars: Scalars,
    pub motion: Motion,
    pub marker: Marker,
    pub bag: Bag,
    pub look: Look,
    pub scratch: Scratch,
}

#[derive(Message, Clone, Copy, Debug, PartialEq)]
#[net(id = 1, unreliable)]
pub struct Gift(pub Bag, pub Look);

#[derive(Input, Clone, Copy, Debug, PartialEq)]
#[net(id = 1)]
pub struct Exact(pub Scalars);

#[derive(Input, Clone, Copy, Debug, PartialEq)]
#[net(id = 200)]
pub struct Aim(pub Look, pub Text<5>, pub List<Pouch, 2>);

pub fn schema() -> Schema {
    Schema::of(|schema| {
        schema.kind::<Everything>();
        schema.input::<Exact>();
        schema.input::<Aim>();
        schema.message::<Gift>();
    })
}

pub fn catalog() -> &'static Catalog {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(schema()).unwrap());
    &CATALOG
}

pub fn layout() -> &'static Layout {
    &catalog()[Everything::ID]
}

impl Everything {
    pub fn lanes(&self, role: Role) -> Vec<u32> {
        layout().check(&self.words()).unwrap();
        layout().pack(role, &self.words())
    }

    pub fn seen<C: Component>(&self, role: Role) -> Option<C> {
        layout().get(role, &self.lanes(role))
    }
}

/// From `-limit` to `limit`, and often just those.
fn within(limit: f64) -> impl Strategy<Value = f64> {
    prop_oneof![4 => -limit..limit, 1 => Just(limit), 1 => Just(-limit)]
}

/// Often with equal or zero parts, where the choice of the largest is delicate.
pub fn rotation() -> impl Strategy<Value = Quat> {
    uniform4(prop_oneof![4 => within(1.0), 1 => Just(0.0)])
        .prop_filter_map("no direction", |parts| Vec4::from(parts.map(|part| part as f32)).try_normalize())
        .prop_map(Quat::from_vec4)
}

fn list<T: Copy + Default + std::fmt::Debug, const N: usize>(
    item: impl Strategy<Value = T>,
) -> impl Strategy<Value = List<T, N>> {
    vec(item, 0..=N).prop_map(|items| items[..].try_into().unwrap())
}

prop_compose! {
    fn motion()(
        position in uniform3(within(1e7)),
        yaw in -100f32..100.0,
        rotation in rotation(),
        velocity in uniform3(within(50.0)),
        cooldowns in list(0f32..=1.0),
    ) -> Motion {
        let position = Position(position.into());
        let velocity = DVec3::from(velocity).as_vec3();
        Motion { position, yaw: Angle(yaw), rotation, velocity, cooldowns }
    }
}

prop_compose! {
    pub fn scalars()(
        u in any::<(bool, u8, u16, u32, u64)>(),
        entity in any::<Option<u64>>(),
        i in prop_oneof![any::<(i8, i16, i32, i64)>(), Just((i8::MIN, i16::MIN, i32::MIN, i64::MIN))],
        ranged in (0u16..=100, -5i8..=2, -9i64..=4_000_000_000),
        f in any::<(f32, f64, [f32; 2], [f32; 3], [f32; 4], [f64; 2], [f64; 3])>(),
    ) -> Scalars {
        Scalars(
            Unsigned(u.0, u.1, u.2, u.3, u.4, entity.and_then(EntityId::from_bits)),
            Signed(i.0, i.1, i.2, i.3),
            Ranged(ranged.0, ranged.1, ranged.2),
            Raw(f.0, f.1, f.2.into(), f.3.into(), f.4.into(), f.5.into(), f.6.into()),
        )
    }
}

fn pouch() -> impl Strategy<Value = Pouch> {
    (0..3usize, list(0u16..=999))
        .prop_map(|(mood, coins)| Pouch { mood: [Mood::Calm, Mood::Angry, Mood::Gone][mood], coins })
}

prop_compose! {
    fn bag()(
        name in vec(any::<char>(), 0..14),
        icon in vec(any::<u8>(), 0..=130),
        board in any::<[[i8; 2]; 3]>(),
        pouches in list(pouch()),
        hands in uniform2(pouch()),
        age in any::<u32>().prop_map(Millis::decode),
    ) -> Bag {
        let name = Text::truncated(&String::from_iter(name));
        let icon = icon[..].try_into().unwrap();
        Bag { name, icon, board, pouches, hands, age, nothing: Marker }
    }
}

prop_compose! {
    pub fn look()(
        stick in uniform2(within(1.0)),
        far in within(1e6),
        angle in -100f32..100.0,
        rotation in rotation(),
    ) -> Look {
        Look(DVec2::from(stick).as_vec2(), far, Angle(angle), rotation)
    }
}

prop_compose! {
    pub fn state()(
        [authority, server, autonomous, client] in any::<[u8; 4]>(),
        scalars in scalars(),
        motion in motion(),
        bag in bag(),
        look in look(),
        scratch in any::<u32>().prop_map(Scratch),
    ) -> Everything {
        let secrets = Secrets { authority, server, autonomous, client };
        Everything { secrets, scalars, motion, marker: Marker, bag, look, scratch }
    }
}
