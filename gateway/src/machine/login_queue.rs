//! The queue in which clients wait to be logged in.
//!
//! They wait here and not at the orchestrator, because only the gateway knows who has given up. So the store's time
//! goes to clients that are still there, however many more arrive than it can take.

use super::io::ClientKey;
use std::collections::BTreeSet;

/// The most logins that one gateway has with the orchestrator. It covers a round trip, so the store never idles.
const MAX_ASKED: usize = 32;

/// Clients that resume go first. Within each set, keys are in the order of connection.
#[derive(Debug, Default)]
pub(super) struct LoginQueue {
    resuming: BTreeSet<ClientKey>,
    new: BTreeSet<ClientKey>,
    /// With the orchestrator. A client that has gone stays here until its login is answered.
    requested: BTreeSet<ClientKey>,
}

impl LoginQueue {
    pub(super) fn join(&mut self, key: ClientKey, resumes: bool) {
        if !self.is_requested(key) {
            let waiting = if resumes { &mut self.resuming } else { &mut self.new };
            waiting.insert(key);
        }
    }

    pub(super) fn leave(&mut self, key: ClientKey) {
        self.resuming.remove(&key);
        self.new.remove(&key);
    }

    /// The client whose login to request now, if there is room for one.
    pub(super) fn next_request(&mut self) -> Option<ClientKey> {
        if self.requested.len() >= MAX_ASKED {
            return None;
        }
        let key = self.resuming.pop_first().or_else(|| self.new.pop_first())?;
        self.requested.insert(key);
        Some(key)
    }

    pub(super) fn answered(&mut self, key: ClientKey) {
        self.requested.remove(&key);
    }

    pub(super) fn is_requested(&self, key: ClientKey) -> bool {
        self.requested.contains(&key)
    }

    pub(super) fn forget_requests(&mut self) {
        self.requested.clear();
    }
}
