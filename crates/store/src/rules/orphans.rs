//! Finding the unparked rows that have no live owner, and deciding which of them may be claimed.
//!
//! Every commit looks for them, so the search starts from the owners that rows have now. It steps over each
//! live zone's rows at once, and never meets a parked row or a dead zone that owns nothing.

use crate::transaction::{Transaction, Zone};
use crate::{MAX_ORPHANS, Orphan};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use worldmesh_model::{Cell, EntityId, ZoneId};

/// Holds back a dead zone's rows while a live zone might still commit a handoff that it adopted from it.
pub(super) struct Barrier {
    deaths_seen_by_all: u64,
}

impl Barrier {
    pub fn of(live: &[Zone]) -> Self {
        Self { deaths_seen_by_all: live.iter().map(|zone| zone.deaths_seen).min().unwrap_or(u64::MAX) }
    }

    /// Whether the unparked rows of `owner` are orphans.
    pub fn releases<T: Transaction>(&self, tx: &T, owner: Option<ZoneId>) -> Result<bool, T::Error> {
        let Some(owner) = owner else { return Ok(true) };
        let death = tx.zone(owner)?.and_then(|zone| zone.death);
        Ok(death.is_some_and(|death| death <= self.deaths_seen_by_all))
    }
}

/// The first [`MAX_ORPHANS`] orphans above `after`.
pub(super) fn page<T: Transaction>(
    tx: &T,
    live: &[Zone],
    after: Option<EntityId>,
) -> Result<Vec<Orphan>, T::Error> {
    let barrier = Barrier::of(live);
    let mut page = BTreeMap::new();
    for owner in absent_owners(tx, live)? {
        if !barrier.releases(tx, owner)? {
            continue;
        }
        tx.visit_owned(owner, after, |orphan| {
            page.insert(orphan.id, orphan);
            // Once one of this owner's rows falls off the end of the page, so would all its later ones.
            if page.len() > MAX_ORPHANS && page.pop_last().is_some_and(|(last, _)| last == orphan.id) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(page.into_values().collect())
}

/// Counts the unparked rows without a live owner in each cell. Those behind the barrier will need a zone too.
pub(super) fn count_unowned<T: Transaction>(tx: &T) -> Result<Vec<(Cell, u32)>, T::Error> {
    let mut counts = BTreeMap::<Cell, u32>::new();
    for owner in absent_owners(tx, &tx.live_zones()?)? {
        tx.visit_owned(owner, None, |orphan| {
            let count = counts.entry(orphan.cell).or_default();
            *count = count.saturating_add(1);
            ControlFlow::Continue(())
        })?;
    }
    Ok(counts.into_iter().collect())
}

/// The owners whose rows need a new one: `None`, and each dead zone that still owns a row.
pub(super) fn absent_owners<T: Transaction>(tx: &T, live: &[Zone]) -> Result<Vec<Option<ZoneId>>, T::Error> {
    let mut absent = vec![None];
    let mut after = ZoneId::WORLD;
    while let Some(owner) = tx.next_owner(after)? {
        if live.binary_search_by_key(&owner, |zone| zone.id).is_err() {
            absent.push(Some(owner));
        }
        after = owner;
    }
    Ok(absent)
}

/// The live zones that keep the barrier closed on some row.
pub(super) fn blocking<T: Transaction>(tx: &T, live: &[Zone], deaths: u64) -> Result<Vec<ZoneId>, T::Error> {
    let mut last_death = 0;
    if Barrier::of(live).deaths_seen_by_all < deaths {
        for owner in absent_owners(tx, live)?.into_iter().flatten() {
            last_death = last_death.max(tx.zone(owner)?.and_then(|zone| zone.death).unwrap_or(0));
        }
    }
    Ok(live.iter().filter(|zone| zone.deaths_seen < last_death).map(|zone| zone.id).collect())
}
