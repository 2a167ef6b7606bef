//! Stamps the writes on one connection to the store, and says when that connection needs a keep-alive.

use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{KEEP_ALIVE_EVERY, Reply, Request, Stamper, StoreError, WorldRecord, WriteStamp};

const RETRY_AFTER: Duration = Duration::from_millis(50);

/// One write is in flight at a time.
#[derive(Debug, Default)]
pub(super) struct StoreWriter {
    /// `None` until there is a world.
    stamper: Option<Stamper>,
    is_writing: bool,
    /// When the store should next hear from it, so that it still counts as a witness.
    keep_alive_at: Time,
}

impl StoreWriter {
    /// The answer to a write in flight does not count for the new world.
    pub(super) fn start(&mut self, world: &WorldRecord, entropy: u64) {
        self.stamper = Some(Stamper::new(world, entropy));
    }

    pub(super) fn stamp(&mut self, request: &Request) -> Option<WriteStamp> {
        self.is_writing = request.writes();
        self.stamper.as_mut()?.stamp(request)
    }

    pub(super) fn answered(&mut self, now: Time, outcome: &Result<Reply, StoreError>) {
        if let Some(stamper) = &mut self.stamper {
            stamper.answered(outcome);
        }
        if self.is_writing {
            self.is_writing = false;
            self.keep_alive_at = now + if outcome.is_ok() { KEEP_ALIVE_EVERY } else { RETRY_AFTER };
        }
    }

    /// `None` while it has no world, or is writing.
    pub(super) fn keep_alive_at(&self) -> Option<Time> {
        (self.stamper.is_some() && !self.is_writing).then_some(self.keep_alive_at)
    }

    pub(super) fn is_keep_alive_due(&self, now: Time) -> bool {
        self.keep_alive_at().is_some_and(|at| at <= now)
    }

    pub(super) fn is_writing(&self) -> bool {
        self.is_writing
    }
}
