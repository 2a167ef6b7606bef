//! Shows the checkers what the cluster does, and sums all of it up in one hash.

use crate::Node;
use crate::network::{Happening, Payload};
use crate::operations::{Operations, due_for_retry};
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use worldmesh_client::Change;
use worldmesh_model::{Catalog, EntityId, Rng, Tick, Time, ZoneId};
use worldmesh_replication::feed::Identity;
use worldmesh_store::{Commit, Mail, MailOutcome, MemoryStore, Receipt, Reply, Request, StoreError, Write};
use worldmesh_testkit::Violations;
use worldmesh_testkit::checkers::{History, Ownership, Piece, Post, Run, Seams};
use worldmesh_zone_server::Zone;

/// How long after a fault seams are excused: a little longer than a gateway holds an entity still.
const AFTERMATH: Duration = Duration::from_secs(6);

pub(crate) struct Judge {
    /// By epoch, since a world that was rolled back may live through the same ticks again.
    pub(crate) histories: BTreeMap<u64, History>,
    pub(crate) ownership: Ownership,
    pub(crate) post: Post,
    /// How many events have been committed for the outside.
    pub(crate) emitted: u64,
    pub(crate) violations: Violations,
    /// The first of each zone.
    pub(crate) mistakes: BTreeMap<ZoneId, String>,
    /// The cause of each hang.
    pub(crate) hangs: Vec<String>,
    /// How often the store was replaced by a replica or a copy.
    pub(crate) failovers: u64,
    /// P5 is promised only without faults.
    pub(crate) faulty: bool,
    pub(crate) faulty_until: Time,
    /// The number of each zone's last commit that took effect.
    pub(crate) commits: BTreeMap<ZoneId, u64>,
    /// Zones that may hold what the store has lost, and have yet to find out.
    pub(crate) outdated: BTreeSet<Node>,
    pub(crate) operations: Operations,
    catalog: Arc<Catalog>,
    pub(crate) hash: u64,
}

/// What the checkers know of the store's contents, which goes back when that does.
pub(crate) struct StoreBooks {
    ownership: Ownership,
    post: Post,
    emitted: u64,
    pub(crate) commits: BTreeMap<ZoneId, u64>,
}

/// What the store held before a commit.
#[derive(Default)]
pub(crate) struct Before {
    alive: bool,
    mail: Vec<Piece>,
    due_for_retry: Vec<EntityId>,
}

impl Judge {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        let (ownership, post, violations, faulty, faulty_until, commits, hash) = Default::default();
        Self {
            histories: BTreeMap::new(),
            catalog,
            outdated: BTreeSet::new(),
            operations: Operations::default(),
            ownership,
            post,
            emitted: 0,
            violations,
            mistakes: BTreeMap::new(),
            hangs: Vec::new(),
            failovers: 0,
            faulty,
            faulty_until,
            commits,
            hash,
        }
    }

    pub(crate) fn books(&self) -> StoreBooks {
        StoreBooks {
            ownership: self.ownership.clone(),
            post: self.post.clone(),
            emitted: self.emitted,
            commits: self.commits.clone(),
        }
    }

    pub(crate) fn go_back_to(&mut self, books: StoreBooks) {
        self.ownership.go_back_to(books.ownership);
        self.post = books.post;
        self.emitted = books.emitted;
        self.commits = books.commits;
    }

    /// Carries on from the judge of an earlier cluster on the same store.
    pub(crate) fn after(self, earlier: Self, violations: Violations) -> Self {
        Self {
            violations,
            post: earlier.post,
            emitted: earlier.emitted,
            mistakes: earlier.mistakes,
            hangs: earlier.hangs,
            ..self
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
        let history = self.histories.entry(machine.epoch()).or_insert_with(|| History::new(catalog.clone()));
        match catalog.settings().version.cmp(&history.version()) {
            Ordering::Greater => *history = History::new(catalog.clone()),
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
            self.operations.ran(id, owned.identity.seed, &mut self.violations);
            history.record(&run);
            let state = words.iter().fold(id.to_bits(), |sum, word| sum.rotate_left(7) ^ word);
            self.hash = Rng::new(self.hash ^ state).bits();
        }
    }

    pub(crate) fn before_request(&self, request: &Request, store: &MemoryStore) -> Before {
        let Request::Commit(commit) = request else { return Before::default() };
        let piece = |mail: &Mail| Piece {
            id: mail.id.0,
            sender: mail.letter.sender,
            to: mail.to,
            is_unordered: mail.ordering_key().is_none(),
        };
        let mail = if commit.consumed.is_empty() { Vec::new() } else { store.mail().map(piece).collect() };
        Before {
            alive: store.is_alive(commit.zone),
            mail,
            due_for_retry: due_for_retry(commit, store, &self.catalog),
        }
    }

    pub(crate) fn store_answered(
        &mut self,
        request: &Request,
        before: Before,
        outcome: &Result<Reply, StoreError>,
        awaited: bool,
        store: &MemoryStore,
    ) {
        match (request, outcome) {
            // The store is the last line of defence: a zone should never give it cause.
            (_, Err(StoreError::Refused(cause))) if awaited => {
                self.violations.add(format!("P1: the store refused: {cause}"))
            }
            (Request::Commit(commit), Ok(Reply::Committed(reply)))
                if self.commits.insert(commit.zone, commit.number) < Some(commit.number) =>
            {
                for mail in
                    store.mail().filter(|mail| mail.waiting && before.due_for_retry.contains(&mail.to))
                {
                    self.violations
                        .add(format!("P3: mail {} was left waiting when its receiver changed", mail.id.0));
                }
                self.committed(commit, &reply.skipped, before)
            }
            (Request::Commit(commit), Err(StoreError::Unavailable(cause)))
                if awaited && cause.contains("locked") =>
            {
                Operations::waited(commit, store, &self.catalog, &mut self.violations);
            }
            (_, Ok(Reply::Posted(Receipt::New(_)))) => self.post.posted += 1,
            _ => {}
        }
    }

    fn committed(&mut self, commit: &Commit, skipped: &[EntityId], before: Before) {
        Operations::committed(commit, &mut self.violations);
        if !before.alive {
            self.violations.add(format!("P1: zone {} committed after its death", commit.zone));
        }
        for write in commit.writes.iter().filter(|write| !skipped.contains(&write.id())) {
            let generation = match write {
                Write::Insert(row)
                | Write::Update(row)
                | Write::TryUpdate(row)
                | Write::Park(row, _)
                | Write::Quarantine(row, _) => row.generation,
                Write::Delete(_, generation) => *generation,
                Write::UpdateIfOwned(_) => continue,
            };
            self.ownership.committed(commit.zone, write.id(), generation, &mut self.violations);
            if let Write::Delete(id, _) = write {
                self.ownership.deleted(*id);
            }
        }
        self.emitted += commit.emitted.len() as u64;
        let consumed = commit.consumed.iter().filter(|(_, verdict)| *verdict != MailOutcome::Deferred);
        let consumed = consumed.map(|(id, verdict)| (id.0, *verdict == MailOutcome::Accepted));
        self.post.committed(before.mail, consumed, commit.sent.len(), &mut self.violations);
    }

    /// A client of this epoch and version of the game has had a change in its view.
    pub(crate) fn client_saw(
        &mut self,
        now: Time,
        (epoch, version): (u64, u32),
        change: Change<'_>,
        seams: &mut Seams,
    ) {
        let Some(history) = self.histories.get(&epoch).filter(|history| history.version() == version) else {
            return;
        };
        if let Change::Entered(seen) | Change::Changed(seen) = change {
            history.check_sample(seen, &mut self.violations);
        }
        if self.faulty || now < self.faulty_until {
            *seams = Seams::default();
        } else {
            seams.observe(change, history, &mut self.violations);
        }
    }
}
