//! The orchestrator's two connections to the store, and the stamps of their writes.

use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{KEEP_ALIVE_EVERY, Reply, Request, Stamper, StoreError, WorldRecord, WriteStamp};

/// One of the orchestrator's connections. Each answers in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreLane {
    /// For the lease, surveys, burials and the map. Nothing on it waits for an entity's row.
    Control,
    /// For logins.
    Logins,
}

/// The writes on one lane, of which one is in flight at a time.
#[derive(Debug, Default)]
pub(super) struct LaneWriter {
    /// `None` until there is a world.
    writer: Option<Stamper>,
    is_writing: bool,
    /// When the store should next hear from it, so that it counts as a witness.
    vouch_at: Time,
}

impl LaneWriter {
    /// The answer to a write in flight does not count for the new world.
    pub(super) fn write_to(&mut self, world: &WorldRecord, entropy: u64) {
        self.writer = Some(Stamper::new(world, entropy));
    }

    pub(super) fn stamp(&mut self, request: &Request) -> Option<WriteStamp> {
        self.is_writing = request.writes();
        self.writer.as_mut()?.stamp(request)
    }

    pub(super) fn answered(&mut self, now: Time, outcome: &Result<Reply, StoreError>) {
        if let Some(writer) = &mut self.writer {
            writer.answered(outcome);
        }
        if std::mem::take(&mut self.is_writing) {
            self.vouch_at = now + if outcome.is_ok() { KEEP_ALIVE_EVERY } else { Duration::from_millis(50) };
        }
    }

    /// `None` while it has no world, or is writing.
    pub(super) fn vouch_at(&self) -> Option<Time> {
        (self.writer.is_some() && !self.is_writing).then_some(self.vouch_at)
    }

    pub(super) fn is_writing(&self) -> bool {
        self.is_writing
    }
}
