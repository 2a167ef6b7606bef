//! Shows the checkers what the cluster does.

use std::sync::Arc;
use worldmesh_client::Change;
use worldmesh_harness::Violations;
use worldmesh_harness::checkers::{History, Ownership, Run, Seams};
use worldmesh_model::{Catalog, Tick, Time, ZoneId};
use worldmesh_replication::feed::Identity;
use worldmesh_store::{Reply, Request, StoreError, Write};
use worldmesh_zone_server::Zone;

pub(crate) struct Judge {
    pub(crate) history: History,
    pub(crate) ownership: Ownership,
    pub(crate) violations: Violations,
    /// P5 is promised only without faults.
    pub(crate) faulty_until: Time,
}

impl Judge {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        Self {
            history: History::new(catalog),
            ownership: Ownership::default(),
            violations: Violations::default(),
            faulty_until: Time::ZERO,
        }
    }

    pub(crate) fn zone_ticked(&mut self, zone: ZoneId, tick: Tick, machine: &Zone) {
        for owned in machine.owned() {
            let Identity { id, kind, generation, space, .. } = owned.identity;
            let run = Run {
                zone,
                tick,
                id,
                kind,
                generation,
                space,
                words: &owned.words,
                progress: owned.progress,
            };
            self.ownership.ran(&run, &mut self.violations);
            self.history.record(&run);
        }
    }

    pub(crate) fn store_answered(&mut self, request: &Request, outcome: &Result<Reply, StoreError>) {
        match (request, outcome) {
            // The store is the last line of defence: a zone should never give it cause.
            (_, Err(StoreError::Refused(cause))) => {
                self.violations.add(format!("P1: the store refused: {cause}"))
            }
            (Request::Commit(commit), Ok(_)) => {
                for write in &commit.writes {
                    let generation = match write {
                        Write::Insert(row) | Write::Update(row) | Write::Park(row) => row.generation,
                        Write::Delete(_, generation) => *generation,
                        Write::Bequeath(_) => continue,
                    };
                    self.ownership.committed(commit.zone, write.id(), generation, &mut self.violations);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn client_saw(&mut self, now: Time, change: Change<'_>, seams: &mut Seams) {
        if let Change::Entered(seen) | Change::Changed(seen) = change {
            self.history.check_sample(seen, &mut self.violations);
        }
        let mut excused = Violations::default();
        seams.observe(
            change,
            &self.history,
            if now < self.faulty_until { &mut excused } else { &mut self.violations },
        );
    }
}
