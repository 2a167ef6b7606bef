//! Decides which cells to subscribe to: those within reach of where something has lately been.

use super::subscriber::Subscriber;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use worldmesh_model::{Cell, Settings, SpaceId, Tick};

/// Covers the distance that something travels while a new subscription takes effect.
const HEAD_START_M: f64 = 8.0;
/// How long a cell stays a centre after it was last touched, so that wobbling over a border is free.
const KEEP_S: f64 = 3.0;

/// The cells around a changing set of centres.
#[derive(Debug)]
pub struct Coverage {
    rings: i32,
    keep_ticks: u64,
    /// When each was last touched.
    centres: BTreeMap<Cell, Tick>,
    /// How many centres reach each cell.
    reached: FxHashMap<Cell, u32>,
    changes: u64,
}

impl Coverage {
    /// Covers everything within `reach_m` of any point in a centre.
    pub fn new(settings: &Settings, reach_m: f64) -> Self {
        let rings = settings.grid().rings(reach_m + HEAD_START_M);
        Self {
            rings,
            keep_ticks: settings.ticks(KEEP_S),
            centres: BTreeMap::new(),
            reached: FxHashMap::default(),
            changes: 0,
        }
    }

    /// The cells that `centre` needs. A bucket of placeless entities needs none.
    pub fn around(&self, centre: Cell) -> impl Iterator<Item = Cell> + use<> {
        centre.around(self.rings).filter(|cell| cell.space != SpaceId::PLACELESS)
    }

    /// The cells that are covered, in no particular order.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        self.reached.keys().copied()
    }

    /// Rises whenever those may have changed.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Something is in `centre`. To stay covered, it must be touched at least once a second.
    pub fn touch(&mut self, centre: Cell, tick: Tick, subscriber: &mut Subscriber) {
        if self.centres.insert(centre, tick).is_none() {
            self.changes += 1;
            for cell in self.around(centre) {
                *self.reached.entry(cell).or_default() += 1;
                subscriber.want_cell(cell, true);
            }
        }
    }

    /// Lets go of the centres that were not touched lately.
    pub fn sweep(&mut self, tick: Tick, subscriber: &mut Subscriber) {
        let stale = self.centres.iter().filter(|(_, touched)| tick.since(**touched) > self.keep_ticks);
        for centre in stale.map(|(centre, _)| *centre).collect::<Vec<_>>() {
            self.release(centre, subscriber);
        }
    }

    /// Lets go of a centre at once, since nothing is coming back to it.
    pub fn release(&mut self, centre: Cell, subscriber: &mut Subscriber) {
        if self.centres.remove(&centre).is_none() {
            return;
        }
        self.changes += 1;
        for cell in self.around(centre) {
            let count = self.reached.get_mut(&cell).expect("the centre counted it");
            *count -= 1;
            if *count == 0 {
                self.reached.remove(&cell);
                subscriber.want_cell(cell, false);
            }
        }
    }
}
