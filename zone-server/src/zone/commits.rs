//! When a zone commits, what goes in, and what it learns from the reply.

use super::running::{End, Flow, Running};
use crate::world::Urgency;
use std::time::Duration;
use worldmesh_model::{Tick, Time};
use worldmesh_proto::zone::v1::{Settled, transfer};
use worldmesh_store::{Commit, Committed, Membership, Orphan, Reply, Request, StoreError, Write};
use worldmesh_telemetry::PhaseTimer;

/// The longest between commits. They show the orchestrator that the zone can save, and the zone who is dead.
const COMMIT_EVERY: Duration = Duration::from_millis(100);
/// For this long after a death it commits after every tick, so as to claim as soon as the barrier opens.
const HURRY: Duration = Duration::from_millis(500);

/// How many emitted events the store keeps for followers that are behind.
const JOURNAL_KEPT: u64 = 10_000_000;

/// When the next commit is due, and what the last one covered.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// Even with nothing to save.
    pub(super) due: Time,
    covered: Tick,
    hurry_until: Time,
    began: Time,
    /// The deaths that the last commit recorded, and the tick of the last that was answered.
    deaths_seen: u64,
    saved: Option<Tick>,
}

impl Running {
    /// Whether a tick has left something that should not wait for a routine commit.
    pub(super) fn is_pressed(&self, now: Time) -> bool {
        let mail = !self.world.effects.posted.is_empty() || self.mailbox.announced;
        let waiting = self.world.ledger.is_pressing()
            || self.claims.is_pressing()
            || self.world.breakers.is_pressing()
            || mail;
        self.tick() > self.commits.covered && (waiting || now < self.commits.hurry_until)
    }

    /// State changes only within a tick, so whenever this runs, the commit covers whole ticks.
    pub(super) fn commit_if_due(&mut self, now: Time) {
        if self.store.request.is_some()
            || !(self.is_pressed(now) || self.is_leaving() || now >= self.commits.due)
        {
            return;
        }
        let mut laps = PhaseTimer::start(&self.figures.phases.commit);
        let (tick, exit) = (self.tick(), self.is_leaving());
        (self.commits.due, self.commits.covered, self.mailbox.announced) = (now + COMMIT_EVERY, tick, false);
        self.commits.began = now;
        let records_death =
            std::mem::replace(&mut self.commits.deaths_seen, self.membership.deaths) < self.membership.deaths;
        let urgency = match (exit, records_death) {
            (true, _) => Urgency::Exit,
            (false, true) => Urgency::Death,
            (false, false) => Urgency::Routine,
        };
        let mut writes = self.world.writes(tick, urgency);
        let mut claims = std::mem::take(&mut self.claims.wanted);
        // Whether a handoff comes back is for the store to say: its receiver may have committed it. A clean
        // entity differs from its row only in loose state, which is safe to bring up to date first.
        for row in self.claims.take_back.drain(..) {
            claims.push(Orphan {
                id: row.id,
                owner: Some(self.id),
                generation: row.generation,
                cell: row.cell,
                avatar: false,
            });
            writes.push(Write::UpdateIfOwned(row));
        }
        if exit {
            // Whatever arrives from now on, no further tick may run.
            self.stopping = Some(u32::MAX);
            claims.clear();
            writes.extend(self.handoffs.in_transit().map(Write::UpdateIfOwned));
        }
        writes.sort_by_key(Write::id);
        self.traces.claim(self.id, &claims);
        let (strikes, strikes_seen, released) = self.world.breakers.begin_commit();
        let mut retried = Vec::from_iter(std::mem::take(&mut self.world.ledger.retried));
        retried.sort_unstable();
        let commit = Commit {
            zone: self.id,
            number: self.world.ledger.number(),
            tick,
            deaths_seen: self.membership.deaths,
            spawned: self.world.effects.serial,
            consumed: std::mem::take(&mut self.world.ledger.consumed),
            writes,
            sent: std::mem::take(&mut self.world.effects.posted),
            emitted: std::mem::take(&mut self.world.effects.emitted),
            journal_kept: JOURNAL_KEPT,
            spaces: self.instances.begin_commit(),
            claims,
            orphans_after: self.claims.after,
            exit,
            after: self.world.ledger.dependencies(),
            retried,
            strikes,
            strikes_seen,
            released,
        };
        self.store.start(Request::Commit(commit), &mut self.outputs);
        laps.lap(&self.figures.phases.commit);
    }

    pub(super) fn store_answered(&mut self, now: Time, outcome: Result<Reply, StoreError>) -> Flow {
        let exited =
            matches!(self.store.request.as_deref(), Some(Request::Commit(Commit { exit: true, .. })));
        let Committed { claimed, skipped, strikes, orphans, mail, addressed, spaces, membership } =
            match self.store.answer(now, outcome)? {
                None => return Ok(()),
                Some(_) if exited => return Err(self.refusal.take().map_or(End::Clean, End::Failed)),
                Some(Reply::Committed(committed)) => committed,
                Some(reply) => unreachable!("the store answered another question: {reply:?}"),
            };
        self.commits.saved = Some(self.commits.covered);
        for settlement in self.world.committed(&skipped, now - self.commits.began, self.tick()) {
            let settled = Settled { id: settlement.id.to_bits(), generation: settlement.generation.0 };
            self.peers.transfer(settlement.sender, transfer::Body::Settled(settled));
        }
        if self.world.breakers.committed(strikes) {
            self.world.ledger.retried.extend(self.mailbox.deferring());
        }
        self.mailbox.replace(mail, &self.world.ledger.consumed);
        for zone in addressed {
            self.peers.frame(zone).into_iter().for_each(|frame| frame.mail = true);
        }
        self.instances.committed(spaces);
        self.traces.claimed();
        self.claims.claimed.extend(claimed);
        self.choose_claims(orphans);
        self.learn_of_deaths(now, membership);
        Ok(())
    }

    fn learn_of_deaths(&mut self, now: Time, membership: Membership) {
        if membership.deaths > self.membership.deaths {
            // Nobody can claim the dead zones' rows until this zone has recorded their deaths.
            (self.commits.due, self.commits.hurry_until) = (now, now + HURRY);
            self.world.breakers.zone_ended();
        }
        for zone in self.peers.zones().into_iter().filter(|zone| membership.is_dead(*zone)) {
            self.forget_peer(zone);
            self.claims.take_back.extend(self.handoffs.zone_died(zone));
        }
        self.membership = membership;
        self.expect_peers();
    }

    pub(super) fn unsaved(&self) -> String {
        let (rate, entities) = (self.rules.catalog().settings().tick_rate, self.world.len());
        let seconds = self.commits.saved.map_or(0, |saved| self.tick().since(saved)) / u64::from(rate);
        format!("what happened to its {entities} entities in the last {seconds} s")
    }
}
