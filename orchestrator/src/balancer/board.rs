//! The planner's working copy of the world: who has each occupied cell, which cells and zones adjoin, and a
//! journal by which a trial is undone.
//!
//! Cells and zones are named by index. A cell is *linked* to the next occupied one along each axis, however far
//! that is, so a thinly peopled world has borders too.

use super::plan::{Demand, Move, Reason, Standing};
use std::collections::BTreeMap;
use worldmesh_model::{Cell, CellMap, ZoneId};

const NO_LINK: u32 = u32::MAX;

/// What one zone has.
#[derive(Debug, Default)]
pub(super) struct Region {
    pub(super) id: ZoneId,
    /// `None` if it is dead.
    pub(super) standing: Option<Standing>,
    pub(super) load: f64,
    /// In no order.
    pub(super) cells: Vec<u32>,
    /// Those with a link to another zone, among repeats and others that had one. A border is found among far
    /// fewer cells here.
    rim: Vec<u32>,
    /// The sums of its cells' x and z.
    sum: [i64; 2],
    /// Each zone that it adjoins or did, and by how many links.
    pub(super) borders: Vec<(usize, u32)>,
}

impl Region {
    pub(super) fn is_open(&self) -> bool {
        self.standing == Some(Standing::Open)
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.standing, None | Some(Standing::Draining))
    }

    pub(super) fn centre(&self) -> [f64; 2] {
        self.sum.map(|sum| sum as f64 / self.cells.len().max(1) as f64)
    }

    fn add_border(&mut self, other: usize, links: i32) {
        match self.borders.iter_mut().find(|(zone, _)| *zone == other) {
            Some((_, count)) => *count = count.strict_add_signed(links),
            None => self.borders.push((other, links as u32)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Square {
    owner: u32,
    /// Its place in its owner's `cells`.
    slot: u32,
    links: [u32; 4],
    fixed: bool,
    /// False, but for a moment while repeats are weeded out.
    marked: bool,
    reason: Reason,
}

#[derive(Debug)]
pub(super) struct Board<'a> {
    pub(super) demand: &'a [Demand],
    pub(super) regions: Vec<Region>,
    squares: Vec<Square>,
    /// Each cell's owner at the start.
    first: Vec<u32>,
    /// Each cell that was given away, with the owner and reason that it had.
    journal: Vec<(u32, u32, Reason)>,
}

impl<'a> Board<'a> {
    /// A board that can be measured. It has no borders until it is [linked](Self::link).
    pub(super) fn new(map: &CellMap, demand: &'a [Demand], zones: &BTreeMap<ZoneId, Standing>) -> Self {
        let mut ids: Vec<_> = zones.keys().chain(&map.zones).copied().chain([ZoneId::WORLD]).collect();
        ids.sort_unstable();
        ids.dedup();
        let region = |id: &ZoneId| Region { id: *id, standing: zones.get(id).copied(), ..Region::default() };
        let mut regions: Vec<_> = ids.iter().map(region).collect();
        let (mut listed, mut squares) = (map.cells.iter().peekable(), Vec::with_capacity(demand.len()));
        for (&Demand { cell, cost, in_flight, .. }, index) in demand.iter().zip(0..) {
            while listed.next_if(|(earlier, _)| *earlier < cell).is_some() {}
            let pin = map.pins.get(&cell).copied();
            let listing = listed.next_if(|(same, _)| *same == cell).map(|(_, zone)| *zone);
            let zone = pin.or(listing).or_else(|| map.owner(cell));
            let owner = zone.and_then(|zone| ids.binary_search(&zone).ok()).unwrap_or(0);
            let region = &mut regions[owner];
            let fixed = !region.is_leaving() && (pin.is_some() || in_flight || !region.is_open());
            let (owner, slot) = (owner as u32, region.cells.len() as u32);
            squares.push(Square {
                owner,
                slot,
                links: [NO_LINK; 4],
                fixed,
                marked: false,
                reason: Reason::Orphaned,
            });
            region.cells.push(index);
            region.load += cost;
            region.sum = [region.sum[0] + i64::from(cell.x), region.sum[1] + i64::from(cell.z)];
        }
        let first = squares.iter().map(|square| square.owner).collect();
        Self { demand, regions, squares, first, journal: Vec::new() }
    }

    pub(super) fn link(&mut self) {
        let demand = self.demand;
        let mut by_row: Vec<_> =
            demand.iter().zip(0..).map(|(at, index)| (at.cell.space, at.cell.z, index)).collect();
        by_row.sort_unstable();
        let rows =
            by_row.array_windows().filter(|[a, b]| (a.0, a.1) == (b.0, b.1)).map(|[a, b]| (a.2, b.2, 0));
        let same_column = |a: Cell, b: Cell| (a.space, a.x) == (b.space, b.x);
        let columns = demand.array_windows().zip(0..).filter(|([a, b], _)| same_column(a.cell, b.cell));
        for (a, b, side) in rows.chain(columns.map(|(_, index): (_, u32)| (index, index + 1, 2))) {
            (self.squares[a as usize].links[side], self.squares[b as usize].links[side + 1]) = (b, a);
            self.add_border(self.owner(a), self.owner(b), 1);
            self.note_rim(a, b);
        }
    }

    fn note_rim(&mut self, a: u32, b: u32) {
        if self.owner(a) != self.owner(b) {
            for cell in [a, b] {
                self.regions[self.squares[cell as usize].owner as usize].rim.push(cell);
            }
        }
    }

    /// The cells of `zone` that are linked to another zone's, in no order.
    pub(super) fn rim(&mut self, zone: usize) -> &[u32] {
        let mut rim = std::mem::take(&mut self.regions[zone].rim);
        rim.retain(|&cell| {
            let on_rim = self.owner(cell) == zone && self.links(cell).any(|link| self.owner(link) != zone);
            on_rim && !std::mem::replace(&mut self.squares[cell as usize].marked, true)
        });
        rim.iter().for_each(|cell| self.squares[*cell as usize].marked = false);
        self.regions[zone].rim = rim;
        &self.regions[zone].rim
    }

    fn add_border(&mut self, a: usize, b: usize, links: i32) {
        if a != b {
            self.regions[a].add_border(b, links);
            self.regions[b].add_border(a, links);
        }
    }

    pub(super) fn owner(&self, cell: u32) -> usize {
        self.squares[cell as usize].owner as usize
    }

    pub(super) fn cost(&self, cell: u32) -> f64 {
        self.demand[cell as usize].cost
    }

    pub(super) fn links(&self, cell: u32) -> impl Iterator<Item = u32> + use<> {
        self.squares[cell as usize].links.into_iter().filter(|link| *link != NO_LINK)
    }

    /// How many of the cell's links lead to `zone`.
    pub(super) fn links_to(&self, cell: u32, zone: usize) -> usize {
        self.links(cell).filter(|link| self.owner(*link) == zone).count()
    }

    pub(super) fn place(&self, cell: u32) -> [f64; 2] {
        let Cell { x, z, .. } = self.demand[cell as usize].cell;
        [x.into(), z.into()]
    }

    /// In cells.
    pub(super) fn distance(&self, cell: u32, to: [f64; 2]) -> f64 {
        let [x, z] = self.place(cell);
        ((x - to[0]) * (x - to[0]) + (z - to[1]) * (z - to[1])).sqrt()
    }

    pub(super) fn is_fixed(&self, cell: u32) -> bool {
        self.squares[cell as usize].fixed
    }

    pub(super) fn set_fixed(&mut self, cell: u32, fixed: bool) {
        self.squares[cell as usize].fixed = fixed;
    }

    /// The cells that `zone` can give away.
    pub(super) fn movable(&self, zone: usize) -> impl Iterator<Item = u32> {
        self.regions[zone].cells.iter().copied().filter(|cell| !self.is_fixed(*cell))
    }

    /// The zones that can give and take.
    pub(super) fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.regions.len()).filter(|zone| self.regions[*zone].is_open())
    }

    /// Orders zones by load.
    pub(super) fn by_load(&self, a: usize, b: usize) -> std::cmp::Ordering {
        self.regions[a].load.total_cmp(&self.regions[b].load)
    }

    pub(super) fn give(&mut self, cell: u32, to: usize, reason: Reason) {
        let square = self.squares[cell as usize];
        self.journal.push((cell, square.owner, square.reason));
        self.set_owner(cell, to, reason);
    }

    fn set_owner(&mut self, cell: u32, to: usize, reason: Reason) {
        let (from, slot) = (self.owner(cell), self.squares[cell as usize].slot);
        for link in self.links(cell) {
            self.add_border(from, self.owner(link), -1);
            self.add_border(to, self.owner(link), 1);
        }
        let Demand { cell: Cell { x, z, .. }, cost, .. } = self.demand[cell as usize];
        for (zone, sign) in [(from, -1), (to, 1)] {
            let region = &mut self.regions[zone];
            region.load += sign as f64 * cost;
            region.sum = [region.sum[0] + sign * i64::from(x), region.sum[1] + sign * i64::from(z)];
        }
        self.regions[from].cells.swap_remove(slot as usize);
        if let Some(moved) = self.regions[from].cells.get(slot as usize) {
            self.squares[*moved as usize].slot = slot;
        }
        let square = &mut self.squares[cell as usize];
        (square.owner, square.slot, square.reason) = (to as u32, self.regions[to].cells.len() as u32, reason);
        self.regions[to].cells.push(cell);
        self.links(cell).for_each(|link| self.note_rim(cell, link));
    }

    /// A point to [undo](Self::undo_to) to.
    pub(super) fn mark(&self) -> usize {
        self.journal.len()
    }

    pub(super) fn undo_to(&mut self, mark: usize) {
        for (cell, owner, reason) in self.journal.split_off(mark).into_iter().rev() {
            self.set_owner(cell, owner as usize, reason);
        }
    }

    /// The least that a zone can be brought to, since a cell cannot be split.
    pub(super) fn floor(&self, zone: usize) -> f64 {
        let (mut fixed, mut largest) = (0.0, 0.0f64);
        for &cell in &self.regions[zone].cells {
            fixed += if self.is_fixed(cell) { self.cost(cell) } else { 0.0 };
            largest = largest.max(self.cost(cell));
        }
        largest.max(fixed)
    }

    /// The load that open zones would share out evenly among them, leaving aside those that cannot get so low.
    pub(super) fn level(&self) -> f64 {
        let sharing = self.regions.iter().filter(|region| region.standing != Some(Standing::Silent));
        let mut rest: f64 = sharing.map(|region| region.load).sum();
        let mut floors: Vec<_> = self.open().map(|zone| self.floor(zone)).collect();
        floors.sort_unstable_by(f64::total_cmp);
        while let count @ 2.. = floors.len()
            && let Some(floor) = floors.pop_if(|floor| *floor > rest / count as f64)
        {
            rest -= floor;
        }
        rest / floors.len() as f64
    }

    /// What open zones have above `level` and could give away: the most of any, and the sum.
    pub(super) fn excess(&self, level: f64) -> (f64, f64) {
        let each = self.open().map(|zone| (self.regions[zone].load - self.floor(zone).max(level)).max(0.0));
        each.fold((0.0, 0.0), |(most, sum), excess| (excess.max(most), sum + excess))
    }

    /// The busiest zone's load over the mean of those that stay.
    pub(super) fn imbalance(&self) -> f64 {
        let loads = || self.regions.iter().map(|region| region.load);
        let staying = self.regions.iter().filter(|region| !region.is_leaving()).count();
        match loads().sum::<f64>() {
            total if total > 0.0 => loads().fold(0.0, f64::max) * staying as f64 / total,
            _ => 1.0,
        }
    }

    /// The net moves: a cell that changed hands twice is one, with the last reason.
    pub(super) fn moves(&self) -> Vec<Move> {
        let mut moves = BTreeMap::new();
        for ((square, &first), demand) in self.squares.iter().zip(&self.first).zip(self.demand) {
            if square.owner != first {
                let (source, to) = (&self.regions[first as usize], self.regions[square.owner as usize].id);
                let (from, reason) = match source.standing {
                    None => (source.id, Reason::Orphaned),
                    Some(Standing::Draining) => (source.id, Reason::Drained),
                    Some(_) => (source.id, square.reason),
                };
                let empty = || Move { from, to, reason, cells: Vec::new(), entities: 0, cost: 0.0 };
                let step = moves.entry((from, to, reason)).or_insert_with(empty);
                step.cells.push(demand.cell);
                step.entities += u64::from(demand.entities);
                step.cost += demand.cost;
            }
        }
        moves.into_values().collect()
    }

    /// The map that lists every occupied cell as it now is. A pin ends with its zone.
    pub(super) fn next_map(&self, map: &CellMap, zones: Vec<ZoneId>) -> CellMap {
        let mut pins = map.pins.clone();
        pins.retain(|_, zone| zones.binary_search(zone).is_ok());
        let owners = self.squares.iter().map(|square| self.regions[square.owner as usize].id);
        let occupied = self.demand.iter().map(|demand| demand.cell).zip(owners);
        let mut cells: Vec<_> = occupied.filter(|(cell, _)| !pins.contains_key(cell)).collect();
        // Nothing is known of what a silent zone has in its cells.
        let silent: Vec<_> =
            self.regions.iter().filter(|region| region.standing == Some(Standing::Silent)).collect();
        if !silent.is_empty() {
            cells.extend(map.cells.iter().filter(|(_, zone)| silent.iter().any(|region| region.id == *zone)));
            cells.sort_by_key(|(cell, _)| *cell);
            cells.dedup_by_key(|(cell, _)| *cell);
        }
        CellMap { version: map.version + 1, zones, cells, pins, paused: map.paused }
    }
}
