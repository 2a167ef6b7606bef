//! What each cell costs to run.
//!
//! Each tick one entity in [`CYCLE`] has its calls timed. With a fixed allowance for what the zone does around
//! them, that gives each cell a *weight* for each of its entities. The *price* is the thread's measured CPU time over
//! the zone's weight, so weights times price add up to the true load, on a slow machine or a fast one.
//!
//! An entity that is neither called nor written is not looked at: its cell's head count stands for it.
//!
//! Both are rates, which hold while entities come and go. A cell's cost therefore follows its crowd at once.

use super::entities::{Entities, WRITE_NS};
use crate::entity::CYCLE;
use rustc_hash::FxHashMap;
use std::time::Duration;
use worldmesh_model::Cell;

/// In nanoseconds a tick, for any entity.
const ENTITY_NS: f64 = 20.0;
/// The same for an avatar's inputs and events.
const AVATAR_NS: f64 = 3000.0;
/// For a zone with no entities: its timers, commits and links. No move changes that, so no cell is charged for it.
const IDLE_NS: f64 = 200_000.0;
/// How much of the past is kept with each cycle.
const SMOOTHING_FACTOR: f64 = 0.8;
/// A zone whose weight changed by more than this in a cycle was mostly busy with handoffs, which are no guide.
const STEADY_CHANGE: f64 = 0.15;

/// A mean in which the past fades.
#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    fn value(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }

    fn add(&mut self, sample: f64) {
        self.sum += sample;
        self.count += 1.0;
    }

    fn fade_into(&mut self, sum: f64, count: f64) {
        *self = Self { sum: SMOOTHING_FACTOR * self.sum + sum, count: SMOOTHING_FACTOR * self.count + count };
    }
}

/// Nanoseconds for each entity and tick.
#[derive(Debug, Default)]
struct Rate {
    smooth: Mean,
    cycle: Mean,
    previous: f64,
    /// The cell's entities at the end of the last cycle.
    entities_before: u32,
    /// The same at the end of this one.
    entities_now: u32,
}

#[derive(Debug, Default)]
pub(super) struct Costs {
    /// Entities whose slots leave this remainder are timed in the present tick.
    timed_remainder: u32,
    cells: FxHashMap<Cell, Rate>,
    /// The rate of the whole zone, for cells that have no history.
    usual: Mean,
    /// The CPU time of this cycle.
    cpu: Duration,
    /// The zone's weight at the end of the last.
    weight: f64,
    price: Mean,
}

impl Costs {
    /// What the calls and writes of an entity in `cell` take in a tick, in nanoseconds.
    pub(super) fn rate(&self, cell: Cell) -> f64 {
        let own = self.cells.get(&cell).and_then(|rate| rate.smooth.value());
        own.or(self.usual.value()).unwrap_or(WRITE_NS.into())
    }

    /// An entity has come to `cell` from a zone that measured this rate for it. It counts as one sample.
    pub(super) fn inherit(&mut self, cell: Cell, rate_ns: u32) {
        self.cells.entry(cell).or_default().smooth.add(rate_ns.into());
    }

    /// The share of a core for each unit of weight, or 0 until that is measured.
    pub(super) fn price(&self) -> f64 {
        self.price.value().unwrap_or(0.0)
    }

    pub(super) fn timed_remainder(&self) -> u32 {
        self.timed_remainder
    }

    pub(super) fn weights(&self, entities: &Entities) -> impl Iterator<Item = (Cell, u32, f64)> {
        let mut avatars = FxHashMap::<Cell, f64>::default();
        for entity in entities.avatars() {
            *avatars.entry(entities.place_of(entity).0).or_default() += AVATAR_NS;
        }
        let per_ns = f64::from(entities.catalog().settings().tick_rate) / 1e9;
        entities.publisher().occupied().map(move |(cell, count)| {
            let ns = f64::from(count) * (ENTITY_NS + self.rate(cell)) + avatars.get(&cell).unwrap_or(&0.0);
            (cell, count, ns * per_ns)
        })
    }

    /// Collects the times of the entities that were timed. It ends each tick.
    pub(super) fn sample(&mut self, entities: &mut Entities) {
        // Their cache misses overlap, since nothing else is done in between.
        let timed: Vec<_> = entities.drain_timed().collect();
        for (cell, ns) in timed {
            self.cells.entry(cell).or_default().cycle.add(ns.into());
        }
        self.timed_remainder = (self.timed_remainder + 1) % CYCLE;
    }

    pub(super) fn charge(&mut self, cpu: Duration, entities: &Entities) {
        self.cpu += cpu;
        if self.timed_remainder != 0 {
            return;
        }
        self.end_cycle(entities.publisher().occupied());
        let tick_rate = f64::from(entities.catalog().settings().tick_rate);
        let weight =
            IDLE_NS * tick_rate / 1e9 + self.weights(entities).map(|(.., weight)| weight).sum::<f64>();
        // For each tick that ran, so it says what an overloaded zone would need, and not what it gets.
        let load = std::mem::take(&mut self.cpu).as_secs_f64() / f64::from(CYCLE) * tick_rate;
        if (weight - std::mem::replace(&mut self.weight, weight)).abs() <= STEADY_CHANGE * weight {
            self.price.fade_into(load, weight);
        } else {
            // The price may be another at another size. The old one serves only until there is a new one.
            self.price = Mean { sum: self.price.sum * 1e-3, count: self.price.count * 1e-3 };
        }
    }

    fn end_cycle(&mut self, occupied: impl Iterator<Item = (Cell, u32)>) {
        for (cell, entities) in occupied {
            self.cells.entry(cell).or_default().entities_now = entities;
        }
        let usual = self.usual.value().unwrap_or(WRITE_NS.into());
        // Whole numbers add up alike in any order.
        let mut total_ns = 0;
        let mut total_count = 0.0;
        self.cells.retain(|_, rate| {
            let mut cycle = std::mem::take(&mut rate.cycle);
            let known = rate.smooth.value().unwrap_or(usual);
            let now = std::mem::take(&mut rate.entities_now);
            let before = std::mem::replace(&mut rate.entities_before, now);
            // Those that were there throughout and gave no sample have cost nothing.
            cycle.count = cycle.count.max(before.min(now).into());
            let measured = cycle.value().unwrap_or(0.0);
            // A call in which the thread lost its core looks enormous, so a leap counts once it is repeated.
            let previous = std::mem::replace(&mut rate.previous, measured);
            let capped = measured.min((3.0 * known).max(2.0 * previous).max(usual));
            rate.smooth.fade_into(capped * cycle.count, cycle.count);
            total_ns += (capped * cycle.count) as u64;
            total_count += cycle.count;
            rate.smooth.count > 0.1 || now > 0
        });
        self.usual.fade_into(total_ns as f64, total_count);
    }
}
