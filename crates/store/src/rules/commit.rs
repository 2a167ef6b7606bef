//! A commit, in its order: the fence, the deaths seen, the releases, the mail consumed, the writes, the retries,
//! the mail sent, the claims, the strikes, the exit, the bounces, the waking, the journal.
//!
//! Nothing is written unless the fence moved, and no row is written by a zone that does not hold it.

use super::mail::{self, Post};
use super::{journal, mark_dead, membership, orphans, refuse, repairs, require_usable, strikes};
use crate::transaction::{Counters, Custody, Route, Transaction, Zone};
use crate::{Commit, Committed, InstanceStatus, MAX_WAKES, Orphan, Row, StoreError, StoredRow, Write};
use worldmesh_model::{EntityId, Generation, SpaceId, Tick, ZoneId};

pub(super) fn execute<T: Transaction>(tx: &mut T, commit: &Commit) -> Result<Committed, T::Error> {
    let advanced = commit.number > 0 && tx.advance(commit.zone, commit.number - 1)?;
    let zone = tx.zone(commit.zone)?.ok_or(StoreError::Fenced(commit.zone))?;
    let (claimed, addressed) =
        if advanced { apply(tx, zone, commit)? } else { (repeat(tx, zone, commit)?, Vec::new()) };

    let live = tx.live_zones()?;
    let orphans = orphans::page(tx, &live, commit.orphans_after)?;
    let mail = mail::inbox(tx, zone.id)?;
    let spaces = commit.spaces.iter().map(|&space| attendance(tx, space)).collect::<Result<_, _>>()?;
    let (skipped, strikes) = (tx.skipped(zone.id), strikes::unless_seen(tx, commit.strikes_seen)?);
    Ok(Committed {
        claimed,
        skipped,
        strikes,
        orphans,
        mail,
        addressed,
        membership: membership(&live, tx.counters()?),
        spaces,
    })
}

fn attendance<T: Transaction>(tx: &T, space: SpaceId) -> Result<InstanceStatus, T::Error> {
    Ok(match space.keeper().map(|keeper| tx.custody(keeper)).transpose()?.flatten() {
        None => InstanceStatus::Closed,
        Some(_) if tx.is_attended(space)? => InstanceStatus::Occupied,
        Some(_) => InstanceStatus::Empty,
    })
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

/// Returns the rows claimed and the zones addressed.
fn apply<T: Transaction>(
    tx: &mut T,
    mut zone: Zone,
    commit: &Commit,
) -> Result<(Vec<StoredRow>, Vec<ZoneId>), T::Error> {
    let before = tx.counters()?;
    if commit.deaths_seen > before.deaths {
        // Believing it would open the barrier for deaths that have yet to happen.
        let (seen, deaths) = (commit.deaths_seen, before.deaths);
        return refuse(format!("zone {} has seen {seen} deaths, but there were only {deaths}", zone.id));
    }
    repairs::leave_quarantine(tx, &commit.released)?;
    let mut post = Post::new(zone.id, commit.tick);
    post.consume(tx, &commit.consumed)?;

    let mut counters = Counters { tick: before.tick.max(commit.tick), ..before };
    let (mut previous, mut skipped) = (None, Vec::new());
    for write in &commit.writes {
        let id = write.id();
        if previous.replace(id) >= Some(id) {
            return refuse(format!("zone {} wrote entity {id:?} twice or out of id order", zone.id));
        }
        if matches!(write, Write::Insert(_)) && id.issuer() == ZoneId::WORLD {
            // Otherwise a login would come to hand out the same id.
            counters.world_serial = counters.world_serial.max(id.serial());
        }
        if !tx.is_locked(id) {
            apply_write(tx, zone.id, write)?;
        } else if matches!(write, Write::TryUpdate(_)) {
            skipped.push(id);
        } else {
            return Err(locked(id).into());
        }
    }
    tx.set_skipped(zone.id, skipped);
    if counters != before {
        tx.set_counters(counters)?;
    }
    let spawned = commit.last_spawn();
    if commit.deaths_seen > zone.deaths_seen || spawned > zone.spawned {
        zone.deaths_seen = zone.deaths_seen.max(commit.deaths_seen);
        zone.spawned = zone.spawned.max(spawned);
        tx.put_zone(zone)?;
    }

    for &id in &commit.retried {
        mail::retry(tx, Some(id))?;
    }
    post.send(tx, &commit.sent)?;
    let claimed = apply_claims(tx, zone.id, &commit.claims)?;
    tx.set_claimed(zone.id, claimed.iter().map(|stored| stored.row.id).collect())?;
    strikes::record(tx, &commit.strikes)?;
    if commit.exit {
        mark_dead(tx, Zone { exited: true, ..zone })?;
    }
    let (addressed, notices) = post.finish(tx)?;
    wake(tx, commit.tick)?;
    journal::append(tx, commit, &notices)?;
    Ok((claimed, addressed))
}

fn wake<T: Transaction>(tx: &mut T, tick: Tick) -> Result<(), T::Error> {
    for id in tx.waking(tick, MAX_WAKES)? {
        if let Some(custody) = tx.custody(id)? {
            tx.set_custody(id, Custody { parked: false, ..custody })?;
        }
    }
    Ok(())
}

fn apply_write<T: Transaction>(tx: &mut T, zone: ZoneId, write: &Write) -> Result<(), T::Error> {
    match write {
        Write::Insert(row) => {
            require_usable(row.id)?;
            if !tx.insert(row, Some(zone), None)? {
                return refuse(format!("zone {zone} spawned entity {:?}, which exists", row.id));
            }
            tx.reroute(row.id, Route::Zone(zone))?;
        }
        Write::Update(row) | Write::TryUpdate(row) => {
            let custody = held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            // Most updates stop here, and so leave the index of owners alone.
            if custody.owner != Some(zone) {
                tx.set_custody(row.id, Custody { owner: Some(zone), generation: row.generation, ..custody })?;
                tx.reroute(row.id, Route::Zone(zone))?;
            }
        }
        Write::Park(row, wakes) => {
            let custody = held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            let has_mail = tx.reroute(row.id, Route::Ownerless)?;
            let wanted = if custody.has_had_login() { custody.login > row.session } else { has_mail };
            tx.set_custody(
                row.id,
                Custody { owner: None, generation: row.generation, parked: !wanted, ..custody },
            )?;
            if let Some(tick) = wakes.filter(|_| !wanted && !custody.has_had_login()) {
                tx.set_wakes(row.id, tick)?;
            }
        }
        Write::Quarantine(row, cause) => {
            let custody = held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            tx.reroute(row.id, Route::Ownerless)?;
            tx.set_custody(
                row.id,
                Custody { owner: None, generation: row.generation, parked: true, ..custody },
            )?;
            tx.set_quarantine(row.id, Some(cause))?;
        }
        Write::Delete(id, generation) => {
            held(tx, zone, *id, *generation)?;
            mail::delete_receiver(tx, *id)?;
        }
        Write::UpdateIfOwned(row @ Row { id, generation, .. }) => {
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
        if tx.is_locked(claim.id) {
            // An orphan is offered again, but nobody else would take back a handoff.
            if claim.owner == Some(zone) {
                return Err(locked(claim.id).into());
            }
            continue;
        }
        if let Some(custody) = tx.custody(claim.id)?
            && unchanged(custody, claim.owner, claim.generation)
            && (claim.owner == Some(zone) || barrier.releases(tx, claim.owner)?)
        {
            let generation = claim.generation.claimed();
            tx.set_custody(claim.id, Custody { owner: Some(zone), generation, ..custody })?;
            tx.reroute(claim.id, Route::Zone(zone))?;
            claimed.extend(tx.row(claim.id)?);
        }
    }
    Ok(claimed)
}

/// The comparison of a compare-and-swap.
fn unchanged(custody: Custody, owner: Option<ZoneId>, generation: Generation) -> bool {
    !custody.parked && custody.owner == owner && custody.generation == generation
}

fn locked(id: EntityId) -> StoreError {
    StoreError::Unavailable(format!("the row of entity {id} is locked"))
}
