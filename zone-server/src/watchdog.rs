//! Notices game code that hangs, and says whose it is.
//!
//! The tick thread notes in a [`CallTracker`] which call it is in, at the cost of one store for each. Another thread
//! looks at that through a [`Watchdog`]. Nothing can stop a call, so the zone's process then has to end.

use crate::game::{Blame, HandlerId, Rules};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use worldmesh_model::{EntityId, Tick};
use worldmesh_store::Strike;

/// How long one call may take.
pub const MAX_CALL: Duration = Duration::from_millis(1200);
/// How long all the calls of one system or handler may take in one tick.
pub const MAX_HANDLER: Duration = Duration::from_secs(3);
/// A tick that has been in game code for this long is slow. That is sooner than a silent zone is declared dead.
pub const SLOW_TICK: Duration = Duration::from_millis(800);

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
}

/// Watches one zone's calls.
pub struct Watchdog {
    calls: Arc<CallTracker>,
    rules: Arc<Rules>,
    build: u64,
    /// The run and the slot at the last look, and how long they have been seen.
    call: (u64, u32),
    in_call: Duration,
    /// The tick at the last look, and where its time has gone.
    tick: Tick,
    spent: BTreeMap<(HandlerId, Blame), Duration>,
}

impl Watchdog {
    /// For a zone that runs this build of `rules`.
    pub fn new(calls: Arc<CallTracker>, rules: Arc<Rules>, build: u64) -> Self {
        Self {
            calls,
            rules,
            build,
            call: (0, 0),
            in_call: Duration::ZERO,
            tick: Tick(0),
            spent: BTreeMap::new(),
        }
    }

    /// Whether the zone's silence is the doing of game code. It will either return or be struck, so the zone must not be
    /// declared dead meanwhile.
    pub fn is_slow(&self) -> bool {
        self.calls.tick.load(Relaxed) == self.tick.0 && self.spent.values().sum::<Duration>() >= SLOW_TICK
    }

    /// Looks at the zone, and counts `elapsed` against what it is doing. Gives the strike if that has hung.
    pub fn look(&mut self, elapsed: Duration) -> Option<Strike> {
        let tick = Tick(self.calls.tick.load(Relaxed));
        if std::mem::replace(&mut self.tick, tick) != tick {
            self.spent.clear();
        }
        let (run, slot) = (self.calls.run.load(Relaxed), self.calls.slot.load(Relaxed));
        if run.is_multiple_of(2) {
            return None;
        }
        if std::mem::replace(&mut self.call, (run, slot)) != (run, slot) {
            self.in_call = Duration::ZERO;
        }
        self.in_call += elapsed;
        let (handler, blame) = (HandlerId(self.calls.handler.load(Relaxed)), self.calls.blame(slot));
        *self.spent.entry((handler, blame)).or_default() += elapsed;
        let (blame, problem) = if self.in_call >= MAX_CALL {
            (blame, format!("it did not return within {MAX_CALL:?}"))
        } else {
            (self.overspent(handler)?, format!("its calls together took more than {MAX_HANDLER:?}"))
        };
        Some(Strike { build: self.build, hung: true, ..self.rules.strike(handler, blame, tick, &problem) })
    }

    /// Who is to blame, if the handler has taken too long in this tick: the client that took most of that, or nobody.
    fn overspent(&self, handler: HandlerId) -> Option<Blame> {
        let shares = self.spent.iter().filter(|((id, _), _)| *id == handler);
        if shares.clone().map(|(_, time)| time).sum::<Duration>() < MAX_HANDLER {
            return None;
        }
        match shares.max_by_key(|(_, time)| **time)? {
            ((_, client @ Blame::Client(_)), _) => Some(*client),
            _ => Some(Blame::Nobody),
        }
    }
}
