//! The planner's fine step: borders shift until the loads are even.
//!
//! A busy zone pushes load along the shortest chain of neighbours to a zone with room, each passing on what it
//! gets. A cell too heavy for that goes to a zone which then makes room for it. Every trial is undone unless the
//! source was busier before it than any zone that it touched is after, so levelling cannot go in circles.

use super::board::Board;
use super::plan::Reason;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A zone within this much of its share is left alone, and a cell up to this much is light.
const GRAIN: f64 = 0.01;
/// How many zones in a row may make room for each other's heavy cells.
const MAX_DEPTH: u32 = 3;
/// How many heavy cells, with their destinations, are tried each time.
const TRIALS: usize = 4;
/// A zone that is this far above its share gives cells to one that it does not adjoin, at the price of more border.
const DETACH_ABOVE: f64 = 0.1;
const PASSES: usize = 2;
/// The cells that one plan may look at. What is left over waits for the next.
const EFFORT: usize = 2_000_000;

struct Leveller<'a, 'b> {
    board: &'a mut Board<'b>,
    level: f64,
    grain: f64,
    reason: Reason,
    effort: usize,
}

/// Orders a heap by the least `number`, which must not be negative.
fn least(number: f64) -> Reverse<u64> {
    Reverse(number.to_bits())
}

impl Board<'_> {
    /// Brings zones down to `level`, busiest first. Those within half the `tolerance` are not worth it.
    pub(super) fn even_out(&mut self, level: f64, tolerance: f64) {
        let mut leveller =
            Leveller { board: self, level, grain: GRAIN * level, reason: Reason::Split, effort: 0 };
        // A zone that is done with can be left a part of what a later one passes through it.
        for _ in 0..PASSES {
            let mut waiting: Vec<_> = leveller.board.open().collect();
            while let Some(at) =
                (0..waiting.len()).max_by(|a, b| leveller.board.by_load(waiting[*a], waiting[*b]))
                && leveller.load(waiting[at]) > level + leveller.grain.max(tolerance / 2.0)
            {
                let zone = waiting.swap_remove(at);
                leveller.reason = Reason::Busy(leveller.board.regions[zone].id);
                leveller.relieve(zone, 0);
            }
        }
    }
}

impl Leveller<'_, '_> {
    fn load(&self, zone: usize) -> f64 {
        self.board.regions[zone].load
    }

    fn relieve(&mut self, zone: usize, depth: u32) {
        let (goal, mut blocked) = (self.board.floor(zone).max(self.level), Vec::new());
        while let excess = self.load(zone) - goal
            && excess > self.grain / 2.0
            && self.effort < EFFORT
        {
            self.effort += self.board.regions.len();
            // If every zone is a fraction of a cell short, those fractions all end up here unless some take more.
            let mut brims = [self.level, self.level + self.grain]
                .into_iter()
                .take(if excess > 2.0 * self.grain { 2 } else { 1 });
            let progressed = match brims.find_map(|brim| Some((self.find_path(zone, brim, &blocked)?, brim)))
            {
                Some((path, brim)) => {
                    let room = brim - self.load(path[path.len() - 1]);
                    blocked.extend(self.push(&path, excess.min(room)).err());
                    true
                }
                None if excess <= 2.0 * self.grain => false,
                None => {
                    let detach = excess > DETACH_ABOVE * self.level;
                    self.displace(zone, excess, depth, false)
                        || depth == 0
                            && detach
                            && (self.leap(zone, excess) || self.displace(zone, excess, depth, true))
                }
            };
            if !progressed {
                return;
            }
        }
    }

    /// The shortest chain of neighbours from `source` to a zone with room below `brim`. Narrow borders count as longer.
    fn find_path(&self, source: usize, brim: f64, blocked: &[[usize; 2]]) -> Option<Vec<usize>> {
        let regions = &self.board.regions;
        let (mut came_from, mut heap) =
            (vec![None; regions.len()], BinaryHeap::from([(least(0.0), source, source)]));
        while let Some((Reverse(length), zone, previous)) = heap.pop() {
            if came_from[zone].is_some() {
                continue;
            }
            came_from[zone] = Some(previous);
            if regions[zone].load < brim - self.grain / 2.0 {
                let back =
                    std::iter::successors(Some(zone), |zone| came_from[*zone].filter(|_| *zone != source));
                return Some(back.collect::<Vec<_>>().into_iter().rev().collect());
            }
            for &(next, links) in &regions[zone].borders {
                if links > 0
                    && came_from[next].is_none()
                    && regions[next].is_open()
                    && !blocked.contains(&[zone, next])
                {
                    heap.push((least(f64::from_bits(length) + 1.0 + 2.0 / f64::from(links)), next, zone));
                }
            }
        }
        None
    }

    /// Passes about `amount` along `path`. If that does no good, it names the border that is to blame.
    fn push(&mut self, path: &[usize], mut amount: f64) -> Result<(), [usize; 2]> {
        let (mark, before) =
            (self.board.mark(), path.iter().map(|zone| self.load(*zone)).collect::<Vec<_>>());
        let mut worst = (0.0, [path[0], path[1]]);
        for &[from, to] in path.array_windows() {
            let moved = self.shift(from, to, amount);
            if (moved - amount).abs() > worst.0 {
                worst = ((moved - amount).abs(), [from, to]);
            }
            amount = moved;
        }
        // The sum of squares rules out a gain at the source that is paid for further on.
        let squares = |loads: &mut dyn Iterator<Item = f64>| loads.map(|load| load * load).sum::<f64>();
        let after = || path.iter().map(|zone| self.load(*zone));
        let gain = squares(&mut before.iter().copied()) - squares(&mut after());
        let raised = after().zip(&before).any(|(load, was)| load > *was && load >= before[0]);
        if raised || self.load(path[0]) >= before[0] || gain <= self.grain * self.grain / 100.0 {
            self.board.undo_to(mark);
            return Err(worst.1);
        }
        Ok(())
    }

    /// Moves the border between two zones by about `amount`, keeping both round. Returns by how much.
    fn shift(&mut self, from: usize, to: usize, amount: f64) -> f64 {
        let [away, towards] = [from, to].map(|zone| self.board.regions[zone].centre());
        let rank = |board: &Board<'_>, cell: u32| {
            let exposed = board.links_to(cell, from) as f64 - board.links_to(cell, to) as f64;
            let rank = board.distance(cell, towards) - board.distance(cell, away) + 2.0 * exposed;
            (Reverse((rank * 1024.0) as i64), cell)
        };
        let board = &mut *self.board;
        let rim = board.rim(from).to_vec();
        self.effort += 2 * rim.len();
        let border = rim.into_iter().filter(|cell| !board.is_fixed(*cell) && board.links_to(*cell, to) > 0);
        let (mut heap, mut moved) = (border.map(|cell| rank(board, cell)).collect::<BinaryHeap<_>>(), 0.0);
        while let Some((_, cell)) =
            heap.pop().filter(|_| moved < amount && board.regions[from].cells.len() > 1)
        {
            if board.owner(cell) != from {
                continue;
            }
            if moved + board.cost(cell) / 2.0 <= amount {
                moved += board.cost(cell);
                board.give(cell, to, self.reason);
                let next =
                    board.links(cell).filter(|link| board.owner(*link) == from && !board.is_fixed(*link));
                heap.extend(next.map(|link| rank(board, link)));
                self.effort += 16;
            } else if board.cost(cell) <= self.grain {
                // Picking out still lighter cells would fray the border for next to nothing.
                break;
            }
        }
        moved
    }

    /// Gives one heavy cell to a zone, which is then relieved in turn. With `detach` it need not adjoin that zone.
    fn displace(&mut self, zone: usize, excess: f64, depth: u32, detach: bool) -> bool {
        if depth >= MAX_DEPTH {
            return false;
        }
        let (board, before) = (&*self.board, self.load(zone));
        let heavy: Vec<_> = board.movable(zone).filter(|cell| board.cost(*cell) > 2.0 * self.grain).collect();
        // What a zone could not get rid of cell by cell.
        let mut rigid = vec![None; board.regions.len()];
        let mut rigid = |zone: usize| {
            let cells = board.regions[zone].cells.iter();
            let stays = |cell: &&u32| board.is_fixed(**cell) || board.cost(**cell) > 2.0 * self.grain;
            *rigid[zone].get_or_insert_with(|| cells.filter(stays).map(|cell| board.cost(*cell)).sum::<f64>())
        };
        let roomiest = detach.then(|| board.open().min_by(|a, b| rigid(*a).total_cmp(&rigid(*b)))).flatten();
        let mut trials = Vec::new();
        for &cell in &heavy {
            let around = board.links(cell).map(|link| board.owner(link)).filter(|_| !detach);
            for to in around.chain(roomiest).filter(|to| *to != zone && board.regions[*to].is_open()) {
                let (cost, sides) = (board.cost(cell), board.links_to(cell, to) as f64);
                let overflow = (rigid(to) + cost - self.level).max(0.0);
                let left = (excess - cost).max(0.0) + 0.25 * (cost - excess).max(0.0);
                trials.push((left + overflow - 0.15 * sides * cost, cell, to));
            }
        }
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        trials.dedup();
        self.effort += board.regions[zone].cells.len() + if detach { board.demand.len() } else { 0 };
        trials.into_iter().take(TRIALS).any(|(_, cell, to)| {
            let (mark, loads) =
                (self.board.mark(), self.board.regions.iter().map(|region| region.load).collect::<Vec<_>>());
            self.board.give(cell, to, self.reason);
            self.board.set_fixed(cell, true);
            self.relieve(to, depth + 1);
            self.board.set_fixed(cell, false);
            let lower = |(other, was): (usize, &f64)| {
                self.load(other) < before - self.grain || other != zone && self.load(other) <= *was
            };
            let helped = loads.iter().enumerate().all(lower);
            if !helped {
                self.board.undo_to(mark);
            }
            helped
        })
    }

    /// Gives a compact piece to the idlest zone, where no chain of neighbours leads to it.
    fn leap(&mut self, zone: usize, excess: f64) -> bool {
        let board = &mut *self.board;
        let Some(to) = board.open().min_by(|a, b| board.by_load(*a, *b)) else { return false };
        let (room, centre) = (self.level - board.regions[to].load, board.regions[zone].centre());
        let amount = excess.min(room);
        let fits = |board: &Board<'_>, cell: u32, moved: f64| {
            moved + board.cost(cell) / 2.0 <= amount && moved + board.cost(cell) < excess + room - self.grain
        };
        let mut cells: Vec<_> = board.movable(zone).filter(|cell| fits(board, *cell, 0.0)).collect();
        self.effort += 8 * board.regions[zone].cells.len();
        let farthest = cells.iter().copied().max_by_key(|cell| board.distance(*cell, centre).to_bits());
        let Some(seed) = farthest.filter(|_| amount > 2.0 * self.grain) else { return false };
        let (space, place) = (board.demand[seed as usize].cell.space, board.place(seed));
        cells.sort_by_cached_key(|cell| {
            let other = board.demand[*cell as usize].cell.space;
            (other != space, other, board.distance(*cell, place).to_bits())
        });
        let mut moved = 0.0;
        for cell in cells {
            if !fits(board, cell, moved) {
                break;
            }
            moved += board.cost(cell);
            board.give(cell, to, self.reason);
        }
        moved > 0.0
    }
}
