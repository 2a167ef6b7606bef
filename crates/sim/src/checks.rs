//! The checks that a test asks for: the game's sums, and whether the world has settled.

use crate::Cluster;
use std::collections::BTreeSet;
use std::time::Duration;
use worldmesh_store::{Reply, Request, Store};
use worldmesh_testkit::Violations;
use worldmesh_testkit::checkers::Ownership;
use worldmesh_zone_server::game::Audit;

/// Longer than a dead link, a lost avatar and its resume take to time out, one after the other.
const SETTLE_WITHIN: Duration = Duration::from_secs(45);
const WATCH_FOR: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Panics with every violation and mistake, and then `context`.
#[track_caller]
pub(crate) fn assert_none(violations: &Violations, mistakes: &[String], context: &[String]) {
    let unlisted = violations.count.saturating_sub(violations.examples.len() as u64);
    let more = Vec::from_iter((unlisted > 0).then(|| format!("and {unlisted} more violations")));
    let problems = [mistakes, &violations.examples, &more].concat();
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

    /// Audits the store as it is now, and counts what is wrong among the violations. It holds at any moment.
    pub fn audit(&mut self) -> Audit {
        let audit =
            Audit::of(&self.rules, &mut self.store, |_| {}).expect("a store in memory is always available");
        audit.problems.iter().for_each(|problem| self.judge.violations.add(format!("P2: {problem}")));
        if audit.mismatch.is_none() {
            self.judge.post.check_count(audit.mail + audit.dead_letters, &mut self.judge.violations);
        }
        self.check_journal();
        audit
    }

    /// Checks that every unparked row has exactly one live owner. Call it when no entity has been spawned,
    /// despawned or left without an owner for a second or two.
    #[doc(hidden)]
    pub fn check_owners(&mut self) {
        let mut found = Violations::default();
        self.find_unowned(&mut found);
        self.judge.violations.merge(&found);
    }

    /// Checks that every playing bot holds exactly what it should. Call it when the world has been at rest for
    /// long enough.
    #[doc(hidden)]
    pub fn check_views(&mut self) {
        let mut found = Violations::default();
        self.find_stale_views(&mut found);
        self.judge.violations.merge(&found);
    }

    fn find_unowned(&self, found: &mut Violations) {
        let stored = self.store.rows().filter(|stored| !stored.parked).map(|stored| stored.row.id);
        Ownership::check_settled(stored, self.entities().iter().map(|entity| entity.id), found);
    }

    fn find_stale_views(&self, found: &mut Violations) {
        for (_, player) in self.players().filter(|(node, _)| self.wants_to_play(*node)) {
            let client = player.bot.client();
            match self.judge.histories.get(&client.epoch()) {
                Some(history) => history.check_view(client, found),
                None => {
                    found.add(format!("P4: a client is in epoch {}, which no zone has run", client.epoch()))
                }
            }
        }
    }

    /// Runs a healed cluster until it has settled, rests its bots, and audits it. Whatever does not come right
    /// is a violation: every live zone is running, every bot is playing and has had its inputs applied, every
    /// row has one owner, mail is delivered, and clients hold the truth.
    ///
    /// The game need not come to rest, since each thing only has to be right once.
    pub fn settle(&mut self) -> Audit {
        self.outlast(Self::find_absent);
        let zones = self.ready_zones();
        self.outlast(Self::find_absent);
        self.rest_bots();
        self.outlast(|cluster, found| {
            cluster.find_unowned(found);
            cluster.find_undelivered(found);
            cluster.find_stale_views(found);
        });
        if self.ready_zones() != zones {
            self.judge.violations.add("a zone came or went in a settled cluster".to_owned());
        }
        self.audit()
    }

    /// Watches for a while, and then runs until each thing that `find` found in that while has come right.
    fn outlast(&mut self, find: impl Fn(&mut Self, &mut Violations)) {
        let (mut left, began) = (BTreeSet::new(), self.now());
        while self.now() < began + if left.is_empty() { WATCH_FOR } else { SETTLE_WITHIN } {
            let mut found = Violations::in_full();
            find(self, &mut found);
            let found = found.examples.into_iter().collect();
            left = if self.now() < began + WATCH_FOR { found } else { &left & &found };
            self.run_for(LOOK_EVERY);
        }
        left.into_iter().for_each(|problem| self.judge.violations.add(format!("unsettled: {problem}")));
    }

    fn find_absent(&mut self, found: &mut Violations) {
        let Ok(Reply::ClusterState(survey)) = self.store.execute(&Request::ReadClusterState) else { return };
        let mut ready = self.ready_zones();
        ready.sort();
        if survey.membership.live != ready
            || ready.len() != self.zones().len()
            || self.status().zones.len() != ready.len()
        {
            found.add("the store, the orchestrator and the zones disagree on who is alive".to_owned());
        }
        for (node, player) in self.players().filter(|(node, _)| self.wants_to_play(*node)) {
            let client = player.bot.client();
            if !client.is_welcomed()
                || client
                    .avatar()
                    .is_none_or(|own| client.tick().since(own.tick()) > 30 && client.unapplied_inputs() > 0)
            {
                found.add(format!("the bot at {node:?} is not playing"));
            }
        }
    }

    fn find_undelivered(&self, found: &mut Violations) {
        let waits = |id| {
            self.store
                .row(id)
                .is_some_and(|stored| stored.parked && (stored.login.0 > 0 || stored.quarantine.is_some()))
        };
        for mail in self.store.mail().filter(|mail| !mail.waiting && !waits(mail.to)) {
            found.add(format!("P3: mail {} for {:?} is not delivered", mail.id.0, mail.to));
        }
        for (node, player) in self.players().filter(|(node, _)| self.wants_to_play(*node)) {
            if player.bot.client().unapplied_inputs() > 0 {
                found.add(format!("P3: the inputs of the bot at {node:?} are not applied"));
            }
        }
    }
}
