//! Checks a write's stamp, by the rules in `contract/continuity.rs`.
//!
//! Rejecting a write may itself write, as a rollback does. So a rejection is a value and not an error, and its
//! transaction is committed.

use super::checks::refuse;
use super::cluster::mark_dead;
use crate::ids::Age;
use crate::transaction::{Continuity, Transaction, Witness, WorldHeader};
use crate::{Request, SILENCE, StoreError, WITNESS_WAIT, WITNESS_WINDOW, WITNESSES_GONE_AFTER, WriteStamp};
use std::time::Duration;

/// Whether a stamped write may run.
pub(super) enum Admission {
    Admitted,
    Rejected(StoreError),
}

fn time_between(earlier_us: u64, later_us: u64) -> Duration {
    Duration::from_micros(later_us.saturating_sub(earlier_us))
}

/// Records the stamp, or says why `request` may not run.
pub(super) fn admit<T: Transaction>(
    tx: &mut T,
    stamp: WriteStamp,
    request: &Request,
) -> Result<Admission, T::Error> {
    let Some(world) = tx.header()? else {
        return Ok(Admission::Rejected(StoreError::Unavailable(
            "it has no world any more; import a backup".into(),
        )));
    };
    if world.id != stamp.world {
        return refuse("it now holds another world than this server's; start the server again".into());
    }
    if world.epoch > stamp.epoch {
        return Ok(Admission::Rejected(StoreError::RolledBack));
    }
    let known = tx.witness(stamp.writer)?;
    if world.epoch < stamp.epoch
        || known.map_or(0, |witness| witness.number) < stamp.acknowledged
        || lacks_commit_needed_by(tx, request)?
    {
        return roll_back(tx, stamp);
    }
    let recorded = tx.continuity()?.identity;
    if recorded.lineage == 0 {
        record_identity(tx)?;
    } else if recorded != tx.identity()
        && let Admission::Rejected(error) = confirm_witness(tx, world, stamp, known)?
    {
        return Ok(Admission::Rejected(error));
    }
    let now = tx.now();
    if known.is_none_or(|witness| time_between(witness.seen_unix_us, now) > SILENCE) && was_silent(tx, world)?
    {
        jump_ids(tx, world)?;
    }
    let witness = known.unwrap_or(Witness { id: stamp.writer, epoch: stamp.epoch, ..Witness::default() });
    tx.put_witness(Witness { number: witness.number.max(stamp.number), seen_unix_us: now, ..witness })?;
    Ok(Admission::Admitted)
}

fn lacks_commit_needed_by<T: Transaction>(tx: &T, request: &Request) -> Result<bool, T::Error> {
    let Request::Commit(commit) = request else { return Ok(false) };
    for &(zone, number) in &commit.after {
        if tx.zone(zone)?.is_none_or(|zone| zone.commit < number) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The store has a new identity, and has all that this stamp's writer wrote. Admits the write once that is known of
/// every witness.
fn confirm_witness<T: Transaction>(
    tx: &mut T,
    world: WorldHeader,
    stamp: WriteStamp,
    known: Option<Witness>,
) -> Result<Admission, T::Error> {
    let identity = tx.identity();
    let continuity = tx.continuity()?;
    let now = tx.now();
    if let Some(witness) = known {
        tx.put_witness(Witness { confirmed_under: identity, ..witness })?;
    }
    let all = tx.witnesses(world.epoch)?;
    let last_write = all.iter().map(|witness| witness.seen_unix_us).max().unwrap_or(0);
    let live = tx.live_zones()?;
    let is_awaited = |witness: &&Witness| {
        time_between(witness.seen_unix_us, last_write) <= WITNESS_WINDOW
            && witness.zone.is_none_or(|id| live.iter().any(|zone| zone.id == id))
    };
    let missing = all.iter().filter(is_awaited).filter(|witness| witness.confirmed_under != identity).count();

    if all.iter().any(|witness| witness.confirmed_under == identity) {
        if missing == 0 {
            record_identity(tx)?;
            jump_ids(tx, world)?;
            return Ok(Admission::Admitted);
        }
    } else if missing == 0
        || identity.lineage != continuity.identity.lineage
        || time_between(last_write, now) > WITNESSES_GONE_AFTER
    {
        return roll_back(tx, stamp);
    }
    if continuity.waiting_since_unix_us == 0 {
        tx.set_continuity(Continuity { waiting_since_unix_us: now.max(1), ..continuity })?;
    } else if time_between(continuity.waiting_since_unix_us, now) > WITNESS_WAIT {
        return roll_back(tx, stamp);
    }
    Ok(Admission::Rejected(StoreError::Unavailable(format!(
        "it has failed over or was restored, and waits for {missing} more of the servers' connections to show that \
         nothing was lost"
    ))))
}

pub(super) fn record_identity<T: Transaction>(tx: &mut T) -> Result<(), T::Error> {
    tx.set_continuity(Continuity { identity: tx.identity(), waiting_since_unix_us: 0 })
}

fn was_silent<T: Transaction>(tx: &T, world: WorldHeader) -> Result<bool, T::Error> {
    // A world that was just generated has had no time to be copied.
    let generated = (world.epoch == 1).then_some(world.created_unix_us);
    let last_write =
        tx.witnesses(world.epoch)?.iter().map(|witness| witness.seen_unix_us).max().or(generated);
    Ok(last_write.is_none_or(|last_write| time_between(last_write, tx.now()) > SILENCE))
}

fn jump_ids<T: Transaction>(tx: &mut T, world: WorldHeader) -> Result<(), T::Error> {
    let age = Age::new(world.created_unix_us, tx.now());
    let mut counters = tx.counters()?;
    counters.world_serial = counters.world_serial.max(age.key_ceiling());
    counters.newest_zone = counters.newest_zone.max(age.zone_ceiling());
    tx.set_counters(counters)
}

/// The ids jump at the new epoch's first write, since it has had no writer.
fn roll_back<T: Transaction>(tx: &mut T, stamp: WriteStamp) -> Result<Admission, T::Error> {
    let mut world = tx.world()?.expect("the stamp was of this world");
    world.epoch = tx.now().max(world.epoch.max(stamp.epoch) + 1);
    tx.put_world(&world)?;
    for zone in tx.live_zones()? {
        mark_dead(tx, zone)?;
    }
    record_identity(tx)?;
    Ok(Admission::Rejected(StoreError::RolledBack))
}
