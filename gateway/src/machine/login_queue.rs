//! The line in which clients wait to be logged in.
//!
//! They wait here and not at the orchestrator, because only the gateway knows who has given up. So the store's time
//! goes to clients that are still there, however many more arrive than it can take.

use super::ClientKey;
use std::collections::BTreeSet;

/// The most logins that one gateway has with the orchestrator. It covers a round trip, so the store never idles.
const MAX_ASKED: usize = 32;

#[derive(Debug, Default)]
pub(super) struct LoginQueue {
    /// Each with whether it is new. Clients that resume come first, and the rest in the order in which they connected.
    waiting: BTreeSet<(bool, ClientKey)>,
    /// A client that has gone stays here until its login is answered.
    asked: BTreeSet<ClientKey>,
}

impl LoginQueue {
    pub(super) fn join(&mut self, key: ClientKey, resumes: bool) {
        if !self.asked.contains(&key) {
            self.waiting.insert((!resumes, key));
        }
    }

    pub(super) fn leave(&mut self, key: ClientKey) {
        self.waiting.remove(&(false, key));
        self.waiting.remove(&(true, key));
    }

    /// The client whose login to ask for now, if there is room for one.
    pub(super) fn next(&mut self) -> Option<ClientKey> {
        if self.asked.len() >= MAX_ASKED {
            return None;
        }
        let (_, key) = self.waiting.pop_first()?;
        self.asked.insert(key);
        Some(key)
    }

    pub(super) fn answered(&mut self, key: ClientKey) {
        self.asked.remove(&key);
    }

    pub(super) fn is_asked(&self, key: ClientKey) -> bool {
        self.asked.contains(&key)
    }

    /// The link has ended, so no answer will come.
    pub(super) fn forget_asked(&mut self) {
        self.asked.clear();
    }
}
