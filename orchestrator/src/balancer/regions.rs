//! The planner's large steps: whole regions are dissolved into their neighbours, cut up, or tidied.

use super::bisect::bisect;
use super::board::Board;
use super::plan::Reason;
use std::collections::VecDeque;

/// A zone with this many times its share is relieved by bringing another zone there. Passing so much on from
/// neighbour to neighbour would move more, and stretch every region on the way.
const CROWDED: f64 = 1.6;
/// Only a zone with less than this much of its share is taken from its place.
const SPARE: f64 = 0.85;
/// A detached piece of a region is given up if it is less than this much of a share...
const SCRAP: f64 = 0.25;
/// ...and none of its cells is more than this much. Heavy cells are placed for the sake of balance.
const LIGHT: f64 = 0.03;

impl Board<'_> {
    fn empty_zones(&self) -> Vec<usize> {
        self.open().filter(|zone| self.regions[*zone].cells.is_empty()).collect()
    }

    /// Whether no open zone has a cell.
    pub(super) fn is_vacant(&self) -> bool {
        self.open().all(|zone| self.regions[zone].cells.is_empty())
    }

    /// Finds a zone for every cell of those that are leaving. On a vacant board, one zone gets them all.
    pub(super) fn rehouse(&mut self) {
        let (mut empty, afresh) = (self.empty_zones(), self.is_vacant());
        let mut leaving: Vec<_> =
            (0..self.regions.len()).filter(|zone| self.regions[*zone].is_leaving()).collect();
        leaving.sort_by(|a, b| self.by_load(*b, *a));
        leaving.retain(|zone| !self.regions[*zone].cells.is_empty());
        let mut homeless = Vec::new();
        for zone in leaving {
            let cells = self.regions[zone].cells.clone();
            // A replacement takes a region as it is.
            match if afresh { empty.first().copied() } else { empty.pop() } {
                Some(heir) => cells.into_iter().for_each(|cell| self.give(cell, heir, Reason::Orphaned)),
                None => homeless.extend(cells),
            }
        }
        self.dissolve(&homeless, |board, zone| board.regions[zone].is_leaving(), Reason::Orphaned);
    }

    /// Gives `cells`, whose zones are `going`, to the open zones around them, from the outside in.
    fn dissolve(&mut self, cells: &[u32], going: impl Fn(&Self, usize) -> bool, reason: Reason) {
        let takes = |board: &Self, zone: &usize| board.regions[*zone].is_open() && !going(board, *zone);
        let heir = |board: &Self, cell| {
            let around = board.links(cell).map(|link| board.owner(link));
            around.filter(|zone| takes(board, zone)).min_by(|a, b| board.by_load(*a, *b))
        };
        let mut queue: VecDeque<_> =
            cells.iter().filter_map(|cell| Some((*cell, heir(self, *cell)?))).collect();
        let mut unreached = cells.iter();
        loop {
            while let Some((cell, to)) = queue.pop_front() {
                if going(self, self.owner(cell)) {
                    self.give(cell, to, reason);
                    queue.extend(self.links(cell).map(|link| (link, to)));
                }
            }
            let Some(&cell) = unreached.find(|cell| going(self, self.owner(**cell))) else { return };
            let idlest = self.open().filter(|zone| takes(self, zone)).min_by(|a, b| self.by_load(*a, *b));
            queue.push_back((cell, idlest.expect("a zone is staying")));
        }
    }

    /// Cuts the busiest regions up among the zones that have none, and frees more zones for crowded ones.
    pub(super) fn split(&mut self, level: f64) {
        let mut empty = self.empty_zones();
        empty.reverse();
        let mut helpers = vec![Vec::new(); self.regions.len()];
        let mut limits: Vec<Option<(usize, f64)>> = vec![None; self.regions.len()];
        let mut taken = vec![false; self.regions.len()];
        loop {
            let each = |board: &Self, zone: usize, more: usize| {
                board.regions[zone].load / (helpers[zone].len() + more) as f64
            };
            let mut divisible = |zone: &usize| {
                let measure = || (self.movable(*zone).count(), self.floor(*zone));
                let (cells, floor) = *limits[*zone].get_or_insert_with(measure);
                let parts = helpers[*zone].len() + 1;
                cells > 0
                    && self.regions[*zone].cells.len() > parts
                    && cells >= parts
                    && each(self, *zone, 1) > floor
            };
            let candidates = self.open().filter(|zone| !taken[*zone]).filter(&mut divisible);
            let Some(busiest) = candidates.max_by(|a, b| each(self, *a, 1).total_cmp(&each(self, *b, 1)))
            else {
                break;
            };
            let helper = match empty.pop() {
                Some(zone) => zone,
                None if each(self, busiest, 1) > CROWDED * level => {
                    let spare = |zone: &usize| {
                        !taken[*zone]
                            && helpers[*zone].is_empty()
                            && self.regions[*zone].load < SPARE * level
                            && self.movable(*zone).count() == self.regions[*zone].cells.len()
                    };
                    let Some(idlest) = self.open().filter(spare).min_by(|a, b| self.by_load(*a, *b)) else {
                        break;
                    };
                    taken[idlest] = true;
                    let cells = self.regions[idlest].cells.clone();
                    self.dissolve(&cells, |_, zone| taken[zone], Reason::Freed);
                    limits.fill(None);
                    idlest
                }
                None => break,
            };
            taken[helper] = true;
            helpers[busiest].push(helper);
        }
        for (zone, helpers) in helpers.into_iter().enumerate().filter(|(_, helpers)| !helpers.is_empty()) {
            let mut cells: Vec<_> =
                self.movable(zone).map(|index| (self.demand[index as usize], index)).collect();
            let pinned = self.regions[zone].cells.iter().filter(|cell| self.is_fixed(**cell));
            let kept = pinned.map(|cell| self.cost(*cell)).sum();
            bisect(&mut cells, &[vec![zone], helpers].concat(), kept, &mut |cell, to| {
                if to != zone {
                    self.give(cell, to, Reason::Split);
                }
            });
        }
    }

    /// Gives away the scraps and spikes that earlier moves have left. Levelling then makes up for them.
    pub(super) fn tidy(&mut self, level: f64) {
        let mut seen = vec![false; self.demand.len()];
        for zone in self.open().collect::<Vec<_>>() {
            let mut pieces = Vec::new();
            for &start in &self.regions[zone].cells {
                let mut piece =
                    Vec::from_iter((!std::mem::replace(&mut seen[start as usize], true)).then_some(start));
                let mut next = 0;
                while let Some(&cell) = piece.get(next) {
                    let new = |link: &u32| {
                        self.owner(*link) == zone && !std::mem::replace(&mut seen[*link as usize], true)
                    };
                    piece.extend(self.links(cell).filter(new));
                    next += 1;
                }
                pieces.extend((!piece.is_empty()).then_some(piece));
            }
            pieces.sort_by_key(Vec::len);
            pieces.pop();
            for piece in pieces {
                let is_scrap = piece.iter().all(|cell| self.is_light(*cell, level))
                    && piece.iter().map(|cell| self.cost(*cell)).sum::<f64>() < SCRAP * level;
                if let Some((to, _)) = self.closest_neighbour(&piece).filter(|_| is_scrap) {
                    piece.into_iter().for_each(|cell| self.give(cell, to, Reason::Tidied));
                }
            }
        }
        for cell in 0..self.demand.len() as u32 {
            if self.links_to(cell, self.owner(cell)) <= 1
                && self.is_light(cell, level)
                && let Some((to, 3..)) = self.closest_neighbour(&[cell])
            {
                self.give(cell, to, Reason::Tidied);
            }
        }
    }

    fn is_light(&self, cell: u32, level: f64) -> bool {
        !self.is_fixed(cell) && self.cost(cell) <= LIGHT * level
    }

    /// The other open zone that touches the most sides of these cells, and how many.
    fn closest_neighbour(&self, cells: &[u32]) -> Option<(usize, usize)> {
        let touching = |cell: u32| {
            let other = move |link: &u32| {
                self.owner(*link) != self.owner(cell) && self.distance(*link, self.place(cell)) <= 1.0
            };
            self.links(cell).filter(other).map(|link| self.owner(link))
        };
        let mut zones: Vec<_> = cells
            .iter()
            .flat_map(|cell| touching(*cell))
            .filter(|zone| self.regions[*zone].is_open())
            .collect();
        zones.sort_unstable();
        zones.chunk_by(usize::eq).map(|same| (same[0], same.len())).max_by_key(|(_, sides)| *sides)
    }
}
