//! How entities enter and leave a world. Every part that lists entities is told here, so none can miss one.

use super::entities::{ClientState, Entities, Removed};
use super::extrapolation::Extrapolator;
use super::idle::IdleTimes;
use super::rows::RowWriter;
use super::tracking::TrackedChanges;
use super::travels::Travels;
use crate::api::Rules;
use crate::calls::CallTracker;
use crate::effects::{Effects, Ending, Spawn};
use crate::ledger::{Ledger, Origin};
use crate::stored::Write;
use std::sync::Arc;
use worldmesh_model::{Generation, Persistence, Tick};
use worldmesh_replication::feed::{Identity, Removal};

/// Once a zone's entities and its ledger's backlog come to this many, spawns fail and claims wait. Handoffs
/// are still adopted, since their senders have already let go.
pub const MAX_ENTITIES: usize = 1 << 20;

/// The entities, and the parts that keep something for each of them.
pub(super) struct Population {
    pub(super) entities: Entities,
    pub(super) ledger: Ledger,
    pub(super) idle: IdleTimes,
    pub(super) travels: Travels,
    pub(super) extrapolator: Extrapolator,
    pub(super) tracked: TrackedChanges,
    pub(super) effects: Effects,
    pub(super) rows: RowWriter,
    rules: Arc<Rules>,
    calls: Arc<CallTracker>,
}

impl Population {
    pub(super) fn new(rules: Arc<Rules>, calls: Arc<CallTracker>, rows: RowWriter, serial: u64) -> Self {
        Self {
            entities: Entities::new(&rules),
            ledger: Ledger::new(rules.catalog().settings()),
            idle: IdleTimes::default(),
            travels: Travels::default(),
            extrapolator: Extrapolator::default(),
            tracked: TrackedChanges::new(rules.resources()),
            effects: Effects { serial, ..Effects::default() },
            rows,
            rules,
            calls,
        }
    }

    /// How many more entities it can take.
    #[inline]
    pub(super) fn room(&self) -> usize {
        MAX_ENTITIES.saturating_sub(self.entities.count() + self.ledger.backlog())
    }

    /// Takes in an entity with checked words, and gives its slot.
    pub(super) fn add(
        &mut self,
        identity: Identity,
        words: &[u64],
        client: ClientState,
        origin: Origin,
    ) -> u32 {
        let Identity { id, kind, .. } = identity;
        let save = self.ledger.open(&identity, self.rules.catalog()[kind].is_stored(), origin);
        let slot = self.entities.insert(identity, words, client, save);
        if self.entities[slot].is_controllable() {
            self.extrapolator.add(id);
        }
        self.idle.add(id, kind, &self.rules);
        self.tracked.note(id, kind);
        self.calls.assign_slot(slot, id);
        slot
    }

    pub(super) fn spawn(&mut self, Spawn { id, kind, space, seed, words }: Spawn) {
        let identity = Identity { id, kind, generation: Generation(0), space, seed, claim: 0 };
        self.add(identity, &words, ClientState::default(), Origin::Spawn);
    }

    pub(super) fn remove(&mut self, slot: u32, reason: Removal) -> Removed {
        let removed = self.entities.remove(slot, reason);
        let Identity { id, kind, .. } = removed.identity;
        self.extrapolator.remove(id);
        self.idle.remove(id);
        self.travels.cancel(id);
        self.tracked.note(id, kind);
        removed
    }

    /// Despawns, parks or quarantines an entity.
    pub(super) fn end(&mut self, slot: u32, ending: Ending) {
        let Identity { id, space, .. } = self.entities[slot].identity;
        let mut wakes = None;
        if matches!(ending, Ending::Park) {
            let is_avatar = self.entities[slot].avatar.is_some();
            // If its instance closed, nothing but a login would bring it back to be evicted.
            if self.travels.destination(id).unwrap_or(space).keeper().is_some() && !is_avatar {
                return;
            }
            // One that a timer's handler parks must not get that timer again when it wakes.
            self.entities.stop_ringing_timer();
            wakes = self.next_saved_timer(slot).filter(|_| !is_avatar);
        }
        self.entities.detach_children(id);
        let mut row = None;
        if !matches!(ending, Ending::Despawn) {
            // The calls before the one that ended it stand, and its travel is one of their effects.
            self.travels.make(id, &mut self.entities, &mut self.tracked, &self.rules);
            let entity = &self.entities[slot];
            row = Some(self.rows.row(&self.entities, entity, &self.entities.words(entity), true));
        }
        if matches!(ending, Ending::Despawn) || self.entities.has_durable_write(&self.entities[slot]) {
            self.ledger.retry_mail(id);
        }
        let Removed { identity, save, .. } = self.remove(slot, Removal::Despawned);
        match (row, ending) {
            (None, _) => self.ledger.delete(&identity, &save),
            (Some(row), Ending::Quarantine(cause)) => {
                self.effects.errors.quarantined.add(|| (id, cause.clone()));
                self.ledger.save_last(row, &save, |row| Write::Quarantine(row, cause));
            }
            (Some(row), _) => self.ledger.save_last(row, &save, |row| Write::Park(row, wakes)),
        }
    }

    fn next_saved_timer(&self, slot: u32) -> Option<Tick> {
        let entity = &self.entities[slot];
        let parts = self.entities.layout(entity).parts();
        let timers = self.entities.timers().of(entity.identity.id);
        timers
            .filter(|(part, _)| parts[*part].persistence != Persistence::Transient)
            .map(|(_, due)| due)
            .min()
    }

    /// Makes the travels, packs what was written, tells the ledger, and makes the spawns.
    pub(super) fn settle(&mut self, tick: Tick, timed_remainder: u32) {
        self.travels.make_all(&mut self.entities, &mut self.tracked, &self.rules);
        self.extrapolator.publish(&mut self.entities, tick);
        self.entities.pack_written(&mut self.ledger, tick, timed_remainder);
        for spawn in std::mem::take(&mut self.effects.spawns) {
            self.spawn(spawn);
        }
    }
}
