//! The benchmarks' workloads: seeded worlds of wandering entities, under an ordinary derived schema.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use worldmesh_model::ZoneId;
use worldmesh_model::prelude::*;

pub(super) const RADIUS_M: f64 = 100.0;
const STEP_M: f64 = 5.0 / 30.0;
const WAYPOINT_RADIUS_M: f64 = 50.0;

/// Where an entity is, and which way it faces.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
pub struct Pose {
    /// On the ground.
    #[net(id = 1)]
    pub position: Position,
    #[net(id = 2, bits = 10)]
    yaw: Angle,
}

/// A number that seldom changes.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 2)]
pub struct Health(u16);

/// An entity's items.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 3)]
pub struct Slots(pub [u16; 9]);

#[derive(Kind, Default)]
#[net(id = 1)]
pub(super) struct Walker {
    pub(super) pose: Pose,
    health: Health,
    slots: Slots,
}

impl Walker {
    /// Copies out the words of the component with this index in the kind.
    pub(super) fn read(&self, part: usize, words: &mut [u64]) {
        match part {
            0 => self.pose.write(words),
            1 => self.health.write(words),
            _ => self.slots.write(words),
        }
    }
}

/// A square world. Client `c` follows entity `c`, and sees everything within 100 m.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    /// The value of `--workload` that selects it.
    pub name: &'static str,
    /// The side of the world.
    pub side_m: f64,
    /// How many entities it has.
    pub entities: usize,
    /// How many of them move: those with the lowest ids.
    pub movers: usize,
}

impl Workload {
    /// The standard workloads.
    pub const ALL: [Self; 3] = [
        Self { name: "field", side_m: 1000.0, entities: 10_000, movers: 5000 },
        Self { name: "crowd", side_m: 60.0, entities: 500, movers: 500 },
        Self { name: "sparse", side_m: 3162.0, entities: 100_000, movers: 50_000 },
    ];

    /// Reads the value of `--workload`.
    pub(crate) fn parser() -> impl TypedValueParser<Value = Self> {
        let named = |name: String| Self::ALL.into_iter().find(|workload| workload.name == name);
        PossibleValuesParser::new(Self::ALL.map(|workload| workload.name))
            .map(move |name| named(name).expect("it is listed"))
    }

    /// No hysteresis and no budget: every change reaches every viewer, each tick.
    pub fn adjust(settings: &mut Settings) {
        settings.interest_radius_m = RADIUS_M;
        settings.interest_margin_m = 0.0;
        settings.interest_linger_ticks = 0;
        settings.client_kbit_per_s = 0;
    }

    pub(super) fn schema() -> Schema {
        Schema::of(|schema| {
            Self::adjust(schema.settings());
            schema.kind::<Walker>();
        })
    }
}

/// The id of the entity at this index of a [`Population`].
pub(super) fn id_of(index: usize) -> EntityId {
    EntityId::new(ZoneId::WORLD, index as u64 + 1)
}

/// A workload's entities as plain values, for a benchmark that runs no game.
pub(super) struct Population {
    side_m: f64,
    rng: Rng,
    pub(super) walkers: Vec<Walker>,
    waypoints: Vec<DVec3>,
    /// For each mover, a bit for each component that the last step wrote, as write guards would note.
    pub(super) written: Vec<u64>,
}

fn random_u16(rng: &mut Rng) -> u16 {
    (65536.0 * rng.unit()) as u16
}

impl Pose {
    /// Picks a waypoint in a world of this side, and faces it.
    pub fn pick_waypoint(&mut self, rng: &mut Rng, side_m: f64) -> DVec3 {
        let offset = loop {
            let offset = DVec3::new(rng.range(-1.0..1.0), 0.0, rng.range(-1.0..1.0));
            if offset.length_squared() <= 1.0 {
                break offset * WAYPOINT_RADIUS_M;
            }
        };
        let waypoint = (*self.position + offset).clamp(DVec3::ZERO, DVec3::splat(side_m));
        self.yaw = Angle::towards(waypoint.x - self.position.x, waypoint.z - self.position.z);
        waypoint
    }

    /// Walks for one tick. Returns whether it has landed on `waypoint`.
    #[inline]
    pub fn walk(&mut self, waypoint: DVec3) -> bool {
        let way = waypoint - *self.position;
        let lands = way.length() <= STEP_M;
        *self.position = if lands { waypoint } else { *self.position + way * (STEP_M / way.length()) };
        lands
    }
}

impl Health {
    /// A mover's new health, in the ticks in which it gets one.
    #[inline]
    pub fn change(rng: &mut Rng) -> Option<Self> {
        rng.chance(0.01).then(|| Self(random_u16(rng)))
    }
}

impl Slots {
    /// One of a mover's slots and its new item, in the ticks in which it gets one.
    #[inline]
    pub fn change(rng: &mut Rng) -> Option<(usize, u16)> {
        rng.chance(0.001).then(|| ((9.0 * rng.unit()) as usize, random_u16(rng)))
    }
}

/// The components of a new entity, anywhere in a world of this side.
pub fn scatter(rng: &mut Rng, side_m: f64) -> (Pose, Health, Slots) {
    let position = Position::new(rng.unit() * side_m, 0.0, rng.unit() * side_m);
    (
        Pose { position, yaw: Angle(0.0) },
        Health(random_u16(rng)),
        Slots(std::array::from_fn(|_| random_u16(rng))),
    )
}

impl Population {
    pub(super) fn new(Workload { side_m, entities, movers, .. }: Workload) -> Self {
        let mut rng = Rng::new(1);
        let mut walkers = Vec::new();
        let mut waypoints = Vec::new();
        for index in 0..entities {
            let (mut pose, health, slots) = scatter(&mut rng, side_m);
            if index < movers {
                waypoints.push(pose.pick_waypoint(&mut rng, side_m));
            }
            walkers.push(Walker { pose, health, slots });
        }
        Self { side_m, rng, walkers, waypoints, written: vec![0; movers] }
    }

    pub(super) fn step(&mut self) {
        let rng = &mut self.rng;
        for ((walker, waypoint), written) in
            self.walkers.iter_mut().zip(&mut self.waypoints).zip(&mut self.written)
        {
            if walker.pose.walk(*waypoint) {
                *waypoint = walker.pose.pick_waypoint(rng, self.side_m);
            }
            *written = 0b001;
            if let Some(health) = Health::change(rng) {
                walker.health = health;
                *written |= 0b010;
            }
            if let Some((slot, item)) = Slots::change(rng) {
                walker.slots.0[slot] = item;
                *written |= 0b100;
            }
        }
    }
}
