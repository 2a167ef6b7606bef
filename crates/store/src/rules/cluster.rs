//! Membership and leadership: registering zones, marking them dead, the leader lease, and the cell map.

use super::checks::{refuse, require_world};
use super::session::{MAX_ATTEMPTS, Session, contended};
use crate::database::{Change, Changes, Cluster, Reads, ZoneStatus};
use crate::ids::FIRST_KEY_CEILING;
use crate::{ClusterState, Lease, Membership, Reply, StoreError, StoredMap};
use worldmesh_model::{Tick, ZoneId};

impl Cluster {
    pub(super) fn live(&self) -> impl Iterator<Item = &ZoneStatus> {
        self.zones.iter().filter(|zone| zone.death.is_none())
    }

    /// Those that are not cleared yet.
    pub(super) fn dead(&self) -> impl Iterator<Item = &ZoneStatus> {
        self.zones.iter().filter(|zone| zone.death.is_some())
    }

    pub(super) fn membership(&self) -> Membership {
        Membership {
            live: self.live().map(|zone| zone.id).collect(),
            newest: self.versions.newest_zone,
            deaths: self.versions.deaths,
        }
    }

    /// The highest that any zone has committed.
    pub(super) fn tick(&self) -> Tick {
        self.live().map(|zone| zone.tick).fold(self.dead_tick, Tick::max)
    }

    /// The dead zones whose rows may be claimed.
    ///
    /// The *barrier* holds them back while a live zone might still commit a handoff that it adopted from one. It never
    /// closes again, since a zone that registers has seen every death. Their mail must also have left their logs.
    pub(super) fn released(&self) -> Vec<ZoneId> {
        let seen_by_all = self.live().map(|zone| zone.deaths_seen).min().unwrap_or(u64::MAX);
        let is_released = |zone: &&ZoneStatus| {
            zone.has_orphans && zone.death <= Some(seen_by_all) && zone.mail_from.is_none()
        };
        self.dead().filter(is_released).map(|zone| zone.id).collect()
    }
}

pub(super) fn state(cluster: Cluster) -> Reply {
    let last_death = cluster.dead().filter(|zone| zone.has_orphans).filter_map(|zone| zone.death).max();
    Reply::ClusterState(ClusterState {
        membership: cluster.membership(),
        commits: cluster.live().map(|zone| zone.commit).collect(),
        tick: cluster.tick(),
        lease: cluster.lease,
        epoch: cluster.world.map_or(0, |world| world.epoch),
        blocking: cluster
            .live()
            .filter(|zone| Some(zone.deaths_seen) < last_death)
            .map(|zone| zone.id)
            .collect(),
        strikes_version: cluster.versions.strikes,
        is_recovering: last_death.is_some(),
        backlog: cluster.backlog,
    })
}

/// The cluster after `change`, or `None` if that conflicted.
fn try_change(session: &mut Session, change: Change) -> Result<Option<Cluster>, StoreError> {
    Ok(session.try_write(&Changes::only([change]), &Reads::cluster())?.and_then(|written| written.cluster))
}

/// Gives the new zone's id, the membership, and the serial after which its spawns begin.
pub(super) fn register(session: &mut Session) -> Result<(ZoneId, Membership, u64), StoreError> {
    for _ in 0..MAX_ATTEMPTS {
        // The check of the stamp may make the ids jump.
        let cluster = session.read_cluster()?;
        let age = require_world(&cluster)?;
        if cluster.versions.newest_zone >= ZoneId::MAX {
            return refuse(format!("all {} zone ids of this world are used up", ZoneId::MAX));
        }
        let has_jumped = cluster.world_serial >= FIRST_KEY_CEILING;
        let spawned = if has_jumped && session.is_stamped() { age.spawn_ceiling() } else { 0 };
        let epoch = cluster.world.map_or(0, |world| world.epoch);
        if let Some(cluster) = try_change(session, Change::AddZone { epoch, spawned })? {
            return Ok((cluster.versions.newest_zone, cluster.membership(), spawned));
        }
    }
    contended()
}

pub(super) fn renew_lease(session: &mut Session, holder: u64, seen: Lease) -> Result<Reply, StoreError> {
    if holder == 0 {
        return refuse("0 cannot hold the lease, because it stands for nobody".into());
    }
    let mut from = seen;
    for _ in 0..MAX_ATTEMPTS {
        let to = Lease { holder, term: from.term + u64::from(from.holder != holder), beat: from.beat + 1 };
        if let Some(cluster) = try_change(session, Change::SetLease { from, to })? {
            return Ok(state(cluster));
        }
        let cluster = session.read_cluster()?;
        if cluster.lease.holder != holder {
            return Ok(state(cluster));
        }
        from = cluster.lease;
    }
    contended()
}

/// Does nothing if the zone has committed since `commit`.
pub(super) fn mark_dead(session: &mut Session, zone: ZoneId, commit: u64) -> Result<Reply, StoreError> {
    match try_change(session, Change::MarkDead { zone, commit, exits: false })? {
        Some(cluster) => Ok(state(cluster)),
        None => session.read_cluster().map(state),
    }
}

pub(super) fn save_map(session: &mut Session, holder: u64, map: &StoredMap) -> Result<bool, StoreError> {
    let changes = Changes::only([Change::SetMap { holder, map }]);
    Ok(holder != 0 && session.try_write(&changes, &Reads::default())?.is_some())
}
