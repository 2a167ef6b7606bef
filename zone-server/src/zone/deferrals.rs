//! Mail that its receiver could not take. It waits in the store until a commit has it tried again.
//!
//! It leaves the mailbox with the next commit, and from then on the store marks what comes behind it. Until then this
//! does.

use rustc_hash::{FxHashMap, FxHashSet};
use worldmesh_model::EntityId;
use worldmesh_store::{Commit, Mail, MailId, OrderingKey, Write};

#[derive(Debug, Default)]
pub(super) struct Deferrals {
    /// What was deferred and is in no answered commit, each with its receiver.
    uncommitted: Vec<(MailId, EntityId, Option<OrderingKey>)>,
    /// The first of those for each ordering key.
    blocked: FxHashMap<OrderingKey, MailId>,
    /// The entities that may have mail waiting. Nobody else's needs to be tried again.
    receivers: FxHashSet<EntityId>,
}

impl Deferrals {
    pub(super) fn add(&mut self, mail: &Mail) {
        self.receivers.insert(mail.to);
        self.add_uncommitted(mail.id, mail.to, mail.ordering_key());
    }

    fn add_uncommitted(&mut self, id: MailId, receiver: EntityId, key: Option<OrderingKey>) {
        self.uncommitted.push((id, receiver, key));
        if let Some(key) = key {
            let first = self.blocked.entry(key).or_insert(id);
            *first = id.min(*first);
        }
    }

    /// The entity has come from where some of its mail may have been deferred.
    pub(super) fn add_receiver(&mut self, id: EntityId) {
        self.receivers.insert(id);
    }

    /// The entity is handed off. Returns whether it may have mail waiting.
    pub(super) fn remove_receiver(&mut self, id: EntityId) -> bool {
        self.receivers.remove(&id)
    }

    /// Whether any of these may have mail waiting.
    pub(super) fn concern_any(&self, mut ids: impl Iterator<Item = EntityId>) -> bool {
        !self.receivers.is_empty() && ids.any(|id| self.receivers.contains(&id))
    }

    /// Whether the mail comes behind some that was deferred.
    pub(super) fn hold_up(&self, mail: &Mail) -> bool {
        let first = mail.ordering_key().and_then(|key| self.blocked.get(&key));
        mail.waiting || first.is_some_and(|first| *first < mail.id)
    }

    /// The receivers of mail that has been deferred since the last commit that was answered began.
    pub(super) fn uncommitted_receivers(&self) -> impl Iterator<Item = EntityId> {
        self.uncommitted.iter().map(|(_, receiver, _)| *receiver)
    }

    /// The commit has its writes, and all the entities that have had a reason for a retry.
    pub(super) fn fill_commit(&mut self, commit: &mut Commit) {
        commit.retried.retain(|id| self.receivers.remove(id));
        for write in &commit.writes {
            if matches!(write, Write::Park(..) | Write::Quarantine(..) | Write::Delete(..)) {
                self.receivers.remove(&write.id());
            }
        }
    }

    /// A commit is answered. `consumed` is what has been delivered since it began.
    pub(super) fn committed_all_but(&mut self, consumed: &FxHashSet<MailId>) {
        self.blocked.clear();
        for (id, receiver, key) in std::mem::take(&mut self.uncommitted) {
            if consumed.contains(&id) {
                self.add_uncommitted(id, receiver, key);
            }
        }
    }
}
