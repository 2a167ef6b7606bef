//! The list of strikes. Each change raises its version, so that a zone is sent the list only when it has changed.

use super::mail;
use crate::transaction::Transaction;
use crate::{MAX_STRIKES, Strike, Strikes};
use worldmesh_model::EntityId;

fn replace<T: Transaction>(tx: &mut T, strikes: Vec<Strike>) -> Result<(), T::Error> {
    let mut counters = tx.counters()?;
    counters.strikes_version += 1;
    tx.set_counters(counters)?;
    tx.set_strikes(strikes)
}

pub(super) fn record<T: Transaction>(tx: &mut T, new: &[Strike]) -> Result<(), T::Error> {
    if new.is_empty() {
        return Ok(());
    }
    let mut strikes = [&tx.strikes()?, new].concat();
    strikes.drain(..strikes.len().saturating_sub(MAX_STRIKES));
    replace(tx, strikes)
}

/// Deletes one entity's strikes, or all. Mail may be waiting for a handler that this switches on again.
pub(super) fn clear<T: Transaction>(tx: &mut T, entity: Option<EntityId>) -> Result<(), T::Error> {
    let mut strikes = tx.strikes()?;
    let before = strikes.len();
    match entity {
        Some(entity) => strikes.retain(|strike| strike.entity != Some(entity)),
        None => strikes.clear(),
    }
    if strikes.len() < before {
        replace(tx, strikes)?;
        mail::retry(tx, None)?;
    }
    Ok(())
}

pub(super) fn read_if_changed<T: Transaction>(tx: &T, seen: u64) -> Result<Option<Strikes>, T::Error> {
    let version = tx.counters()?.strikes_version;
    Ok(if version == seen { None } else { Some(Strikes { version, list: tx.strikes()? }) })
}
