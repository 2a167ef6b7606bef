//! The planner's working copy of the world: which zone has each occupied cell, which cells and zones adjoin, and a
//! log by which a trial is undone.
//!
//! A cell is named by its index in the demand (`u32`), and a zone by the index of its region (`usize`). A cell is
//! *linked* to the next occupied one along each axis, however far that is, so a sparse world has borders too.

use super::plan::{Move, Reason};
use crate::availability::Availability;
use crate::demand::Demand;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use worldmesh_model::{Cell, CellMap, ZoneId};

const NO_LINK: u32 = u32::MAX;
/// Where each axis is in [`CellState::links`]. The link to the next cell comes first, then that to the previous.
const LINKS_ALONG_X: usize = 0;
const LINKS_ALONG_Z: usize = 2;

/// What one zone has. Only the [`Partition`] changes it.
#[derive(Debug, Default)]
pub(super) struct Region {
    pub(super) id: ZoneId,
    /// `None` if the zone is dead.
    availability: Option<Availability>,
    pub(super) load: f64,
    /// In no order.
    pub(super) cells: Vec<u32>,
    /// Every cell with a link to another zone, among repeats and cells that once had one. A border is found much
    /// sooner here than in `cells`.
    border_candidates: Vec<u32>,
    sum_x: i64,
    sum_z: i64,
    /// Each zone that it adjoins or did, and by how many links.
    pub(super) neighbours: Vec<(usize, u32)>,
}

impl Region {
    pub(super) fn is_open(&self) -> bool {
        self.availability == Some(Availability::Open)
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.availability, None | Some(Availability::Draining))
    }

    fn is_silent(&self) -> bool {
        self.availability == Some(Availability::Silent)
    }

    /// The mean x and z of its cells.
    pub(super) fn centre(&self) -> [f64; 2] {
        let count = self.cells.len().max(1) as f64;
        [self.sum_x as f64 / count, self.sum_z as f64 / count]
    }

    fn add_to_totals(&mut self, demand: &Demand) {
        self.load += demand.cost;
        self.sum_x += i64::from(demand.cell.x);
        self.sum_z += i64::from(demand.cell.z);
    }

    fn take_from_totals(&mut self, demand: &Demand) {
        self.load -= demand.cost;
        self.sum_x -= i64::from(demand.cell.x);
        self.sum_z -= i64::from(demand.cell.z);
    }

    fn count_links(&mut self, other: usize, change: i32) {
        match self.neighbours.iter_mut().find(|(zone, _)| *zone == other) {
            Some((_, links)) => *links = links.strict_add_signed(change),
            None => self.neighbours.push((other, change as u32)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct CellState {
    owner: u32,
    /// Its index in its owner's `cells`.
    slot: u32,
    links: [u32; 4],
    is_fixed: bool,
    /// False, but for a moment while [`Partition::border_cells`] removes repeats.
    is_seen: bool,
    /// Why it last moved.
    reason: Reason,
}

/// A cell that was given away, with what it had before.
#[derive(Debug)]
struct Undo {
    cell: u32,
    owner: u32,
    reason: Reason,
}

/// The load that open zones have above a target, and could give away.
pub(super) struct Excess {
    pub(super) largest: f64,
    pub(super) total: f64,
}

#[derive(Debug)]
pub(super) struct Partition<'a> {
    demand: &'a [Demand],
    regions: Vec<Region>,
    cells: Vec<CellState>,
    original_owners: Vec<u32>,
    undo_log: Vec<Undo>,
}

impl<'a> Partition<'a> {
    /// It can be measured at once, but has no borders before [`Self::link_cells`].
    pub(super) fn new(map: &CellMap, demand: &'a [Demand], zones: &BTreeMap<ZoneId, Availability>) -> Self {
        // The first region is that of the cells which have had no zone.
        let mut ids: Vec<_> = zones.keys().chain(&map.zones).copied().chain([ZoneId::WORLD]).collect();
        ids.sort_unstable();
        ids.dedup();
        let region =
            |id: &ZoneId| Region { id: *id, availability: zones.get(id).copied(), ..Region::default() };
        let mut regions: Vec<_> = ids.iter().map(region).collect();
        let mut cells = Vec::with_capacity(demand.len());
        // Both are in cell order, so one walk spares most searches of the map.
        let mut listed = map.cells.iter().peekable();
        for (cell_demand, index) in demand.iter().zip(0..) {
            let cell = cell_demand.cell;
            while listed.next_if(|(earlier, _)| *earlier < cell).is_some() {}
            let pin = map.pins.get(&cell).copied();
            let listing = listed.next_if(|(same, _)| *same == cell).map(|(_, zone)| *zone);
            let zone = pin.or(listing).or_else(|| map.owner(cell));
            let owner = zone.and_then(|zone| ids.binary_search(&zone).ok()).unwrap_or(0);
            let region = &mut regions[owner];
            let is_fixed =
                !region.is_leaving() && (pin.is_some() || cell_demand.in_flight || !region.is_open());
            cells.push(CellState {
                owner: owner as u32,
                slot: region.cells.len() as u32,
                links: [NO_LINK; 4],
                is_fixed,
                is_seen: false,
                reason: Reason::Orphaned,
            });
            region.cells.push(index);
            region.add_to_totals(cell_demand);
        }
        let original_owners = cells.iter().map(|cell| cell.owner).collect();
        Self { demand, regions, cells, original_owners, undo_log: Vec::new() }
    }

    pub(super) fn link_cells(&mut self) {
        let demand = self.demand;
        let mut by_row: Vec<_> =
            demand.iter().zip(0..).map(|(at, index)| (at.cell.space, at.cell.z, index)).collect();
        by_row.sort_unstable();
        for &[(space, z, cell), (next_space, next_z, next)] in by_row.array_windows() {
            if space == next_space && z == next_z {
                self.link(cell, next, LINKS_ALONG_X);
            }
        }
        for ([a, b], cell) in demand.array_windows().zip(0..) {
            if a.cell.space == b.cell.space && a.cell.x == b.cell.x {
                self.link(cell, cell + 1, LINKS_ALONG_Z);
            }
        }
    }

    fn link(&mut self, cell: u32, next: u32, axis: usize) {
        self.cells[cell as usize].links[axis] = next;
        self.cells[next as usize].links[axis + 1] = cell;
        self.count_links(self.owner(cell), self.owner(next), 1);
        self.note_border(cell, next);
    }

    fn count_links(&mut self, a: usize, b: usize, change: i32) {
        if a != b {
            self.regions[a].count_links(b, change);
            self.regions[b].count_links(a, change);
        }
    }

    fn note_border(&mut self, a: u32, b: u32) {
        if self.owner(a) != self.owner(b) {
            for cell in [a, b] {
                let owner = self.owner(cell);
                self.regions[owner].border_candidates.push(cell);
            }
        }
    }

    // Cells.

    /// Each cell's demand, by index.
    pub(super) fn demand(&self) -> &'a [Demand] {
        self.demand
    }

    pub(super) fn owner(&self, cell: u32) -> usize {
        self.cells[cell as usize].owner as usize
    }

    pub(super) fn cost(&self, cell: u32) -> f64 {
        self.demand[cell as usize].cost
    }

    pub(super) fn links(&self, cell: u32) -> impl Iterator<Item = u32> + use<> {
        self.cells[cell as usize].links.into_iter().filter(|link| *link != NO_LINK)
    }

    /// How many of the cell's links lead to `zone`.
    pub(super) fn links_to(&self, cell: u32, zone: usize) -> usize {
        self.links(cell).filter(|link| self.owner(*link) == zone).count()
    }

    /// Its x and z.
    pub(super) fn position(&self, cell: u32) -> [f64; 2] {
        let Cell { x, z, .. } = self.demand[cell as usize].cell;
        [x.into(), z.into()]
    }

    /// In cells.
    pub(super) fn distance(&self, cell: u32, to: [f64; 2]) -> f64 {
        let [x, z] = self.position(cell);
        ((x - to[0]) * (x - to[0]) + (z - to[1]) * (z - to[1])).sqrt()
    }

    /// Whether the cell must stay with its zone.
    pub(super) fn is_fixed(&self, cell: u32) -> bool {
        self.cells[cell as usize].is_fixed
    }

    pub(super) fn set_fixed(&mut self, cell: u32, is_fixed: bool) {
        self.cells[cell as usize].is_fixed = is_fixed;
    }

    // Zones.

    pub(super) fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub(super) fn region(&self, zone: usize) -> &Region {
        &self.regions[zone]
    }

    /// The zones that can give and take.
    pub(super) fn open_zones(&self) -> impl Iterator<Item = usize> {
        (0..self.regions.len()).filter(|zone| self.regions[*zone].is_open())
    }

    /// The open zones that have no cell.
    pub(super) fn empty_zones(&self) -> Vec<usize> {
        self.open_zones().filter(|zone| self.regions[*zone].cells.is_empty()).collect()
    }

    /// Whether no open zone has a cell.
    pub(super) fn is_unassigned(&self) -> bool {
        self.open_zones().all(|zone| self.regions[zone].cells.is_empty())
    }

    pub(super) fn compare_loads(&self, a: usize, b: usize) -> Ordering {
        self.regions[a].load.total_cmp(&self.regions[b].load)
    }

    /// The first of `zones` that has the least load.
    pub(super) fn idlest(&self, zones: impl Iterator<Item = usize>) -> Option<usize> {
        zones.min_by(|a, b| self.compare_loads(*a, *b))
    }

    /// The cells that `zone` can give away.
    pub(super) fn movable_cells(&self, zone: usize) -> impl Iterator<Item = u32> {
        self.regions[zone].cells.iter().copied().filter(|cell| !self.is_fixed(*cell))
    }

    /// The cells of `zone` that are linked to another zone's, in no order.
    pub(super) fn border_cells(&mut self, zone: usize) -> &[u32] {
        let mut border = std::mem::take(&mut self.regions[zone].border_candidates);
        border.retain(|&cell| {
            let is_on_border =
                self.owner(cell) == zone && self.links(cell).any(|link| self.owner(link) != zone);
            is_on_border && !std::mem::replace(&mut self.cells[cell as usize].is_seen, true)
        });
        for &cell in &border {
            self.cells[cell as usize].is_seen = false;
        }
        self.regions[zone].border_candidates = border;
        &self.regions[zone].border_candidates
    }

    // Changes.

    pub(super) fn give(&mut self, cell: u32, to: usize, reason: Reason) {
        let state = &self.cells[cell as usize];
        self.undo_log.push(Undo { cell, owner: state.owner, reason: state.reason });
        self.set_owner(cell, to, reason);
    }

    /// A point that [`Self::undo_to`] can return to.
    pub(super) fn savepoint(&self) -> usize {
        self.undo_log.len()
    }

    pub(super) fn undo_to(&mut self, savepoint: usize) {
        for Undo { cell, owner, reason } in self.undo_log.split_off(savepoint).into_iter().rev() {
            self.set_owner(cell, owner as usize, reason);
        }
    }

    fn set_owner(&mut self, cell: u32, to: usize, reason: Reason) {
        let from = self.owner(cell);
        for link in self.links(cell) {
            self.count_links(from, self.owner(link), -1);
            self.count_links(to, self.owner(link), 1);
        }
        let demand = &self.demand[cell as usize];
        self.regions[from].take_from_totals(demand);
        self.regions[to].add_to_totals(demand);

        let slot = self.cells[cell as usize].slot;
        self.regions[from].cells.swap_remove(slot as usize);
        if let Some(swapped) = self.regions[from].cells.get(slot as usize) {
            self.cells[*swapped as usize].slot = slot;
        }
        let state = &mut self.cells[cell as usize];
        state.owner = to as u32;
        state.slot = self.regions[to].cells.len() as u32;
        state.reason = reason;
        self.regions[to].cells.push(cell);
        for link in self.links(cell) {
            self.note_border(cell, link);
        }
    }

    // Measures.

    /// The least load that a zone can be brought to, since a cell cannot be split and a fixed one cannot move.
    pub(super) fn min_load(&self, zone: usize) -> f64 {
        let mut fixed = 0.0;
        let mut largest: f64 = 0.0;
        for &cell in &self.regions[zone].cells {
            fixed += if self.is_fixed(cell) { self.cost(cell) } else { 0.0 };
            largest = largest.max(self.cost(cell));
        }
        largest.max(fixed)
    }

    /// What each open zone would have if they shared the load evenly, leaving aside those that cannot get so low.
    pub(super) fn target_load(&self) -> f64 {
        let sharing = self.regions.iter().filter(|region| !region.is_silent());
        let mut shared: f64 = sharing.map(|region| region.load).sum();
        let mut min_loads: Vec<_> = self.open_zones().map(|zone| self.min_load(zone)).collect();
        min_loads.sort_unstable_by(f64::total_cmp);
        while let [_, .., highest] = min_loads[..]
            && highest > shared / min_loads.len() as f64
        {
            shared -= highest;
            min_loads.pop();
        }
        shared / min_loads.len() as f64
    }

    pub(super) fn excess(&self, target: f64) -> Excess {
        let mut excess = Excess { largest: 0.0, total: 0.0 };
        for zone in self.open_zones() {
            let own = (self.regions[zone].load - self.min_load(zone).max(target)).max(0.0);
            excess.largest = own.max(excess.largest);
            excess.total += own;
        }
        excess
    }

    /// The busiest zone's load over the mean of those that stay.
    pub(super) fn imbalance(&self) -> f64 {
        let loads = || self.regions.iter().map(|region| region.load);
        let staying = self.regions.iter().filter(|region| !region.is_leaving()).count();
        let total: f64 = loads().sum();
        if total > 0.0 { loads().fold(0.0, f64::max) * staying as f64 / total } else { 1.0 }
    }

    // Results.

    /// The net moves: a cell that changed hands twice is one, with the last reason.
    pub(super) fn moves(&self) -> Vec<Move> {
        let mut moves = BTreeMap::new();
        for ((state, &original), demand) in self.cells.iter().zip(&self.original_owners).zip(self.demand) {
            if state.owner == original {
                continue;
            }
            let source = &self.regions[original as usize];
            let from = source.id;
            let to = self.regions[state.owner as usize].id;
            let reason = match source.availability {
                None => Reason::Orphaned,
                Some(Availability::Draining) => Reason::Drained,
                Some(_) => state.reason,
            };
            let empty = || Move { from, to, reason, cells: Vec::new(), entities: 0, cost: 0.0 };
            let moved = moves.entry((from, to, reason)).or_insert_with(empty);
            moved.cells.push(demand.cell);
            moved.entities += u64::from(demand.entities);
            moved.cost += demand.cost;
        }
        moves.into_values().collect()
    }

    /// The map that lists every occupied cell as it now is. A pin ends with its zone.
    pub(super) fn next_map(&self, map: &CellMap, zones: Vec<ZoneId>) -> CellMap {
        let mut pins = map.pins.clone();
        pins.retain(|_, zone| zones.binary_search(zone).is_ok());
        let owners = self.cells.iter().map(|state| self.regions[state.owner as usize].id);
        let occupied = self.demand.iter().map(|demand| demand.cell).zip(owners);
        let mut cells: Vec<_> = occupied.filter(|(cell, _)| !pins.contains_key(cell)).collect();
        // Nothing is known of what a silent zone has in its cells, so it keeps them all.
        let silent: Vec<_> = self.regions.iter().filter(|region| region.is_silent()).collect();
        if !silent.is_empty() {
            cells.extend(map.cells.iter().filter(|(_, zone)| silent.iter().any(|region| region.id == *zone)));
            cells.sort_by_key(|(cell, _)| *cell);
            cells.dedup_by_key(|(cell, _)| *cell);
        }
        CellMap { version: map.version + 1, zones, cells, pins, paused: map.paused }
    }
}
