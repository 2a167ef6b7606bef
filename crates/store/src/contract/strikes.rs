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
const TO_SWITCH_OFF: Threshold = Threshold { panics: 5, hangs: 2 };
/// The same for a client's action. Each hang costs a zone, and accounts are free, so one is enough.
const TO_RESTRICT: Threshold = Threshold { panics: 5, hangs: 1 };
/// A restricted handler goes off only if it also fails for several accounts that it used to work for.
const RESTRICTED_TO_OFF: Threshold = Threshold { panics: 20, hangs: 5 };
/// How long before the restriction an account must have used the action, by the number of accounts that have hung it.
/// A second hang shows that somebody made accounts ready beforehand.
const REQUIRED_ACCOUNT_AGE_S: [u64; RESTRICTED_TO_OFF.hangs] = [0, 0, 600, 86_400, 604_800];

#[derive(Clone, Copy)]
struct Threshold {
    panics: usize,
    hangs: usize,
}

/// The client whose input or RPC led to a call, directly or through messages. It is blamed if that call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    /// The client's avatar.
    pub avatar: EntityId,
    /// When its account first used that input or RPC successfully, in seconds of the world's time.
    pub proven_at: Option<u64>,
}

/// One failure of one system or handler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strike {
    /// The build of the game that failed. It counts against no other.
    pub build: u64,
    /// The system's or handler's name.
    pub handler: String,
    /// The entity that it was called for, or its [`Caller`]'s avatar. `None` if no one call was slow.
    pub entity: Option<EntityId>,
    /// Whether it hung. Otherwise it panicked.
    pub hung: bool,
    /// Whether the call had a [`Caller`], who may have made it fail on purpose.
    pub by_client: bool,
    /// When it failed, in seconds of the world's time.
    pub second: u64,
    /// What happened, for an operator.
    pub cause: String,
}

/// All the strikes of a world, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Strikes {
    /// Rises with each change.
    pub version: u64,
    /// The strikes against every build.
    pub list: Vec<Strike>,
}

/// A handler's circuit breaker, once it has tripped. It says which calls are no longer made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breaker {
    /// The handler is not called for [`Caller`]s that it has failed for, nor for those that are too new.
    Restricted {
        /// A caller's [`proven_at`](Caller::proven_at) must be before this second.
        proven_before: u64,
    },
    /// The handler is not called at all.
    Off,
}

/// The breakers that these strikes have tripped, by handler. The strikes must all be against one build.
pub fn breakers<'a>(strikes: impl IntoIterator<Item = &'a Strike>) -> BTreeMap<&'a str, Breaker> {
    let mut by_handler = BTreeMap::<&str, Vec<&Strike>>::new();
    for strike in strikes {
        by_handler.entry(&strike.handler).or_default().push(strike);
    }
    by_handler.into_iter().filter_map(|(handler, strikes)| Some((handler, breaker(strikes)?))).collect()
}

fn breaker(strikes: Vec<&Strike>) -> Option<Breaker> {
    let (by_clients, others): (Vec<_>, Vec<_>) = strikes.into_iter().partition(|strike| strike.by_client);
    if threshold_reached_at(&others, TO_SWITCH_OFF).is_some()
        || threshold_reached_at(&by_clients, RESTRICTED_TO_OFF).is_some()
    {
        return Some(Breaker::Off);
    }
    let restricted_at = threshold_reached_at(&by_clients, TO_RESTRICT)?;
    let hung_for: BTreeSet<_> =
        by_clients.iter().filter(|strike| strike.hung).map(|strike| strike.entity).collect();
    let required_age_s = REQUIRED_ACCOUNT_AGE_S[hung_for.len().min(REQUIRED_ACCOUNT_AGE_S.len() - 1)];
    Some(Breaker::Restricted {
        proven_before: restricted_at.saturating_add(1).saturating_sub(required_age_s),
    })
}

/// The first second by which enough different entities had been struck within one window.
fn threshold_reached_at(strikes: &[&Strike], threshold: Threshold) -> Option<u64> {
    let reaches_threshold = |last: &Strike| {
        let window = last.second.saturating_sub(STRIKE_WINDOW_S)..=last.second;
        let alike =
            strikes.iter().filter(|strike| strike.hung == last.hung && window.contains(&strike.second));
        let struck: BTreeSet<_> = alike.map(|strike| strike.entity.ok_or(strike.second)).collect();
        struck.len() >= if last.hung { threshold.hangs } else { threshold.panics }
    };
    strikes.iter().filter(|strike| reaches_threshold(strike)).map(|strike| strike.second).min()
}
