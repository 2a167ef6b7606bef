//! Which call of game code is running, and who is blamed if it fails.
//!
//! The tick thread notes each call in a [`CallTracker`], at the cost of one atomic store. Another thread reads that to
//! notice a hang.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use worldmesh_model::{EntityId, Tick};

/// An index into a game's [`Handlers`](crate::Handlers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HandlerId(pub(crate) u32);

/// Who a call that fails is counted against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// No one entity.
    Nobody,
    /// The entity that it is for.
    Entity(EntityId),
    /// The avatar of the client whose action led to it.
    Client(EntityId),
}

impl Blame {
    /// The entity or the avatar.
    #[inline]
    pub fn entity(self) -> Option<EntityId> {
        match self {
            Self::Nobody => None,
            Self::Entity(id) | Self::Client(id) => Some(id),
        }
    }
}

/// A panic or a hang in game code.
#[derive(Clone, Copy, Debug)]
pub struct Failure<'a> {
    /// The system, handler or hook.
    pub handler: HandlerId,
    /// Who it counts against.
    pub blame: Blame,
    /// When it happened.
    pub tick: Tick,
    /// What happened.
    pub problem: &'a str,
}

/// The call that a [`CallTracker`] was in when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningCall {
    /// Differs from call to call.
    pub id: (u64, u32),
    /// The system, handler or hook.
    pub handler: HandlerId,
    /// Who a hang would count against.
    pub blame: Blame,
}

/// Which call of game code a zone is in. Only the tick thread writes it.
#[derive(Debug, Default)]
pub struct CallTracker {
    /// Counts the runs of systems and handlers. It is odd during one.
    run: AtomicU64,
    handler: AtomicU32,
    tick: AtomicU64,
    /// The entity that is to blame, or 0 for the one in `slot`.
    blamed: AtomicU64,
    by_client: AtomicBool,
    slot: AtomicU32,
    /// The entity in each slot. Looking its id up for each call would cost a cache miss.
    ids: Mutex<Vec<Option<EntityId>>>,
}

impl CallTracker {
    pub(crate) fn assign_slot(&self, slot: u32, id: EntityId) {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        if ids.len() <= slot as usize {
            ids.resize(slot as usize + 1, None);
        }
        ids[slot as usize] = Some(id);
    }

    pub(crate) fn begin_tick(&self, tick: Tick) {
        self.tick.store(tick.0, Relaxed);
    }

    /// Runs game code. If nobody is to blame, it is for whichever entity [`Self::visit`] names.
    #[inline]
    pub(crate) fn watch<R>(&self, handler: HandlerId, blame: Blame, run: impl FnOnce() -> R) -> R {
        self.handler.store(handler.0, Relaxed);
        self.blamed.store(blame.entity().map_or(0, EntityId::to_bits), Relaxed);
        self.by_client.store(matches!(blame, Blame::Client(_)), Relaxed);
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

    fn blame(&self, slot: u32) -> Blame {
        let in_slot = || *self.ids.lock().unwrap_or_else(PoisonError::into_inner).get(slot as usize)?;
        match EntityId::from_bits(self.blamed.load(Relaxed)) {
            Some(avatar) if self.by_client.load(Relaxed) => Blame::Client(avatar),
            entity => entity.or_else(in_slot).map_or(Blame::Nobody, Blame::Entity),
        }
    }

    /// The tick that is running, or that ran last.
    pub fn tick(&self) -> Tick {
        Tick(self.tick.load(Relaxed))
    }

    /// The call that is running, if any.
    pub fn running(&self) -> Option<RunningCall> {
        let run = self.run.load(Relaxed);
        let slot = self.slot.load(Relaxed);
        if run.is_multiple_of(2) {
            return None;
        }
        let handler = HandlerId(self.handler.load(Relaxed));
        Some(RunningCall { id: (run, slot), handler, blame: self.blame(slot) })
    }
}
