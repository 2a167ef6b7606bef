//! The mail of one commit: consuming, deferring, bouncing and sending. Its rows have been planned.

use super::facts::Facts;
use super::{Plan, ZoneMemory};
use crate::database::{MailChanges, Place, Posting, Written};
use crate::encoding::record::LoggedMail;
use crate::rules::checks::refuse;
use crate::rules::sorting::{bounced, dead_letter, new_mail, repost};
use crate::{Address, Commit, MAX_MAIL, Mail, MailId, MailOutcome, StoreError, Write};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Generation, Tick, ZoneId};

struct Planner<'a, 'b> {
    plan: &'b mut Plan<'a>,
    memory: &'b ZoneMemory,
    commit: &'a Commit,
    facts: &'b Facts,
    /// The entities that may have mail in the log after this commit.
    staying: FxHashMap<EntityId, Generation>,
}

struct Refusal<'a> {
    mail: Mail,
    reason: &'a str,
    tick: Tick,
}

pub(super) fn plan<'a>(
    plan: &mut Plan<'a>,
    memory: &ZoneMemory,
    commit: &'a Commit,
    facts: &Facts,
) -> Result<(), StoreError> {
    let deleted = commit.writes.iter().filter(|write| matches!(write, Write::Delete(..))).map(Write::id);
    let retried: BTreeSet<_> = commit.retried.iter().copied().chain(deleted).collect();
    let leaving = leaving(plan, commit);
    let is_staying = |id: &EntityId| !commit.exit && !leaving.contains(id);
    let staying = commit.staying.iter().copied().filter(|(id, _)| is_staying(id)).collect();
    let mut planner = Planner { plan, memory, commit, facts, staying };

    let refusals = planner.consume(&retried)?;
    for logged in memory.log.all_mail() {
        let must_move = !is_staying(&logged.mail.to) || logged.number < planner.plan.log.expired_before;
        if must_move && planner.plan.log.removed.insert(logged.mail.id) {
            planner.plan.changes.mail.posted.push(repost(logged.mail.clone(), Place::Owner));
        }
    }
    let unaddressed = planner.send();
    for Refusal { mail, reason, tick } in refusals.into_values() {
        if mail.returned {
            planner
                .plan
                .changes
                .mail
                .dead_letters
                .push(dead_letter(mail, &format!("on its return, {reason}")));
        } else {
            planner.post(bounced(mail.letter, Some(mail.to), tick, reason));
        }
    }
    for mail in unaddressed {
        planner.post(mail);
    }
    plan.changes.mail.retried = retried.into_iter().collect();
    Ok(())
}

/// For [`Committed::forwarded`](crate::Committed::forwarded).
pub(super) fn forwarded(
    changes: &MailChanges,
    written: &Written,
) -> BTreeMap<ZoneId, Vec<(Generation, Mail)>> {
    let mut forwarded = BTreeMap::<_, Vec<_>>::new();
    let mut incomplete = BTreeSet::new();
    for (posting, placed) in changes.posted.iter().zip(&written.placed) {
        let Some(zone) = placed.zone() else { continue };
        match placed.first_at.filter(|_| posting.drawn.is_some()) {
            Some(generation) => {
                let mail = posting.as_placed(placed, &written.mail_ids);
                forwarded.entry(zone).or_default().push((generation, mail));
            }
            None => _ = incomplete.insert(zone),
        }
    }
    forwarded.retain(|zone, _| !incomplete.contains(zone));
    forwarded
}

/// The entities that the zone may not run, at the same generation, after this commit.
fn leaving(plan: &Plan, commit: &Commit) -> FxHashSet<EntityId> {
    let may_leave = |write: &&Write| match write {
        Write::Insert(_) | Write::Update(_) => false,
        // It may be an adoption that is skipped.
        Write::TryUpdate(row) => !plan.log.deltas.contains_key(&row.id),
        Write::Park(..) | Write::Quarantine(..) | Write::Delete(..) | Write::UpdateIfOwned(_) => true,
    };
    commit.writes.iter().filter(may_leave).map(Write::id).chain(plan.claims.iter().copied()).collect()
}

impl<'a> Planner<'a, '_> {
    /// Gives what was refused.
    fn consume(&mut self, retried: &BTreeSet<EntityId>) -> Result<BTreeMap<MailId, Refusal<'a>>, StoreError> {
        let zone = self.commit.zone;
        let in_table = self.facts.mail.as_ref().unwrap_or(&self.memory.inbox);
        let mut seen = FxHashSet::default();
        let mut refusals = BTreeMap::new();
        for (id, outcome) in &self.commit.consumed {
            let logged = self.memory.log.mail(*id);
            let found = logged.or(in_table.get(id));
            let Some(mail) = found.filter(|mail| self.facts.may_own(zone, mail.to) && seen.insert(*id))
            else {
                return refuse(format!("zone {zone} consumed mail {}, which is not waiting for it", id.0));
            };
            self.plan.owned.push(mail.to);
            if logged.is_some() {
                self.plan.log.removed.insert(*id);
            } else {
                self.plan.changes.mail.taken.push(*id);
            }
            match outcome {
                MailOutcome::Accepted => {}
                MailOutcome::Refused(reason, tick) => {
                    refusals.insert(*id, Refusal { mail: mail.clone(), reason, tick: *tick });
                }
                MailOutcome::Deferred => {
                    let place = if retried.contains(&mail.to) { Place::Owner } else { Place::Waiting };
                    self.plan.changes.mail.posted.push(repost(mail.clone(), place));
                }
            }
        }
        Ok(refusals)
    }

    /// Gives the bounces of the letters for keys that nobody has.
    fn send(&mut self) -> Vec<Mail> {
        let mut unaddressed = Vec::new();
        for (address, letter) in &self.commit.sent {
            let letter = letter.clone();
            let key = match address {
                Address::Entity(id) => {
                    self.post(new_mail(*id, letter.tick, letter));
                    continue;
                }
                Address::Key(key) | Address::KeyOrNew(key, _) => key,
            };
            match self.facts.keys.as_ref().map(|keys| keys.get(key)) {
                Some(Some(id)) => self.post(new_mail(*id, letter.tick, letter)),
                Some(None) => unaddressed.push(bounced(
                    letter,
                    None,
                    self.commit.tick,
                    "nobody has its receiver's name",
                )),
                None => self.post_to_table(new_mail(EntityId::OUTSIDE, letter.tick, letter), Some(key)),
            }
        }
        unaddressed
    }

    fn post(&mut self, mut mail: Mail) {
        let is_written = |id| self.commit.writes.binary_search_by_key(&id, Write::id).is_ok();
        let has_room = self.memory.log.all_mail().len() + self.plan.log.posted.len() < MAX_MAIL;
        let generation = match self.staying.get(&mail.to) {
            Some(generation) if has_room && is_written(mail.to) => *generation,
            Some(generation) if has_room && self.facts.may_own(self.commit.zone, mail.to) => {
                self.plan.owned.push(mail.to);
                *generation
            }
            _ => return self.post_to_table(mail, None),
        };
        mail.id = MailId(self.plan.changes.mail.draw() as u64);
        self.plan.log.posted.push(LoggedMail { mail, generation, number: self.commit.number });
    }

    fn post_to_table(&mut self, mail: Mail, key: Option<&'a str>) {
        let drawn = Some(self.plan.changes.mail.draw());
        self.plan.changes.mail.posted.push(Posting { mail, drawn, key, place: Place::Owner });
    }
}
