//! A commit's writes and claims. No entity is written by a zone that does not hold it.

use super::Plan;
use super::facts::Facts;
use super::own_log::OwnLog;
use crate::database::{EntityRow, Expected, Head, Status, Update};
use crate::rules::checks::{refuse, require_usable};
use crate::{Commit, Orphan, Row, StoreError, Write};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use worldmesh_model::{EntityId, Generation, SessionNumber, ZoneId};

struct Planner<'a, 'b> {
    plan: &'b mut Plan<'a>,
    log: &'b OwnLog,
    commit: &'a Commit,
    facts: &'b Facts,
    updates: BTreeMap<EntityId, Update<'a>>,
}

pub(super) fn plan<'a>(
    plan: &mut Plan<'a>,
    log: &OwnLog,
    commit: &'a Commit,
    facts: &Facts,
) -> Result<(), StoreError> {
    let mut planner = Planner { plan, log, commit, facts, updates: BTreeMap::new() };
    let mut previous = None;
    for write in &commit.writes {
        let id = write.id();
        if previous.replace(id) >= Some(id) {
            return refuse(format!("zone {} wrote entity {id:?} twice or out of id order", commit.zone));
        }
        planner.write(write)?;
    }
    for claim in &commit.claims {
        planner.claim(claim);
    }
    for id in std::mem::take(&mut planner.plan.log.due) {
        planner.fold(id);
    }
    for release in &facts.releases {
        planner.updates.entry(release.id).or_insert_with(|| release.clone());
    }
    planner.plan.changes.updates = planner.updates.into_values().collect();
    plan.changes.inserts.extend(facts.new_rows.iter().cloned());
    Ok(())
}

impl<'a> Planner<'a, '_> {
    fn write(&mut self, write: &'a Write) -> Result<(), StoreError> {
        let zone = self.commit.zone;
        let update = match write {
            Write::Insert(row) => return self.insert(row),
            Write::Update(row) if self.try_to_log(row) => {
                self.plan.owned.push(row.id);
                return Ok(());
            }
            // If another zone has adopted it, nobody reads what this log says of it.
            Write::TryUpdate(row) if self.try_to_log(row) => return Ok(()),
            Write::Update(row) | Write::TryUpdate(row) => {
                self.plan.log.rebased.push(row.id);
                Update { waits: matches!(write, Write::Update(_)), ..self.replacing_held(row, Some(zone))? }
            }
            Write::Park(row, wakes) => {
                let login = self.head(row.id).map_or(row.session, |head| head.login.number);
                let mut update = self.replacing_held(row, None)?;
                update.expected.login = Some(login);
                // If it has mail, sorting that unparks it.
                let wakes = wakes.filter(|_| login == SessionNumber(0));
                update.status = Some(Status { parked: login <= row.session, wakes, quarantine: None });
                update
            }
            Write::Quarantine(row, cause) => {
                let status = Some(Status { parked: true, wakes: None, quarantine: Some(cause) });
                Update { status, ..self.replacing_held(row, None)? }
            }
            Write::Delete(id, generation) => Update { deletes: true, ..self.if_held(*id, *generation)? },
            Write::UpdateIfOwned(row) => Update { waits: true, ..self.replacing_own(Cow::Borrowed(row)) },
        };
        self.plan.changes.mail.collected.push(update.id);
        self.updates.insert(update.id, update);
        Ok(())
    }

    fn head(&self, id: EntityId) -> Option<Head> {
        self.facts.heads.get(&id).copied().flatten()
    }

    fn insert(&mut self, row: &Row) -> Result<(), StoreError> {
        require_usable(row.id)?;
        if self.head(row.id).is_some() {
            return refuse(format!("zone {} spawned entity {:?}, which exists", self.commit.zone, row.id));
        }
        self.plan.changes.inserts.push(EntityRow::new(
            row.clone(),
            Some(self.commit.zone),
            self.commit.number,
        ));
        self.plan.changes.mail.collected.push(row.id);
        self.plan.log.rebased.push(row.id);
        Ok(())
    }

    /// Puts the write in the log, if that can describe it.
    fn try_to_log(&mut self, row: &'a Row) -> bool {
        if !self.facts.may_own(self.commit.zone, row.id) {
            return false;
        }
        let Some(logged) = self.log.delta(row, &self.plan.log) else { return false };
        if logged.is_row_outdated || self.commit.exit {
            self.plan.log.rebased.push(row.id);
            self.updates.insert(row.id, self.replacing_own(Cow::Borrowed(row)));
        }
        self.plan.log.deltas.insert(row.id, logged);
        true
    }

    /// An update that waits for the row, and fails the commit unless the zone holds it.
    fn if_held(&self, id: EntityId, generation: Generation) -> Result<Update<'a>, StoreError> {
        let zone = self.commit.zone;
        let expected = Expected { or_handed_off: true, ..Expected::owner(Some(zone), generation) };
        let found = match self.facts.heads.get(&id) {
            Some(None) => "it has no row".into(),
            Some(Some(Head { parked: true, .. })) => "it is parked".into(),
            Some(Some(Head { owner: None, .. })) => "it has not been claimed".into(),
            Some(Some(head @ Head { owner: Some(owner), .. })) if !expected.matches(*head) => {
                format!("zone {owner} has it at generation {}", head.generation)
            }
            _ => return Ok(Update { is_required: true, waits: true, ..Update::optional(id, expected) }),
        };
        refuse(format!("zone {zone} wrote entity {id:?} at generation {generation}, but {found}"))
    }

    fn replacing_held(&self, row: &'a Row, owner: Option<ZoneId>) -> Result<Update<'a>, StoreError> {
        let saved = if owner.is_some() { self.commit.number } else { 0 };
        Ok(Update {
            ownership: Some((owner, row.generation, saved)),
            contents: Some(Cow::Borrowed(row)),
            ..self.if_held(row.id, row.generation)?
        })
    }

    /// An update that is missed if the row is locked, or if another zone has adopted it.
    fn replacing_own(&self, row: Cow<'a, Row>) -> Update<'a> {
        let zone = Some(self.commit.zone);
        let update = Update::optional(row.id, Expected::owner(zone, row.generation));
        Update { ownership: Some((zone, row.generation, self.commit.number)), contents: Some(row), ..update }
    }

    fn claim(&mut self, claim: &Orphan) {
        let Orphan { id, owner, generation, .. } = *claim;
        let zone = self.commit.zone;
        let written =
            self.commit.writes.binary_search_by_key(&id, Write::id).map(|index| &self.commit.writes[index]);
        let contents = match (owner, written) {
            (Some(owner), Ok(Write::UpdateIfOwned(row))) if owner == zone && row.generation == generation => {
                Some(Cow::Borrowed(row))
            }
            (_, Ok(_)) => return,
            (None, _) => None,
            (Some(owner), _) if owner == zone => self.log.current(id).map(Cow::Owned),
            (Some(owner), _) if self.facts.released.contains(&owner) => {
                self.facts.recovered.get(&id).cloned().map(Cow::Owned)
            }
            (Some(_), _) => return,
        };
        let is_claimed = |update: &Update| update.ownership.is_some_and(|(_, new, _)| new != generation);
        if self.updates.get(&id).is_some_and(|update| written.is_err() || is_claimed(update)) {
            return;
        }
        let update = Update {
            // An orphan is offered again, but nobody else would take back a handoff.
            waits: owner == Some(zone),
            ownership: Some((Some(zone), generation.claimed(), self.commit.number)),
            contents,
            ..Update::optional(id, Expected { parked: Some(false), ..Expected::owner(owner, generation) })
        };
        self.updates.insert(id, update);
        self.plan.claims.push(id);
        self.plan.changes.mail.collected.push(id);
    }

    /// Writes an entity's last delta to its row, unless the commit has something newer.
    fn fold(&mut self, id: EntityId) {
        if self.plan.log.deltas.contains_key(&id) {
            return;
        }
        let Some(row) = self.log.current(id) else { return };
        let update = self.replacing_own(Cow::Owned(row));
        if let Entry::Vacant(entry) = self.updates.entry(id) {
            entry.insert(update);
        }
    }
}
