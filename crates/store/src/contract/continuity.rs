//! Continuity: how a store finds out that it has gone back in time.
//!
//! A promoted replica or a restored dump is a consistent world, but an earlier one. Servers that went on writing to it
//! from memory would mix two moments. So each write of a server carries a [`WriteStamp`], which names that server's
//! last acknowledged write.
//!
//! | The store finds | It |
//! |---|---|
//! | That it lacks a stamp's last write, or a commit that a [handoff depends on](super::Commit::after) | Rolls back |
//! | That it is another database, or another timeline of it | Takes no stamped write until every *witness* has come with a stamp that it can confirm |
//! | That a witness has not come within [`WITNESS_WAIT`], or that none can be expected | Rolls back |
//! | That no server has written for [`SILENCE`] | Makes the [ids](crate::ids) jump, since it may be a copy of a disk |
//!
//! A *witness* is a live zone, or any other writer that wrote in the store's last [`WITNESS_WINDOW`]. Only the
//! witnesses can tell whether the store has lost a write.
//!
//! A *rollback* deletes nothing. It gives the world a new epoch, marks every zone dead, and makes the ids jump. Each
//! stamp of an earlier epoch is then [`RolledBack`](StoreError::RolledBack).

use super::{Reply, Request, StoreError, WorldRecord};
use std::time::Duration;
use worldmesh_model::Rng;

/// How long a store waits for a witness. Servers find a new primary at different moments.
pub const WITNESS_WAIT: Duration = Duration::from_secs(60);
/// A writer other than a zone that was silent for this long before the store's last write is not waited for.
pub const WITNESS_WINDOW: Duration = Duration::from_secs(5);
/// No failover takes this long, so after such a gap a server that has just started waits for no witness.
pub const WITNESSES_GONE_AFTER: Duration = Duration::from_secs(600);
/// A gap in the servers' writes that could hide a restore. No restore is quicker, which [ids](crate::ids) rely on.
pub const SILENCE: Duration = Duration::from_secs(1);
/// How often such a writer, with nothing to write, sends [`Request::KeepAlive`].
pub const KEEP_ALIVE_EVERY: Duration = Duration::from_millis(600);

/// Tells a store from its replicas and its restored dumps, though not from a copy of its disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreIdentity {
    /// Changes when a dump is restored. It is 0 only where no identity has been recorded.
    pub lineage: u64,
    /// Rises when a replica is promoted.
    pub timeline: u64,
}

/// What a database has besides its tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// Its clock, in microseconds since 1970.
    pub unix_us: u64,
    /// Its present identity.
    pub identity: StoreIdentity,
}

/// Sent with each write of a server. It names the writer, and the earlier write that the store must already have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WriteStamp {
    /// The [`WorldRecord::id`]. A store with another world refuses the write.
    pub world: u64,
    /// The [`WorldRecord::epoch`].
    pub epoch: u64,
    /// The id of the [`Stamper`] that made it.
    pub writer: u64,
    /// The number of that writer's last write that was answered, or 0.
    pub acknowledged: u64,
    /// This write's number. A repeat has a higher one.
    pub number: u64,
}

/// Stamps the writes that one server makes on one connection, in one epoch. It has one in flight at a time.
#[derive(Clone, Debug)]
pub struct Stamper {
    last: WriteStamp,
    is_writing: bool,
}

impl Stamper {
    /// `entropy` must differ from that of every other writer.
    pub fn new(world: &WorldRecord, entropy: u64) -> Self {
        let writer = Rng::from_parts(&[entropy, world.epoch]).bits();
        Self {
            last: WriteStamp { world: world.id, epoch: world.epoch, writer, ..WriteStamp::default() },
            is_writing: false,
        }
    }

    /// Whether it was made for this world, at this epoch.
    pub fn is_for(&self, world: &WorldRecord) -> bool {
        (self.last.world, self.last.epoch) == (world.id, world.epoch)
    }

    /// The stamp for a request that is about to be sent. A read needs none.
    pub fn stamp(&mut self, request: &Request) -> Option<WriteStamp> {
        self.is_writing = request.writes();
        self.last.number += u64::from(self.is_writing);
        self.is_writing.then_some(self.last)
    }

    /// Records the outcome of the request that was last stamped.
    pub fn answered(&mut self, outcome: &Result<Reply, StoreError>) {
        if std::mem::take(&mut self.is_writing) && outcome.is_ok() {
            self.last.acknowledged = self.last.number;
        }
    }
}
