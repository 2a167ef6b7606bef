//! Checks clients against a second run of the seeded world, by brute force.

use peer_world::{Population, RADIUS_CM, View};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// A mover that a client has not heard of for this long is a wrong value.
const HISTORY_TICKS: usize = 90;
/// Under loss, entities enter and leave late.
const VIEW_TOLERANCE: f64 = 0.01;

/// An entity as a client has it.
pub struct Held {
    pub walker: usize,
    /// The tick of the last message about it.
    pub tick: u32,
    /// None if a component is missing.
    pub view: Option<View>,
}

/// Sums over the checked clients. A snapshot is an update of a client that brought it to a newer tick.
#[derive(Default, Serialize, Deserialize)]
pub struct Sample {
    pub clients: usize,
    pub snapshots: usize,
    /// Entities that a snapshot changed or brought.
    pub updates: usize,
    /// Entities in range that changed or entered, in every tick.
    pub true_updates: usize,
    pub held: usize,
    pub in_range: usize,
    /// Held entities that are in range, and have the values of the client's newest tick.
    pub current: usize,
    /// Held entities that lack a component, or the position of their own tick.
    pub wrong: usize,
    /// Held entities that have that position, but not the other values.
    pub stale: usize,
}

impl Sample {
    /// Under loss, stale values are lightyear's own doing, and no violation. A client acknowledges a message that must
    /// wait for a lost one, and then skips it for a newer one, which no longer has the change.
    pub fn violations(&self, is_lossy: bool) -> Vec<String> {
        let mut violations = Vec::new();
        if self.snapshots == 0 {
            violations.push("the checked clients received nothing".to_owned());
        }
        if self.wrong > 0 {
            violations.push(format!("the checked clients held a wrong value {} times", self.wrong));
        }
        if self.stale > 0 && !is_lossy {
            violations.push(format!("the checked clients held a stale value {} times", self.stale));
        }
        if self.held.abs_diff(self.in_range) as f64 > VIEW_TOLERANCE * self.in_range as f64 {
            violations
                .push(format!("the checked views summed to {} entities, not {}", self.held, self.in_range));
        }
        violations
    }
}

pub struct Truth {
    population: Population,
    tick: u32,
    /// Every walker's view in the latest ticks, newest first.
    history: VecDeque<Vec<View>>,
    /// The newest tick of each client at its last check.
    checked: Vec<u32>,
}

fn sees(views: &[View], client: usize, walker: usize) -> bool {
    views[walker].0.is_within(RADIUS_CM, views[client].0)
}

impl Truth {
    pub fn new(population: Population, clients: usize) -> Self {
        Self { history: [population.views()].into(), population, tick: 0, checked: vec![0; clients] }
    }

    /// Adds to `sample` how `held`, which is all that `client` has, compares with the world.
    pub fn check(&mut self, client: usize, held: &[Held], sample: &mut Sample) {
        let previous = self.checked[client];
        let newest = held.iter().map(|held| held.tick).max().unwrap_or(0);
        if newest <= previous {
            return;
        }
        self.checked[client] = newest;
        self.advance_to(newest);

        let walkers = 0..self.population.walkers.len();
        for tick in previous..newest {
            let (before, after) = (self.at(tick), self.at(tick + 1));
            let seen = walkers.clone().filter(|&walker| sees(after, client, walker));
            sample.true_updates += seen
                .filter(|&walker| before[walker] != after[walker] || !sees(before, client, walker))
                .count();
        }
        let now = self.at(newest);
        sample.snapshots += 1;
        sample.held += held.len();
        sample.in_range += walkers.filter(|&walker| sees(now, client, walker)).count();
        for &Held { walker, tick, view } in held {
            sample.updates += usize::from(tick > previous);
            sample.current += usize::from(view == Some(now[walker]) && sees(now, client, walker));
            let then = self.at(tick)[walker];
            if view.is_none_or(|view| view.0 != then.0) {
                sample.wrong += 1;
            } else if view != Some(then) {
                sample.stale += 1;
            }
        }
    }

    fn advance_to(&mut self, tick: u32) {
        while self.tick < tick {
            self.population.step();
            self.tick += 1;
            self.history.push_front(self.population.views());
            self.history.truncate(HISTORY_TICKS);
        }
    }

    /// The views at `tick`, or the oldest that are kept.
    fn at(&self, tick: u32) -> &[View] {
        &self.history[((self.tick - tick) as usize).min(self.history.len() - 1)]
    }
}
