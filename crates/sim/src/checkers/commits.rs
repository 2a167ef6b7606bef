//! Checks each commit that takes effect: who wrote which rows, and what became of mail and emitted events.

use crate::bug;
use crate::outside::committed_events;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{Catalog, EntityId, Persistence, ZoneId};
use worldmesh_store::{Commit, Committed, DEAD_LETTER_EVENT, Mail, MailOutcome, MemoryStore, Row, Write};
use worldmesh_testkit::Violations;
use worldmesh_testkit::checkers::{MailChecker, OwnershipChecker, PendingMail};

/// More entities than a handler panics for before it is switched off.
const TOO_MANY_QUARANTINED: usize = 6;

/// What the store held before a commit.
#[derive(Default)]
pub(crate) struct BeforeCommit {
    zone_was_alive: bool,
    mail: Vec<PendingMail>,
    /// The entities that have deferred mail, and whose durable state the commit changes.
    due_for_retry: Vec<EntityId>,
    /// The entities that the commit claims, and does not write.
    claimed: BTreeMap<EntityId, Row>,
}

impl BeforeCommit {
    pub(super) fn read(commit: &Commit, store: &MemoryStore, catalog: &Catalog) -> Self {
        let pending = |mail: Mail| PendingMail {
            id: mail.id.0,
            sender: mail.letter.sender,
            to: mail.to,
            is_unordered: mail.ordering_key().is_none(),
        };
        let mail = if commit.consumed.is_empty() { Vec::new() } else { store.mail().map(pending).collect() };
        let deferring: BTreeSet<_> = store.deferred_mail().map(|mail| mail.to).collect();
        let mut due_for_retry = Vec::new();
        for write in commit.writes.iter().filter(|write| deferring.contains(&write.id())) {
            if let Write::Update(row) | Write::Park(row, _) = write
                && let Some(stored) = store.row(row.id)
                && changes_durable_state(&stored.row, row, catalog) == Some(true)
            {
                due_for_retry.push(row.id);
            }
        }
        let claims = commit.claims.iter().map(|claim| claim.id);
        let unwritten = claims.filter(|id| commit.writes.binary_search_by_key(id, Write::id).is_err());
        let claimed = unwritten.filter_map(|id| Some((id, store.row(id)?.row))).collect();
        Self { zone_was_alive: store.is_alive(commit.zone), mail, due_for_retry, claimed }
    }
}

#[derive(Clone, Default)]
pub(super) struct CommitChecker {
    mail: MailChecker,
    /// How many events have been committed for the outside.
    emitted: u64,
    /// The number of each zone's last commit that took effect.
    last_commits: BTreeMap<ZoneId, u64>,
}

impl CommitChecker {
    pub(super) fn restarted(self) -> Self {
        Self { last_commits: BTreeMap::new(), ..self }
    }

    pub(super) fn last_commit(&self, zone: ZoneId) -> Option<u64> {
        self.last_commits.get(&zone).copied()
    }

    pub(super) fn letters_posted(&self) -> u64 {
        self.mail.posted()
    }

    pub(super) fn order_posted(&mut self) {
        self.mail.order_posted();
    }

    /// The store has accepted a commit.
    pub(super) fn committed(
        &mut self,
        commit: &Commit,
        reply: &Committed,
        before: BeforeCommit,
        store: &MemoryStore,
        ownership: &mut OwnershipChecker,
        violations: &mut Violations,
    ) {
        let is_repeat = self.last_commits.insert(commit.zone, commit.number) >= Some(commit.number);
        if is_repeat {
            return;
        }
        for mail in store.deferred_mail().filter(|mail| before.due_for_retry.contains(&mail.to)) {
            violations.add(format!("P3: mail {} was left waiting when its receiver changed", mail.id.0));
        }
        check_quarantines(commit, violations);
        check_stored(commit, reply, &before, store, violations);
        if !before.zone_was_alive {
            violations.add(format!("P1: zone {} committed after its death", commit.zone));
        }
        for write in commit.writes.iter().filter(|write| !reply.skipped.contains(&write.id())) {
            let generation = match write {
                Write::Insert(row)
                | Write::Update(row)
                | Write::TryUpdate(row)
                | Write::Park(row, _)
                | Write::Quarantine(row, _) => row.generation,
                Write::Delete(_, generation) => *generation,
                Write::UpdateIfOwned(_) => continue,
            };
            ownership.committed(commit.zone, write.id(), generation, violations);
            if let Write::Delete(id, _) = write {
                ownership.deleted(*id);
            }
        }
        self.emitted += commit.emitted.len() as u64;
        let consumed = commit.consumed.iter().filter(|(_, outcome)| *outcome != MailOutcome::Deferred);
        let consumed = consumed.map(|(id, outcome)| (id.0, *outcome == MailOutcome::Accepted));
        self.mail.committed(before.mail, consumed, commit.sent.len(), violations);
    }

    pub(super) fn check_letters(&self, stored: u64, violations: &mut Violations) {
        self.mail.check_count(stored, violations);
    }

    pub(super) fn check_journal(&self, store: &MemoryStore, violations: &mut Violations) {
        if !store.journal().zip(1..).all(|(entry, position)| entry.position == position) {
            violations.add("P3: the journal's positions have a gap or a repeat".to_owned());
        }
        let stored = committed_events(store).filter(|event| event.name != DEAD_LETTER_EVENT).count() as u64;
        if stored != self.emitted {
            violations.add(format!("P3: {} events were emitted, and the journal has {stored}", self.emitted));
        }
    }
}

/// Whether in a row or in a log, the store must hold each entity as it was last written, and give it out so.
fn check_stored(
    commit: &Commit,
    reply: &Committed,
    before: &BeforeCommit,
    store: &MemoryStore,
    violations: &mut Violations,
) {
    for write in commit.writes.iter().filter(|write| !reply.skipped.contains(&write.id())) {
        if let Write::Update(row) | Write::TryUpdate(row) = write
            && store.row(row.id).is_none_or(|stored| stored.row != *row)
        {
            violations.add(format!("P2: the store does not have {:?} as it was written", row.id));
        }
    }
    for row in reply.claimed.iter().map(|stored| &stored.row) {
        if before
            .claimed
            .get(&row.id)
            .is_some_and(|last| *row != Row { generation: row.generation, ..last.clone() })
        {
            violations.add(format!("P2: {:?} was not claimed as it was last written", row.id));
        }
    }
}

/// A handler that fails for many entities must be switched off, and not have them all quarantined.
fn check_quarantines(commit: &Commit, violations: &mut Violations) {
    let mut by_cause = BTreeMap::<&str, usize>::new();
    for write in &commit.writes {
        if let Write::Quarantine(_, cause) = write
            && cause.contains(bug::PANIC_MESSAGE)
        {
            *by_cause.entry(cause).or_default() += 1;
        }
    }
    if let Some((cause, count)) = by_cause.into_iter().find(|(_, count)| *count >= TOO_MANY_QUARANTINED) {
        violations.add(format!("{count} entities were quarantined for one handler's fault: {cause}"));
    }
}

/// A commit has waited for a locked row. It must have had more than loose state to save.
pub(super) fn check_lock_wait(
    commit: &Commit,
    store: &MemoryStore,
    catalog: &Catalog,
    violations: &mut Violations,
) {
    let is_quiet = commit.sent.is_empty() && commit.consumed.is_empty() && commit.emitted.is_empty();
    let only_updates =
        commit.writes.iter().all(|write| matches!(write, Write::Update(_) | Write::TryUpdate(_)));
    if !is_quiet || !only_updates || commit.exit {
        return;
    }
    let is_loose = |row: &Row| {
        store.row(row.id).is_some_and(|stored| {
            stored.key.is_none()
                && stored.row.generation == row.generation
                && stored.row.cell.space == row.cell.space
                && changes_durable_state(&stored.row, row, catalog) == Some(false)
        })
    };
    for write in &commit.writes {
        if let Write::Update(row) = write
            && store.is_locked(row.id)
            && is_loose(row)
            && !commit.retried.contains(&row.id)
        {
            violations
                .add(format!("zone {} waited for the lock on {:?} to save loose state", commit.zone, row.id));
        }
    }
}

/// `None` if either row is of another version of the game.
fn changes_durable_state(before: &Row, after: &Row, catalog: &Catalog) -> Option<bool> {
    let durable = |row: &Row| {
        let layout = catalog.kind(row.kind)?;
        let mut words = vec![0; layout.words()];
        layout.read_tagged(&row.state, &mut words).ok()?;
        let parts = layout.parts().iter().filter(|part| part.persistence == Persistence::Durable);
        Some(Vec::from_iter(parts.map(|part| words[part.words.clone()].to_vec())))
    };
    Some(durable(before)? != durable(after)?)
}
