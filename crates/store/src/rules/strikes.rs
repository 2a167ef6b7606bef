//! The list of strikes, and what a new build does to what its predecessor set aside.

use super::{mail, repairs};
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
pub(super) fn pardon<T: Transaction>(tx: &mut T, entity: Option<EntityId>) -> Result<(), T::Error> {
    let mut strikes = tx.strikes()?;
    let before = strikes.len();
    strikes.retain(|strike| entity.is_some() && strike.entity != entity);
    if strikes.len() < before {
        replace(tx, strikes)?;
        mail::retry(tx, None)?;
    }
    Ok(())
}

pub(super) fn unless_seen<T: Transaction>(tx: &T, seen: u64) -> Result<Option<Strikes>, T::Error> {
    let version = tx.counters()?.strikes_version;
    Ok(if version == seen { None } else { Some(Strikes { version, list: tx.strikes()? }) })
}

pub(super) fn announce_build<T: Transaction>(tx: &mut T, build: u64) -> Result<u64, T::Error> {
    let mut counters = tx.counters()?;
    let before = std::mem::replace(&mut counters.build, build);
    tx.set_counters(counters)?;
    if before == 0 || before == build {
        return Ok(0);
    }
    mail::retry(tx, None)?;
    let quarantined = tx.quarantined(None, usize::MAX)?;
    repairs::leave_quarantine(tx, &quarantined)
}
