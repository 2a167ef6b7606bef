//! Sorting: sending mail on to where its receiver is, waking that receiver, or bouncing it.
//!
//! Posting takes no lock on the receiver, so a route is only a hint. That is enough, since somebody looks at every
//! route but [`Route::Ownerless`], and sorts what is not its own. Mail gets that route only while its receiver's row is
//! locked and has no owner, and whoever claims the row then collects all its mail. Nothing is overtaken, because a zone
//! delivers nothing to an entity that has mail on another route.

use super::session::Session;
use crate::database::{
    Change, Changes, Expected, Head, Place, Posting, Reads, Reroute, Route, Routed, Status, Update, all_ids,
};
use crate::encoding::events;
use crate::{
    DEAD_LETTER_EVENT, EmittedEvent, Letter, MAIL_DELAY_TICKS, MAX_MAIL, Mail, MailId, SPAWN_WITHIN_TICKS,
    StoreError,
};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use worldmesh_model::{EntityId, SessionNumber, Tick, ZoneId};

/// The most pages of mail that one request sorts in one place.
pub(super) const MAX_PAGES: usize = 16;

/// What to do with mail whose receiver has no row and never will.
#[derive(Clone, Copy, Debug)]
pub(super) enum Undeliverable {
    /// At this tick.
    Bounce(Tick),
    Keep,
}

/// Mail that has neither bounced nor been deferred, and has yet to get its id.
pub(super) fn new_mail(to: EntityId, posted: Tick, letter: Letter) -> Mail {
    Mail {
        id: MailId(0),
        to,
        returned: false,
        returned_by: None,
        posted,
        letter,
        waiting: false,
        reason: None,
    }
}

/// A letter on its way back to its sender. It has yet to get its id.
pub(super) fn bounced(letter: Letter, from: Option<EntityId>, tick: Tick, reason: &str) -> Mail {
    let posted = tick.max(Tick(letter.tick.0.saturating_add(MAIL_DELAY_TICKS)));
    let mail = new_mail(letter.sender, posted, letter);
    Mail { returned: true, returned_by: from, reason: Some(reason.to_owned()), ..mail }
}

/// Keeps the mail's id.
pub(super) fn repost(mail: Mail, place: Place) -> Posting<'static> {
    Posting { mail, drawn: None, key: None, place }
}

/// The changes of one round of sorting.
pub(super) struct Sorter {
    /// The zone that sorts, if it is one.
    zone: Option<ZoneId>,
    undeliverable: Undeliverable,
    rows: BTreeMap<EntityId, Update<'static>>,
    reroutes: BTreeMap<MailId, Reroute>,
    /// Each with the tick of its bounce.
    bounces: BTreeMap<MailId, (Mail, Tick)>,
}

impl Sorter {
    pub fn new(zone: Option<ZoneId>, undeliverable: Undeliverable) -> Self {
        Self {
            zone,
            undeliverable,
            rows: BTreeMap::new(),
            reroutes: BTreeMap::new(),
            bounces: BTreeMap::new(),
        }
    }

    pub fn sort(&mut self, routed: &Routed) {
        let Routed { mail, route, receiver, spawned } = routed;
        let to = match receiver {
            Some(Head { owner: Some(owner), .. }) => Route::Zone(*owner),
            Some(head) if head.parked && !head.has_had_login() && !head.quarantined => {
                self.wake(*head);
                Route::Ownerless
            }
            Some(head) => {
                let unchanged = Expected::owner(None, head.generation);
                self.rows.entry(head.id).or_insert(Update::optional(head.id, unchanged));
                Route::Ownerless
            }
            None => match self.undeliverable {
                Undeliverable::Bounce(tick) if !self.may_be_spawned(mail, *spawned, tick) => {
                    self.bounces.insert(mail.id, (mail.clone(), tick));
                    return;
                }
                _ => Route::Unsorted,
            },
        };
        self.reroute(Reroute { id: mail.id, receiver: mail.to, from: *route, to });
    }

    /// Only the zone that would spawn the receiver can tell that it is overdue.
    fn may_be_spawned(&self, mail: &Mail, spawned: Option<u64>, tick: Tick) -> bool {
        let is_overdue = self.zone == Some(mail.to.issuer()) && tick.since(mail.posted) > SPAWN_WITHIN_TICKS;
        spawned.is_some_and(|spawned| spawned < mail.to.serial()) && !is_overdue
    }

    pub fn reroute(&mut self, reroute: Reroute) {
        if reroute.from != reroute.to {
            self.reroutes.insert(reroute.id, reroute);
        }
    }

    /// Unparks a row that has had no login.
    pub fn wake(&mut self, head: Head) {
        let expected = Expected {
            login: Some(SessionNumber(0)),
            quarantined: Some(false),
            ..Expected::owner(None, head.generation)
        };
        self.rows.insert(
            head.id,
            Update { status: Some(Status::default()), ..Update::optional(head.id, expected) },
        );
    }

    /// `None` if there is nothing to do.
    pub fn into_changes(self) -> Option<Changes<'static>> {
        if self.rows.is_empty() && self.reroutes.is_empty() && self.bounces.is_empty() {
            return None;
        }
        let mut changes = Changes { updates: self.rows.into_values().collect(), ..Changes::default() };
        changes.mail.zone = self.zone;
        changes.mail.rerouted = self.reroutes.into_values().collect();
        let mut notices = Vec::new();
        for (mail, tick) in self.bounces.into_values() {
            changes.mail.taken.push(mail.id);
            if !mail.returned {
                let mail = bounced(mail.letter, Some(mail.to), tick, "the entity that it was for is gone");
                let drawn = Some(changes.mail.draw());
                changes.mail.posted.push(Posting { mail, drawn, key: None, place: Place::Owner });
            } else if mail.to == EntityId::OUTSIDE {
                if let Some(key) = &mail.letter.order_key {
                    changes.others.push(Change::NoteReceipt { key: key.clone(), dead: mail.reason.clone() });
                }
                if let Some(event) = dead_letter_event(&mail) {
                    notices.push(event);
                }
                changes.mail.dead_letters.push(mail);
            } else {
                changes.mail.dead_letters.push(dead_letter(mail, "its sender is gone"));
            }
        }
        if !notices.is_empty() {
            changes.events = Some(events::encode(&notices));
        }
        Some(changes)
    }
}

/// Returned mail that could not be delivered either, and why.
pub(super) fn dead_letter(mail: Mail, why: &str) -> Mail {
    let reason = Some(format!("{}; {why}", mail.reason.as_deref().unwrap_or("it bounced")));
    Mail { reason, ..mail }
}

fn dead_letter_event(dead: &Mail) -> Option<EmittedEvent> {
    let key = dead.letter.order_key.as_ref()?;
    let json = serde_json::json!({ "idempotency_key": key, "reason": dead.reason }).to_string();
    Some(EmittedEvent { source: dead.returned_by?, tick: dead.posted, name: DEAD_LETTER_EVENT.into(), json })
}

/// What came of sorting one page.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    None,
    Sorted,
    /// Some bounces were posted, which may need sorting themselves.
    Bounced,
}

fn sort_page(
    session: &mut Session,
    page: &[Routed],
    undeliverable: Undeliverable,
) -> Result<Progress, StoreError> {
    let mut sorter = Sorter::new(None, undeliverable);
    for routed in page {
        sorter.sort(routed);
    }
    let Some(changes) = sorter.into_changes() else { return Ok(Progress::None) };
    let missed = session.try_write(&changes, &Reads::default())?.map(|written| written.missed);
    let is_moved =
        |reroute: &Reroute| missed.as_ref().is_some_and(|missed| !missed.contains(&reroute.receiver));
    Ok(if changes.mail.new_ids > 0 {
        Progress::Bounced
    } else if !changes.mail.taken.is_empty() || changes.mail.rerouted.iter().any(is_moved) {
        Progress::Sorted
    } else {
        Progress::None
    })
}

/// Sorts the mail that is on its way to a dead zone. Returns whether anything changed.
pub(super) fn sort_inbox(session: &mut Session, zone: ZoneId, tick: Tick) -> Result<bool, StoreError> {
    let mut has_changed = false;
    for _ in 0..MAX_PAGES {
        let page = session.database.inbox(zone, MAX_MAIL)?;
        let is_sorted = sort_page(session, &page, Undeliverable::Bounce(tick))? != Progress::None;
        has_changed |= is_sorted;
        if !is_sorted || page.len() < MAX_MAIL {
            break;
        }
    }
    Ok(has_changed)
}

/// Sorts up to `pages` of the unsorted mail for these receivers, and its bounces. Returns whether anything changed.
pub(super) fn sort_unsorted(
    session: &mut Session,
    mut receivers: RangeInclusive<EntityId>,
    undeliverable: Undeliverable,
    pages: usize,
) -> Result<bool, StoreError> {
    let mut has_changed = false;
    for _ in 0..pages {
        let page = session.database.unsorted(receivers.clone(), MAX_MAIL)?;
        let progress = sort_page(session, &page, undeliverable)?;
        has_changed |= progress != Progress::None;
        match (progress, page.get(MAX_MAIL - 1)) {
            (Progress::Bounced, _) => receivers = all_ids(),
            (_, None) => break,
            (Progress::Sorted, Some(_)) => {}
            (Progress::None, Some(last)) => {
                let Some(next) = EntityId::from_bits(last.mail.to.to_bits().wrapping_add(1)) else { break };
                receivers = next..=*receivers.end();
            }
        }
    }
    Ok(has_changed)
}
