//! What the store knows of the servers: which zones are alive, which orchestrator leads, and the cell map.

use worldmesh_model::{Tick, ZoneId};

/// Which zones are alive. A zone gets a new id each time that it starts, so a dead id stays dead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The live zones, in id order.
    pub live: Vec<ZoneId>,
    /// The highest zone id that has been issued.
    pub newest: ZoneId,
    /// How many zones have ever died.
    pub deaths: u64,
}

impl Membership {
    /// Whether `zone` is known to be dead. One that registered after this membership was read is not.
    pub fn is_dead(&self, zone: ZoneId) -> bool {
        zone <= self.newest && self.live.binary_search(&zone).is_err()
    }
}

/// The orchestrators' leader lease. It has no expiry: a standby takes it once `beat` has stood still for long enough
/// by its own clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// The leader's id, or 0 if there has never been a leader.
    pub holder: u64,
    /// How many times the lease has changed hands.
    pub term: u64,
    /// The heartbeat counter: how many times the lease was taken or renewed.
    pub beat: u64,
}

/// The cell map, which only orchestrators read. A world starts with an empty one at version 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredMap {
    /// How many times the map was replaced.
    pub version: u64,
    /// The encoded map, which is opaque to the store.
    pub bytes: Vec<u8>,
}

/// What the orchestrator polls, to find zones that have stopped committing and to learn who leads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterState {
    /// Which zones are alive.
    pub membership: Membership,
    /// The commit number of each of `membership.live`.
    pub commits: Vec<u64>,
    /// The highest tick that any zone, dead or alive, has committed.
    pub tick: Tick,
    /// The leader lease.
    pub lease: Lease,
    /// The world's epoch, or 0 if there is no world.
    pub epoch: u64,
    /// The live zones that have yet to record the death of a zone that still owns rows, in id order. Nobody can
    /// claim those rows until they have.
    pub blocking: Vec<ZoneId>,
}
