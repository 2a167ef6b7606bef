//! Which of the game's handlers are switched off, and for whom.
//!
//! The world only obeys this table. The zone fills it in, from the strikes that it has counted and that are stored.

use crate::api::handlers::Handlers;
use crate::calls::{Failure, HandlerId};
use crate::stored::Caller;
use std::collections::BTreeSet;
use worldmesh_model::EntityId;

/// Counts failures of game code.
pub trait StrikeLog {
    /// Counts a panic, and updates `breakers` at once, so that a handler which fails for many entities stops in that
    /// very tick.
    fn record(&mut self, failure: Failure<'_>, breakers: &mut Breakers);
}

/// Who a handler is no longer called for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Breaker {
    /// Some clients.
    Restricted {
        /// A client must have been [proven](Caller::proven_at) before this second.
        proven_before: u64,
        /// And its avatar must be none of these, for which the handler has failed.
        struck: BTreeSet<EntityId>,
    },
    /// Anybody.
    Off,
}

/// The tripped breakers, by handler.
#[derive(Debug)]
pub struct Breakers(Vec<Option<Breaker>>);

impl Breakers {
    pub(super) fn new(handlers: &Handlers) -> Self {
        Self(vec![None; handlers.len()])
    }

    /// Replaces them all.
    pub fn replace(&mut self, tripped: impl IntoIterator<Item = (HandlerId, Breaker)>) {
        self.0.fill(None);
        for (handler, breaker) in tripped {
            self.0[handler.0 as usize] = Some(breaker);
        }
    }

    #[inline]
    pub(super) fn get(&self, handler: HandlerId) -> Option<&Breaker> {
        self.0[handler.0 as usize].as_ref()
    }

    #[inline]
    pub(super) fn allows(&self, handlers: &Handlers, handler: HandlerId, caller: Option<Caller>) -> bool {
        match (self.get(handler), caller) {
            (None, _) => true,
            (Some(Breaker::Off), _) => false,
            (Some(Breaker::Restricted { .. }), None) => !handlers.is_for_actions(handler),
            (Some(Breaker::Restricted { proven_before, struck }), Some(caller)) => {
                caller.proven_at.is_some_and(|second| second < *proven_before)
                    && !struck.contains(&caller.avatar)
            }
        }
    }

    /// Whether the handler is taken to be at fault for this kind of call, in place of the entity.
    pub fn excuses(&self, handler: HandlerId, by_client: bool) -> bool {
        self.get(handler).is_some_and(|breaker| by_client || *breaker == Breaker::Off)
    }
}
