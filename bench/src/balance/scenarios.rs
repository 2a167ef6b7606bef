//! What the balance benchmark's worlds do: where the entities are in each round, and which zones there are.

use crate::Recording;
use std::f64::consts::TAU;
use std::sync::Arc;
use worldmesh_model::prelude::{Angle, DVec2};
use worldmesh_model::{Rng, ZoneId};
use worldmesh_orchestrator::balancer::ROUND;

const ENTITIES: usize = 20_000;
const SIDE_M: f64 = 4000.0;
const ZONES: u32 = 16;
const SPEED_M_PER_S: f64 = 5.0;
/// Entities walk between waypoints this far apart at most.
const WANDER_M: f64 = 50.0;
const FLASH_S: f64 = 60.0;
const ALTERNATE_S: f64 = 20.0;
const CHURN_S: f64 = 20.0;

/// A world, and what happens in it.
#[derive(Clone, Debug)]
pub enum Scenario {
    /// Everyone wanders.
    Uniform,
    /// Half of the entities are in a disc of this radius, which moves at walking pace.
    MovingCrowd(f64),
    /// Half appear in one place, and later vanish from it.
    FlashCrowd,
    /// Half are in one place and then another, by turns.
    Alternating,
    /// Zones join and leave.
    Churn,
    /// Real movement.
    Recorded(Arc<Recording>),
}

impl Scenario {
    /// All that need no recording.
    pub const SYNTHETIC: [Self; 6] = [
        Self::Uniform,
        Self::MovingCrowd(300.0),
        Self::MovingCrowd(150.0),
        Self::FlashCrowd,
        Self::Alternating,
        Self::Churn,
    ];

    /// Its name in `--scenario` and in results.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::MovingCrowd(radius_m) if *radius_m < 300.0 => "dense_crowd",
            Self::MovingCrowd(_) => "moving_crowd",
            Self::FlashCrowd => "flash_crowd",
            Self::Alternating => "alternating",
            Self::Churn => "joining_leaving",
            Self::Recorded(_) => "recording",
        }
    }

    pub(super) fn seconds(&self) -> f64 {
        match self {
            Self::Recorded(recording) => recording.ticks() as f64 / f64::from(recording.tick_rate()),
            Self::MovingCrowd(_) => 600.0,
            _ => 180.0,
        }
    }

    /// The time of each balancer round, in seconds.
    pub(super) fn steps(&self) -> impl Iterator<Item = f64> {
        (0..).map(|step| (ROUND * step).as_secs_f64()).take_while(|now_s| *now_s < self.seconds())
    }

    pub(super) fn cell_size_m(&self) -> f64 {
        if let Self::Recorded(_) = self { 4.0 } else { 64.0 }
    }

    /// The lowest and highest corner.
    pub(super) fn bounds(&self) -> [DVec2; 2] {
        match self {
            Self::Recorded(recording) => <[_; 2]>::from(recording.bounds()).map(|[x, _, z]| DVec2::new(x, z)),
            _ => [DVec2::splat(-SIDE_M / 2.0), DVec2::splat(SIDE_M / 2.0)],
        }
    }

    /// Rises with each sudden change, from which the time to settle is counted.
    pub(super) fn phase(&self, now_s: f64) -> u32 {
        match self {
            Self::FlashCrowd => (now_s / FLASH_S) as u32,
            Self::Alternating => (now_s / ALTERNATE_S) as u32,
            Self::Churn => (now_s / CHURN_S) as u32,
            _ => 0,
        }
    }

    pub(super) fn zones(&self, now_s: f64) -> Vec<ZoneId> {
        // How many have started and how many have left, in each phase.
        const CHURN: [(u32, usize); 9] =
            [(1, 0), (3, 0), (8, 0), (15, 0), (16, 0), (16, 1), (17, 1), (17, 5), (21, 5)];
        const LEAVING_ORDER: [u32; 5] = [6, 2, 9, 11, 14];
        let (started, left) =
            if let Self::Churn = self { CHURN[self.phase(now_s) as usize] } else { (ZONES, 0) };
        (1..=started).map(ZoneId).filter(|zone| !LEAVING_ORDER[..left].contains(&zone.0)).collect()
    }

    /// The centre and radius of the crowd, while there is one.
    fn crowd(&self, now_s: f64) -> Option<(DVec2, f64)> {
        let spot = DVec2::new(1100.0, 700.0);
        match (self, self.phase(now_s)) {
            (Self::MovingCrowd(radius_m), _) => {
                Some((DVec2::new(0.8, 0.6) * (SPEED_M_PER_S * now_s - 1500.0), *radius_m))
            }
            (Self::FlashCrowd, 1) => Some((spot, 300.0)),
            (Self::Alternating, phase) => Some((if phase % 2 == 0 { spot } else { -spot }, 300.0)),
            _ => None,
        }
    }
}

struct Walker {
    at: DVec2,
    goal: DVec2,
}

fn in_disc(rng: &mut Rng, radius_m: f64) -> DVec2 {
    let direction = Angle(rng.range(0.0..TAU) as f32).direction();
    DVec2::new(direction.x, direction.z) * radius_m * rng.unit().sqrt()
}

impl Walker {
    /// A waypoint that is not `allowed` is a pause, which keeps the density even right up to the edge.
    fn walk(&mut self, step_m: f64, rng: &mut Rng, allowed: impl Fn(DVec2) -> bool) {
        self.at = self.at.move_towards(self.goal, step_m);
        if self.at == self.goal {
            let goal = self.at + in_disc(rng, WANDER_M);
            if allowed(goal) {
                self.goal = goal;
            }
        }
    }
}

pub(super) struct Population {
    rng: Rng,
    roaming: Vec<Walker>,
    /// Where the first half are while they make a crowd, from its centre.
    gathered: Vec<Walker>,
}

impl Population {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let anywhere = |_| {
            let at = DVec2::new(rng.unit() - 0.5, rng.unit() - 0.5) * SIDE_M;
            Walker { at, goal: at }
        };
        Self { roaming: (0..ENTITIES).map(anywhere).collect(), gathered: Vec::new(), rng }
    }

    /// Moves everyone on by `step_s`, to `now_s`, and gives their positions.
    pub(super) fn step(&mut self, scenario: &Scenario, now_s: f64, step_s: f64) -> Vec<DVec2> {
        if let Scenario::Recorded(recording) = scenario {
            let tick = (now_s * f64::from(recording.tick_rate())) as u64;
            let present = (0..recording.tracks()).filter_map(|track| recording.position(track, tick));
            return present.map(|[x, _, z]| DVec2::new(x, z)).collect();
        }
        let Self { rng, roaming, gathered } = self;
        let step_m = SPEED_M_PER_S * step_s;
        for walker in roaming.iter_mut() {
            walker.walk(step_m, rng, |goal| goal.abs().max_element() < SIDE_M / 2.0);
        }
        let mut positions: Vec<_> = roaming.iter().map(|walker| walker.at).collect();
        if let Some((centre, radius_m)) = scenario.crowd(now_s) {
            gathered.resize_with(ENTITIES / 2, || {
                let at = in_disc(rng, radius_m);
                Walker { at, goal: at }
            });
            for (walker, position) in gathered.iter_mut().zip(&mut positions) {
                walker.walk(step_m, rng, |goal| goal.length() < radius_m);
                *position = centre + walker.at;
            }
        }
        positions
    }
}
