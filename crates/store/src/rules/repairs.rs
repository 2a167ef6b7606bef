//! Reporting and repairing what has gone wrong: quarantined rows and dead letters.
//!
//! A failure is a reply, so its transaction is kept. Every failure therefore comes before the first write.

use super::{mail, orphans, strikes};
use crate::transaction::{Ownership, Transaction};
use crate::{HealthReport, MAX_QUARANTINED, MailId, Reply, Undeliverable};
use worldmesh_model::EntityId;

pub(super) fn health_report<T: Transaction>(tx: &T) -> Result<HealthReport, T::Error> {
    let unclaimed = orphans::absent_owners(tx, &tx.live_zones()?)?.into_iter().flatten().collect();
    let build = tx.counters()?.build;
    let mut strikes = tx.strikes()?;
    strikes.retain(|strike| strike.build == build);
    Ok(HealthReport {
        quarantined: tx.quarantined(None, MAX_QUARANTINED)?,
        unclaimed,
        dead_letters: tx.dead_letters(None, MAX_QUARANTINED)?.len() as u64,
        strikes,
    })
}

pub(super) fn release<T: Transaction>(tx: &mut T, id: Option<EntityId>) -> Result<Reply, T::Error> {
    let ids = match id {
        Some(id) => vec![id],
        None => tx.quarantined(None, usize::MAX)?,
    };
    let released = leave_quarantine(tx, &ids)?;
    strikes::clear(tx, id)?;
    Ok(Reply::Released(released))
}

/// A new build may have fixed what the last one failed on, so it gets to try. Returns how many rows left quarantine.
pub(super) fn announce_build<T: Transaction>(tx: &mut T, build: u64) -> Result<u64, T::Error> {
    let mut counters = tx.counters()?;
    let before = std::mem::replace(&mut counters.build, build);
    tx.set_counters(counters)?;
    if before == 0 || before == build {
        return Ok(0);
    }
    mail::retry(tx, None)?;
    let quarantined = tx.quarantined(None, usize::MAX)?;
    leave_quarantine(tx, &quarantined)
}

/// Returns how many of `ids` were in quarantine.
pub(super) fn leave_quarantine<T: Transaction>(tx: &mut T, ids: &[EntityId]) -> Result<u64, T::Error> {
    let mut released = 0;
    for &id in ids {
        if !tx.is_quarantined(id)? {
            continue;
        }
        released += 1;
        tx.set_quarantine(id, None)?;
        if let Some(ownership) = tx.ownership(id)?.filter(|ownership| !ownership.has_had_login()) {
            tx.set_ownership(id, Ownership { parked: false, ..ownership })?;
        }
    }
    Ok(released)
}

pub(super) fn delete_quarantined<T: Transaction>(tx: &mut T, id: EntityId) -> Result<bool, T::Error> {
    let quarantined = tx.is_quarantined(id)?;
    if quarantined {
        mail::delete_receiver(tx, id)?;
    }
    Ok(quarantined)
}

pub(super) fn redeliver<T: Transaction>(
    tx: &mut T,
    id: MailId,
    to: Option<EntityId>,
) -> Result<Reply, T::Error> {
    let Some(dead) = tx.dead_letter(id)? else { return Ok(Reply::Redelivered(Err(Undeliverable::NoLetter))) };
    let returned = to.is_none() && tx.ownership(dead.letter.sender)?.is_some();
    let receiver = if returned { Some(dead.letter.sender) } else { to.or(dead.returned_by) };
    let to = match receiver {
        Some(to) if tx.ownership(to)?.is_some() => to,
        _ => return Ok(Reply::Redelivered(Err(Undeliverable::NoReceiver))),
    };
    tx.delete_dead_letter(id)?;
    let (id, posted) = mail::next_id_and_tick(tx)?;
    mail::set_receipt_dead_reason(tx, &dead, None)?;
    let mut redelivered = mail::new_mail(id, to, posted, dead.letter);
    if returned {
        redelivered.returned = true;
        redelivered.returned_by = dead.returned_by;
        redelivered.reason = dead.reason;
    }
    mail::deliver(tx, redelivered)?;
    Ok(Reply::Redelivered(Ok(to)))
}
