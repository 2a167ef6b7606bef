//! What each cell costs to run.
//!
//! Each tick one entity in [`CYCLE`] has its calls timed. With a fixed allowance for what the zone does around
//! them, that gives each cell a *weight* for each of its entities. The *price* is the thread's measured CPU time over
//! the zone's weight, so weights times price add up to the true load, on a slow machine or a fast one.
//!
//! An entity that is neither called nor written is not looked at: its cell's head count stands for it.
//!
//! Both are rates, which hold while entities come and go. A cell's cost therefore follows its crowd at once.

use super::World;
use rustc_hash::FxHashMap;
use std::time::Duration;
use worldmesh_model::Cell;

/// A prime, so that game code with a round period is met in each of its phases.
pub(crate) const CYCLE: u32 = 31;
/// In nanoseconds a tick: for any entity, for packing, feeding and saving one that was written, and for an
/// avatar's inputs and events.
const ENTITY_NS: f64 = 20.0;
pub(super) const WRITE_NS: u32 = 400;
const AVATAR_NS: f64 = 3000.0;
/// For a zone with no entities: its timers, commits and links. No move changes that, so no cell is charged for it.
const IDLE_NS: f64 = 200_000.0;
/// How much of the past is kept with each cycle.
const KEPT: f64 = 0.8;
/// A zone whose weight changed by more than this in a cycle was mostly busy with handoffs, which are no guide.
const STEADY: f64 = 0.15;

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

    fn fade_into(&mut self, sum: f64, count: f64) {
        *self = Self { sum: KEPT * self.sum + sum, count: KEPT * self.count + count };
    }
}

/// Nanoseconds for each entity and tick.
#[derive(Debug, Default)]
struct Rate {
    smooth: Mean,
    cycle: Mean,
    previous: f64,
    /// Its entities at the end of the last cycle, and those that it has at the end of this one.
    crowd: [u32; 2],
}

#[derive(Debug, Default)]
pub(crate) struct Costs {
    /// Entities whose slots leave this remainder are timed in the present tick.
    pub(super) turn: u32,
    cells: FxHashMap<Cell, Rate>,
    /// Of the whole zone, for cells that have no history.
    usual: Mean,
    /// In this cycle.
    cpu: Duration,
    /// At the end of the last.
    weight: f64,
    price: Mean,
}

impl Costs {
    /// What the calls and writes of an entity in `cell` take in a tick, in nanoseconds.
    pub(crate) fn rate(&self, cell: Cell) -> f64 {
        let own = self.cells.get(&cell).and_then(|rate| rate.smooth.value());
        own.or(self.usual.value()).unwrap_or(WRITE_NS.into())
    }

    /// An entity has come to `cell` from a zone that measured this rate for it. It counts as one sample.
    pub(crate) fn inherit(&mut self, cell: Cell, rate_ns: u32) {
        let smooth = &mut self.cells.entry(cell).or_default().smooth;
        (smooth.sum, smooth.count) = (smooth.sum + f64::from(rate_ns), smooth.count + 1.0);
    }

    /// The share of a core for each unit of weight, or 0 until that is measured.
    pub(crate) fn price(&self) -> f64 {
        self.price.value().unwrap_or(0.0)
    }

    fn end_cycle(&mut self, occupied: impl Iterator<Item = (Cell, u32)>) {
        occupied.for_each(|(cell, entities)| self.cells.entry(cell).or_default().crowd[1] = entities);
        let (usual, mut all) = (self.usual.value().unwrap_or(WRITE_NS.into()), (0, 0.0));
        self.cells.retain(|_, rate| {
            let (mut cycle, known) = (std::mem::take(&mut rate.cycle), rate.smooth.value().unwrap_or(usual));
            // Those that were there throughout and gave no sample have cost nothing.
            let [before, now] = rate.crowd;
            (cycle.count, rate.crowd) = (cycle.count.max(before.min(now).into()), [now, 0]);
            let measured = cycle.value().unwrap_or(0.0);
            // A call in which the thread lost its core looks enormous, so a leap counts once it is repeated.
            let believed = measured
                .min((3.0 * known).max(2.0 * std::mem::replace(&mut rate.previous, measured)).max(usual));
            rate.smooth.fade_into(believed * cycle.count, cycle.count);
            // Whole numbers add up alike in any order.
            all = (all.0 + (believed * cycle.count) as u64, all.1 + cycle.count);
            rate.smooth.count > 0.1 || now > 0
        });
        self.usual.fade_into(all.0 as f64, all.1);
    }
}

impl World {
    /// Each occupied cell with its entities and its weight, which is an estimated share of a core.
    pub(crate) fn weights(&self) -> impl Iterator<Item = (Cell, u32, f64)> {
        let mut avatars = FxHashMap::<Cell, f64>::default();
        for entity in self.avatars.iter().filter_map(|id| self.get(*id)) {
            *avatars.entry(self.publisher.place_of(entity.handle).0).or_default() += AVATAR_NS;
        }
        let per_ns = f64::from(self.rules.catalog().settings().tick_rate) / 1e9;
        self.publisher.occupied().map(move |(cell, entities)| {
            let ns = f64::from(entities) * (ENTITY_NS + self.costs.rate(cell))
                + avatars.get(&cell).unwrap_or(&0.0);
            (cell, entities, ns * per_ns)
        })
    }

    /// Collects the times of the entities whose turn it was. It ends each tick.
    pub(crate) fn sample_costs(&mut self) {
        // Their cache misses overlap, since nothing else is done in between.
        let timed = self.effects.timed.drain(..).filter_map(|slot| {
            let entity = self.entities.get_mut(slot)?;
            std::mem::take(&mut entity.timed).then(|| (entity.handle, std::mem::take(&mut entity.spent_ns)))
        });
        let timed: Vec<_> = timed.map(|(handle, ns)| (self.publisher.place_of(handle).0, ns)).collect();
        for (cell, ns) in timed {
            let cycle = &mut self.costs.cells.entry(cell).or_default().cycle;
            (cycle.sum, cycle.count) = (cycle.sum + f64::from(ns), cycle.count + 1.0);
        }
        self.costs.turn = (self.costs.turn + 1) % CYCLE;
    }

    /// Takes in the CPU time of the tick that has just ended.
    pub(crate) fn charge(&mut self, cpu: Duration) {
        self.costs.cpu += cpu;
        if self.costs.turn != 0 {
            return;
        }
        self.costs.end_cycle(self.publisher.occupied());
        let tick_rate = f64::from(self.rules.catalog().settings().tick_rate);
        let weight = IDLE_NS * tick_rate / 1e9 + self.weights().map(|(.., weight)| weight).sum::<f64>();
        // For each tick that ran, so it says what an overloaded zone would need, and not what it gets.
        let load = std::mem::take(&mut self.costs.cpu).as_secs_f64() / f64::from(CYCLE) * tick_rate;
        let Costs { weight: before, price, .. } = &mut self.costs;
        if (weight - std::mem::replace(before, weight)).abs() <= STEADY * weight {
            price.fade_into(load, weight);
        } else {
            // The price may be another at another size. The old one serves only until there is a new one.
            *price = Mean { sum: price.sum * 1e-3, count: price.count * 1e-3 };
        }
    }
}
