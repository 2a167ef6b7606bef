//! The replication workloads: seeded worlds of wandering entities, under an ordinary derived schema.

use worldmesh_model::prelude::*;

pub(super) const RADIUS_M: f64 = 100.0;
const STEP_M: f64 = 5.0 / 30.0;
const WAYPOINT_RADIUS_M: f64 = 50.0;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
pub(super) struct Pose {
    #[net(id = 1)]
    pub(super) position: Position,
    #[net(id = 2, bits = 10)]
    yaw: Angle,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 2)]
struct Health(u16);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 3)]
struct Slots([u16; 9]);

#[derive(Kind, Default)]
#[net(id = 1)]
pub(super) struct Walker {
    pub(super) pose: Pose,
    health: Health,
    slots: Slots,
}

impl Walker {
    /// The words of one of its components, by its place in the kind.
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
    /// Its name.
    pub name: &'static str,
    /// The side of the world.
    pub side_m: f64,
    /// How many it has.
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

    /// No hysteresis and no budget: every change reaches every viewer, each tick.
    pub(super) fn schema() -> Schema {
        Schema::of(|schema| {
            *schema.settings() = Settings {
                interest_radius_m: RADIUS_M,
                interest_margin_m: 0.0,
                interest_linger_ticks: 0,
                client_kbit_per_s: 0,
                ..Settings::default()
            };
            schema.kind::<Walker>();
        })
    }
}

pub(super) struct Population {
    side_m: f64,
    rng: Rng,
    pub(super) walkers: Vec<Walker>,
    waypoints: Vec<DVec3>,
    /// For each mover, a bit for each component that the last step wrote, as write guards would note.
    pub(super) written: Vec<u64>,
}

fn word(rng: &mut Rng) -> u16 {
    (65536.0 * rng.unit()) as u16
}

fn pick_waypoint(rng: &mut Rng, side_m: f64, pose: &mut Pose) -> DVec3 {
    let offset = loop {
        let offset = DVec3::new(rng.range(-1.0..1.0), 0.0, rng.range(-1.0..1.0));
        if offset.length_squared() <= 1.0 {
            break offset * WAYPOINT_RADIUS_M;
        }
    };
    let waypoint = (*pose.position + offset).clamp(DVec3::ZERO, DVec3::splat(side_m));
    pose.yaw = Angle::towards(waypoint.x - pose.position.x, waypoint.z - pose.position.z);
    waypoint
}

impl Population {
    pub(super) fn new(Workload { side_m, entities, movers, .. }: Workload) -> Self {
        let (mut rng, mut walkers, mut waypoints) = (Rng::new(1), Vec::new(), Vec::new());
        for index in 0..entities {
            let position = Position::new(rng.unit() * side_m, 0.0, rng.unit() * side_m);
            let (health, slots) = (Health(word(&mut rng)), Slots(std::array::from_fn(|_| word(&mut rng))));
            let mut pose = Pose { position, yaw: Angle(0.0) };
            waypoints.extend((index < movers).then(|| pick_waypoint(&mut rng, side_m, &mut pose)));
            walkers.push(Walker { pose, health, slots });
        }
        Self { side_m, rng, walkers, waypoints, written: vec![0; movers] }
    }

    pub(super) fn step(&mut self) {
        let rng = &mut self.rng;
        for ((walker, waypoint), written) in
            self.walkers.iter_mut().zip(&mut self.waypoints).zip(&mut self.written)
        {
            let way = *waypoint - *walker.pose.position;
            if way.length() > STEP_M {
                *walker.pose.position += way * (STEP_M / way.length());
            } else {
                *walker.pose.position = *waypoint;
                *waypoint = pick_waypoint(rng, self.side_m, &mut walker.pose);
            }
            *written = 0b001;
            if rng.chance(0.01) {
                walker.health.0 = word(rng);
                *written |= 0b010;
            }
            if rng.chance(0.001) {
                let slot = (9.0 * rng.unit()) as usize;
                walker.slots.0[slot] = word(rng);
                *written |= 0b100;
            }
        }
    }
}
