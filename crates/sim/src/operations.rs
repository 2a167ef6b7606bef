//! Checkers for what goes wrong in operations: needless deaths and waits, reused ids, game code that takes more down
//! with it than it must, and events that miss a new zone.

use crate::Node;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use worldmesh_model::{Catalog, EntityId, Persistence, Time, ZoneId};
use worldmesh_proto::zone::v1::{PeerFrame, transfer};
use worldmesh_store::{Commit, MemoryStore, Reply, Row, StoreError, Strike, Write};
use worldmesh_testkit::Violations;

/// A zone whose report reached the orchestrator this lately is known to run.
const REPORTED_WITHIN: Duration = Duration::from_secs(1);
/// A little less than such a zone may be unable to save.
const UNSAVED_FOR: Duration = Duration::from_secs(55);
/// More than a handler panics for before it is switched off.
const MANY: usize = 6;

#[derive(Default)]
pub(crate) struct Operations {
    /// Of every entity that has run, in any epoch.
    seeds: FxHashMap<EntityId, u64>,
    /// When each orchestrator last had a report from each zone, on a link that has not ended.
    reports: BTreeMap<(Node, Node), Time>,
    /// The zones that held the barrier in each orchestrator's last survey.
    blocking: BTreeMap<Node, Vec<ZoneId>>,
    /// When each zone registered, and when it last had a commit answered.
    registered: BTreeMap<Node, Time>,
    saved: BTreeMap<Node, Time>,
    /// The strikes that each zone has been sent.
    strikes: BTreeMap<Node, Vec<Strike>>,
    /// Those that were stored before their zones died.
    timely: Vec<Strike>,
    /// When each zone first sent each of its broadcasts to anybody, and the pairs of zones between which any has gone.
    broadcasts: BTreeMap<(Node, u64), Time>,
    broadcasting: BTreeSet<(Node, Node)>,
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

/// The entities that have deferred mail, and whose durable state a commit is about to change.
pub(crate) fn due_for_retry(commit: &Commit, store: &MemoryStore, catalog: &Catalog) -> Vec<EntityId> {
    let deferring = BTreeSet::from_iter(store.mail().filter(|mail| mail.waiting).map(|mail| mail.to));
    let mut due = Vec::new();
    for write in commit.writes.iter().filter(|write| deferring.contains(&write.id())) {
        if let Write::Update(row) | Write::Park(row, _) = write
            && let Some(stored) = store.row(row.id)
            && changes_durable_state(&stored.row, row, catalog) == Some(true)
        {
            due.push(row.id);
        }
    }
    due
}

impl Operations {
    pub(crate) fn ran(&mut self, id: EntityId, seed: u64, violations: &mut Violations) {
        if self.seeds.insert(id, seed).is_some_and(|earlier| earlier != seed) {
            violations.add(format!("P1: the id {id:?} was given to two entities"));
        }
    }

    pub(crate) fn reported(&mut self, now: Time, orchestrator: Node, zone: Node) {
        self.reports.insert((orchestrator, zone), now);
    }

    pub(crate) fn lost_a_link(&mut self, orchestrator: Node) {
        self.reports.retain(|(hearer, _), _| *hearer != orchestrator);
    }

    pub(crate) fn replied(&mut self, now: Time, node: Node, outcome: &Result<Reply, StoreError>) {
        match outcome {
            Ok(Reply::ClusterState(survey)) => _ = self.blocking.insert(node, survey.blocking.clone()),
            Ok(Reply::Registered(..)) => {
                self.registered.insert(node, now);
                self.saved.insert(node, now);
                self.strikes.remove(&node);
                self.broadcasts.retain(|(sender, _), _| *sender != node);
                self.broadcasting.retain(|(from, to)| ![*from, *to].contains(&node));
            }
            Ok(Reply::Committed(committed)) => {
                self.saved.insert(node, now);
                if let Some(strikes) = &committed.strikes {
                    self.strikes.insert(node, strikes.list.clone());
                }
            }
            _ => {}
        }
    }

    /// An orchestrator has asked for the burial of `zone`, which is at `node`.
    pub(crate) fn accused(
        &self,
        now: Time,
        by: Node,
        (zone, node): (ZoneId, Node),
        violations: &mut Violations,
    ) {
        let runs = self.reports.get(&(by, node)).is_some_and(|at| now < *at + REPORTED_WITHIN);
        let blocks = self.blocking.get(&by).is_some_and(|zones| zones.contains(&zone));
        if runs && !blocks && self.saved.get(&node).is_some_and(|at| now < *at + UNSAVED_FOR) {
            violations.add(format!("zone {zone} was to be declared dead while it ran and held nobody up"));
        }
    }

    pub(crate) fn hang_recorded_in_time(&mut self, strike: &Strike) {
        self.timely.push(strike.clone());
    }

    pub(crate) fn hung(&self, node: Node, strike: &Strike, violations: &mut Violations) {
        let is_same = |earlier: &&Strike| {
            (earlier.build, earlier.entity, &earlier.handler)
                == (strike.build, strike.entity, &strike.handler)
        };
        let mut known = self.strikes.get(&node).into_iter().flatten().filter(is_same);
        if strike.entity.is_some() && known.any(|earlier| self.timely.contains(earlier)) {
            violations.add(format!("a call that had hung one zone hung another: {}", strike.cause));
        }
    }

    pub(crate) fn committed(commit: &Commit, violations: &mut Violations) {
        let mut by_cause = BTreeMap::<&str, usize>::new();
        for write in &commit.writes {
            if let Write::Quarantine(_, cause) = write
                && cause.contains(crate::sabotage::MARK)
            {
                *by_cause.entry(cause).or_default() += 1;
            }
        }
        if let Some((cause, count)) = by_cause.into_iter().find(|(_, count)| *count >= MANY) {
            violations.add(format!("{count} entities were quarantined for one handler's fault: {cause}"));
        }
    }

    /// A commit has waited for a locked row. It must have had more than loose state for one.
    pub(crate) fn waited(
        commit: &Commit,
        store: &MemoryStore,
        catalog: &Catalog,
        violations: &mut Violations,
    ) {
        let is_loose = |row: &Row| {
            store.row(row.id).is_some_and(|stored| {
                let before = &stored.row;
                stored.key.is_none()
                    && (before.generation, before.cell.space) == (row.generation, row.cell.space)
                    && changes_durable_state(before, row, catalog) == Some(false)
            })
        };
        let is_quiet = commit.sent.is_empty() && commit.consumed.is_empty() && commit.emitted.is_empty();
        let only_updates =
            commit.writes.iter().all(|write| matches!(write, Write::Update(_) | Write::TryUpdate(_)));
        for write in commit.writes.iter().filter(|_| is_quiet && only_updates && !commit.exit) {
            if let Write::Update(row) = write
                && store.is_locked(row.id)
                && is_loose(row)
                && !commit.retried.contains(&row.id)
            {
                violations.add(format!(
                    "zone {} waited for the lock on {:?} to save loose state",
                    commit.zone, row.id
                ));
            }
        }
    }

    pub(crate) fn sent(
        &mut self,
        now: Time,
        (from, to): (Node, Node),
        frame: &PeerFrame,
        violations: &mut Violations,
    ) {
        for transfer in &frame.transfers {
            let Some(transfer::Body::Broadcast(broadcast)) = &transfer.body else { continue };
            self.broadcasts.entry((from, broadcast.number)).or_insert(now);
            if self.broadcasting.insert((from, to))
                && let Some(previous) = self.broadcasts.get(&(from, broadcast.number - 1))
                && self.registered.get(&to).is_some_and(|registered| registered < previous)
            {
                violations
                    .add(format!("P3: {to:?} was never sent broadcast {} of {from:?}", broadcast.number - 1));
            }
        }
    }
}
