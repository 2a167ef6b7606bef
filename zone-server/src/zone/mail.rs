//! Durable messages, from the commit that fetches them to the tick that consumes them.
//!
//! The store is the mailbox, and this is only a copy of its first page: each commit replaces it, and losing it
//! loses nothing. Mail counts as consumed once the commit with its receiver's new state has deleted it.
//!
//! Mail that is deferred leaves the page with the next commit, and from then on the store marks what comes behind it.
//! Until then this does.

use crate::convert::store::{incoming_mail, store_mail_outcome};
use rustc_hash::{FxHashMap, FxHashSet};
use worldmesh_game::{TickContext, World};
use worldmesh_model::{EntityId, Generation, Tick};
use worldmesh_store::{Commit, Mail, MailId, MailOutcome, OrderingKey};

/// Mail is delivered no sooner than this many ticks after it was posted. With a quick store that is time
/// enough to reach any zone, even past a handoff, so a game cannot tell how many zones there are.
const DELAY_TICKS: u64 = 3;

/// An order of delivery that does not depend on any zone: when it was posted, then who wrote it, and when.
type DeliveryKey = (Tick, u64, Tick, u32);

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    /// In order of delivery, each with the generation of its receiver's row.
    held: Vec<(DeliveryKey, Generation, Mail)>,
    receivers: FxHashSet<EntityId>,
    /// What was deferred and is in no answered commit, each with its receiver.
    deferred: Vec<(MailId, EntityId, Option<OrderingKey>)>,
    /// The first of those for each ordering key.
    blocked: FxHashMap<OrderingKey, MailId>,
    /// Another zone has posted mail for this one since the last commit began.
    announced: bool,
    /// How much the last commit returned.
    fetched: usize,
    /// What was delivered since the last commit began, and what came of it.
    consumed: Vec<(MailId, MailOutcome)>,
}

impl Mailbox {
    /// Another zone says that it has posted mail for this one.
    pub(super) fn announce(&mut self) {
        self.announced = true;
    }

    pub(super) fn fetched(&self) -> usize {
        self.fetched
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.announced || !self.consumed.is_empty()
    }

    pub(super) fn fill_commit(&mut self, commit: &mut Commit) {
        self.announced = false;
        commit.consumed = std::mem::take(&mut self.consumed);
    }

    /// Delivers what is due. Mail for an entity that is claimed but `unloaded` is deferred.
    pub(super) fn deliver(
        &mut self,
        world: &mut World,
        now: &mut TickContext<'_>,
        unloaded: impl Iterator<Item = EntityId>,
    ) {
        if self.held.is_empty() {
            return;
        }
        let unloaded: FxHashSet<_> = unloaded.collect();
        for (position, generation, mail) in std::mem::take(&mut self.held) {
            // At another generation the entity has been away, and may have consumed this there.
            let is_here = world
                .entities()
                .get(mail.to)
                .is_some_and(|entity| entity.identity().generation == generation);
            let (posted, ..) = position;
            let outcome = if unloaded.contains(&mail.to) {
                Some(MailOutcome::Deferred)
            } else if !is_here {
                None
            } else if now.tick < posted + DELAY_TICKS {
                self.held.push((position, generation, mail));
                continue;
            } else if self.is_blocked(&mail) {
                Some(MailOutcome::Deferred)
            } else {
                world.deliver_mail(now, incoming_mail(&mail)).map(store_mail_outcome)
            };
            let Some(outcome) = outcome else { continue };
            if outcome == MailOutcome::Deferred {
                self.defer(mail.id, mail.to, mail.ordering_key());
            } else {
                // What came behind it may have been deferred for that alone.
                world.ledger_mut().retry_mail(mail.to);
            }
            self.consumed.push((mail.id, outcome));
        }
        self.index();
    }

    /// Takes what a commit returned, except for what was delivered while that commit was in flight.
    pub(super) fn replace(&mut self, fetched: Vec<(Generation, Mail)>) {
        let consumed: FxHashSet<_> = self.consumed.iter().map(|(id, _)| *id).collect();
        self.blocked.clear();
        for (id, receiver, key) in std::mem::take(&mut self.deferred) {
            if consumed.contains(&id) {
                self.defer(id, receiver, key);
            }
        }
        let mut latest = FxHashMap::<_, DeliveryKey>::default();
        self.held.clear();
        self.fetched = fetched.len();
        for (generation, mail) in fetched.into_iter().filter(|(_, mail)| !consumed.contains(&mail.id)) {
            let position = (mail.posted, mail.letter.seed, mail.letter.tick, mail.letter.ordinal);
            // A sender that was recovered by a zone with a slower clock must not overtake itself.
            let latest = latest.entry((mail.letter.sender, mail.to, mail.returned)).or_default();
            *latest = position.max(*latest);
            self.held.push((if mail.returned { position } else { *latest }, generation, mail));
        }
        self.held.sort_by_key(|(position, ..)| *position);
        self.index();
    }

    fn index(&mut self) {
        self.receivers.clear();
        self.receivers.extend(self.held.iter().map(|(.., mail)| mail.to));
        self.receivers.extend(self.deferred.iter().map(|(_, receiver, _)| *receiver));
    }

    fn defer(&mut self, id: MailId, receiver: EntityId, key: Option<OrderingKey>) {
        self.deferred.push((id, receiver, key));
        if let Some(key) = key {
            let first = self.blocked.entry(key).or_insert(id);
            *first = id.min(*first);
        }
    }

    fn is_blocked(&self, mail: &Mail) -> bool {
        mail.waiting
            || mail
                .ordering_key()
                .and_then(|key| self.blocked.get(&key))
                .is_some_and(|first| *first < mail.id)
    }

    /// The receivers of mail that has been deferred since the last commit that was answered began.
    pub(super) fn deferring(&self) -> impl Iterator<Item = EntityId> {
        self.deferred.iter().map(|(_, receiver, _)| *receiver)
    }

    /// Whether the entity has mail that is about to be delivered, or whose deferral is about to be committed. It should
    /// then stay where it is.
    pub(super) fn is_expected_by(&self, id: EntityId) -> bool {
        self.receivers.contains(&id)
    }
}
