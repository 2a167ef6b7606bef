//! Who sees what. Both peers leave that to the game, so this is the grid that a game would bring.
//!
//! It reports only enters and leaves, which keeps the peers' visibility maps out of the steady state.

use crate::values::Position;
use crate::workload::RADIUS_CM;
use std::mem;

const CELL_CM: u32 = RADIUS_CM / 2;

pub struct Interest {
    cells_per_side: usize,
    /// The walkers in each cell, row by row.
    cells: Vec<Vec<(u32, Position)>>,
    /// The walkers that each client sees.
    visible: Vec<Vec<u32>>,
    /// The walker of each enter in this tick.
    entered: Vec<u32>,
    /// Scratch for `look`: the client's last view, and a flag for each walker in it that has not turned up yet.
    previous: Vec<u32>,
    missing: Vec<bool>,
}

fn cell_of(centimetres: u32) -> usize {
    (centimetres / CELL_CM) as usize
}

impl Interest {
    pub fn new(side_m: f64, walkers: usize, clients: usize) -> Self {
        let cells_per_side = cell_of((side_m * 100.0).ceil() as u32) + 1;
        Self {
            cells_per_side,
            cells: vec![Vec::new(); cells_per_side.pow(2)],
            visible: vec![Vec::new(); clients],
            entered: Vec::new(),
            previous: Vec::new(),
            missing: vec![false; walkers],
        }
    }

    /// Starts a tick, with every walker where it now is.
    pub fn begin(&mut self, walkers: impl Iterator<Item = (u32, Position)>) {
        self.entered.clear();
        for cell in &mut self.cells {
            cell.clear();
        }
        for (walker, position) in walkers {
            let cell = cell_of(position.z) * self.cells_per_side + cell_of(position.x);
            self.cells[cell].push((walker, position));
        }
    }

    /// Moves a client's view to `centre`, and calls `set_visible` for each walker that enters or leaves it.
    pub fn look(&mut self, client: usize, centre: Position, mut set_visible: impl FnMut(u32, bool)) {
        let Self { cells_per_side, cells, visible, entered, previous, missing } = self;
        let visible = &mut visible[client];
        mem::swap(visible, previous);
        visible.clear();
        for &walker in previous.iter() {
            missing[walker as usize] = true;
        }

        let span = |middle: u32| {
            cell_of(middle.saturating_sub(RADIUS_CM))..(cell_of(middle + RADIUS_CM) + 1).min(*cells_per_side)
        };
        for row in span(centre.z) {
            for cell in &cells[row * *cells_per_side..][span(centre.x)] {
                for &(walker, _) in cell.iter().filter(|(_, position)| position.is_within(RADIUS_CM, centre))
                {
                    visible.push(walker);
                    if !mem::take(&mut missing[walker as usize]) {
                        entered.push(walker);
                        set_visible(walker, true);
                    }
                }
            }
        }
        for &walker in previous.iter() {
            if mem::take(&mut missing[walker as usize]) {
                set_visible(walker, false);
            }
        }
    }

    /// Counts the pairs of a client and a walker in its view that changed or entered in this tick.
    pub fn updates(&self, changed: &[bool]) -> usize {
        let seen_changing = self.visible.iter().flatten().filter(|&&walker| changed[walker as usize]);
        let only_entered = self.entered.iter().filter(|&&walker| !changed[walker as usize]);
        seen_changing.count() + only_entered.count()
    }
}
