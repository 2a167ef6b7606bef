//! Which of the game's handlers are switched off, and for whom.
//!
//! A zone works that out from the stored strikes and from its own that are not yet stored, so it stops calling a
//! handler in the very tick in which that fails for many entities.

use crate::game::{HandlerId, Rules};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use worldmesh_model::EntityId;
use worldmesh_store::{Breaker, Caller, MAX_STRIKES, STRIKE_WINDOW_S, Strike, Strikes, breakers};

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
            (Some(Breaker::Off), _) => false,
            (Some(Breaker::Restricted { .. }), None) => !self.rules.handlers.is_for_orders(handler),
            (Some(Breaker::Restricted { proven_before }), Some(caller)) => {
                let name = self.rules.handlers.name(handler);
                caller.proven_at.is_some_and(|second| second < proven_before)
                    && !self
                        .all()
                        .any(|strike| strike.entity == Some(caller.avatar) && strike.handler == name)
            }
        }
    }

    /// Whether the handler is taken to be at fault for this kind of call, in place of the entity.
    pub(super) fn excuses(&self, handler: HandlerId, by_client: bool) -> bool {
        self.state(handler).is_some_and(|breaker| by_client || breaker == Breaker::Off)
    }

    /// Why this entity must not be loaded, if it has hung a zone.
    pub(crate) fn danger(&self, id: EntityId) -> Option<&str> {
        self.dangerous.get(&id).map(String::as_str)
    }

    /// Counts a panic in this zone, unless it adds nothing to what is known.
    pub(super) fn strike(&mut self, handler: HandlerId, strike: Strike) {
        let is_repeat = |earlier: &Strike| {
            (earlier.entity, earlier.by_client, &earlier.handler)
                == (strike.entity, strike.by_client, &strike.handler)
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

    /// Returns whether any handler may be more open than it was.
    fn review(&mut self) -> bool {
        let (handlers, mut states) = (&self.rules.handlers, vec![None; self.states.len()]);
        for (name, breaker) in breakers(self.all()) {
            let Some(handler) = handlers.find(name) else { continue };
            states[handler.0 as usize] = Some(breaker);
            if self.state(handler) != Some(breaker) {
                let whom = if breaker == Breaker::Off { "everybody" } else { "accounts that are new to it" };
                let cause =
                    self.all().filter(|strike| strike.handler == name).last().map(|strike| &strike.cause);
                tracing::error!(
                    handler = name,
                    cause,
                    "a handler keeps failing, and is switched off for {whom}"
                );
            }
        }
        let has_opened = states
            .iter()
            .zip(&self.states)
            .any(|(now, before)| before.is_some() && now != before && *now != Some(Breaker::Off));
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
            if self.excuses(handler, strike.by_client) {
                self.innocent.push(entity);
            } else if strike.hung {
                self.dangerous.insert(entity, strike.cause.clone());
            }
        }
        self.innocent.retain(|id| !self.dangerous.contains_key(id));
        has_opened
    }
}
