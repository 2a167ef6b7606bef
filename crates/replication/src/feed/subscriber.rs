//! The receiving end of feeds: holds batches until their tick is due, and asks for what is wanted.

mod guesses;
mod merge;

use super::{Batch, Key, MAX_LAG, Request};
use crate::{Replica, Table};
use merge::Merge;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Catalog, Cell, EntityId, Role, Tick, ZoneId};

/// With nothing else to say, a subscriber acknowledges after this many batches.
const ACKNOWLEDGE_EVERY: usize = 8;

#[derive(Debug)]
struct Source {
    /// At most [`MAX_LAG`] batches, since only applied ones are acknowledged.
    queue: VecDeque<Batch>,
    received: Option<Tick>,
    /// Whether it met the last deadline, and so is waited for.
    punctual: bool,
    /// What it has yet to be told.
    request: Request,
    /// Batches applied since it was last told.
    untold: usize,
}

/// Merges the feeds of many zones into one [`Table`].
#[derive(Debug)]
pub struct Subscriber {
    merge: Merge,
    sources: BTreeMap<ZoneId, Source>,
    cells: BTreeSet<Cell>,
    followed: BTreeSet<Key>,
}

impl Subscriber {
    /// A subscriber that gets cells in `role`, Client or Server.
    pub fn new(catalog: Arc<Catalog>, role: Role) -> Self {
        let (sources, cells, followed) = Default::default();
        Self { merge: Merge::new(catalog, role), sources, cells, followed }
    }

    /// The world as of the last [`Self::advance`].
    #[inline]
    pub fn table(&self) -> &Table {
        &self.merge.table
    }

    /// The latest tick at which `replica` is known to have been its entity's state.
    pub fn as_of(&self, replica: &Replica) -> Tick {
        let row = self.table().find(replica.id, replica.role == Role::Autonomous);
        row.map_or(replica.tick, |row| self.row_as_of(row))
    }

    #[inline]
    pub(crate) fn row_as_of(&self, row: u32) -> Tick {
        let voucher =
            self.table().warm[row as usize].voucher.and_then(|zone| self.sources.get(&ZoneId(zone.get())));
        voucher.map(|source| source.request.applied).unwrap_or_else(|| {
            let replica = &self.table().rows[row];
            replica.frozen.unwrap_or(replica.tick)
        })
    }

    /// Opens a feed from `zone` on a new link: of the cells that are wanted, or of all with `everywhere`.
    pub fn connect(&mut self, zone: ZoneId, everywhere: bool) {
        self.disconnect(zone);
        let request = Request {
            applied: Tick(0),
            everywhere,
            cells: self.cells.iter().filter(|_| !everywhere).map(|cell| (*cell, true)).collect(),
            followed: self.followed.iter().map(|key| (*key, true)).collect(),
        };
        let source = Source {
            queue: VecDeque::new(),
            received: None,
            punctual: false,
            request,
            untold: ACKNOWLEDGE_EVERY,
        };
        self.sources.insert(zone, source);
    }

    /// The link to `zone` is gone. What it supplied holds still, until it is stated again or expires.
    pub fn disconnect(&mut self, zone: ZoneId) {
        if let Some(source) = self.sources.remove(&zone) {
            self.merge.freeze_all(zone, source.request.applied);
        }
    }

    /// How many cells it asks for by name.
    pub fn cells(&self) -> usize {
        self.cells.len()
    }

    /// The most batches from any one zone that have yet to be applied.
    pub fn backlog(&self) -> usize {
        self.sources.values().map(|source| source.queue.len()).max().unwrap_or(0)
    }

    /// Starts or stops asking for a cell.
    pub fn want_cell(&mut self, cell: Cell, wanted: bool) {
        if if wanted { self.cells.insert(cell) } else { self.cells.remove(&cell) } {
            let sources = self.sources.values_mut().filter(|source| !source.request.everywhere);
            sources.for_each(|source| source.request.cells.push((cell, wanted)));
        }
    }

    /// Starts or stops asking for an avatar's Autonomous view. While it is wanted, it holds still for as long
    /// as no zone states it.
    pub fn want_avatar(&mut self, id: EntityId, wanted: bool) {
        self.follow((id, true), wanted);
    }

    pub(crate) fn follow(&mut self, key: Key, wanted: bool) {
        if if wanted { self.followed.insert(key) } else { self.followed.remove(&key) } {
            self.sources.values_mut().for_each(|source| source.request.followed.push((key, wanted)));
        }
    }

    /// Gives each zone whatever it should now be told.
    pub fn poll_requests(&mut self, mut send: impl FnMut(ZoneId, Request)) {
        for (zone, source) in &mut self.sources {
            let Request { applied, everywhere, cells, followed } = &source.request;
            // A zone that has cut this subscriber off sends nothing more, and waits to hear of its last batch.
            let drained = source.untold > 0 && source.received < Some(self.merge.now);
            if source.untold >= ACKNOWLEDGE_EVERY || drained || !cells.is_empty() || !followed.is_empty() {
                let next = Request { applied: *applied, everywhere: *everywhere, ..Request::default() };
                source.untold = 0;
                send(*zone, std::mem::replace(&mut source.request, next));
            }
        }
    }

    /// Queues a batch. `on_time` says whether it came before the deadline of the tick that needs it.
    pub fn receive(&mut self, zone: ZoneId, batch: Batch, on_time: bool) -> Result<(), Malformed> {
        let source = self.sources.get_mut(&zone).ok_or(Malformed("a batch came on no feed"))?;
        if source.received >= Some(batch.tick) || source.queue.len() >= MAX_LAG {
            return Err(Malformed("a batch is out of order, or too far ahead"));
        }
        (source.received, source.punctual) = (Some(batch.tick), on_time);
        source.queue.push_back(batch);
        Ok(())
    }

    /// Whether every zone that met the last deadline has delivered `tick`.
    pub fn is_ready(&self, tick: Tick) -> bool {
        self.sources.values().all(|source| !source.punctual || source.received >= Some(tick))
    }

    /// Applies the batches up to `tick`. Returns the zones that sent nonsense, which are disconnected.
    pub fn advance(&mut self, tick: Tick) -> Vec<(ZoneId, Malformed)> {
        self.merge.now = tick;
        let mut broken = Vec::new();
        for (zone, source) in &mut self.sources {
            source.punctual &= source.received >= Some(tick);
            while let Some(batch) = source.queue.pop_front_if(|batch| batch.tick <= tick) {
                if let Err(error) = self.merge.apply(*zone, source.request.applied, &batch) {
                    broken.push((*zone, error));
                    break;
                }
                source.request.applied = batch.tick;
                source.untold += 1;
            }
        }
        broken.iter().for_each(|(zone, _)| self.disconnect(*zone));
        self.merge.expire(&self.followed);
        broken
    }
}
