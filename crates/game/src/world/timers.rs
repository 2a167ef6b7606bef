//! The timers that are running, in the order in which they are due. The components are the truth, and this only saves
//! looking at them all in every tick.

use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Tick};

/// One timer. They sort in the order in which they ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunningTimer {
    pub(super) due: Tick,
    pub(super) id: EntityId,
    pub(super) part: usize,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// By entity and part.
    running: BTreeMap<(EntityId, usize), Tick>,
    queue: BTreeSet<RunningTimer>,
    /// The one whose handlers are being called.
    ringing: Option<RunningTimer>,
}

impl Timers {
    pub(super) fn set(&mut self, id: EntityId, part: usize, due: Option<Tick>) {
        if let Some(before) = self.running.remove(&(id, part)) {
            self.queue.remove(&RunningTimer { due: before, id, part });
        }
        if let Some(due) = due {
            self.running.insert((id, part), due);
            self.queue.insert(RunningTimer { due, id, part });
        }
    }

    pub(super) fn due_by(&self, tick: Tick) -> Vec<RunningTimer> {
        self.queue.iter().take_while(|timer| timer.due <= tick).copied().collect()
    }

    /// Notes that a timer's handlers are about to be called. Returns false if an earlier handler has stopped it, set it
    /// again, or removed its entity.
    pub(super) fn begin_ringing(&mut self, timer: RunningTimer) -> bool {
        self.ringing = self.queue.get(&timer).copied();
        self.ringing.is_some()
    }

    pub(super) fn end_ringing(&mut self) {
        self.ringing = None;
    }

    /// The timer whose handlers are being called, unless one of them has set it again.
    pub(super) fn ringing(&self) -> Option<RunningTimer> {
        self.ringing.filter(|ringing| self.queue.contains(ringing))
    }

    /// Each of an entity's parts that has one running, and when that is due.
    pub(super) fn of(&self, id: EntityId) -> impl Iterator<Item = (usize, Tick)> {
        self.running.range((id, 0)..=(id, usize::MAX)).map(|((_, part), due)| (*part, *due))
    }

    pub(super) fn forget(&mut self, id: EntityId) {
        for ((_, part), due) in self.running.extract_if((id, 0)..=(id, usize::MAX), |_, _| true) {
            self.queue.remove(&RunningTimer { due, id, part });
        }
    }
}
