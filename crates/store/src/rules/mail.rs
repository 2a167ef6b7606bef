//! The mail of one commit: consuming, deferring, posting and bouncing.
//!
//! Mail that is not waiting has the [`Route`] that its receiver's row calls for, so whatever changes a row's owner
//! reroutes its mail. After a commit, the only rowless mail is for spawns that a live zone has yet to commit.

use super::checks::refuse;
use super::keys::insert_empty;
use crate::transaction::{Ownership, Route, Transaction};
use crate::{
    Address, DEAD_LETTER_EVENT, EmittedEvent, Letter, MAX_MAIL, Mail, MailId, MailOutcome,
    SPAWN_WITHIN_TICKS, StoredReceipt,
};
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Generation, SessionNumber, Tick, ZoneId};

/// What a commit has done with mail so far.
pub(super) struct CommitMail {
    zone: ZoneId,
    tick: Tick,
    /// Mail that has left the tables, and bounces at the end.
    bounces: BTreeMap<MailId, Bounce>,
    receivers: BTreeSet<EntityId>,
}

/// What the rest of a commit needs to know of its mail.
pub(super) struct MailEffects {
    /// The other zones that own its receivers, in id order.
    pub addressed: Vec<ZoneId>,
    /// For the journal: one for each order that has become a dead letter.
    pub dead_letter_events: Vec<EmittedEvent>,
}

enum Bounce {
    /// It was refused, or its receiver is gone. The string says why.
    Mail(Mail, String),
    /// It was for a key that nobody has.
    Unaddressed(Letter),
}

impl CommitMail {
    pub fn new(zone: ZoneId, tick: Tick) -> Self {
        Self { zone, tick, bounces: BTreeMap::new(), receivers: BTreeSet::new() }
    }

    pub fn consume<T: Transaction>(
        &mut self,
        tx: &mut T,
        consumed: &[(MailId, MailOutcome)],
    ) -> Result<(), T::Error> {
        for &(id, ref outcome) in consumed {
            let Some((mail, _)) = tx.take_mail(id)?.filter(|(_, route)| *route == Route::Zone(self.zone))
            else {
                let zone = self.zone;
                return refuse(format!("zone {zone} consumed mail {}, which is not waiting for it", id.0));
            };
            match outcome {
                MailOutcome::Accepted => {}
                MailOutcome::Refused(reason) => {
                    self.bounces.insert(id, Bounce::Mail(mail, reason.clone()));
                }
                MailOutcome::Deferred => tx.insert_mail(mail, Route::Waiting)?,
            }
        }
        Ok(())
    }

    pub fn send<T: Transaction>(&mut self, tx: &mut T, sent: &[(Address, Letter)]) -> Result<(), T::Error> {
        for ((address, letter), id) in sent.iter().zip(new_ids(tx, sent.len())?) {
            let letter = letter.clone();
            match resolve(tx, address)? {
                Some(to) => self.post(tx, new_mail(id, to, letter.tick, letter))?,
                None => {
                    self.bounces.insert(id, Bounce::Unaddressed(letter));
                }
            }
        }
        Ok(())
    }

    /// Makes every bounce that is due.
    pub fn finish<T: Transaction>(mut self, tx: &mut T) -> Result<MailEffects, T::Error> {
        self.take_undeliverable(tx)?;
        let bounces = std::mem::take(&mut self.bounces);
        let mut dead_letter_events = Vec::new();
        let ids = new_ids(tx, bounces.len())?;
        for (bounce, id) in bounces.into_values().zip(ids) {
            let (returned_by, letter, reason) = match bounce {
                Bounce::Mail(mail, reason) if mail.returned => {
                    let reason = Some(format!(
                        "{}; on its return, {reason}",
                        mail.reason.as_deref().unwrap_or("it bounced")
                    ));
                    tx.insert_dead_letter(Mail { reason, ..mail })?;
                    continue;
                }
                Bounce::Mail(mail, reason) => (Some(mail.to), mail.letter, reason),
                Bounce::Unaddressed(letter) => (None, letter, "nobody has its receiver's name".to_owned()),
            };
            let mail = Mail { returned: true, returned_by, ..new_mail(id, letter.sender, self.tick, letter) };
            if tx.ownership(mail.to)?.is_some() || may_yet_spawn(tx, mail.to)? {
                self.post(tx, Mail { reason: Some(reason), ..mail })?;
            } else if mail.to == EntityId::OUTSIDE {
                set_receipt_dead_reason(tx, &mail, Some(&reason))?;
                if let Some(event) = dead_letter_event(&mail, &reason) {
                    dead_letter_events.push(event);
                }
                tx.insert_dead_letter(Mail { reason: Some(reason), ..mail })?;
            } else {
                tx.insert_dead_letter(Mail {
                    reason: Some(format!("{reason}; its sender is gone")),
                    ..mail
                })?;
            }
        }

        let mut addressed = BTreeSet::new();
        for id in self.receivers {
            if let Some(owner) = tx.ownership(id)?.and_then(|ownership| ownership.owner) {
                addressed.insert(owner);
            }
        }
        addressed.remove(&self.zone);
        Ok(MailEffects { addressed: addressed.into_iter().collect(), dead_letter_events })
    }

    fn post<T: Transaction>(&mut self, tx: &mut T, mail: Mail) -> Result<(), T::Error> {
        self.receivers.insert(mail.to);
        deliver(tx, mail)
    }

    /// Finds the mail whose receiver has no row and never will, so that it bounces.
    fn take_undeliverable<T: Transaction>(&mut self, tx: &mut T) -> Result<(), T::Error> {
        let mut after = None;
        let mut recent = Vec::new();
        while let Some((to, id)) = tx.next_rowless(after)? {
            let may_spawn = may_yet_spawn(tx, to)?;
            if may_spawn && to.issuer() != self.zone {
                // So may all the later ids of that zone.
                after = Some(EntityId::new(to.issuer(), EntityId::MAX_SERIAL));
            } else if let Some((mail, _)) = tx.take_mail(id)? {
                if may_spawn && self.tick.since(mail.posted) <= SPAWN_WITHIN_TICKS {
                    recent.push(mail);
                } else {
                    self.bounces
                        .insert(id, Bounce::Mail(mail, "the entity that it was for is gone".to_owned()));
                }
            }
        }
        for mail in recent {
            tx.insert_mail(mail, Route::Rowless)?;
        }
        Ok(())
    }
}

/// Mail that has neither bounced nor been deferred.
pub(super) fn new_mail(id: MailId, to: EntityId, posted: Tick, letter: Letter) -> Mail {
    Mail { id, to, returned: false, returned_by: None, posted, letter, waiting: false, reason: None }
}

/// Notes in an order's receipt why it is `dead`, or that it no longer is.
pub(super) fn set_receipt_dead_reason<T: Transaction>(
    tx: &mut T,
    dead: &Mail,
    reason: Option<&str>,
) -> Result<(), T::Error> {
    match &dead.letter.order_key {
        Some(key) if let Some(receipt) = tx.receipt(key)? => {
            tx.put_receipt(StoredReceipt { dead: reason.map(String::from), ..receipt })
        }
        _ => Ok(()),
    }
}

fn dead_letter_event(dead: &Mail, reason: &str) -> Option<EmittedEvent> {
    let json = serde_json::json!({ "idempotency_key": dead.letter.order_key.as_ref()?, "reason": reason })
        .to_string();
    Some(EmittedEvent { source: dead.returned_by?, tick: dead.posted, name: DEAD_LETTER_EVENT.into(), json })
}

/// Posts the waiting mail of one entity, or of all, again. It keeps its ids, and so its order.
pub(super) fn retry<T: Transaction>(tx: &mut T, to: Option<EntityId>) -> Result<(), T::Error> {
    for mail in tx.waiting_mail(to)? {
        tx.take_mail(mail.id)?;
        deliver(tx, mail)?;
    }
    Ok(())
}

/// Deletes a row, and leaves all its mail for a commit to bounce.
pub(super) fn delete_receiver<T: Transaction>(tx: &mut T, id: EntityId) -> Result<(), T::Error> {
    tx.delete(id)?;
    tx.reroute(id, Route::Rowless)?;
    retry(tx, Some(id))
}

/// Puts mail in its receiver's mailbox, and unparks a receiver that mail wakes.
pub(super) fn deliver<T: Transaction>(tx: &mut T, mail: Mail) -> Result<(), T::Error> {
    let Some(ownership) = tx.ownership(mail.to)? else { return tx.insert_mail(mail, Route::Rowless) };
    if ownership.parked && !ownership.has_had_login() && !tx.is_quarantined(mail.to)? {
        tx.set_ownership(mail.to, Ownership { parked: false, ..ownership })?;
    }
    tx.insert_mail(mail, Route::to(ownership.owner))
}

/// The id and the tick for mail that no commit posts.
pub(super) fn next_id_and_tick<T: Transaction>(tx: &mut T) -> Result<(MailId, Tick), T::Error> {
    let mut counters = tx.counters()?;
    counters.newest_mail += 1;
    tx.set_counters(counters)?;
    Ok((MailId(counters.newest_mail), counters.tick))
}

/// The mail that a commit's reply delivers.
pub(super) fn inbox<T: Transaction>(tx: &T, zone: ZoneId) -> Result<Vec<(Generation, Mail)>, T::Error> {
    let mut delivered = Vec::new();
    let mut receivers = BTreeSet::new();
    let mut first_waiting = BTreeMap::new();
    for mut mail in tx.inbox(zone, MAX_MAIL)? {
        let Some(ownership) = tx.ownership(mail.to)?.filter(|ownership| ownership.owner == Some(zone)) else {
            return refuse(format!(
                "mail {} is routed to the wrong zone; restore the store from a backup",
                mail.id.0
            ));
        };
        if receivers.insert(mail.to) {
            for waiting in tx.waiting_mail(Some(mail.to))? {
                if let Some(ordering_key) = waiting.ordering_key() {
                    first_waiting.entry(ordering_key).or_insert(waiting.id);
                }
            }
        }
        mail.waiting = mail
            .ordering_key()
            .and_then(|ordering_key| first_waiting.get(&ordering_key))
            .is_some_and(|first| *first < mail.id);
        delivered.push((ownership.generation, mail));
    }
    Ok(delivered)
}

/// The entity at `address`, if it is known. A new key gets an empty row.
pub(super) fn resolve<T: Transaction>(tx: &mut T, address: &Address) -> Result<Option<EntityId>, T::Error> {
    let found = match address {
        Address::Entity(id) => return Ok(Some(*id)),
        Address::Key(key) => tx.keyed(key)?,
        Address::KeyOrNew(key, seed) => match tx.keyed(key)? {
            None => Some(insert_empty(tx, key, *seed, SessionNumber(0))?),
            found => found,
        },
    };
    Ok(found.map(|(id, _)| id))
}

/// Whether an entity that has no row could still get one.
fn may_yet_spawn<T: Transaction>(tx: &T, id: EntityId) -> Result<bool, T::Error> {
    Ok(tx.zone(id.issuer())?.is_some_and(|zone| zone.death.is_none() && zone.spawned < id.serial()))
}

fn new_ids<T: Transaction>(
    tx: &mut T,
    count: usize,
) -> Result<impl Iterator<Item = MailId> + use<T>, T::Error> {
    let mut ids = 0..0;
    if count > 0 {
        let mut counters = tx.counters()?;
        ids.start = counters.newest_mail + 1;
        counters.newest_mail += count as u64;
        ids.end = counters.newest_mail + 1;
        tx.set_counters(counters)?;
    }
    Ok(ids.map(MailId))
}
