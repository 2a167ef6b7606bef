//! An order: a letter and the record of its key, written together or not at all.

use super::checks::{refuse, require_world};
use super::mail;
use crate::transaction::Transaction;
use crate::{Letter, MAX_EXPIRED, MAX_ORDER_KEY_BYTES, OutsideOrder, RECEIPT_KEPT_S, Receipt, StoredReceipt};
use worldmesh_model::EntityId;

pub(super) fn post<T: Transaction>(tx: &mut T, order: &OutsideOrder) -> Result<Receipt, T::Error> {
    let OutsideOrder { ref key, fingerprint, unix_s, ref to, ordering_key, message, ref body } = *order;
    require_world(tx)?;
    if key.len() > MAX_ORDER_KEY_BYTES {
        return refuse(format!("an idempotency key may have at most {MAX_ORDER_KEY_BYTES} bytes"));
    }
    match tx.receipt(key)? {
        Some(first) if first.fingerprint != fingerprint => return Ok(Receipt::Conflict),
        Some(StoredReceipt { receiver, dead: Some(reason), .. }) => {
            return Ok(Receipt::Dead(receiver, reason));
        }
        Some(first) => return Ok(Receipt::Repeat(first.receiver)),
        None => {}
    }
    let to = match mail::resolve(tx, to)? {
        Some(to) if tx.ownership(to)?.is_some() => to,
        _ => return Ok(Receipt::NoReceiver),
    };
    let (id, tick) = mail::next_id_and_tick(tx)?;
    let letter = Letter {
        sender: EntityId::OUTSIDE,
        seed: ordering_key,
        tick,
        ordinal: 0,
        message,
        body: body.clone(),
        order_key: Some(key.clone()),
        caller: None,
    };
    mail::deliver(tx, mail::new_mail(id, to, tick, letter))?;
    tx.put_receipt(StoredReceipt { key: key.clone(), fingerprint, unix_s, receiver: to, dead: None })?;
    expire_receipts(tx, unix_s)?;
    Ok(Receipt::New(to))
}

/// Deletes a few old receipts. One whose letter still waits is renewed, since its sender may still be repeating it.
fn expire_receipts<T: Transaction>(tx: &mut T, unix_s: u64) -> Result<(), T::Error> {
    for receipt in tx.receipts_before(unix_s.saturating_sub(RECEIPT_KEPT_S), MAX_EXPIRED)? {
        let mailbox = tx.mailbox(receipt.receiver, usize::MAX)?;
        if mailbox.iter().any(|mail| mail.letter.order_key.as_ref() == Some(&receipt.key)) {
            tx.put_receipt(StoredReceipt { unix_s, ..receipt })?;
        } else {
            tx.delete_receipt(&receipt.key)?;
        }
    }
    Ok(())
}
