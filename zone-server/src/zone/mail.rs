//! Durable messages, from the commit that fetches them to the tick that consumes them.
//!
//! The store is the mailbox, and this is only a copy of its first page: each commit replaces it, and losing it
//! loses nothing. Mail counts as consumed once the commit with its receiver's new state has deleted it.
//!
//! Mail that is deferred leaves the page with the next commit, and from then on the store marks what comes behind it.
//! Until then this does.

use super::running::Running;
use rustc_hash::{FxHashMap, FxHashSet};
use worldmesh_model::{EntityId, Generation, Tick};
use worldmesh_store::{Mail, MailId, MailOutcome, OrderingKey};

/// Mail is delivered no sooner than this many ticks after it was posted. With a quick store that is time
/// enough to reach any zone, even past a handoff, so a game cannot tell how many zones there are.
const DELAY_TICKS: u64 = 3;

/// An order of delivery that does not depend on any zone: when it was posted, then who wrote it, and when.
type Turn = (Tick, u64, Tick, u32);

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    /// In order of delivery, each with the generation of its receiver's row.
    held: Vec<(Turn, Generation, Mail)>,
    receivers: FxHashSet<EntityId>,
    /// What was deferred and is in no answered commit, each with its receiver.
    deferred: Vec<(MailId, EntityId, Option<OrderingKey>)>,
    /// The first of those in each lane.
    blocked: FxHashMap<OrderingKey, MailId>,
    /// Another zone has posted mail for this one since the last commit began.
    pub(super) announced: bool,
    /// How much the last commit returned.
    pub(super) fetched: usize,
}

impl Mailbox {
    /// Takes what a commit returned. `consumed` was delivered while that commit was in flight.
    pub(super) fn replace(&mut self, fetched: Vec<(Generation, Mail)>, consumed: &[(MailId, MailOutcome)]) {
        let consumed: FxHashSet<_> = consumed.iter().map(|(id, _)| *id).collect();
        self.blocked.clear();
        for (id, receiver, lane) in std::mem::take(&mut self.deferred) {
            if consumed.contains(&id) {
                self.defer(id, receiver, lane);
            }
        }
        let mut latest = FxHashMap::<_, Turn>::default();
        self.held.clear();
        self.fetched = fetched.len();
        for (generation, mail) in fetched.into_iter().filter(|(_, mail)| !consumed.contains(&mail.id)) {
            let turn = (mail.posted, mail.letter.seed, mail.letter.tick, mail.letter.ordinal);
            // A sender that was recovered by a zone with a slower clock must not overtake itself.
            let latest = latest.entry((mail.letter.sender, mail.to, mail.returned)).or_default();
            *latest = turn.max(*latest);
            self.held.push((if mail.returned { turn } else { *latest }, generation, mail));
        }
        self.held.sort_by_key(|(turn, ..)| *turn);
        self.index();
    }

    fn index(&mut self) {
        self.receivers.clear();
        self.receivers.extend(self.held.iter().map(|(.., mail)| mail.to));
        self.receivers.extend(self.deferred.iter().map(|(_, receiver, _)| *receiver));
    }

    fn defer(&mut self, id: MailId, receiver: EntityId, lane: Option<OrderingKey>) {
        self.deferred.push((id, receiver, lane));
        if let Some(lane) = lane {
            let first = self.blocked.entry(lane).or_insert(id);
            *first = id.min(*first);
        }
    }

    fn is_blocked(&self, mail: &Mail) -> bool {
        mail.waiting
            || mail
                .ordering_key()
                .and_then(|lane| self.blocked.get(&lane))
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

impl Running {
    pub(super) fn deliver_mail(&mut self, tick: Tick) {
        if self.mailbox.held.is_empty() {
            return;
        }
        let unloaded: FxHashSet<_> = self.claims.claimed.iter().map(|stored| stored.row.id).collect();
        for (turn, generation, mail) in std::mem::take(&mut self.mailbox.held) {
            // At another generation the entity has been away, and may have consumed this there.
            let is_here =
                self.world.get(mail.to).is_some_and(|entity| entity.identity.generation == generation);
            let verdict = if unloaded.contains(&mail.to) {
                Some(MailOutcome::Deferred)
            } else if !is_here {
                None
            } else if tick < turn.0 + DELAY_TICKS {
                self.mailbox.held.push((turn, generation, mail));
                continue;
            } else if self.mailbox.is_blocked(&mail) {
                Some(MailOutcome::Deferred)
            } else {
                self.world.deliver_mail(&mail, tick, self.view.table())
            };
            let Some(verdict) = verdict else { continue };
            if verdict == MailOutcome::Deferred {
                self.mailbox.defer(mail.id, mail.to, mail.ordering_key());
            } else {
                // What came behind it may have been deferred for that alone.
                self.world.ledger.retried.insert(mail.to);
            }
            self.world.ledger.consumed.push((mail.id, verdict));
        }
        self.mailbox.index();
    }
}
