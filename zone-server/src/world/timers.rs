//! The timers that are running, in the order in which they are due. The components are the truth, and this only saves
//! looking at them all in every tick.

use super::World;
use crate::game::{Cause, Outcome, Trigger};
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Tick};
use worldmesh_replication::Table;

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// By entity and part.
    running: BTreeMap<(EntityId, usize), Tick>,
    queue: BTreeSet<(Tick, EntityId, usize)>,
    /// The one whose handlers are being called.
    ringing: Option<(Tick, EntityId, usize)>,
}

impl Timers {
    pub(super) fn set(&mut self, id: EntityId, part: usize, due: Option<Tick>) {
        if let Some(before) = self.running.remove(&(id, part)) {
            self.queue.remove(&(before, id, part));
        }
        self.running.extend(due.map(|due| ((id, part), due)));
        self.queue.extend(due.map(|due| (due, id, part)));
    }

    /// Each of an entity's parts that has one running, and when that is due.
    pub(super) fn of(&self, id: EntityId) -> impl Iterator<Item = (usize, Tick)> {
        self.running.range((id, 0)..=(id, usize::MAX)).map(|((_, part), due)| (*part, *due))
    }

    pub(super) fn forget(&mut self, id: EntityId) {
        for ((_, part), due) in self.running.extract_if((id, 0)..=(id, usize::MAX), |_, _| true) {
            self.queue.remove(&(due, id, part));
        }
    }
}

impl World {
    pub(crate) fn ring_timers(&mut self, tick: Tick, view: &Table) {
        let due: Vec<_> = self.timers.queue.iter().take_while(|(due, ..)| *due <= tick).copied().collect();
        for (due, id, part) in due {
            // An earlier handler may have stopped it, set it again, or removed its entity.
            if self.timers.running.get(&(id, part)) != Some(&due) {
                continue;
            }
            let trigger = Trigger::Timer(self.layout(&self.entities[self.slots[&id]]).def().components[part]);
            self.timers.ringing = Some((due, id, part));
            if self.handle(id, (trigger, false), (tick, view), Cause::default(), &[]) != Some(Outcome::Undone)
            {
                self.stop_ringing();
            }
            self.timers.ringing = None;
        }
    }

    /// Stops the timer whose handlers are being called, unless one of them has set it again.
    pub(super) fn stop_ringing(&mut self) {
        let ringing = self.timers.ringing.filter(|ringing| self.timers.queue.contains(ringing));
        let Some((_, id, part)) = ringing else { return };
        let (slot, entity) = (self.slots[&id], &self.entities[self.slots[&id]]);
        let mut words = self.words_of(entity, 1 << part);
        words[self.layout(entity).parts()[part].timer.expect("it was running")] = 0;
        self.write(slot, part, Some(&words));
    }
}
