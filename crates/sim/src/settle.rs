//! The checks that a test asks for at its end: whether the world has settled, and whether any promise was broken.
//!
//! They use only the cluster's methods, and none of its parts.

use crate::cluster::Cluster;
use std::collections::BTreeSet;
use std::time::Duration;
use worldmesh_game::api::Audit;
use worldmesh_store::{Reply, Request, Store, StoredRow};
use worldmesh_testkit::Violations;
use worldmesh_testkit::checkers::OwnershipChecker;

/// Longer than a dead link, a lost avatar and its resume take to time out, one after the other.
const SETTLE_WITHIN: Duration = Duration::from_secs(45);
const OBSERVE_FOR: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// A bot with unapplied inputs whose avatar has not changed for longer than this is not playing.
const STALLED_TICKS: u64 = 30;

/// If there are mistakes or violations, panics with all of them, and then `context`.
#[track_caller]
pub(crate) fn assert_none(violations: &Violations, mistakes: &[String], context: &[String]) {
    let mut problems = [mistakes, &violations.examples].concat();
    let unlisted = violations.count.saturating_sub(violations.examples.len() as u64);
    if unlisted > 0 {
        problems.push(format!("and {unlisted} more violations"));
    }
    assert!(problems.is_empty(), "{}", [&problems[..], context].concat().join("\n"));
}

impl Cluster {
    /// Audits the store, and fails the test if there has been any [violation](Self::violations) or
    /// [mistake](Self::mistakes).
    #[track_caller]
    pub fn assert_sound(&mut self) {
        self.audit();
        assert_none(&self.violations(), &self.mistakes(), &[]);
    }

    /// Checks that every unparked row has exactly one live owner. Call it when no entity has been spawned,
    /// despawned or left without an owner for a second or two.
    #[doc(hidden)]
    pub fn check_owners(&mut self) {
        let mut found = Violations::default();
        find_unowned(self, &mut found);
        self.merge_violations(&found);
    }

    /// Checks that every playing bot holds exactly what it should. Call it when the world has been at rest for
    /// long enough.
    #[doc(hidden)]
    pub fn check_views(&mut self) {
        let mut found = Violations::default();
        self.find_stale_views(&mut found);
        self.merge_violations(&found);
    }

    /// Runs a healed cluster until it has settled, rests its bots, and audits it. Whatever does not come right
    /// is a violation: every live zone is running, every bot is playing and has had its inputs applied, every
    /// row has one owner, mail is delivered, and clients hold the truth.
    ///
    /// The game need not come to rest, since each thing only has to be right once.
    pub fn settle(&mut self) -> Audit {
        run_until_resolved(self, find_absent);
        let zones = self.ready_zones();
        run_until_resolved(self, find_absent);
        self.rest_bots();
        run_until_resolved(self, |cluster, found| {
            find_unowned(cluster, found);
            find_undelivered(cluster, found);
            cluster.find_stale_views(found);
        });
        if self.ready_zones() != zones {
            self.add_violation("a zone came or went in a settled cluster".to_owned());
        }
        self.audit()
    }
}

/// Runs for a while, and then until each problem that `find` has at the end of that while has gone away once.
fn run_until_resolved(cluster: &mut Cluster, find: impl Fn(&mut Cluster, &mut Violations)) {
    let began = cluster.now();
    let mut unresolved = BTreeSet::new();
    while cluster.now() < began + if unresolved.is_empty() { OBSERVE_FOR } else { SETTLE_WITHIN } {
        let mut found = Violations::in_full();
        find(cluster, &mut found);
        let found = found.examples.into_iter().collect();
        unresolved = if cluster.now() < began + OBSERVE_FOR { found } else { &unresolved & &found };
        cluster.run_for(CHECK_EVERY);
    }
    for problem in unresolved {
        cluster.add_violation(format!("unsettled: {problem}"));
    }
}

/// Finds zones that are not running, and bots that are not playing.
fn find_absent(cluster: &mut Cluster, found: &mut Violations) {
    let Ok(Reply::ClusterState(state)) = cluster.store().execute(&Request::ReadClusterState) else { return };
    let mut ready = cluster.ready_zones();
    ready.sort();
    if state.membership.live != ready
        || ready.len() != cluster.zones().len()
        || cluster.status().zones.len() != ready.len()
    {
        found.add("the store, the orchestrator and the zones disagree on who is alive".to_owned());
    }
    for (node, client) in cluster.playing_clients() {
        let is_stalled = client.avatar().is_none_or(|own| {
            client.tick().since(own.tick()) > STALLED_TICKS && client.unapplied_inputs() > 0
        });
        if !client.is_welcomed() || is_stalled {
            found.add(format!("the bot at {node:?} is not playing"));
        }
    }
}

fn find_unowned(cluster: &mut Cluster, found: &mut Violations) {
    let running = cluster.entities();
    let stored = cluster.store().rows().filter(|stored| !stored.parked).map(|stored| stored.row.id);
    OwnershipChecker::check_settled(stored, running.iter().map(|entity| entity.id), found);
}

fn find_undelivered(cluster: &mut Cluster, found: &mut Violations) {
    let store = &*cluster.store();
    // Mail wakes neither an avatar nor an entity in quarantine.
    let stays_parked =
        |stored: StoredRow| stored.parked && (stored.login.0 > 0 || stored.quarantine.is_some());
    for mail in store.mail().filter(|mail| !mail.waiting && !store.row(mail.to).is_some_and(stays_parked)) {
        found.add(format!("P3: mail {} for {:?} is not delivered", mail.id.0, mail.to));
    }
    for (node, client) in cluster.playing_clients() {
        if client.unapplied_inputs() > 0 {
            found.add(format!("P3: the inputs of the bot at {node:?} are not applied"));
        }
    }
}
