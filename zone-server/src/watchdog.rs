//! Notices game code that hangs, and says whose it is.
//!
//! The tick thread notes in a [`CallTracker`] which call it is in, at the cost of one store for each. Another thread
//! looks at that through a [`Watchdog`]. Nothing can stop a call, so the zone's process then has to end.

use crate::game::{HandlerId, Rules};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use worldmesh_model::{EntityId, Tick};
use worldmesh_store::Strike;

/// How long one call may take. It is less than the orchestrator gives a silent zone, so that the strike comes first.
pub const MAX_CALL: Duration = Duration::from_millis(1200);
/// How long a system may take over all its entities in one tick.
pub const MAX_SYSTEM: Duration = Duration::from_secs(3);

/// Which call of game code a zone is in. Only the tick thread writes it.
#[derive(Debug, Default)]
pub struct CallTracker {
    /// Counts the runs of systems and handlers. It is odd during one.
    run: AtomicU64,
    handler: AtomicU32,
    tick: AtomicU64,
    /// The entity that is to blame, or 0 for the one in `slot`.
    blamed: AtomicU64,
    slot: AtomicU32,
    /// The entity in each slot. Looking its id up for each call would cost a cache miss.
    ids: Mutex<Vec<Option<EntityId>>>,
}

impl CallTracker {
    pub(crate) fn place(&self, slot: u32, id: EntityId) {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        if ids.len() <= slot as usize {
            ids.resize(slot as usize + 1, None);
        }
        ids[slot as usize] = Some(id);
    }

    pub(crate) fn begin_tick(&self, tick: Tick) {
        self.tick.store(tick.0, Relaxed);
    }

    /// Runs game code. Without `blamed`, it is for whichever entity [`Self::visit`] names.
    #[inline]
    pub(crate) fn watch<R>(
        &self,
        handler: HandlerId,
        blamed: Option<EntityId>,
        run: impl FnOnce() -> R,
    ) -> R {
        self.handler.store(handler.0, Relaxed);
        self.blamed.store(blamed.map_or(0, EntityId::to_bits), Relaxed);
        self.slot.store(u32::MAX, Relaxed);
        let before = self.run.load(Relaxed);
        self.run.store(before + 1, Relaxed);
        let outcome = run();
        self.run.store(before + 2, Relaxed);
        outcome
    }

    #[inline(always)]
    pub(crate) fn visit(&self, slot: u32) {
        self.slot.store(slot, Relaxed);
    }

    fn entity(&self, slot: u32) -> Option<EntityId> {
        let in_slot = || *self.ids.lock().unwrap_or_else(PoisonError::into_inner).get(slot as usize)?;
        EntityId::from_bits(self.blamed.load(Relaxed)).or_else(in_slot)
    }
}

/// Watches one zone's calls.
pub struct Watchdog {
    calls: Arc<CallTracker>,
    rules: Arc<Rules>,
    build: u64,
    /// The run and the slot at the last look, each with how long it has been seen.
    run: (u64, Duration),
    slot: (u32, Duration),
}

impl Watchdog {
    /// For a zone that runs this build of `rules`.
    pub fn new(calls: Arc<CallTracker>, rules: Arc<Rules>, build: u64) -> Self {
        Self { calls, rules, build, run: (0, Duration::ZERO), slot: (0, Duration::ZERO) }
    }

    /// Looks at the zone, and counts `elapsed` against what it is doing. Gives the strike if that has hung.
    pub fn look(&mut self, elapsed: Duration) -> Option<Strike> {
        let (run, slot) = (self.calls.run.load(Relaxed), self.calls.slot.load(Relaxed));
        if run.is_multiple_of(2) {
            return None;
        }
        if run != self.run.0 || slot != self.slot.0 {
            self.slot = (slot, Duration::ZERO);
        }
        if run != self.run.0 {
            self.run = (run, Duration::ZERO);
        }
        self.run.1 += elapsed;
        self.slot.1 += elapsed;
        let (entity, problem) = if self.slot.1 >= MAX_CALL {
            (self.calls.entity(slot), format!("it did not return within {MAX_CALL:?}"))
        } else if self.run.1 >= MAX_SYSTEM {
            (None, format!("its calls together took more than {MAX_SYSTEM:?}"))
        } else {
            return None;
        };
        let (handler, tick) =
            (HandlerId(self.calls.handler.load(Relaxed)), Tick(self.calls.tick.load(Relaxed)));
        Some(Strike { build: self.build, hung: true, ..self.rules.strike(handler, entity, tick, &problem) })
    }
}
