//! Strikes: the record of game code that has panicked or hung, and the breakers that follow from it.
//!
//! The store only keeps the list. Every server works out the same [`breakers`] from it.

use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::EntityId;

/// The most strikes that a store keeps. A new one pushes the oldest out.
pub const MAX_STRIKES: usize = 1024;
/// Strikes add up only if they come within this many seconds.
pub const STRIKE_WINDOW_S: u64 = 600;
/// How many entities a handler must panic for, or hang for, before the fault is taken to be its own.
const MANY: Threshold = Threshold { panics: 5, hangs: 2 };
/// The same for a client's order. Each hang costs a zone, and accounts are free, so one is enough.
const TO_RESTRICT: Threshold = Threshold { panics: 5, hangs: 1 };
/// A restricted handler goes off only if it also fails for several accounts that it used to work for.
const RESTRICTED_TO_OFF: Threshold = Threshold { panics: 20, hangs: 5 };

#[derive(Clone, Copy)]
struct Threshold {
    panics: usize,
    hangs: usize,
}

/// One failure of one system or handler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strike {
    /// The build of the game that failed. It counts against no other.
    pub build: u64,
    /// The system's or handler's name.
    pub handler: String,
    /// The entity that it was called for, or for a client's order that client's avatar. `None` if no one call was slow.
    pub entity: Option<EntityId>,
    /// Whether it hung. Otherwise it panicked.
    pub hung: bool,
    /// Whether it handles clients' orders, which players can make it fail on purpose.
    pub by_client: bool,
    /// When, in seconds of the world's time.
    pub second: u64,
    /// What happened, for an operator.
    pub cause: String,
}

/// All the strikes of a world, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Strikes {
    /// Rises with each change.
    pub version: u64,
    /// Of every build.
    pub list: Vec<Strike>,
}

/// Who a handler is no longer called for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breaker {
    /// Accounts that have never used it successfully.
    Restricted,
    /// Anybody.
    Off,
}

/// The handlers whose breakers these strikes, which are of one build, have tripped.
pub fn breakers<'a>(strikes: impl IntoIterator<Item = &'a Strike>) -> BTreeMap<&'a str, Breaker> {
    let mut by_handler = BTreeMap::<&str, Vec<&Strike>>::new();
    for strike in strikes {
        by_handler.entry(&strike.handler).or_default().push(strike);
    }
    let mut tripped = BTreeMap::new();
    for (handler, strikes) in by_handler {
        let by_client = strikes[0].by_client;
        if reach(&strikes, if by_client { RESTRICTED_TO_OFF } else { MANY }) {
            tripped.insert(handler, Breaker::Off);
        } else if by_client && reach(&strikes, TO_RESTRICT) {
            tripped.insert(handler, Breaker::Restricted);
        }
    }
    tripped
}

/// Whether enough different entities were struck within one window.
fn reach(strikes: &[&Strike], threshold: Threshold) -> bool {
    strikes.iter().any(|first| {
        let window = first.second..=first.second.saturating_add(STRIKE_WINDOW_S);
        let alike =
            strikes.iter().filter(|strike| strike.hung == first.hung && window.contains(&strike.second));
        let struck: BTreeSet<_> = alike.map(|strike| strike.entity.ok_or(strike.second)).collect();
        struck.len() >= if first.hung { threshold.hangs } else { threshold.panics }
    })
}
