//! A commit, in the order of its work: the fence, the deaths seen, the releases, the mail consumed, the writes, the
//! retries, the mail sent, the claims, the strikes, the exit, the bounces, the waking, the journal.
//!
//! The *fence* is the compare-and-swap that raises a live zone's commit number. Nothing is written unless it
//! succeeds, and no row is written by a zone that does not hold it.

use super::checks::{refuse, require_usable};
use super::cluster::{mark_dead, membership};
use super::mail::{self, CommitMail};
use super::{journal, orphans, repairs, strikes};
use crate::transaction::{Counters, Ownership, Route, Transaction, Zone};
use crate::{Commit, Committed, InstanceStatus, MAX_WAKES, Orphan, Row, StoreError, StoredRow, Write};
use worldmesh_model::{EntityId, Generation, SpaceId, Tick, ZoneId};

/// The parts of a reply that depend on what the commit did, and not only on what is stored afterwards.
struct Applied {
    claimed: Vec<StoredRow>,
    addressed: Vec<ZoneId>,
}

pub(super) fn execute<T: Transaction>(tx: &mut T, commit: &Commit) -> Result<Committed, T::Error> {
    let advanced = commit.number > 0 && tx.advance_commit(commit.zone, commit.number - 1)?;
    let zone = tx.zone(commit.zone)?.ok_or(StoreError::Fenced(commit.zone))?;
    let Applied { claimed, addressed } =
        if advanced { apply(tx, zone, commit)? } else { answer_repeat(tx, zone, commit)? };

    let live = tx.live_zones()?;
    let orphans = orphans::page(tx, &live, commit.orphans_after)?;
    let mail = mail::inbox(tx, zone.id)?;
    let spaces = commit.spaces.iter().map(|&space| instance_status(tx, space)).collect::<Result<_, _>>()?;
    let skipped = tx.skipped(zone.id);
    let strikes = strikes::read_if_changed(tx, commit.strikes_seen)?;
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

fn instance_status<T: Transaction>(tx: &T, space: SpaceId) -> Result<InstanceStatus, T::Error> {
    let Some(keeper) = space.keeper() else { return Ok(InstanceStatus::Closed) };
    Ok(if tx.ownership(keeper)?.is_none() {
        InstanceStatus::Closed
    } else if tx.is_occupied(space)? {
        InstanceStatus::Occupied
    } else {
        InstanceStatus::Empty
    })
}

/// Answers a commit that did not pass the fence. Anything but a repeat of the zone's last commit is an error.
fn answer_repeat<T: Transaction>(tx: &T, zone: Zone, commit: &Commit) -> Result<Applied, T::Error> {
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
    let rows = tx.claimed(zone.id)?.into_iter().filter_map(|id| tx.row(id).transpose());
    Ok(Applied { claimed: rows.collect::<Result<_, _>>()?, addressed: Vec::new() })
}

fn apply<T: Transaction>(tx: &mut T, mut zone: Zone, commit: &Commit) -> Result<Applied, T::Error> {
    let before = tx.counters()?;
    if commit.deaths_seen > before.deaths {
        // Believing it would open the barrier for deaths that have yet to happen.
        return refuse(format!(
            "zone {} has seen {} deaths, but there were only {}",
            zone.id, commit.deaths_seen, before.deaths
        ));
    }
    repairs::leave_quarantine(tx, &commit.released)?;
    let mut commit_mail = CommitMail::new(zone.id, commit.tick);
    commit_mail.consume(tx, &commit.consumed)?;

    let mut counters = Counters { tick: before.tick.max(commit.tick), ..before };
    let mut previous = None;
    let mut skipped = Vec::new();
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
    commit_mail.send(tx, &commit.sent)?;
    let claimed = apply_claims(tx, zone.id, &commit.claims)?;
    tx.set_claimed(zone.id, claimed.iter().map(|stored| stored.row.id).collect())?;
    strikes::record(tx, &commit.strikes)?;
    if commit.exit {
        mark_dead(tx, Zone { exited: true, ..zone })?;
    }
    let effects = commit_mail.finish(tx)?;
    wake(tx, commit.tick)?;
    journal::append(tx, commit, &effects.dead_letter_events)?;
    Ok(Applied { claimed, addressed: effects.addressed })
}

fn wake<T: Transaction>(tx: &mut T, tick: Tick) -> Result<(), T::Error> {
    for id in tx.waking(tick, MAX_WAKES)? {
        if let Some(ownership) = tx.ownership(id)? {
            tx.set_ownership(id, Ownership { parked: false, ..ownership })?;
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
            let ownership = require_held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            // Most updates stop here, and so leave the index of owners alone.
            if ownership.owner != Some(zone) {
                tx.set_ownership(
                    row.id,
                    Ownership { owner: Some(zone), generation: row.generation, ..ownership },
                )?;
                tx.reroute(row.id, Route::Zone(zone))?;
            }
        }
        Write::Park(row, wakes) => {
            let ownership = require_held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            let has_mail = tx.reroute(row.id, Route::Ownerless)?;
            let stays_unparked =
                if ownership.has_had_login() { ownership.login > row.session } else { has_mail };
            tx.set_ownership(
                row.id,
                Ownership { owner: None, generation: row.generation, parked: !stays_unparked, ..ownership },
            )?;
            if let Some(tick) = wakes.filter(|_| !stays_unparked && !ownership.has_had_login()) {
                tx.set_wakes(row.id, tick)?;
            }
        }
        Write::Quarantine(row, cause) => {
            let ownership = require_held(tx, zone, row.id, row.generation)?;
            tx.replace(row)?;
            tx.reroute(row.id, Route::Ownerless)?;
            tx.set_ownership(
                row.id,
                Ownership { owner: None, generation: row.generation, parked: true, ..ownership },
            )?;
            tx.set_quarantine(row.id, Some(cause))?;
        }
        Write::Delete(id, generation) => {
            require_held(tx, zone, *id, *generation)?;
            mail::delete_receiver(tx, *id)?;
        }
        Write::UpdateIfOwned(row @ Row { id, generation, .. }) => {
            if tx.ownership(*id)?.is_some_and(|ownership| is_unchanged(ownership, Some(zone), *generation)) {
                tx.replace(row)?;
            }
        }
    }
    Ok(())
}

/// The ownership of a row that `zone` holds at `generation`, or else a refusal that says who has it.
fn require_held<T: Transaction>(
    tx: &T,
    zone: ZoneId,
    id: EntityId,
    generation: Generation,
) -> Result<Ownership, T::Error> {
    let found = match tx.ownership(id)? {
        None => "it has no row".into(),
        Some(Ownership { parked: true, .. }) => "it is parked".into(),
        Some(Ownership { owner: None, .. }) => "it has not been claimed".into(),
        Some(ownership @ Ownership { owner: Some(owner), generation: stored, .. }) => {
            let handoffs = u64::from(owner != zone);
            if generation.0.checked_sub(stored.0) == Some(handoffs) {
                return Ok(ownership);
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
        if let Some(ownership) = tx.ownership(claim.id)?
            && is_unchanged(ownership, claim.owner, claim.generation)
            && (claim.owner == Some(zone) || barrier.releases(tx, claim.owner)?)
        {
            let generation = claim.generation.claimed();
            tx.set_ownership(claim.id, Ownership { owner: Some(zone), generation, ..ownership })?;
            tx.reroute(claim.id, Route::Zone(zone))?;
            if let Some(stored) = tx.row(claim.id)? {
                claimed.push(stored);
            }
        }
    }
    Ok(claimed)
}

/// The comparison of a compare-and-swap.
fn is_unchanged(ownership: Ownership, owner: Option<ZoneId>, generation: Generation) -> bool {
    !ownership.parked && ownership.owner == owner && ownership.generation == generation
}

fn locked(id: EntityId) -> StoreError {
    StoreError::Unavailable(format!("the row of entity {id} is locked"))
}
