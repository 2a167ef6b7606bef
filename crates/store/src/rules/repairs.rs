//! What an operator does about quarantined rows and dead letters.
//!
//! A failure is a reply, so its transaction is kept. Every failure therefore comes before the first write.

use super::{mail, strikes};
use crate::transaction::{Custody, Transaction};
use crate::{Mail, MailId, Reply, Undeliverable};
use worldmesh_model::EntityId;

pub(super) fn release<T: Transaction>(tx: &mut T, id: Option<EntityId>) -> Result<Reply, T::Error> {
    let ids = match id {
        Some(id) => vec![id],
        None => tx.quarantined(None, usize::MAX)?,
    };
    let released = leave_quarantine(tx, &ids)?;
    strikes::pardon(tx, id)?;
    Ok(Reply::Released(released))
}

/// Returns how many of them were in it.
pub(super) fn leave_quarantine<T: Transaction>(tx: &mut T, ids: &[EntityId]) -> Result<u64, T::Error> {
    let mut released = 0;
    for &id in ids {
        if !tx.is_quarantined(id)? {
            continue;
        }
        released += 1;
        tx.set_quarantine(id, None)?;
        if let Some(custody) = tx.custody(id)?.filter(|custody| !custody.has_had_login()) {
            tx.set_custody(id, Custody { parked: false, ..custody })?;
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
) -> Result<Result<EntityId, Undeliverable>, T::Error> {
    let Some(dead) = tx.dead_letter(id)? else { return Ok(Err(Undeliverable::NoLetter)) };
    let returned = to.is_none() && tx.custody(dead.letter.sender)?.is_some();
    let to = match if returned { Some(dead.letter.sender) } else { to.or(dead.returned_by) } {
        Some(to) if tx.custody(to)?.is_some() => to,
        _ => return Ok(Err(Undeliverable::NoReceiver)),
    };
    tx.delete_dead_letter(id)?;
    let (id, posted) = mail::stamp(tx)?;
    mail::set_fate(tx, &dead, None)?;
    let (returned_by, reason) = if returned { (dead.returned_by, dead.reason) } else { (None, None) };
    mail::deliver(tx, Mail { returned, returned_by, reason, ..mail::fresh(id, to, posted, dead.letter) })?;
    Ok(Ok(to))
}
