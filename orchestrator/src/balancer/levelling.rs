//! The last pass: borders shift until the loads are even.
//!
//! A busy zone pushes load along the shortest chain of neighbours to a zone with room, each passing on what it
//! gets. A cell too heavy for that goes to a zone which then makes room for it. Every trial is undone unless the
//! source was busier before it than any zone that it touched is after, so levelling cannot go in circles.

use super::partition::Partition;
use super::plan::Reason;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A difference of this much of the target load is ignored, and a cell up to this much is light.
const PRECISION: f64 = 0.01;
/// How many zones in a row may make room for each other's heavy cells.
const MAX_DEPTH: u32 = 3;
/// How many heavy cells, with their destinations, are tried each time.
const HEAVY_CELL_TRIALS: usize = 4;
/// A zone that is this far above the target gives cells to one that it does not adjoin, at the price of more border.
const DETACH_ABOVE: f64 = 0.1;
/// A zone that has been relieved can be left with a part of what a later one passes through it, so all get a second
/// turn.
const SWEEPS: usize = 2;
/// About how many cells one plan may look at. What is left over waits for the next.
const WORK_BUDGET: usize = 2_000_000;

/// Brings zones down to `target`, busiest first. Those within half the `tolerance` are not worth it.
pub(super) fn even_out(partition: &mut Partition<'_>, target: f64, tolerance: f64) {
    let precision = PRECISION * target;
    let busy_above = target + precision.max(tolerance / 2.0);
    let mut work = 0;
    for _ in 0..SWEEPS {
        let mut waiting: Vec<_> = partition.open_zones().collect();
        while let Some(at) =
            (0..waiting.len()).max_by(|a, b| partition.compare_loads(waiting[*a], waiting[*b]))
            && partition.region(waiting[at]).load > busy_above
        {
            let zone = waiting.swap_remove(at);
            let reason = Reason::Busy(partition.region(zone).id);
            let mut leveller = Leveller { partition, target, precision, reason, work };
            leveller.relieve(zone, 0);
            work = leveller.work;
        }
    }
}

/// The border between two zones, in the direction in which load crosses it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Border {
    from: usize,
    to: usize,
}

/// Where a heavy cell may go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Destination {
    Neighbour,
    /// The zone that could make the most room for it, wherever that is.
    Roomiest,
}

/// A heavy cell, and a zone that might take it.
#[derive(PartialEq)]
struct Trial {
    /// The lower, the better.
    score: f64,
    cell: u32,
    to: usize,
}

/// Relieves one busy zone.
struct Leveller<'a, 'b> {
    partition: &'a mut Partition<'b>,
    target: f64,
    /// [`PRECISION`], as a load.
    precision: f64,
    reason: Reason,
    /// What this plan has used of the [`WORK_BUDGET`].
    work: usize,
}

/// Orders a heap by the least `length`, which must not be negative.
fn shortest_first(length: f64) -> Reverse<u64> {
    Reverse(length.to_bits())
}

impl Leveller<'_, '_> {
    fn load(&self, zone: usize) -> f64 {
        self.partition.region(zone).load
    }

    /// `depth` counts the zones that are waiting for this one to make room for a heavy cell.
    fn relieve(&mut self, zone: usize, depth: u32) {
        let goal = self.partition.min_load(zone).max(self.target);
        let mut blocked = Vec::new();
        while let excess = self.load(zone) - goal
            && excess > self.precision / 2.0
            && self.work < WORK_BUDGET
        {
            self.work += self.partition.regions().len();
            let is_large = excess > 2.0 * self.precision;
            let mut ceiling = self.target;
            let mut path = self.find_path(zone, ceiling, &blocked);
            if path.is_none() && is_large {
                // If every zone is a fraction of a cell short, those fractions all end up here unless some take more.
                ceiling += self.precision;
                path = self.find_path(zone, ceiling, &blocked);
            }
            if let Some(path) = path {
                let room = ceiling - self.load(path[path.len() - 1]);
                if let Err(border) = self.push_along(&path, excess.min(room)) {
                    blocked.push(border);
                }
            } else if !is_large || !self.relieve_without_path(zone, excess, depth) {
                return;
            }
        }
    }

    /// Returns whether anything moved.
    fn relieve_without_path(&mut self, zone: usize, excess: f64, depth: u32) -> bool {
        if self.move_heavy_cell(zone, excess, depth, Destination::Neighbour) {
            return true;
        }
        let may_detach = depth == 0 && excess > DETACH_ABOVE * self.target;
        may_detach
            && (self.detach_piece(zone, excess)
                || self.move_heavy_cell(zone, excess, depth, Destination::Roomiest))
    }

    /// The shortest chain of neighbours from `source` to a zone with room below `ceiling`, by Dijkstra's algorithm.
    /// Narrow borders count as longer.
    fn find_path(&self, source: usize, ceiling: f64, blocked: &[Border]) -> Option<Vec<usize>> {
        let regions = self.partition.regions();
        let mut came_from = vec![None; regions.len()];
        let mut heap = BinaryHeap::from([(shortest_first(0.0), source, source)]);
        while let Some((Reverse(length), zone, previous)) = heap.pop() {
            if came_from[zone].is_some() {
                continue;
            }
            came_from[zone] = Some(previous);
            if regions[zone].load < ceiling - self.precision / 2.0 {
                let back =
                    std::iter::successors(Some(zone), |zone| came_from[*zone].filter(|_| *zone != source));
                let mut path: Vec<_> = back.collect();
                path.reverse();
                return Some(path);
            }
            for &(next, links) in &regions[zone].neighbours {
                if links > 0
                    && came_from[next].is_none()
                    && regions[next].is_open()
                    && !blocked.contains(&Border { from: zone, to: next })
                {
                    let length = f64::from_bits(length) + 1.0 + 2.0 / f64::from(links);
                    heap.push((shortest_first(length), next, zone));
                }
            }
        }
        None
    }

    /// Passes about `amount` along `path`. If that does no good, it is undone, and the error is the border that
    /// missed its amount by the most.
    fn push_along(&mut self, path: &[usize], mut amount: f64) -> Result<(), Border> {
        let savepoint = self.partition.savepoint();
        let before: Vec<_> = path.iter().map(|zone| self.load(*zone)).collect();
        let mut worst_border = Border { from: path[0], to: path[1] };
        let mut worst_miss = 0.0;
        for &[from, to] in path.array_windows() {
            let moved = self.shift_border(from, to, amount);
            let miss = (moved - amount).abs();
            if miss > worst_miss {
                worst_miss = miss;
                worst_border = Border { from, to };
            }
            amount = moved;
        }
        // The sum of squares rules out a gain at the source that is paid for further on.
        let after = || path.iter().map(|zone| self.load(*zone));
        let gain =
            before.iter().map(|load| load * load).sum::<f64>() - after().map(|load| load * load).sum::<f64>();
        let overloads_another = after().zip(&before).any(|(load, was)| load > *was && load >= before[0]);
        if overloads_another
            || self.load(path[0]) >= before[0]
            || gain <= self.precision * self.precision / 100.0
        {
            self.partition.undo_to(savepoint);
            return Err(worst_border);
        }
        Ok(())
    }

    /// Moves the border between two zones by about `amount`, keeping both round. Returns by how much.
    fn shift_border(&mut self, from: usize, to: usize, amount: f64) -> f64 {
        let partition = &mut *self.partition;
        let from_centre = partition.region(from).centre();
        let to_centre = partition.region(to).centre();
        // First come the cells that are nearest to their new zone, and that add the least border.
        let ranked = |partition: &Partition<'_>, cell: u32| {
            let added_border = partition.links_to(cell, from) as f64 - partition.links_to(cell, to) as f64;
            let rank = partition.distance(cell, to_centre) - partition.distance(cell, from_centre)
                + 2.0 * added_border;
            (Reverse((rank * 1024.0) as i64), cell)
        };
        let border = partition.border_cells(from).to_vec();
        self.work += 2 * border.len();
        let mut heap: BinaryHeap<_> = border
            .into_iter()
            .filter(|cell| !partition.is_fixed(*cell) && partition.links_to(*cell, to) > 0)
            .map(|cell| ranked(partition, cell))
            .collect();
        let mut moved = 0.0;
        while moved < amount
            && partition.region(from).cells.len() > 1
            && let Some((_, cell)) = heap.pop()
        {
            if partition.owner(cell) != from {
                continue;
            }
            if moved + partition.cost(cell) / 2.0 <= amount {
                moved += partition.cost(cell);
                partition.give(cell, to, self.reason);
                let next = partition
                    .links(cell)
                    .filter(|link| partition.owner(*link) == from && !partition.is_fixed(*link));
                heap.extend(next.map(|link| ranked(partition, link)));
                self.work += 16;
            } else if partition.cost(cell) <= self.precision {
                // Picking out still lighter cells would fray the border for next to nothing.
                break;
            }
        }
        moved
    }

    /// Gives one heavy cell to a zone, which is then relieved in turn. Returns whether any such trial helped.
    fn move_heavy_cell(&mut self, zone: usize, excess: f64, depth: u32, destination: Destination) -> bool {
        if depth >= MAX_DEPTH {
            return false;
        }
        let before = self.load(zone);
        let trials = self.heavy_cell_trials(zone, excess, destination);
        self.work += self.partition.region(zone).cells.len();
        if destination == Destination::Roomiest {
            self.work += self.partition.demand().len();
        }
        for Trial { cell, to, .. } in trials.into_iter().take(HEAVY_CELL_TRIALS) {
            let savepoint = self.partition.savepoint();
            let loads: Vec<_> = self.partition.regions().iter().map(|region| region.load).collect();
            self.partition.give(cell, to, self.reason);
            self.partition.set_fixed(cell, true);
            self.relieve(to, depth + 1);
            self.partition.set_fixed(cell, false);
            let has_helped = loads.iter().enumerate().all(|(other, was)| {
                self.load(other) < before - self.precision || (other != zone && self.load(other) <= *was)
            });
            if has_helped {
                return true;
            }
            self.partition.undo_to(savepoint);
        }
        false
    }

    /// The most promising first.
    fn heavy_cell_trials(&self, zone: usize, excess: f64, destination: Destination) -> Vec<Trial> {
        let partition = &*self.partition;
        let is_heavy = |cell: u32| partition.cost(cell) > 2.0 * self.precision;
        // What a zone could not get rid of by shifting its borders.
        let mut rigid_loads = vec![None; partition.regions().len()];
        let mut rigid_load = |zone: usize| {
            *rigid_loads[zone].get_or_insert_with(|| {
                let cells = partition.region(zone).cells.iter().copied();
                let rigid = cells.filter(|cell| partition.is_fixed(*cell) || is_heavy(*cell));
                rigid.map(|cell| partition.cost(cell)).sum::<f64>()
            })
        };
        let roomiest = match destination {
            Destination::Neighbour => None,
            Destination::Roomiest => {
                partition.open_zones().min_by(|a, b| rigid_load(*a).total_cmp(&rigid_load(*b)))
            }
        };
        let mut trials = Vec::new();
        let mut add_trial = |cell: u32, to: usize| {
            if to != zone && partition.region(to).is_open() {
                let cost = partition.cost(cell);
                let shared_sides = partition.links_to(cell, to) as f64;
                let overflow = (rigid_load(to) + cost - self.target).max(0.0);
                let miss = (excess - cost).max(0.0) + 0.25 * (cost - excess).max(0.0);
                trials.push(Trial { score: miss + overflow - 0.15 * shared_sides * cost, cell, to });
            }
        };
        for cell in partition.movable_cells(zone).filter(|cell| is_heavy(*cell)) {
            if let Some(roomiest) = roomiest {
                add_trial(cell, roomiest);
            } else {
                for link in partition.links(cell) {
                    add_trial(cell, partition.owner(link));
                }
            }
        }
        trials.sort_by(|a, b| a.score.total_cmp(&b.score));
        trials.dedup();
        trials
    }

    /// Gives a compact piece to the idlest zone, where no chain of neighbours leads to it. Returns whether it did.
    fn detach_piece(&mut self, zone: usize, excess: f64) -> bool {
        let partition = &mut *self.partition;
        let Some(to) = partition.idlest(partition.open_zones()) else { return false };
        let room = self.target - partition.region(to).load;
        let amount = excess.min(room);
        let fits = |cost: f64, moved: f64| {
            moved + cost / 2.0 <= amount && moved + cost < excess + room - self.precision
        };
        let mut cells: Vec<_> =
            partition.movable_cells(zone).filter(|cell| fits(partition.cost(*cell), 0.0)).collect();
        self.work += 8 * partition.region(zone).cells.len();

        // The piece grows from the cell that is farthest from the zone's centre.
        let centre = partition.region(zone).centre();
        let farthest = cells.iter().copied().max_by_key(|cell| partition.distance(*cell, centre).to_bits());
        let Some(seed) = farthest.filter(|_| amount > 2.0 * self.precision) else { return false };
        let seed_space = partition.demand()[seed as usize].cell.space;
        let seed_position = partition.position(seed);
        cells.sort_by_cached_key(|cell| {
            let space = partition.demand()[*cell as usize].cell.space;
            (space != seed_space, space, partition.distance(*cell, seed_position).to_bits())
        });
        let mut moved = 0.0;
        for cell in cells {
            if !fits(partition.cost(cell), moved) {
                break;
            }
            moved += partition.cost(cell);
            partition.give(cell, to, self.reason);
        }
        moved > 0.0
    }
}
