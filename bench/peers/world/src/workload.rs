//! The seeded worlds of wandering entities.
//!
//! Every draw and every step must match `bench/src/workload.rs`, so that both sides replicate the same
//! world. `bench/compare.py` fails if their counts of updates drift apart.

use crate::values::{Health, Position, Slots, View, Yaw};
use glam::DVec2;
use serde::Serialize;

pub const RADIUS_CM: u32 = 10_000;
pub const TICK_RATE: f64 = 30.0;
const STEP_M: f64 = 5.0 / TICK_RATE;
const WAYPOINT_RADIUS_M: f64 = 50.0;

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    Field,
    Crowd,
    Sparse,
}

/// The splitmix64 generator.
pub struct Rng(pub u64);

impl Rng {
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn word(&mut self) -> u16 {
        (65536.0 * self.unit()) as u16
    }
}

/// An entity as the game holds it. The world is flat, so a vector's `y` is the world's z.
pub struct Walker {
    ground: DVec2,
    waypoint: DVec2,
    yaw: f64,
    health: u16,
    slots: [u16; 9],
}

impl Walker {
    pub fn position(&self) -> Position {
        Position::on_ground(self.ground)
    }

    pub fn view(&self) -> View {
        (self.position(), Yaw::new(self.yaw), Health::new(self.health), Slots::new(self.slots))
    }

    fn pick_waypoint(&mut self, rng: &mut Rng, side_m: f64) {
        let offset = loop {
            let offset = DVec2::new(rng.unit(), rng.unit()) * 2.0 - 1.0;
            if offset.length_squared() <= 1.0 {
                break offset * WAYPOINT_RADIUS_M;
            }
        };
        self.waypoint = (self.ground + offset).clamp(DVec2::ZERO, DVec2::splat(side_m));
        self.yaw = (self.waypoint - self.ground).to_angle();
    }

    fn step(&mut self, rng: &mut Rng, side_m: f64) {
        let way = self.waypoint - self.ground;
        if way.length() > STEP_M {
            self.ground += way * (STEP_M / way.length());
        } else {
            self.ground = self.waypoint;
            self.pick_waypoint(rng, side_m);
        }
        if rng.unit() < 0.01 {
            self.health = rng.word();
        }
        if rng.unit() < 0.001 {
            let slot = (9.0 * rng.unit()) as usize;
            self.slots[slot] = rng.word();
        }
    }
}

pub struct Population {
    rng: Rng,
    pub side_m: f64,
    pub walkers: Vec<Walker>,
    /// How many of the walkers move: the first ones.
    pub movers: usize,
}

impl Population {
    pub fn new(workload: Workload) -> Self {
        let (side_m, entities, movers) = match workload {
            Workload::Field => (1000.0, 10_000, 5000),
            Workload::Crowd => (60.0, 500, 500),
            Workload::Sparse => (3162.0, 100_000, 50_000),
        };
        let mut rng = Rng(1);
        let mut walkers = Vec::with_capacity(entities);
        for index in 0..entities {
            let ground = DVec2::new(rng.unit(), rng.unit()) * side_m;
            let health = rng.word();
            let slots = std::array::from_fn(|_| rng.word());
            let mut walker = Walker { ground, waypoint: ground, yaw: 0.0, health, slots };
            if index < movers {
                walker.pick_waypoint(&mut rng, side_m);
            }
            walkers.push(walker);
        }
        Self { rng, side_m, walkers, movers }
    }

    /// Advances a tick.
    pub fn step(&mut self) {
        for walker in &mut self.walkers[..self.movers] {
            walker.step(&mut self.rng, self.side_m);
        }
    }

    pub fn views(&self) -> Vec<View> {
        self.walkers.iter().map(Walker::view).collect()
    }
}
