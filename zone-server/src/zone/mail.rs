//! Durable messages, from the commit that fetches them to the tick that consumes them.
//!
//! The store is the mailbox, and this is only a copy of its first page: each commit replaces it, and losing it
//! loses nothing. Mail counts as consumed once the commit with its receiver's new state has deleted it.

use super::running::Running;
use rustc_hash::{FxHashMap, FxHashSet};
use worldmesh_model::{EntityId, Generation, Tick};
use worldmesh_store::{Mail, MailId};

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
    /// Another zone has posted mail for this one since the last commit began.
    pub(super) announced: bool,
    /// How much the last commit returned.
    pub(super) fetched: usize,
}

impl Mailbox {
    /// Takes what a commit returned. `consumed` was delivered while that commit was in flight.
    pub(super) fn replace(
        &mut self,
        fetched: Vec<(Generation, Mail)>,
        consumed: &[(MailId, worldmesh_store::Verdict)],
    ) {
        let consumed: FxHashSet<_> = consumed.iter().map(|(id, _)| *id).collect();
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
    }

    /// Whether mail is about to be delivered to the entity, which should then stay where it is.
    pub(super) fn is_expected_by(&self, id: EntityId) -> bool {
        self.receivers.contains(&id)
    }
}

impl Running {
    pub(super) fn deliver_mail(&mut self, tick: Tick) {
        if self.mailbox.held.is_empty() {
            return;
        }
        self.mailbox.held.retain(|((posted, ..), generation, mail)| {
            // At another generation the entity has been away, and may have consumed this there.
            let here =
                self.world.get(mail.to).is_some_and(|entity| entity.identity.generation == *generation);
            let due = *posted + DELAY_TICKS <= tick;
            if here && due {
                self.world.deliver_mail(mail, tick, self.view.table());
            }
            here && !due
        });
        self.mailbox.index();
    }
}
