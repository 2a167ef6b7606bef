//! Filling an empty store from a dump.
//!
//! No zone is restored. An id up to the newest that is not alive counts as dead, so every old zone is fenced.

use super::checks::refuse;
use super::{continuity, mail};
use crate::transaction::{Counters, Transaction};
use crate::{DumpItem, DumpItems, HighWaterMarks, WorldRecord};

/// The caller keeps the writes only if there is no error.
pub(crate) fn restore<T: Transaction>(
    tx: &mut T,
    world: &WorldRecord,
    items: &mut DumpItems<'_>,
) -> Result<bool, T::Error> {
    if tx.world()?.is_some() {
        return Ok(false);
    }
    tx.put_world(world)?;
    continuity::record_identity(tx)?;
    for item in items {
        match item? {
            DumpItem::World(_) => return refuse("the backup has two worlds".into()),
            DumpItem::Row(stored, client) => {
                if !tx.insert_restored(stored, client)? {
                    return refuse("the backup has two entities with one id or key".into());
                }
            }
            DumpItem::Mail(mail) => mail::deliver(tx, mail)?,
            DumpItem::DeadLetter(mail) => tx.insert_dead_letter(mail)?,
            DumpItem::Receipt(receipt) => tx.put_receipt(receipt)?,
            DumpItem::Entry(entry) => tx.insert_entry(entry)?,
            DumpItem::Counters(highest) => tx.set_counters(counters_after(highest))?,
        }
    }
    Ok(true)
}

fn counters_after(highest: HighWaterMarks) -> Counters {
    Counters {
        newest_zone: highest.zone,
        deaths: highest.zone.0.into(),
        tick: highest.tick,
        world_serial: highest.world_serial,
        newest_mail: highest.mail.0,
        newest_entry: highest.position,
        ..Counters::default()
    }
}
