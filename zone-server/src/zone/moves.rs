//! Cell moves, which are nothing but handoffs.
//!
//! Cells are started a few at a time, each next to the last. So neither end has work, or mirrors, in
//! proportion to the whole move.

use super::feeds::Feeds;
use super::peers::Peers;
use std::collections::BTreeMap;
use worldmesh_game::Entities;
use worldmesh_model::{Cell, CellMap, EntityId, Tick, ZoneId};

#[derive(Debug, Default)]
pub(super) struct Moves {
    /// The cells that have yet to be started, by their next zone. Each list is in order, and is taken from its end.
    waiting: BTreeMap<ZoneId, Vec<Cell>>,
    /// Those whose entities are among the strays, and have not all left.
    emptying: Vec<Cell>,
    /// The zone whose cell was taken last.
    last: ZoneId,
}

impl Moves {
    /// Of the cells that `zone` has entities in and a new map gives to others.
    pub(super) fn plan(zone: ZoneId, map: &CellMap, entities: &Entities) -> Self {
        let mut moves = Self::default();
        for (cell, _) in entities.publisher().occupied() {
            if let Some(to) = map.owner(cell).filter(|to| *to != zone) {
                moves.waiting.entry(to).or_default().push(cell);
            }
        }
        for cells in moves.waiting.values_mut() {
            cells.sort_unstable();
        }
        moves
    }

    /// Starts on cells with about this many more entities, for each zone in turn that can take them. `add_stray` says
    /// whether an entity was not a stray already.
    pub(super) fn advance(
        &mut self,
        mut wanted: usize,
        entities: &Entities,
        peers: &Peers,
        tick: Tick,
        mut add_stray: impl FnMut(EntityId) -> bool,
    ) {
        while wanted > 0
            && let Some(to) = self.next_receiver(peers, tick)
            && let Some(cell) = self.waiting.get_mut(&to).and_then(Vec::pop)
        {
            wanted =
                wanted.saturating_sub(entities.publisher().members(cell).filter(|id| add_stray(*id)).count());
            self.emptying.push(cell);
            self.last = to;
        }
    }

    fn next_receiver(&self, peers: &Peers, tick: Tick) -> Option<ZoneId> {
        let mut in_turn = self.waiting.range(ZoneId(self.last.0 + 1)..).chain(&self.waiting);
        in_turn.find(|(to, cells)| !cells.is_empty() && peers.takes_entities(**to, tick)).map(|(to, _)| *to)
    }

    /// Stops mirroring the cells that all entities have left. To mirror all that it has given away, even for seconds,
    /// would cost a zone nearly as much as to have kept it.
    pub(super) fn release_empty(&mut self, entities: &Entities, feeds: &mut Feeds) {
        for cell in self.emptying.extract_if(.., |cell| entities.publisher().members(*cell).next().is_none())
        {
            feeds.release(cell);
        }
    }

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
