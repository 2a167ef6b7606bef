//! Shows the checkers what the cluster does, and sums all of it up in one hash.

use crate::Node;
use crate::network::{Happening, Payload};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_client::Change;
use worldmesh_harness::Violations;
use worldmesh_harness::checkers::{History, Ownership, Piece, Post, Run, Seams};
use worldmesh_model::{Catalog, Rng, Tick, Time, ZoneId};
use worldmesh_replication::feed::Identity;
use worldmesh_store::{Commit, Mail, MemoryStore, Receipt, Reply, Request, StoreError, Write};
use worldmesh_zone_server::Zone;

/// How long after a fault seams are excused: a little longer than a gateway holds an entity still.
const AFTERMATH: Duration = Duration::from_secs(6);

pub(crate) struct Judge {
    pub(crate) history: History,
    pub(crate) ownership: Ownership,
    pub(crate) post: Post,
    /// How many events have been committed for the outside.
    pub(crate) emitted: u64,
    pub(crate) violations: Violations,
    /// The first of each zone.
    pub(crate) mistakes: BTreeMap<ZoneId, String>,
    /// P5 is promised only without faults.
    pub(crate) faulty: bool,
    pub(crate) faulty_until: Time,
    /// The number of each zone's last commit that took effect.
    pub(crate) commits: BTreeMap<ZoneId, u64>,
    pub(crate) hash: u64,
}

/// What the store held before a commit.
#[derive(Default)]
pub(crate) struct Before {
    alive: bool,
    mail: Vec<Piece>,
}

impl Judge {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        let (ownership, post, violations, faulty, faulty_until, commits, hash) = Default::default();
        Self {
            history: History::new(catalog),
            ownership,
            post,
            emitted: 0,
            violations,
            mistakes: BTreeMap::new(),
            faulty,
            faulty_until,
            commits,
            hash,
        }
    }

    pub(crate) fn excuse_seams(&mut self, now: Time) {
        self.faulty_until = now + AFTERMATH;
    }

    fn mix(&mut self, word: u64) {
        self.hash = Rng::new(self.hash ^ word).bits();
    }

    pub(crate) fn trace(&mut self, now: Time, node: Node, happening: &Happening) {
        self.mix(now.as_nanos() as u64 ^ (node.0 as u64) << 52);
        if let Happening::Arrive(.., Payload::Datagram(datagram)) = happening {
            self.mix(datagram.iter().fold(0, |sum, byte| sum.rotate_left(7) ^ u64::from(*byte)));
        }
    }

    /// A zone that is dead may run on for a while, and be seen, but it owns nothing.
    pub(crate) fn zone_ticked(&mut self, zone: ZoneId, tick: Tick, machine: &Zone, alive: bool) {
        let Some(catalog) = machine.catalog() else { return };
        match catalog.settings().version.cmp(&self.history.version()) {
            Ordering::Greater => self.history = History::new(catalog.clone()),
            Ordering::Equal => {}
            Ordering::Less if alive => {
                return self
                    .violations
                    .add(format!("P1: zone {zone} runs a version that the world has left"));
            }
            Ordering::Less => return,
        }
        for owned in machine.owned() {
            let (Identity { id, kind, generation, claim, space, .. }, words) = (owned.identity, &owned.words);
            let run = Run { zone, tick, id, kind, generation, claim, space, words, progress: owned.progress };
            if alive {
                self.ownership.ran(&run, &mut self.violations);
            }
            self.history.record(&run);
            self.mix(words.iter().fold(id.to_bits(), |sum, word| sum.rotate_left(7) ^ word));
        }
    }

    pub(crate) fn before_request(&self, request: &Request, store: &MemoryStore) -> Before {
        let Request::Commit(commit) = request else { return Before::default() };
        let piece = |mail: &Mail| Piece {
            id: mail.id.0,
            sender: mail.letter.sender,
            to: mail.to,
            returned: mail.returned,
        };
        let mail = if commit.consumed.is_empty() { Vec::new() } else { store.mail().map(piece).collect() };
        Before { alive: store.is_alive(commit.zone), mail }
    }

    pub(crate) fn store_answered(
        &mut self,
        request: &Request,
        before: Before,
        outcome: &Result<Reply, StoreError>,
        awaited: bool,
    ) {
        match (request, outcome) {
            // The store is the last line of defence: a zone should never give it cause.
            (_, Err(StoreError::Refused(cause))) if awaited => {
                self.violations.add(format!("P1: the store refused: {cause}"))
            }
            (Request::Commit(commit), Ok(_))
                if self.commits.insert(commit.zone, commit.number) < Some(commit.number) =>
            {
                self.committed(commit, before)
            }
            (_, Ok(Reply::Posted(Receipt::New(_)))) => self.post.posted += 1,
            _ => {}
        }
    }

    fn committed(&mut self, commit: &Commit, before: Before) {
        if !before.alive {
            self.violations.add(format!("P1: zone {} committed after its death", commit.zone));
        }
        for write in &commit.writes {
            let generation = match write {
                Write::Insert(row)
                | Write::Update(row)
                | Write::TryUpdate(row)
                | Write::Park(row, _)
                | Write::Quarantine(row, _) => row.generation,
                Write::Delete(_, generation) => *generation,
                Write::Bequeath(_) => continue,
            };
            self.ownership.committed(commit.zone, write.id(), generation, &mut self.violations);
            if let Write::Delete(id, _) = write {
                self.ownership.deleted(*id);
            }
        }
        self.emitted += commit.emitted.len() as u64;
        let consumed = commit
            .consumed
            .iter()
            .map(|(id, verdict)| (id.0, *verdict == worldmesh_store::Verdict::Accepted));
        self.post.committed(before.mail, consumed, commit.sent.len(), &mut self.violations);
    }

    pub(crate) fn client_saw(&mut self, now: Time, change: Change<'_>, seams: &mut Seams) {
        if let Change::Entered(seen) | Change::Changed(seen) = change {
            self.history.check_sample(seen, &mut self.violations);
        }
        match self.faulty || now < self.faulty_until {
            true => *seams = Seams::default(),
            false => seams.observe(change, &self.history, &mut self.violations),
        }
    }
}
