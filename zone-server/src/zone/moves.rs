//! Cell moves, which are nothing but handoffs.
//!
//! Cells are taken in hand a few at a time, each next to the last. So neither end has work, or mirrors, in
//! proportion to the whole move.

use super::running::Running;
use std::collections::BTreeMap;
use worldmesh_model::{Cell, Tick, ZoneId};

#[derive(Debug, Default)]
pub(super) struct Moves {
    /// The cells that have yet to be taken in hand, by their next zone. Each list is in order, and is taken from its end.
    waiting: BTreeMap<ZoneId, Vec<Cell>>,
    /// Those whose entities are among the strays, and have not all left.
    emptying: Vec<Cell>,
    /// The zone whose cell was taken last.
    last: ZoneId,
}

impl Moves {
    /// An entity has come into `cell`, which is for `to`. If a move to that zone has yet to get so far, the cell
    /// becomes a part of it, and this returns true.
    pub(super) fn defer(&mut self, cell: Cell, to: ZoneId) -> bool {
        let Some(cells) = self.waiting.get_mut(&to).filter(|cells| cells.last() >= Some(&cell)) else {
            return false;
        };
        if let Err(at) = cells.binary_search(&cell) {
            cells.insert(at, cell);
        }
        true
    }
}

impl Running {
    /// Looks over its cells under a new map.
    pub(super) fn review_cells(&mut self) {
        self.moves = Moves::default();
        for (cell, _) in self.world.publisher.occupied() {
            if let Some(to) = self.map.owner(cell).filter(|to| *to != self.id) {
                self.moves.waiting.entry(to).or_default().push(cell);
            }
        }
        self.moves.waiting.values_mut().for_each(|cells| cells.sort_unstable());
    }

    /// Makes strays of about this many more entities, for each zone in turn that can take them.
    pub(super) fn advance_moves(&mut self, tick: Tick, mut wanted: usize) {
        let (Moves { waiting, emptying, last }, publisher) = (&mut self.moves, &self.world.publisher);
        while wanted > 0
            && let Some(to) =
                (waiting.range(ZoneId(last.0 + 1)..).chain(&*waiting)).find_map(|(to, cells)| {
                    (!cells.is_empty() && self.peers.takes_entities(*to, tick)).then_some(*to)
                })
            && let Some(cell) = waiting.get_mut(&to).and_then(Vec::pop)
        {
            wanted = wanted
                .saturating_sub(publisher.members(cell).filter(|id| self.handoffs.add_stray(*id)).count());
            emptying.push(cell);
            *last = to;
        }
        // To mirror all that it has given away, even for seconds, would cost nearly as much as to have kept it.
        for cell in emptying.extract_if(.., |cell| publisher.members(*cell).next().is_none()) {
            self.coverage.release(cell, &mut self.view);
        }
    }
}
