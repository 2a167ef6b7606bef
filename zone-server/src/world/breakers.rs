//! Which of the game's handlers are switched off, and for whom.
//!
//! A zone works that out from the stored strikes and from its own that are not yet stored, so it stops calling a
//! handler in the very tick in which that fails for many entities.

use crate::game::{HandlerId, Rules};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use worldmesh_model::EntityId;
use worldmesh_store::{Breaker, MAX_STRIKES, STRIKE_WINDOW_S, Strike, Strikes, breakers};

/// The client whose order a call is for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) avatar: EntityId,
    /// Whether its account has used this order successfully.
    pub(crate) is_proven: bool,
}

pub(crate) struct Breakers {
    rules: Arc<Rules>,
    build: u64,
    /// Those of this build.
    stored: Strikes,
    committing: Vec<Strike>,
    unsaved: Vec<Strike>,
    /// By handler.
    states: Vec<Option<Breaker>>,
    /// Entities that a handler which is still on has hung for, each with the cause.
    dangerous: BTreeMap<EntityId, String>,
    /// Entities that only other builds have failed for.
    foreign: Vec<EntityId>,
    /// For the next commit: entities that may be in quarantine for what has turned out to be a handler's fault.
    innocent: Vec<EntityId>,
}

impl Breakers {
    pub(super) fn new(rules: Arc<Rules>, build: u64) -> Self {
        Self {
            states: vec![None; rules.handlers.len()],
            rules,
            build,
            stored: Strikes::default(),
            committing: Vec::new(),
            unsaved: Vec::new(),
            dangerous: BTreeMap::new(),
            foreign: Vec::new(),
            innocent: Vec::new(),
        }
    }

    pub(crate) fn build(&self) -> u64 {
        self.build
    }

    fn all(&self) -> impl Iterator<Item = &Strike> {
        self.stored.list.iter().chain(&self.committing).chain(&self.unsaved)
    }

    #[inline]
    pub(crate) fn state(&self, handler: HandlerId) -> Option<Breaker> {
        self.states[handler.0 as usize]
    }

    #[inline]
    pub(crate) fn allows(&self, handler: HandlerId, caller: Option<Caller>) -> bool {
        match (self.state(handler), caller) {
            (None, _) => true,
            (Some(Breaker::Restricted), Some(Caller { avatar, is_proven: true })) => {
                let name = self.rules.handlers.name(handler);
                !self.all().any(|strike| strike.entity == Some(avatar) && strike.handler == name)
            }
            _ => false,
        }
    }

    /// Why this entity must not be loaded, if it has hung a zone.
    pub(crate) fn danger(&self, id: EntityId) -> Option<&str> {
        self.dangerous.get(&id).map(String::as_str)
    }

    /// Counts a panic in this zone, unless it adds nothing to what is known.
    pub(super) fn strike(&mut self, handler: HandlerId, strike: Strike) {
        let is_repeat = |earlier: &Strike| {
            (earlier.entity, &earlier.handler) == (strike.entity, &strike.handler)
                && earlier.second + STRIKE_WINDOW_S > strike.second
        };
        if self.state(handler) != Some(Breaker::Off)
            && self.unsaved.len() < MAX_STRIKES
            && !self.all().any(is_repeat)
        {
            self.unsaved.push(Strike { build: self.build, ..strike });
            self.review();
        }
    }

    /// Returns whether any handler is more open than it was.
    fn review(&mut self) -> bool {
        let (handlers, mut states) = (&self.rules.handlers, vec![None; self.states.len()]);
        for (name, breaker) in breakers(self.all()) {
            let Some(handler) = handlers.find(name) else { continue };
            states[handler.0 as usize] = Some(breaker);
            if self.state(handler) != Some(breaker) {
                let whom =
                    if breaker == Breaker::Off { "everybody" } else { "accounts that have never used it" };
                let cause =
                    self.all().filter(|strike| strike.handler == name).last().map(|strike| &strike.cause);
                tracing::error!(
                    handler = name,
                    cause,
                    "a handler keeps failing, and is switched off for {whom}"
                );
            }
        }
        let has_opened = states.iter().zip(&self.states).any(|(now, before)| now < before);
        self.states = states;
        has_opened
    }

    /// A zone has ended. It may have been the last of an old build, which quarantined again what this build had
    /// released.
    pub(crate) fn zone_ended(&mut self) {
        let own: BTreeSet<_> = self.all().filter_map(|strike| strike.entity).collect();
        self.innocent.extend(self.foreign.iter().filter(|id| !own.contains(id)));
    }

    pub(crate) fn is_pressing(&self) -> bool {
        !self.unsaved.is_empty() || !self.innocent.is_empty()
    }

    /// Gives the next commit its strikes, the version that this zone has seen, and the rows to release.
    pub(crate) fn begin_commit(&mut self) -> (Vec<Strike>, u64, Vec<EntityId>) {
        self.committing = std::mem::take(&mut self.unsaved);
        (self.committing.clone(), self.stored.version, std::mem::take(&mut self.innocent))
    }

    /// Takes that commit's reply. Returns whether any handler is more open than it was.
    pub(crate) fn committed(&mut self, strikes: Option<Strikes>) -> bool {
        self.committing.clear();
        let Some(strikes) = strikes else { return false };
        self.stored = strikes;
        let foreign = self.stored.list.extract_if(.., |strike| strike.build != self.build);
        self.foreign = foreign.filter_map(|strike| strike.entity).collect();
        let has_opened = self.review();
        self.dangerous.clear();
        for strike in &self.stored.list {
            let (Some(entity), Some(handler)) = (strike.entity, self.rules.handlers.find(&strike.handler))
            else {
                continue;
            };
            if self.state(handler).is_some() {
                self.innocent.push(entity);
            } else if strike.hung {
                self.dangerous.insert(entity, strike.cause.clone());
            }
        }
        self.innocent.retain(|id| !self.dangerous.contains_key(id));
        has_opened
    }
}
