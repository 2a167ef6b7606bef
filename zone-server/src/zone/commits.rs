//! When a zone commits, what goes in, and what it learns from the reply.

use super::running::{Flow, Running};
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_proto::zone::v1::{Settled, transfer};
use worldmesh_store::{Commit, Committed, Orphan, Reply, Request, Roster, StoreError, Write};

/// The longest between commits. They show the orchestrator that the zone is alive, and the zone who is not.
const COMMIT_EVERY: Duration = Duration::from_millis(200);

impl Running {
    /// State changes only within a tick, so whenever this runs, the commit covers whole ticks.
    pub(super) fn commit_if_due(&mut self, now: Time, ticked: bool) {
        let pressing = ticked && (self.world.ledger.is_pressing() || self.claims.is_pressing());
        if self.store.request.is_some() || !(pressing || self.is_leaving() || now >= self.commit_at) {
            return;
        }
        self.commit_at = now + COMMIT_EVERY;
        let (tick, exit) = (self.tick(), self.is_leaving());
        let mut writes = self.world.writes(tick, exit);
        let mut claims = std::mem::take(&mut self.claims.wanted);
        // Whether a handoff comes back is for the store to say: its receiver may have committed it. A clean
        // entity differs from its row only in loose state, which is safe to bring up to date first.
        for row in self.claims.take_back.drain(..) {
            claims.push(Orphan {
                id: row.id,
                owner: Some(self.id),
                generation: row.generation,
                cell: row.cell,
            });
            writes.push(Write::Bequeath(row));
        }
        if exit {
            // Whatever arrives from now on, no further tick may run.
            self.stopping = Some(u32::MAX);
            claims.clear();
            writes.extend(self.handoffs.in_transit().map(Write::Bequeath));
        }
        writes.sort_by_key(Write::id);
        let commit = Commit {
            zone: self.id,
            number: self.world.ledger.number(),
            tick,
            deaths_seen: self.roster.deaths,
            writes,
            claims,
            orphans_after: self.claims.after,
            exit,
        };
        self.store.start(Request::Commit(commit), &mut self.outputs);
    }

    pub(super) fn store_answered(&mut self, now: Time, outcome: Result<Reply, StoreError>) -> Flow {
        let exited =
            matches!(self.store.request.as_deref(), Some(Request::Commit(Commit { exit: true, .. })));
        let Committed { claimed, orphans, roster } = match self.store.answer(now, outcome).map_err(Err)? {
            None => return Ok(()),
            Some(_) if exited => return Err(self.refusal.take().map_or(Ok(()), Err)),
            Some(Reply::Committed(committed)) => committed,
            Some(reply) => unreachable!("the store answered another question: {reply:?}"),
        };
        for settlement in self.world.ledger.committed() {
            let settled = Settled { id: settlement.id.to_bits(), generation: settlement.generation.0 };
            self.peers.transfer(settlement.sender, transfer::Body::Settled(settled));
        }
        self.claims.claimed.extend(claimed);
        self.choose_claims(orphans);
        self.learn_of_deaths(now, roster);
        Ok(())
    }

    fn learn_of_deaths(&mut self, now: Time, roster: Roster) {
        if roster.deaths > self.roster.deaths {
            // Nobody can claim the dead zones' rows until this zone has recorded their deaths.
            self.commit_at = now;
        }
        for zone in self.peers.zones().into_iter().filter(|zone| roster.is_dead(*zone)) {
            self.forget_peer(zone);
            self.claims.take_back.extend(self.handoffs.zone_died(zone));
        }
        self.roster = roster;
    }
}
