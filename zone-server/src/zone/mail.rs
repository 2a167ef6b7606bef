//! Durable messages, from the commit that fetches them to the tick that consumes them.
//!
//! The store is the mailbox, and this is only a copy of its first page: each commit replaces it, and losing it
//! loses nothing. Mail counts as consumed once the commit with its receiver's new state has deleted it.
//!
//! Other zones forward what they post, and it is added to the page. That is safe only until the mail is due: from then
//! on, the zone might have fetched and consumed it already.

use super::deferrals::Deferrals;
use super::outgoing_mail::OutgoingMail;
use crate::convert::store::{incoming_mail, store_mail_outcome};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use worldmesh_game::{TickContext, World};
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{EntityId, Generation, Tick, ZoneId};
use worldmesh_proto::zone::v1::ForwardedMail;
use worldmesh_store::{Commit, MAIL_DELAY_TICKS, MAX_MAIL, Mail, MailId, MailOutcome};
use worldmesh_telemetry::Counter;

/// An order of delivery that does not depend on any zone: when it was posted, then who wrote it, and when.
type DeliveryKey = (Tick, u64, Tick, u32);

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    /// In order of delivery, each with the generation of its receiver's row.
    held: Vec<(DeliveryKey, Generation, Mail)>,
    receivers: FxHashSet<EntityId>,
    /// The entities for which other zones are about to commit mail, each with the last tick to wait for that.
    expected: FxHashMap<EntityId, Tick>,
    /// How much the last commit returned.
    fetched: usize,
    /// Whether it left some out, which forwarded mail could overtake.
    has_more: bool,
    /// Another zone has posted mail for this one since the last commit began, and it is not here.
    announced: bool,
    /// What was forwarded in that time.
    forwarded: BTreeMap<MailId, (Generation, Mail)>,
    /// The commits that posted that.
    forwarded_by: BTreeMap<ZoneId, u64>,
    /// What was delivered in that time, and what came of it.
    consumed: Vec<(MailId, MailOutcome)>,
    /// Whether the next commit decides in which tick some mail arrives, by bouncing it or by trying it again.
    is_urgent: bool,
    pub(super) deferrals: Deferrals,
    pub(super) outgoing: OutgoingMail,
}

impl Mailbox {
    /// Another zone says that it has posted mail for this one.
    pub(super) fn announce(&mut self) {
        self.announced = true;
    }

    /// Takes in what `zone` has forwarded after `tick`, or else has it fetched.
    pub(super) fn receive(
        &mut self,
        zone: ZoneId,
        forwarded: ForwardedMail,
        world: &World,
        tick: Tick,
    ) -> Result<(), Malformed> {
        let mut received = Vec::new();
        for (bytes, generation) in forwarded.mail.iter().zip(forwarded.generations) {
            let mail = Mail::from_bytes(bytes).ok_or(Malformed("forwarded mail cannot be read"))?;
            received.push((Generation(generation), mail));
        }
        let is_safe = |(generation, mail): &(Generation, Mail)| {
            tick.since(mail.posted) < MAIL_DELAY_TICKS && is_here(world, mail.to, *generation)
        };
        let has_room = self.held.len().max(self.forwarded.len()) + received.len() <= MAX_MAIL;
        if self.has_more || !has_room || !received.iter().all(is_safe) {
            self.announce();
            return Ok(());
        }
        self.forwarded_by.insert(zone, forwarded.commit);
        self.forwarded.extend(received.iter().map(|each| (each.1.id, each.clone())));
        let held = std::mem::take(&mut self.held).into_iter().map(|(_, generation, mail)| (generation, mail));
        self.hold(held.chain(received).collect());
        Ok(())
    }

    pub(super) fn fetched(&self) -> usize {
        self.fetched
    }

    pub(super) fn is_announced(&self) -> bool {
        self.announced
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.is_urgent || self.has_more && self.has_consumed()
    }

    pub(super) fn has_consumed(&self) -> bool {
        !self.consumed.is_empty()
    }

    /// Another zone has sent mail to these in about this tick, and has yet to commit it.
    pub(super) fn expect(&mut self, addressees: Vec<u64>, world: &World, tick: Tick) {
        let ids = addressees.into_iter().filter_map(EntityId::from_bits);
        let until = tick + MAIL_DELAY_TICKS;
        self.expected.extend(ids.filter(|id| world.entities().get(*id).is_some()).map(|id| (id, until)));
    }

    pub(super) fn end_tick(&mut self, world: &World, tick: Tick) {
        self.expected.retain(|_, until| *until > tick);
        self.is_urgent |= self.deferrals.concern_any(world.ledger().retried());
    }

    /// The commit has its writes and its letters.
    pub(super) fn fill_commit(&mut self, commit: &mut Commit, world: &World) {
        self.announced = false;
        self.is_urgent = false;
        commit.consumed = std::mem::take(&mut self.consumed);
        commit.received = std::mem::take(&mut self.forwarded).into_values().map(|(_, mail)| mail).collect();
        commit.after.extend(std::mem::take(&mut self.forwarded_by));
        self.deferrals.fill_commit(commit);
        self.outgoing.fill_commit(commit, world);
    }

    /// Delivers what is due. Mail for an entity that is claimed but `unloaded` is deferred.
    pub(super) fn deliver(
        &mut self,
        world: &mut World,
        now: &mut TickContext<'_>,
        unloaded: impl Iterator<Item = EntityId>,
        late: &Counter,
    ) {
        if self.held.is_empty() {
            return;
        }
        let unloaded: FxHashSet<_> = unloaded.collect();
        for (position, generation, mail) in std::mem::take(&mut self.held) {
            let is_unloaded = unloaded.contains(&mail.to);
            let (posted, ..) = position;
            let outcome = if !is_unloaded && !is_here(world, mail.to, generation) {
                None
            } else if now.tick < posted + MAIL_DELAY_TICKS {
                self.held.push((position, generation, mail));
                continue;
            } else if is_unloaded || self.deferrals.hold_up(&mail) {
                Some(MailOutcome::Deferred)
            } else {
                if now.tick > posted + MAIL_DELAY_TICKS {
                    late.add(1);
                }
                world
                    .deliver_mail(now, incoming_mail(&mail))
                    .map(|outcome| store_mail_outcome(outcome, now.tick))
            };
            self.is_urgent |= matches!(outcome, None | Some(MailOutcome::Deferred));
            let Some(outcome) = outcome else { continue };
            if outcome == MailOutcome::Deferred {
                self.deferrals.add(&mail);
            } else {
                // What came behind it may have been deferred for that alone.
                world.ledger_mut().retry_mail(mail.to);
            }
            if matches!(outcome, MailOutcome::Refused(..)) {
                self.outgoing.add_receiver(mail.letter.sender, world);
            }
            self.consumed.push((mail.id, outcome));
        }
        self.index();
    }

    /// Takes what a commit returned, and what was forwarded while it was in flight, except for what was delivered.
    pub(super) fn replace(&mut self, mut fetched: Vec<(Generation, Mail)>, has_more: bool) {
        self.fetched = fetched.len();
        self.has_more = has_more;
        if has_more {
            self.announced |= !self.forwarded.is_empty();
        } else {
            fetched.extend(self.forwarded.values().cloned());
        }
        let consumed: FxHashSet<_> = self.consumed.iter().map(|(id, _)| *id).collect();
        self.deferrals.committed_all_but(&consumed);
        fetched.retain(|(_, mail)| !consumed.contains(&mail.id));
        self.hold(fetched);
    }

    /// Of two copies, the first is kept.
    fn hold(&mut self, mut all: Vec<(Generation, Mail)>) {
        all.sort_by_key(|(_, mail)| mail.id);
        all.dedup_by_key(|(_, mail)| mail.id);
        let mut latest = FxHashMap::<_, DeliveryKey>::default();
        self.held.clear();
        for (generation, mail) in all {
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
        self.receivers.extend(self.deferrals.uncommitted_receivers());
    }

    /// Whether the entity has mail that is about to be delivered, or whose deferral is about to be committed. It should
    /// then stay where it is.
    pub(super) fn is_expected_by(&self, id: EntityId) -> bool {
        self.receivers.contains(&id) || self.expected.contains_key(&id) || self.outgoing.must_stay(id)
    }
}

/// At another generation the entity has been away, and may have consumed its mail there.
fn is_here(world: &World, id: EntityId, generation: Generation) -> bool {
    world.entities().get(id).is_some_and(|entity| entity.identity().generation == generation)
}
