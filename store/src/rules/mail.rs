//! The mail of one commit: consuming, posting and bouncing.
//!
//! All the mail for one receiver has the [`Route`] that its row calls for, so whatever changes a row's owner
//! reroutes its mail. After a commit, the only rowless mail is for spawns that a live zone has yet to commit.

use super::{insert_empty, refuse};
use crate::transaction::{Custody, Route, Transaction};
use crate::{Address, Letter, MAX_MAIL, Mail, MailId, SPAWN_WITHIN_TICKS};
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Generation, SessionNumber, Tick, ZoneId};

/// What a commit has done with mail so far.
pub(super) struct Post {
    zone: ZoneId,
    tick: Tick,
    /// Mail that has left the tables, and bounces at the end.
    due: BTreeMap<MailId, Bounce>,
    receivers: BTreeSet<EntityId>,
}

enum Bounce {
    Mail(Mail),
    /// It was for a key that nobody has.
    Unaddressed(Letter),
}

impl Post {
    pub fn new(zone: ZoneId, tick: Tick) -> Self {
        Self { zone, tick, due: BTreeMap::new(), receivers: BTreeSet::new() }
    }

    pub fn consume<T: Transaction>(
        &mut self,
        tx: &mut T,
        consumed: &[(MailId, bool)],
    ) -> Result<(), T::Error> {
        for &(id, accepted) in consumed {
            let Some((mail, _)) = tx.take_mail(id)?.filter(|(_, route)| *route == Route::Zone(self.zone))
            else {
                let zone = self.zone;
                return refuse(format!("zone {zone} consumed mail {}, which is not waiting for it", id.0));
            };
            if !accepted {
                self.due.insert(id, Bounce::Mail(mail));
            }
        }
        Ok(())
    }

    pub fn send<T: Transaction>(&mut self, tx: &mut T, sent: &[(Address, Letter)]) -> Result<(), T::Error> {
        for ((address, letter), id) in sent.iter().zip(new_ids(tx, sent.len())?) {
            let letter = letter.clone();
            match resolve(tx, address)? {
                Some(to) => {
                    let mail =
                        Mail { id, to, returned: false, returned_by: None, posted: letter.tick, letter };
                    self.post(tx, mail)?;
                }
                None => _ = self.due.insert(id, Bounce::Unaddressed(letter)),
            }
        }
        Ok(())
    }

    /// Makes every bounce that is due, and returns the other zones that were addressed.
    pub fn finish<T: Transaction>(mut self, tx: &mut T) -> Result<Vec<ZoneId>, T::Error> {
        self.take_undeliverable(tx)?;
        let due = std::mem::take(&mut self.due);
        let ids = new_ids(tx, due.len())?;
        for (bounce, id) in due.into_values().zip(ids) {
            let (returned_by, letter) = match bounce {
                Bounce::Mail(mail) if mail.returned => {
                    tx.insert_dead_letter(mail)?;
                    continue;
                }
                Bounce::Mail(mail) => (Some(mail.to), mail.letter),
                Bounce::Unaddressed(letter) => (None, letter),
            };
            let mail = Mail { id, to: letter.sender, returned: true, returned_by, posted: self.tick, letter };
            if tx.custody(mail.to)?.is_some() || may_yet_spawn(tx, mail.to)? {
                self.post(tx, mail)?;
            } else {
                tx.insert_dead_letter(mail)?;
            }
        }

        let mut addressed = BTreeSet::new();
        for id in self.receivers {
            addressed.extend(tx.custody(id)?.and_then(|custody| custody.owner));
        }
        addressed.remove(&self.zone);
        Ok(addressed.into_iter().collect())
    }

    fn post<T: Transaction>(&mut self, tx: &mut T, mail: Mail) -> Result<(), T::Error> {
        self.receivers.insert(mail.to);
        deliver(tx, mail)
    }

    fn take_undeliverable<T: Transaction>(&mut self, tx: &mut T) -> Result<(), T::Error> {
        let (mut after, mut recent) = (None, Vec::new());
        while let Some((to, id)) = tx.next_rowless(after)? {
            let may_spawn = may_yet_spawn(tx, to)?;
            if may_spawn && to.issuer() != self.zone {
                // So may all the later ids of that zone.
                after = Some(EntityId::new(to.issuer(), EntityId::MAX_SERIAL));
            } else if let Some((mail, _)) = tx.take_mail(id)? {
                match may_spawn && self.tick.since(mail.posted) <= SPAWN_WITHIN_TICKS {
                    true => recent.push(mail),
                    false => _ = self.due.insert(id, Bounce::Mail(mail)),
                }
            }
        }
        recent.into_iter().try_for_each(|mail| tx.insert_mail(mail, Route::Rowless))
    }
}

/// Puts mail in its receiver's mailbox, and unparks a receiver that mail wakes.
pub(super) fn deliver<T: Transaction>(tx: &mut T, mail: Mail) -> Result<(), T::Error> {
    let Some(custody) = tx.custody(mail.to)? else { return tx.insert_mail(mail, Route::Rowless) };
    if custody.parked && !custody.has_had_login() && !tx.is_quarantined(mail.to)? {
        tx.set_custody(mail.to, Custody { parked: false, ..custody })?;
    }
    tx.insert_mail(mail, Route::to(custody.owner))
}

/// The id and the tick for mail that no commit posts.
pub(super) fn stamp<T: Transaction>(tx: &mut T) -> Result<(MailId, Tick), T::Error> {
    let mut counters = tx.counters()?;
    counters.newest_mail += 1;
    tx.set_counters(counters)?;
    Ok((MailId(counters.newest_mail), counters.tick))
}

/// The mail that a commit's reply delivers.
pub(super) fn inbox<T: Transaction>(tx: &T, zone: ZoneId) -> Result<Vec<(Generation, Mail)>, T::Error> {
    let tag = |mail: Mail| match tx.custody(mail.to)? {
        Some(custody) if custody.owner == Some(zone) => Ok((custody.generation, mail)),
        _ => {
            refuse(format!("mail {} is routed to the wrong zone; restore the store from a backup", mail.id.0))
        }
    };
    tx.inbox(zone, MAX_MAIL)?.into_iter().map(tag).collect()
}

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
