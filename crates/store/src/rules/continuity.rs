//! Reviews a stamp that has failed its check, by the rules in `contract/continuity.rs`.

use super::checks::refuse;
use crate::database::{
    Change, Changes, Continuity, Database, Past, Reads, StampCheck, Witness, WorldHeader, WriteError,
};
use crate::ids::Age;
use crate::{SILENCE, StoreError, WITNESS_WAIT, WITNESS_WINDOW, WITNESSES_GONE_AFTER};
use std::time::Duration;

/// What a store with a new identity does, once it knows that it has all of one more writer's writes.
enum Verdict {
    /// That is now known of every witness.
    Confirmed,
    /// This many have yet to come.
    Waiting(usize),
    RollBack,
}

fn time_between(earlier_us: u64, later_us: u64) -> Duration {
    Duration::from_micros(later_us.saturating_sub(earlier_us))
}

/// Says why the write may not run, or else makes it worth trying again.
pub(super) fn review(database: &mut dyn Database, stamp: &StampCheck) -> Result<(), StoreError> {
    let past = database.past()?;
    let Some(world) = past.world else {
        return Err(StoreError::Unavailable("it has no world any more; import a backup".into()));
    };
    if world.id != stamp.world {
        return refuse("it now holds another world than this server's; start the server again".into());
    }
    if world.epoch > stamp.epoch {
        return Err(StoreError::RolledBack);
    }
    let known = past.witnesses.iter().find(|witness| witness.id == stamp.writer);
    if world.epoch < stamp.epoch
        || known.map_or(0, |witness| witness.number) < stamp.required
        || lacks_needed_commit(database, stamp)?
    {
        return roll_back(database, &past, world, stamp);
    }

    let mut changes = Vec::new();
    let mut must_jump = was_silent(&past, world);
    let recorded = past.continuity.identity;
    if recorded.lineage == 0 {
        changes.push(record_identity(&past));
    } else if recorded != past.host.identity {
        match weigh_witnesses(&past, stamp.writer) {
            Verdict::Confirmed => {
                changes.push(record_identity(&past));
                must_jump = true;
            }
            Verdict::Waiting(missing) => return wait(database, &past, stamp.writer, missing),
            Verdict::RollBack => return roll_back(database, &past, world, stamp),
        }
    }
    if must_jump {
        let age = Age::new(world.created_unix_us, past.host.unix_us);
        changes.push(Change::RaiseIds { world_serial: age.key_ceiling(), newest_zone: age.zone_ceiling() });
    }
    if known.is_none() {
        changes.push(Change::AddWitness { id: stamp.writer, epoch: stamp.epoch });
    }
    try_write(database, changes).map(drop)
}

/// Whether it took effect. If not, the write's next try shows what has changed.
fn try_write(database: &mut dyn Database, changes: Vec<Change>) -> Result<bool, StoreError> {
    match database.write(None, &Changes::only(changes), &Reads::default()) {
        Ok(_) => Ok(true),
        Err(WriteError::Conflict(_)) => Ok(false),
        Err(WriteError::Failed(error)) => Err(error),
    }
}

fn lacks_needed_commit(database: &mut dyn Database, stamp: &StampCheck) -> Result<bool, StoreError> {
    for &(zone, number) in stamp.after {
        if database.zone(zone)?.is_none_or(|zone| zone.commit < number) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn last_write(past: &Past) -> Option<u64> {
    past.witnesses.iter().map(|witness| witness.seen_unix_us).max()
}

fn was_silent(past: &Past, world: WorldHeader) -> bool {
    // A world that was just generated has had no time to be copied.
    let generated = (world.epoch == 1).then_some(world.created_unix_us);
    last_write(past).or(generated).is_none_or(|last| time_between(last, past.host.unix_us) > SILENCE)
}

fn weigh_witnesses(past: &Past, writer: u64) -> Verdict {
    let now = past.host.unix_us;
    let last_write = last_write(past).unwrap_or(0);
    let has_come = |witness: &Witness| witness.id == writer || witness.confirmed_under == past.host.identity;
    let is_awaited = |witness: &Witness| match witness.zone {
        Some(zone) => past.live.contains(&zone),
        None => time_between(witness.seen_unix_us, last_write) <= WITNESS_WINDOW,
    };
    let missing = past.witnesses.iter().filter(|witness| is_awaited(witness) && !has_come(witness)).count();

    if past.witnesses.iter().any(has_come) {
        if missing == 0 {
            return Verdict::Confirmed;
        }
    } else if missing == 0
        || past.host.identity.lineage != past.continuity.identity.lineage
        || time_between(last_write, now) > WITNESSES_GONE_AFTER
    {
        return Verdict::RollBack;
    }
    let since = past.continuity.waiting_since_unix_us;
    if since != 0 && time_between(since, now) > WITNESS_WAIT {
        Verdict::RollBack
    } else {
        Verdict::Waiting(missing)
    }
}

fn wait(database: &mut dyn Database, past: &Past, writer: u64, missing: usize) -> Result<(), StoreError> {
    let mut changes = vec![Change::ConfirmWitness { id: writer, under: past.host.identity }];
    if past.continuity.waiting_since_unix_us == 0 {
        let to = Continuity { waiting_since_unix_us: past.host.unix_us.max(1), ..past.continuity };
        changes.push(Change::SetContinuity { from: past.continuity, to });
    }
    if !try_write(database, changes)? {
        return Ok(());
    }
    Err(StoreError::Unavailable(format!(
        "it has failed over or was restored, and waits for {missing} more of the servers' connections to show that \
         nothing was lost"
    )))
}

fn record_identity(past: &Past) -> Change<'static> {
    let to = Continuity { identity: past.host.identity, waiting_since_unix_us: 0 };
    Change::SetContinuity { from: past.continuity, to }
}

/// The ids jump at the new epoch's first write, since it has had no writer.
fn roll_back(
    database: &mut dyn Database,
    past: &Past,
    world: WorldHeader,
    stamp: &StampCheck,
) -> Result<(), StoreError> {
    let epoch = past.host.unix_us.max(world.epoch.max(stamp.epoch) + 1);
    let changes =
        vec![record_identity(past), Change::SetEpoch { from: world.epoch, to: epoch }, Change::MarkAllDead];
    if try_write(database, changes)? { Err(StoreError::RolledBack) } else { Ok(()) }
}
