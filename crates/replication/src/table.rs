//! The replica table: a subscriber's packed copy of the entities it is fed, in a spatial hash.
//!
//! An entity that a client controls can have two rows: the one that everyone sees, and its Autonomous one. The second is found by
//! id alone and is never in the spatial hash, so no search can hand it to the wrong client.

mod bucket;
mod hot;
mod past;
mod private;

pub(crate) use bucket::Sphere;
pub(crate) use hot::{Hot, Stamp};
pub(crate) use private::Private;

use crate::{Slab, prefetch};
use bucket::Bucket;
use hot::Warm;
use past::Past;
use rustc_hash::FxHashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use worldmesh_model::{
    Catalog, Cell, EntityId, Generation, Grid, KindId, Point, Role, SpaceId, Tick, ZoneId,
};
use worldmesh_model::{distance_squared, point_of};

/// Packed state. That of most entities is held in place, which saves a cache miss for each update.
pub type Lanes = smallvec::SmallVec<[u32; 18]>;

/// One row of a [`Table`].
#[derive(Debug)]
pub struct Replica {
    /// The entity.
    pub id: EntityId,
    /// Its kind.
    pub kind: KindId,
    /// The view that `lanes` are in.
    pub role: Role,
    /// The generation of the sample.
    pub generation: Generation,
    /// The zone that sent it.
    pub source: ZoneId,
    /// Where it is.
    pub cell: Cell,
    /// Its packed state, with zeros in the private lanes.
    pub lanes: Lanes,
    /// What those lanes say, if it has any.
    pub(crate) private: Option<Box<Private>>,
    /// The tick at which it came into the table, and the number of its latest former state.
    past: (Tick, u64),
    /// When its source last sent anything about it.
    pub tick: Tick,
    /// Set once its source no longer vouches for it: the last tick at which it did.
    pub(crate) frozen: Option<Tick>,
    /// Its bucket and its index there.
    place: Option<(u32, u32)>,
}

impl Replica {
    /// Whether its source still vouches for it.
    pub fn is_current(&self) -> bool {
        self.frozen.is_none()
    }
}

/// Whether two runs of lanes, of one length, differ. `!=` would call the C library, which is slow for so few.
#[inline]
pub(crate) fn differ(a: &[u32], b: &[u32]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | a ^ b) != 0
}

/// An entity's whole state, as a feed states it.
pub(crate) struct Sample<'a> {
    pub(crate) id: EntityId,
    pub(crate) kind: KindId,
    pub(crate) role: Role,
    pub(crate) generation: Generation,
    pub(crate) space: SpaceId,
    pub(crate) lanes: &'a [u32],
}

/// Replicas by id and by place.
#[derive(Debug)]
pub struct Table {
    catalog: Arc<Catalog>,
    grid: Grid,
    /// The public rows of always-relevant kinds.
    pub(crate) always_relevant: Vec<u32>,
    /// By avatar, the entities whose public rows name it as their controller.
    pub(crate) controlled: FxHashMap<EntityId, Vec<EntityId>>,
    past: Past,
    pub(crate) rows: Slab<Replica>,
    pub(crate) hot: Vec<Hot>,
    pub(crate) warm: Vec<Warm>,
    /// Public rows, then Autonomous ones.
    by_id: [FxHashMap<EntityId, u32>; 2],
    cells: FxHashMap<Cell, u32>,
    buckets: Slab<Bucket>,
}

impl Table {
    /// Only a zone's table keeps the past.
    pub(crate) fn new(catalog: Arc<Catalog>, role: Role) -> Self {
        let (always_relevant, controlled, rows, hot, warm, by_id, cells, buckets) = Default::default();
        let (grid, settings) = (*catalog.grid(), catalog.settings());
        let past = Past::new(if role == Role::Server { settings.ticks(settings.rewind_s) } else { 0 });
        Self { catalog, grid, always_relevant, controlled, past, rows, hot, warm, by_id, cells, buckets }
    }

    /// How many entities it holds.
    pub fn entities(&self) -> usize {
        self.by_id[0].len()
    }

    /// Every row, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Replica> {
        self.rows.iter().map(|(_, row)| row)
    }

    /// The row that everyone sees of `id`.
    pub fn get(&self, id: EntityId) -> Option<&Replica> {
        self.find(id, false).map(|row| &self.rows[row])
    }

    /// The row that only its controller sees of `id`.
    pub fn get_autonomous(&self, id: EntityId) -> Option<&Replica> {
        self.find(id, true).map(|row| &self.rows[row])
    }

    /// Calls `visit` with every entity at most `radius` steps from `centre`, and its squared distance, in
    /// no particular order.
    pub fn near<'a>(
        &'a self,
        space: SpaceId,
        centre: Point,
        radius: i32,
        mut visit: impl FnMut(&'a Replica, u64),
    ) {
        let limit = (radius as u64).pow(2);
        self.buckets_near(space, centre, Some(radius), |bucket| {
            bucket.each(Sphere::new(centre, limit), |row, point| {
                let distance = distance_squared(point, centre);
                if distance <= limit {
                    visit(&self.rows[row], distance);
                }
            })
        });
    }

    /// Calls `visit` with the bucket of each cell that `radius` may reach, or of the whole space.
    #[inline]
    pub(crate) fn buckets_near(
        &self,
        space: SpaceId,
        centre: Point,
        radius: Option<i32>,
        mut visit: impl FnMut(&Bucket),
    ) {
        let (low, high) = self.grid.span(space, centre, radius.unwrap_or(i32::MAX));
        let (xs, zs) = (low.x..=high.x, low.z..=high.z);
        let area = (u64::from(high.x.abs_diff(low.x)) + 1) * (u64::from(high.z.abs_diff(low.z)) + 1);
        if area > self.cells.len() as u64 {
            let reached = |cell: &Cell| cell.space == space && xs.contains(&cell.x) && zs.contains(&cell.z);
            self.cells
                .iter()
                .filter(|(cell, _)| reached(cell))
                .for_each(|(_, bucket)| visit(&self.buckets[*bucket]));
            return;
        }
        // The corners of the square are often out of reach.
        let size = i64::from(self.grid.cell_steps());
        let gap = |cell: i32, at: i32| {
            let low = i64::from(cell) * size;
            (i64::from(at).clamp(low, low + size - 1) - i64::from(at)).unsigned_abs().pow(2)
        };
        let limit = radius.map_or(u64::MAX, |radius| (radius as u64).pow(2));
        for x in xs {
            for z in zs.clone().filter(|z| gap(x, centre[0]).saturating_add(gap(*z, centre[2])) <= limit) {
                if let Some(bucket) = self.cells.get(&Cell { space, x, z }) {
                    visit(&self.buckets[*bucket]);
                }
            }
        }
    }

    pub(crate) fn is_always_relevant(&self, row: u32) -> bool {
        self.catalog[self.rows[row].kind].def().always_relevant
    }

    pub(crate) fn rows_in(&self, cell: Cell) -> Vec<u32> {
        self.cells.get(&cell).map_or(Vec::new(), |bucket| self.buckets[*bucket].rows().collect())
    }

    #[inline]
    pub(crate) fn find(&self, id: EntityId, autonomous: bool) -> Option<u32> {
        self.by_id[usize::from(autonomous)].get(&id).copied()
    }

    /// Stores `sample`. A row that it replaces keeps its life, which is what hides a handoff from clients.
    pub(crate) fn put(&mut self, sample: &Sample<'_>, source: ZoneId, tick: Tick) {
        let &Sample { id, kind, role, generation, space, lanes } = sample;
        let (autonomous, mut public) = (role == Role::Autonomous, Lanes::from_slice(lanes));
        let private = self.catalog[kind].view(role).private();
        public[private.clone()].fill(0);
        if let Some(index) = self.find(id, autonomous) {
            let row = &mut self.rows[index];
            if row.kind == kind && row.cell.space == space {
                (row.generation, row.source, row.tick, row.frozen) = (generation, source, tick, None);
                self.warm[index as usize].voucher = NonZeroU32::new(source.0);
                if row.lanes != public {
                    let details = row.lanes[3..] != public[3..];
                    self.past.keep(row, tick);
                    row.lanes = public;
                    self.changed(index, point_of(lanes), details);
                }
                return self.set_private(index, &lanes[private]);
            }
            self.remove(index);
        }
        let point = point_of(lanes);
        let cell = self.grid.cell(space, point);
        let row = Replica {
            id,
            kind,
            role,
            generation,
            source,
            cell,
            lanes: public,
            private: None,
            past: (tick, 0),
            tick,
            frozen: None,
            place: None,
        };
        let index = self.rows.insert(row);
        self.by_id[usize::from(autonomous)].insert(id, index);
        self.hot.resize(self.rows.end() as usize, Hot::default());
        self.warm.resize(self.hot.len(), Warm::default());
        let (hot, warm) = (&mut self.hot[index as usize], &mut self.warm[index as usize]);
        let def = self.catalog[kind].def();
        let special = autonomous || def.always_relevant || def.placeless;
        *hot = Hot { point, stamp: hot.stamp.next_life().with_special(special) };
        *warm = Warm {
            details: warm.details.wrapping_add(1).max(1),
            voucher: NonZeroU32::new(source.0),
            importance: if autonomous { 0.0 } else { def.importance as f32 },
        };
        self.always_relevant.extend((def.always_relevant && !autonomous).then_some(index));
        self.set_private(index, &lanes[private]);
        self.place(index);
    }

    /// Starts to bring a row into the cache. It need not exist.
    #[inline]
    pub(crate) fn prefetch_row(&self, index: u32) {
        self.rows.prefetch(index);
        prefetch(self.hot.as_ptr().wrapping_add(index as usize));
    }

    /// The same for what else a change to it will write, which only the row can tell.
    #[inline]
    pub(crate) fn prefetch_change(&self, index: u32) {
        let row = &self.rows[index];
        prefetch(row.lanes.as_ptr());
        if let Some((bucket, at)) = row.place {
            self.buckets[bucket].prefetch(at);
        }
    }

    /// Gives a row a new point, and each of the later lanes in `changes`, which are pairs of an index and a value.
    #[inline]
    pub(crate) fn change(&mut self, index: u32, point: [u32; 3], changes: &[[u32; 2]], tick: Tick) {
        let row = &mut self.rows[index];
        self.past.keep(row, tick);
        let held = row.lanes.first_chunk_mut().expect("every view has a position");
        let (moved, mut details, mut private) =
            (differ(&std::mem::replace(held, point), &point), false, None);
        row.tick = tick;
        for &[lane, value] in changes {
            match row.private.as_ref().and_then(|known| Some((known, known.offset_of(lane as usize)?))) {
                Some((known, at)) => private.get_or_insert_with(|| known.lanes.clone())[at] = value,
                None => details |= std::mem::replace(&mut row.lanes[lane as usize], value) != value,
            }
        }
        // That a private lane changed is itself private.
        if moved || details {
            self.changed(index, point_of(&point), details);
        }
        private.into_iter().for_each(|lanes| self.set_private(index, &lanes));
    }

    /// Brings everything else in line with a row's new lanes. `details` says whether more than its position
    /// may have changed.
    #[inline(always)]
    fn changed(&mut self, index: u32, point: Point, details: bool) {
        let (row, hot) = (&mut self.rows[index], &mut self.hot[index as usize]);
        *hot = Hot { point, stamp: hot.stamp.next_version() };
        if details {
            let count = &mut self.warm[index as usize].details;
            *count = count.wrapping_add(1).max(1);
        }
        if !self.grid.holds(row.cell, point) {
            let cell = self.grid.cell(row.cell.space, point);
            self.displace(index);
            self.rows[index].cell = cell;
            self.place(index);
        } else if let Some((bucket, at)) = row.place {
            self.buckets[bucket].set(at, index, point);
        }
    }

    pub(crate) fn remove(&mut self, index: u32) {
        self.displace(index);
        self.set_private(index, &[]);
        let row = self.rows.remove(index);
        if self.catalog[row.kind].def().always_relevant {
            self.always_relevant.retain(|row| *row != index);
        }
        self.by_id[usize::from(row.role == Role::Autonomous)].remove(&row.id);
        self.hot[index as usize].stamp = self.hot[index as usize].stamp.next_life();
    }

    fn place(&mut self, index: u32) {
        let row = &mut self.rows[index];
        if row.role != Role::Autonomous {
            let bucket =
                *self.cells.entry(row.cell).or_insert_with(|| self.buckets.insert(Bucket::default()));
            row.place = Some((bucket, self.buckets[bucket].push(index, point_of(&row.lanes))));
        }
    }

    fn displace(&mut self, index: u32) {
        let Some((bucket, at)) = self.rows[index].place.take() else { return };
        if let Some(moved) = self.buckets[bucket].swap_remove(at) {
            self.rows[moved].place = Some((bucket, at));
        } else if self.buckets[bucket].is_empty() {
            self.buckets.remove(bucket);
            self.cells.remove(&self.rows[index].cell);
        }
    }
}
