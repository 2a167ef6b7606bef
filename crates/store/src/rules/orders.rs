//! An order: a letter and the record of its key, written together or not at all.

use super::checks::{refuse, require_world};
use super::keys;
use super::session::{MAX_ATTEMPTS, Session, contended};
use super::sorting::{self, MAX_PAGES, Undeliverable};
use crate::database::{Change, Changes, Database, Place, Posting, Reads};
use crate::{
    Address, Letter, MAX_EXPIRED, MAX_ORDER_KEY_BYTES, Mail, OutsideOrder, RECEIPT_KEPT_S, Receipt,
    StoreError, StoredReceipt,
};
use worldmesh_model::EntityId;

pub(super) fn post(session: &mut Session, order: &OutsideOrder) -> Result<Receipt, StoreError> {
    let OutsideOrder { ref key, fingerprint, unix_s, ref to, ordering_key, message, ref body } = *order;
    let cluster = session.database.cluster()?;
    require_world(&cluster)?;
    if key.len() > MAX_ORDER_KEY_BYTES {
        return refuse(format!("an idempotency key may have at most {MAX_ORDER_KEY_BYTES} bytes"));
    }
    let letter = Letter {
        sender: EntityId::OUTSIDE,
        seed: ordering_key,
        tick: cluster.tick(),
        ordinal: 0,
        message,
        body: body.clone(),
        order_key: Some(key.clone()),
        caller: None,
    };
    for _ in 0..MAX_ATTEMPTS {
        let (earlier, expired) =
            session.database.receipts(key, unix_s.saturating_sub(RECEIPT_KEPT_S), MAX_EXPIRED)?;
        match earlier {
            Some(first) if first.fingerprint != fingerprint => return Ok(Receipt::Conflict),
            Some(StoredReceipt { receiver, dead: Some(reason), .. }) => {
                return Ok(Receipt::Dead(receiver, reason));
            }
            Some(first) => return Ok(Receipt::Repeat(first.receiver)),
            None => {}
        }
        let mut changes = Changes::default();
        let Some(receiver) = resolve(session, to, &mut changes)? else { return Ok(Receipt::NoReceiver) };
        let receipt = StoredReceipt { key: key.clone(), fingerprint, unix_s, receiver, dead: None };
        changes.others.push(Change::AddReceipt(receipt));
        for receipt in expired {
            changes.others.push(expire(session.database, receipt, unix_s)?);
        }
        if try_post(session, changes, sorting::new_mail(receiver, letter.tick, letter.clone()))? {
            return Ok(Receipt::New(receiver));
        }
    }
    contended()
}

/// Makes `changes` and posts `mail`, for a caller that is no zone. Returns false after a conflict.
pub(super) fn try_post(session: &mut Session, mut changes: Changes, mail: Mail) -> Result<bool, StoreError> {
    let receiver = mail.to;
    let tick = mail.posted;
    let drawn = Some(changes.mail.draw());
    changes.mail.posted.push(Posting { mail, drawn, key: None, place: Place::Owner });
    let Some(written) = session.try_write(&changes, &Reads::default())? else { return Ok(false) };
    if written.placed.iter().all(|placed| placed.zone().is_none()) {
        sorting::sort_unsorted(session, receiver..=receiver, Undeliverable::Bounce(tick), MAX_PAGES)?;
    }
    Ok(true)
}

/// The entity at `address`, if it has a row or is to get one.
fn resolve(
    session: &mut Session,
    address: &Address,
    changes: &mut Changes,
) -> Result<Option<EntityId>, StoreError> {
    let found = match address {
        Address::Entity(id) => session.database.heads(&[*id])?.pop(),
        Address::Key(key) | Address::KeyOrNew(key, _) => session.database.keyed(&[key])?[0],
    };
    let (None, Address::KeyOrNew(key, seed)) = (found, address) else { return Ok(found.map(|head| head.id)) };
    keys::reserve_all(session, 1)?;
    let row = keys::empty_row(session, key, *seed).expect("an id was reserved");
    let id = row.id();
    changes.inserts.push(row);
    Ok(Some(id))
}

/// An old receipt whose letter still waits is renewed, since its sender may still be repeating it.
fn expire(
    database: &mut dyn Database,
    receipt: StoredReceipt,
    now_s: u64,
) -> Result<Change<'static>, StoreError> {
    let StoredReceipt { key, unix_s, receiver, .. } = receipt;
    let mailbox = database.mailbox(receiver, usize::MAX)?;
    let is_waiting = mailbox.iter().any(|mail| mail.letter.order_key.as_ref() == Some(&key));
    Ok(Change::ExpireReceipt { key, unix_s, renewed: is_waiting.then_some(now_s) })
}
