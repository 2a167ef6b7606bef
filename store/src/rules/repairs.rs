//! What an operator does about quarantined rows and dead letters.
//!
//! A failure is a reply, so its transaction is kept. Every failure therefore comes before the first write.

use super::mail;
use crate::transaction::{Custody, Route, Transaction};
use crate::{Mail, MailId, Reply, Undeliverable};
use worldmesh_model::EntityId;

pub(super) fn release<T: Transaction>(tx: &mut T, id: Option<EntityId>) -> Result<Reply, T::Error> {
    let ids = match id {
        Some(id) => Vec::from_iter(tx.is_quarantined(id)?.then_some(id)),
        None => tx.quarantined(None, usize::MAX)?,
    };
    for &id in &ids {
        tx.set_quarantine(id, None)?;
        if let Some(custody) = tx.custody(id)?.filter(|custody| !custody.has_had_login()) {
            tx.set_custody(id, Custody { parked: false, ..custody })?;
        }
    }
    Ok(Reply::Released(ids.len() as u64))
}

pub(super) fn delete_quarantined<T: Transaction>(tx: &mut T, id: EntityId) -> Result<bool, T::Error> {
    let quarantined = tx.is_quarantined(id)?;
    if quarantined {
        tx.delete(id)?;
        tx.reroute(id, Route::Rowless)?;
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
    let returned_by = dead.returned_by.filter(|_| returned);
    mail::deliver(tx, Mail { id, to, returned, returned_by, posted, letter: dead.letter })?;
    Ok(Ok(to))
}
