//! A commit, in its order: the fence, the deaths seen, the writes, the claims, the exit.
//!
//! Nothing is written unless the fence moved, and no row is written by a zone that does not hold it.

use super::{mark_dead, orphans, refuse, roster};
use crate::transaction::{Counters, Custody, Transaction, Zone};
use crate::{Commit, Committed, Orphan, Row, StoreError, StoredRow, Write};
use worldmesh_model::{EntityId, Generation, SessionNumber, ZoneId};

pub(super) fn execute<T: Transaction>(tx: &mut T, commit: &Commit) -> Result<Committed, T::Error> {
    let advanced = commit.number > 0 && tx.advance(commit.zone, commit.number - 1)?;
    let zone = tx.zone(commit.zone)?.ok_or(StoreError::Fenced(commit.zone))?;
    let claimed = if advanced { apply(tx, zone, commit)? } else { repeat(tx, zone, commit)? };

    let live = tx.live_zones()?;
    let orphans = orphans::page(tx, &live, commit.orphans_after)?;
    Ok(Committed { claimed, orphans, roster: roster(&live, tx.counters()?) })
}

/// Answers a commit that did not move the fence, which only a repeat deserves.
fn repeat<T: Transaction>(tx: &T, zone: Zone, commit: &Commit) -> Result<Vec<StoredRow>, T::Error> {
    let repeated = commit.number > 0 && commit.number == zone.commit;
    if zone.death.is_some() && !(repeated && zone.exited && commit.exit) {
        return Err(StoreError::Fenced(zone.id).into());
    }
    if !repeated {
        return refuse(format!(
            "zone {} sent commit {} after commit {}",
            zone.id, commit.number, zone.commit
        ));
    }
    tx.claimed(zone.id)?.into_iter().filter_map(|id| tx.row(id).transpose()).collect()
}

fn apply<T: Transaction>(tx: &mut T, mut zone: Zone, commit: &Commit) -> Result<Vec<StoredRow>, T::Error> {
    let before = tx.counters()?;
    if commit.deaths_seen > before.deaths {
        // Believing it would open the barrier for deaths that have yet to happen.
        let (seen, deaths) = (commit.deaths_seen, before.deaths);
        return refuse(format!("zone {} has seen {seen} deaths, but there were only {deaths}", zone.id));
    }
    if commit.deaths_seen > zone.deaths_seen {
        zone.deaths_seen = commit.deaths_seen;
        tx.put_zone(zone)?;
    }

    let mut counters = Counters { tick: before.tick.max(commit.tick), ..before };
    let mut previous = None;
    for write in &commit.writes {
        let id = write.id();
        if previous.replace(id) >= Some(id) {
            return refuse(format!("zone {} wrote entity {id:?} twice or out of id order", zone.id));
        }
        if matches!(write, Write::Insert(_)) && id.issuer() == ZoneId::WORLD {
            // Otherwise a login would come to hand out the same id.
            counters.world_serial = counters.world_serial.max(id.serial());
        }
        apply_write(tx, zone.id, write)?;
    }
    if counters != before {
        tx.set_counters(counters)?;
    }

    let claimed = apply_claims(tx, zone.id, &commit.claims)?;
    tx.set_claimed(zone.id, claimed.iter().map(|stored| stored.row.id).collect())?;
    if commit.exit {
        mark_dead(tx, Zone { exited: true, ..zone })?;
    }
    Ok(claimed)
}

fn apply_write<T: Transaction>(tx: &mut T, zone: ZoneId, write: &Write) -> Result<(), T::Error> {
    match write {
        Write::Insert(row) => {
            if !tx.insert(row, Some(zone), None, SessionNumber(0))? {
                return refuse(format!("zone {zone} spawned entity {:?}, which exists", row.id));
            }
        }
        Write::Update(row) => {
            let custody = held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            // Most updates stop here, and so leave the index of owners alone.
            if custody.owner != Some(zone) {
                tx.set_custody(row.id, Custody { owner: Some(zone), generation: row.generation, ..custody })?;
            }
        }
        Write::Park(row) => {
            let Custody { login, .. } = held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            let parked = login <= row.session;
            tx.set_custody(row.id, Custody { owner: None, generation: row.generation, parked, login })?;
        }
        Write::Delete(id, generation) => {
            held(tx, zone, *id, *generation)?;
            tx.delete(*id)?;
        }
        Write::Bequeath(row @ Row { id, generation, .. }) => {
            if tx.custody(*id)?.is_some_and(|custody| unchanged(custody, Some(zone), *generation)) {
                tx.replace(row)?;
            }
        }
    }
    Ok(())
}

/// The custody of a row that `zone` holds at `generation`, or else a refusal that says who has it.
fn held<T: Transaction>(
    tx: &T,
    zone: ZoneId,
    id: EntityId,
    generation: Generation,
) -> Result<Custody, T::Error> {
    let found = match tx.custody(id)? {
        None => "it has no row".into(),
        Some(Custody { parked: true, .. }) => "it is parked".into(),
        Some(Custody { owner: None, .. }) => "it has not been claimed".into(),
        Some(custody @ Custody { owner: Some(owner), generation: stored, .. }) => {
            let handoffs = u64::from(owner != zone);
            if generation.0.checked_sub(stored.0) == Some(handoffs) {
                return Ok(custody);
            }
            format!("zone {owner} has it at generation {stored}")
        }
    };
    refuse(format!("zone {zone} wrote entity {id:?} at generation {generation}, but {found}"))
}

fn apply_claims<T: Transaction>(
    tx: &mut T,
    zone: ZoneId,
    claims: &[Orphan],
) -> Result<Vec<StoredRow>, T::Error> {
    let mut claimed = Vec::new();
    if claims.is_empty() {
        return Ok(claimed);
    }
    let barrier = orphans::Barrier::of(&tx.live_zones()?);
    for claim in claims {
        if let Some(custody) = tx.custody(claim.id)?
            && unchanged(custody, claim.owner, claim.generation)
            && (claim.owner == Some(zone) || barrier.releases(tx, claim.owner)?)
        {
            let generation = claim.generation.claimed();
            tx.set_custody(claim.id, Custody { owner: Some(zone), generation, ..custody })?;
            claimed.extend(tx.row(claim.id)?);
        }
    }
    Ok(claimed)
}

/// The comparison of a compare-and-swap.
fn unchanged(custody: Custody, owner: Option<ZoneId>, generation: Generation) -> bool {
    !custody.parked && custody.owner == owner && custody.generation == generation
}
