//! Reporting and repairing what has gone wrong: quarantined rows and dead letters.

use super::session::{MAX_ATTEMPTS, Session, contended};
use super::sorting::{self, MAX_PAGES};
use super::{orders, strikes};
use crate::database::{Change, Changes, Database, Expected, Faults, Reads, Status, Update, all_ids};
use crate::{HealthReport, MAX_QUARANTINED, MailId, StoreError, StoredRow, Undeliverable};
use std::ops::RangeInclusive;
use worldmesh_model::EntityId;

pub(super) fn health_report(database: &mut dyn Database) -> Result<HealthReport, StoreError> {
    let Faults { quarantined, dead_letters, cluster, strikes } = database.faults(MAX_QUARANTINED)?;
    let mut strikes = strikes::decode(strikes)?.list;
    strikes.retain(|strike| strike.build == cluster.build);
    let unclaimed = cluster.dead().filter(|zone| zone.has_orphans).map(|zone| zone.id).collect();
    Ok(HealthReport { quarantined, unclaimed, dead_letters, strikes })
}

/// A quarantined row has no owner, and so nothing in any log.
pub(super) fn read_quarantined(
    database: &mut dyn Database,
    after: Option<EntityId>,
    limit: usize,
) -> Result<Vec<StoredRow>, StoreError> {
    let ids = database.quarantined(after, limit)?;
    Ok(database
        .rows(&ids)?
        .into_iter()
        .map(|row| row.stored)
        .filter(|row| row.quarantine.is_some())
        .collect())
}

fn if_quarantined(id: EntityId) -> Update<'static> {
    Update {
        waits: true,
        ..Update::optional(id, Expected { quarantined: Some(true), ..Expected::default() })
    }
}

/// The updates that take those of `ids` that are in quarantine out of it, in id order.
pub(super) fn releases(
    database: &mut dyn Database,
    ids: &[EntityId],
) -> Result<Vec<Update<'static>>, StoreError> {
    let mut updates = Vec::new();
    for head in database.heads(ids)?.into_iter().filter(|head| head.quarantined) {
        let status = Some(Status { parked: head.has_had_login(), ..Status::default() });
        updates.push(Update { status, ..if_quarantined(head.id) });
    }
    Ok(updates)
}

/// Releases this row or all, makes the `others`, and gives how many rows left quarantine.
fn release_with(session: &mut Session, id: Option<EntityId>, others: Vec<Change>) -> Result<u64, StoreError> {
    let ids = match id {
        Some(id) => vec![id],
        None => session.database.quarantined(None, usize::MAX)?,
    };
    let changes = Changes { updates: releases(session.database, &ids)?, ..Changes::only(others) };
    let missed = session.write(&changes, &Reads::default())?.missed;
    if changes.others.iter().any(|change| matches!(change, Change::RetryAllMail)) {
        sort(session, all_ids())?;
    }
    Ok((changes.updates.len() - missed.len()) as u64)
}

fn sort(session: &mut Session, receivers: RangeInclusive<EntityId>) -> Result<(), StoreError> {
    let bounce = sorting::Undeliverable::Bounce(session.database.cluster()?.tick());
    sorting::sort_unsorted(session, receivers, bounce, MAX_PAGES).map(drop)
}

/// Mail may be waiting for a handler that the deletion of strikes switches on again.
pub(super) fn release(session: &mut Session, id: Option<EntityId>) -> Result<u64, StoreError> {
    let places = strikes::places_of(session.database, id)?;
    let others = if places.is_empty() {
        Vec::new()
    } else {
        vec![Change::RetryAllMail, Change::DeleteStrikes(places)]
    };
    release_with(session, id, others)
}

/// A new build may have fixed what the last one failed on, so it gets to try. Returns how many rows left quarantine.
pub(super) fn announce_build(session: &mut Session, build: u64) -> Result<u64, StoreError> {
    match session.database.cluster()?.build {
        before if before == build => Ok(0),
        0 => {
            session.write(&Changes::only([Change::SetBuild(build)]), &Reads::default())?;
            Ok(0)
        }
        _ => release_with(session, None, vec![Change::RetryAllMail, Change::SetBuild(build)]),
    }
}

pub(super) fn delete_quarantined(session: &mut Session, id: EntityId) -> Result<bool, StoreError> {
    let mut changes = Changes::default();
    changes.updates.push(Update { deletes: true, is_required: true, ..if_quarantined(id) });
    changes.mail.collected.push(id);
    changes.mail.retried.push(id);
    if session.try_write(&changes, &Reads::default())?.is_none() {
        return Ok(false);
    }
    sort(session, id..=id)?;
    Ok(true)
}

pub(super) fn delete_dead_letter(session: &mut Session, id: MailId) -> Result<bool, StoreError> {
    Ok(session.try_write(&Changes::only([Change::DeleteDeadLetter(id)]), &Reads::default())?.is_some())
}

pub(super) fn redeliver(
    session: &mut Session,
    id: MailId,
    to: Option<EntityId>,
) -> Result<Result<EntityId, Undeliverable>, StoreError> {
    for _ in 0..MAX_ATTEMPTS {
        let next = session.database.dead_letters(MailId(id.0.saturating_sub(1)), 1)?.pop();
        let Some(dead) = next.filter(|dead| dead.id == id) else { return Ok(Err(Undeliverable::NoLetter)) };
        let mut has_row = |id| session.database.heads(&[id]).map(|heads| !heads.is_empty());
        let returned = to.is_none() && has_row(dead.letter.sender)?;
        let receiver = match if returned { Some(dead.letter.sender) } else { to.or(dead.returned_by) } {
            Some(receiver) if has_row(receiver)? => receiver,
            _ => return Ok(Err(Undeliverable::NoReceiver)),
        };

        let mut changes = Changes::only([Change::DeleteDeadLetter(id)]);
        if let Some(key) = &dead.letter.order_key {
            changes.others.push(Change::NoteReceipt { key: key.clone(), dead: None });
        }
        let mut mail = sorting::new_mail(receiver, session.database.cluster()?.tick(), dead.letter);
        if returned {
            mail.returned = true;
            mail.returned_by = dead.returned_by;
            mail.reason = dead.reason;
        }
        if orders::try_post(session, changes, mail)? {
            return Ok(Ok(receiver));
        }
    }
    contended()
}
