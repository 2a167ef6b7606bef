//! The strikes against this build of the game, and the breakers that follow from them.
//!
//! A zone counts the stored strikes and its own that are not yet stored, so it stops calling a handler in the very tick
//! in which that fails for many entities.

use crate::convert::store::strike;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use worldmesh_game::api::Rules;
use worldmesh_game::{self as game, Breakers, Failure, HandlerId, StrikeLog};
use worldmesh_model::EntityId;
use worldmesh_store::{Breaker, Commit, MAX_STRIKES, STRIKE_WINDOW_S, Strike, Strikes};

pub(super) struct StrikeCounter {
    rules: Arc<Rules>,
    build: u64,
    /// Those of this build.
    stored: Strikes,
    committing: Vec<Strike>,
    unsaved: Vec<Strike>,
    tripped: BTreeMap<HandlerId, Breaker>,
    /// Entities that a handler which is still on has hung for, each with the cause.
    hung: BTreeMap<EntityId, String>,
    /// Entities that other builds have failed for.
    struck_by_other_builds: Vec<EntityId>,
    /// For the next commit: entities that may be in quarantine for what has turned out to be a handler's fault.
    to_release: Vec<EntityId>,
}

impl StrikeCounter {
    pub(super) fn new(rules: Arc<Rules>, build: u64) -> Self {
        Self {
            rules,
            build,
            stored: Strikes::default(),
            committing: Vec::new(),
            unsaved: Vec::new(),
            tripped: BTreeMap::new(),
            hung: BTreeMap::new(),
            struck_by_other_builds: Vec::new(),
            to_release: Vec::new(),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Strike> {
        self.stored.list.iter().chain(&self.committing).chain(&self.unsaved)
    }

    /// Why this entity must not be loaded, if it has hung a zone.
    pub(super) fn hang_of(&self, id: EntityId) -> Option<&str> {
        self.hung.get(&id).map(String::as_str)
    }

    /// Works the breakers out again. Returns whether any handler may be more open than it was.
    fn update(&mut self, breakers: &mut Breakers) -> bool {
        let mut tripped = BTreeMap::new();
        for (name, breaker) in worldmesh_store::breakers(self.all()) {
            let Some(handler) = self.rules.handlers().find(name) else { continue };
            tripped.insert(handler, breaker);
            if self.tripped.get(&handler) != Some(&breaker) {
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
        let has_opened = self.tripped.iter().any(|(handler, before)| {
            tripped.get(handler).is_none_or(|now| now != before && *now != Breaker::Off)
        });
        self.tripped = tripped;
        self.apply(breakers);
        has_opened
    }

    /// Gives the world the tripped breakers, with the avatars that each handler has failed for.
    fn apply(&self, breakers: &mut Breakers) {
        breakers.replace(self.tripped.iter().map(|(&handler, &breaker)| {
            let Breaker::Restricted { proven_before } = breaker else { return (handler, game::Breaker::Off) };
            let name = self.rules.handlers().name(handler);
            let struck =
                self.all().filter(|strike| strike.handler == name).filter_map(|strike| strike.entity);
            (handler, game::Breaker::Restricted { proven_before, struck: struck.collect() })
        }));
    }

    /// A zone has ended. It may have been the last of an old build, which quarantined again what this build had
    /// released.
    pub(super) fn zone_ended(&mut self) {
        let own: BTreeSet<_> = self.all().filter_map(|strike| strike.entity).collect();
        self.to_release.extend(self.struck_by_other_builds.iter().filter(|id| !own.contains(id)));
    }

    pub(super) fn is_urgent(&self) -> bool {
        !self.unsaved.is_empty() || !self.to_release.is_empty()
    }

    pub(super) fn fill_commit(&mut self, commit: &mut Commit) {
        self.committing = std::mem::take(&mut self.unsaved);
        commit.strikes = self.committing.clone();
        commit.strikes_seen = self.stored.version;
        commit.released = std::mem::take(&mut self.to_release);
    }

    /// Takes that commit's reply. Returns whether any handler is more open than it was.
    pub(super) fn committed(&mut self, strikes: Option<Strikes>, breakers: &mut Breakers) -> bool {
        let had_committed_any = !std::mem::take(&mut self.committing).is_empty();
        let Some(strikes) = strikes else {
            if had_committed_any {
                self.apply(breakers);
            }
            return false;
        };
        self.stored = strikes;
        let foreign = self.stored.list.extract_if(.., |strike| strike.build != self.build);
        self.struck_by_other_builds = foreign.filter_map(|strike| strike.entity).collect();
        let has_opened = self.update(breakers);
        self.hung.clear();
        for strike in &self.stored.list {
            let Some(entity) = strike.entity else { continue };
            let Some(handler) = self.rules.handlers().find(&strike.handler) else { continue };
            if breakers.excuses(handler, strike.by_client) {
                self.to_release.push(entity);
            } else if strike.hung {
                self.hung.insert(entity, strike.cause.clone());
            }
        }
        self.to_release.retain(|id| !self.hung.contains_key(id));
        has_opened
    }
}

impl StrikeLog for StrikeCounter {
    /// A panic that adds nothing to what is known is not counted.
    fn record(&mut self, failure: Failure<'_>, breakers: &mut Breakers) {
        let strike = strike(failure, &self.rules, self.build);
        let is_repeat = |earlier: &Strike| {
            earlier.entity == strike.entity
                && earlier.by_client == strike.by_client
                && earlier.handler == strike.handler
                && earlier.second + STRIKE_WINDOW_S > strike.second
        };
        if self.tripped.get(&failure.handler) != Some(&Breaker::Off)
            && self.unsaved.len() < MAX_STRIKES
            && !self.all().any(is_repeat)
        {
            self.unsaved.push(strike);
            self.update(breakers);
        }
    }
}
