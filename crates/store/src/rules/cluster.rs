//! Membership and leadership: registering zones, marking them dead, the leader lease, and the cell map.

use super::checks::{refuse, world_age};
use super::orphans;
use crate::ids::FIRST_KEY_CEILING;
use crate::transaction::{Counters, Transaction, Witness, Zone};
use crate::{ClusterState, Lease, Membership, Reply, StoredMap, WriteStamp};
use worldmesh_model::ZoneId;

pub(super) fn register<T: Transaction>(tx: &mut T, stamp: Option<WriteStamp>) -> Result<Reply, T::Error> {
    let age = world_age(tx)?;
    let mut counters = tx.counters()?;
    if counters.newest_zone >= ZoneId::MAX {
        return refuse(format!("all {} zone ids of this world are used up", ZoneId::MAX));
    }
    let id = ZoneId(counters.newest_zone.0 + 1);
    counters.newest_zone = id;
    tx.set_counters(counters)?;
    let has_jumped = counters.world_serial >= FIRST_KEY_CEILING;
    let spawned = if has_jumped && stamp.is_some() { age.spawn_ceiling() } else { 0 };
    tx.put_zone(Zone { id, commit: 0, deaths_seen: counters.deaths, spawned, death: None, exited: false })?;
    if let Some(stamp) = stamp
        && let Some(witness) = tx.witness(stamp.writer)?
    {
        tx.put_witness(Witness { zone: Some(id), ..witness })?;
    }
    Ok(Reply::Registered(id, membership(&tx.live_zones()?, counters), spawned))
}

pub(super) fn read_state<T: Transaction>(tx: &T) -> Result<Reply, T::Error> {
    let live = tx.live_zones()?;
    let counters = tx.counters()?;
    let commits = live.iter().map(|zone| zone.commit).collect();
    Ok(Reply::ClusterState(ClusterState {
        membership: membership(&live, counters),
        commits,
        tick: counters.tick,
        lease: tx.lease()?,
        epoch: tx.header()?.map_or(0, |world| world.epoch),
        blocking: orphans::blocking(tx, &live, counters.deaths)?,
    }))
}

pub(super) fn renew_lease<T: Transaction>(tx: &mut T, holder: u64, seen: Lease) -> Result<Reply, T::Error> {
    if holder == 0 {
        return refuse("0 cannot hold the lease, because it stands for nobody".into());
    }
    let lease = tx.lease()?;
    if lease.holder == holder || lease == seen {
        let term = lease.term + u64::from(lease.holder != holder);
        tx.set_lease(Lease { holder, term, beat: lease.beat + 1 })?;
    }
    read_state(tx)
}

/// Does nothing if the zone has committed since `commit`.
pub(super) fn mark_dead_if_silent<T: Transaction>(
    tx: &mut T,
    zone: ZoneId,
    commit: u64,
) -> Result<Reply, T::Error> {
    if let Some(zone) = tx.zone(zone)?.filter(|zone| zone.death.is_none() && zone.commit == commit) {
        mark_dead(tx, zone)?;
    }
    read_state(tx)
}

pub(super) fn mark_dead<T: Transaction>(tx: &mut T, zone: Zone) -> Result<(), T::Error> {
    let mut counters = tx.counters()?;
    counters.deaths += 1;
    tx.set_counters(counters)?;
    tx.put_zone(Zone { death: Some(counters.deaths), ..zone })
}

pub(super) fn save_map<T: Transaction>(tx: &mut T, holder: u64, map: &StoredMap) -> Result<bool, T::Error> {
    Ok(holder != 0 && tx.lease()?.holder == holder && tx.advance_map(map)?)
}

pub(super) fn membership(live: &[Zone], counters: Counters) -> Membership {
    let live = live.iter().map(|zone| zone.id).collect();
    Membership { live, newest: counters.newest_zone, deaths: counters.deaths }
}
