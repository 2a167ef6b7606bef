//! Every store gives the same replies to the same random requests.
//!
//! Requests that are wholly random would nearly all be refused. So each is built from what is stored, and
//! then sometimes spoiled.

use crate::fixture::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Generation, SessionNumber, SpaceId, Tick, ZoneId};
use worldmesh_store::*;
use worldmesh_test_support::postgres::Server;

/// The choices for one request. They shrink towards 0, which is always the plain choice.
struct Dice(std::vec::IntoIter<u8>);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % sides
    }

    fn one_in(&mut self, sides: usize) -> bool {
        self.below(sides) == sides - 1
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len().max(1)))
    }

    fn key(&mut self) -> String {
        format!("player {}", self.below(5))
    }

    fn tick(&mut self) -> Tick {
        Tick((self.below(256) as u64) << 56)
    }

    /// The open world, or an instance whose keeper is among the first generated or keyed rows.
    fn space(&mut self) -> SpaceId {
        SpaceId([0, 2, 3, 14, 16, SpaceId::PLACELESS.0][self.below(6)])
    }

    fn address(&mut self, rows: &[&StoredRow], live: &[ZoneId]) -> Address {
        match self.below(8) {
            6 => Address::Key(self.key()),
            7 => Address::KeyOrNew(self.key(), self.below(4) as u64),
            _ => Address::Entity(self.entity(rows, live)),
        }
    }

    /// Mostly an entity that has a row, or one that a live zone may be about to spawn.
    fn entity(&mut self, rows: &[&StoredRow], live: &[ZoneId]) -> EntityId {
        match (self.below(6), self.pick(rows), self.pick(live)) {
            (0..=3, Some(stored), _) => stored.row.id,
            (4, _, Some(&zone)) => EntityId::new(zone, 1 + self.below(12) as u64),
            _ => self.id(),
        }
    }

    fn id(&mut self) -> EntityId {
        let issuer = [ZoneId(1), ZoneId::WORLD, ZoneId(1 << 23), ZoneId::MAX][self.below(4)];
        EntityId::new(issuer, 1 + self.below(40) as u64)
    }
}

fn request(dice: &mut Dice, store: &mut MemoryStore, last: Option<&Commit>) -> Request {
    let Ok(Reply::ClusterState(cluster)) = store.execute(&Request::ReadClusterState) else {
        panic!("no cluster state")
    };
    if store.execute(&Request::ReadWorld) == Ok(Reply::World(None)) && !dice.one_in(3) {
        return Request::CreateWorld(world(1), (1..=6).map(generated).collect());
    }
    if dice.one_in(4) {
        return from_outside(dice, store, &cluster.membership.live);
    }
    let live: Vec<_> = cluster.membership.live.iter().copied().zip(cluster.commits.iter().copied()).collect();
    let Some(&(mut zone, mut number)) = dice.pick(&live) else { return Request::Register };
    if dice.one_in(20) {
        zone = ZoneId(dice.below(8) as u32);
        number = dice.below(4) as u64;
    }
    match (dice.below(24), last) {
        (1 | 2, _) if live.len() < 4 => Request::Register,
        (3, _) => Request::MarkDead { zone, commit: number },
        (4, _) if dice.one_in(2) => match dice.below(4) {
            0 => Request::CountUnowned,
            1 => Request::ReadHealth,
            2 => Request::ReadKeyed(dice.key()),
            _ => Request::ReadRow(dice.entity(&Vec::from_iter(store.rows()), &cluster.membership.live)),
        },
        (4, _) => {
            let beat = cluster.lease.beat ^ u64::from(dice.one_in(3));
            Request::RenewLease { holder: dice.below(4) as u64, seen: Lease { beat, ..cluster.lease } }
        }
        (5 | 6, _) => Request::Login(vec![Login {
            key: dice.key(),
            preferred_keys: Vec::new(),
            seed: u64::MAX,
            token: dice.below(2) as u64,
            attempt: dice.below(3) as u32,
            resume: dice.one_in(4),
        }]),
        (7, _) => {
            let quarantined: Vec<_> = store.rows().filter(|stored| stored.quarantine.is_some()).collect();
            let id = dice.pick(&quarantined).map_or_else(|| generated(1).id, |stored| stored.row.id);
            Request::Release(dice.one_in(2).then_some(id))
        }
        (8, _) if dice.one_in(3) => Request::ReadMap,
        (8, _) if dice.one_in(2) => {
            let map = StoredMap { version: dice.below(3) as u64, bytes: vec![dice.below(256) as u8] };
            Request::SaveMap { holder: dice.below(4) as u64, map }
        }
        (12, _) if dice.one_in(2) => Request::AnnounceBuild(1 + dice.below(2) as u64),
        (12, _) => Request::Strike(strike(1, dice.id())),
        (8, _) => Request::CreateWorld(world(2), vec![generated(30)]),
        (9..=11, Some(last)) => Request::Commit(last.clone()),
        _ => Request::Commit(Commit { number: number + 1, ..commit(dice, store, zone, &cluster) }),
    }
}

fn from_outside(dice: &mut Dice, store: &MemoryStore, live: &[ZoneId]) -> Request {
    let rows: Vec<_> = store.rows().collect();
    let quarantined: Vec<_> = store.rows().filter(|stored| stored.quarantine.is_some()).collect();
    let dead = dice.pick(&Vec::from_iter(store.dead_letters())).map_or(MailId(0), |mail| mail.id);
    let limit = [u32::MAX, 0, 1, 2][dice.below(4)];
    match dice.below(14) {
        0 => Request::Patch {
            from: world(1 + dice.below(2) as u64).schema,
            schema: world(1 + dice.below(2) as u64).schema,
            history: dice.key(),
        },
        1 => Request::ReadJournal { from: [0, 1, 5, 20, u64::MAX][dice.below(5)], limit },
        2 => {
            Request::ReadQuarantined { after: dice.one_in(2).then(|| dice.entity(&quarantined, live)), limit }
        }
        3 => Request::ReadDeadLetters { after: dice.one_in(2).then_some(dead), limit },
        4 => Request::ReadMailbox { of: dice.entity(&rows, live), limit },
        5 => Request::DeleteQuarantined(dice.entity(&quarantined, live)),
        6 => Request::DeleteDeadLetter(dead),
        7 | 8 => Request::Redeliver { id: dead, to: dice.one_in(2).then(|| dice.entity(&rows, live)) },
        _ => Request::PostOrder(OutsideOrder {
            key: dice.key(),
            fingerprint: u64::MAX - dice.below(2) as u64,
            unix_s: [0, RECEIPT_KEPT_S, RECEIPT_KEPT_S + 1, u64::MAX][dice.below(4)],
            to: dice.address(&rows, live),
            ordering_key: dice.below(2) as u64,
            message: 21,
            body: vec![dice.below(256) as u8],
        }),
    }
}

fn commit(dice: &mut Dice, store: &MemoryStore, zone: ZoneId, cluster: &ClusterState) -> Commit {
    let rows: Vec<_> = store.rows().collect();
    let owned: Vec<_> = store.rows().filter(|stored| stored.owner.is_some()).collect();
    let mut writes = BTreeMap::new();
    for _ in 0..dice.below(4) {
        let from = if dice.one_in(16) { &rows } else { &owned };
        let write = match dice.pick(from) {
            Some(stored) if !dice.one_in(4) => write(dice, stored, zone),
            _ if dice.one_in(4) => Write::Insert(Row { id: dice.id(), ..generated(1) }),
            _ => Write::Insert(row(zone, 1 + dice.below(12) as u64)),
        };
        writes.insert(write.id(), write);
    }
    let mut consumed = Vec::new();
    for mail in store.mail().take(12) {
        let owned = store.row(mail.to).is_some_and(|stored| stored.owner == Some(zone));
        if dice.one_in(if owned { 2 } else { 128 }) {
            consumed.push((
                mail.id,
                [MailOutcome::Accepted, refused(), MailOutcome::Deferred][dice.below(3)].clone(),
            ));
        }
    }
    if dice.one_in(2) {
        consumed.reverse();
    }
    let sent = (0..dice.below(4) as u32).map(|ordinal| {
        let address = dice.address(&rows, &cluster.membership.live);
        let sender = dice.entity(&rows, &cluster.membership.live);
        (address, Letter { sender, seed: dice.below(256) as u64, ..letter(&generated(1), ordinal) })
    });
    let sent = sent.collect();
    let claims = (0..dice.below(4)).filter_map(|_| {
        let stored = dice.pick(&rows)?;
        Some(orphan(&stored.row, stored.owner.filter(|_| !dice.one_in(10))))
    });
    Commit {
        zone,
        number: 0,
        claims: claims.collect(),
        consumed,
        sent,
        spawned: if dice.one_in(8) { dice.below(12) as u64 } else { 0 },
        writes: writes.into_values().collect(),
        tick: dice.tick(),
        deaths_seen: cluster.membership.deaths ^ u64::from(dice.one_in(8)),
        orphans_after: dice.one_in(4).then(|| dice.id()),
        exit: dice.one_in(24),
        spaces: (0..dice.below(4)).map(|_| dice.space()).collect(),
        emitted: (0..dice.below(3))
            .map(|_| EmittedEvent { tick: dice.tick(), ..emitted_event(&dice.key()) })
            .collect(),
        journal_kept: [0, 1, 6, u64::MAX][dice.below(4)],
        retried: (0..dice.below(2)).map(|_| dice.entity(&rows, &cluster.membership.live)).collect(),
        released: (0..dice.below(8) / 7).map(|_| dice.entity(&rows, &cluster.membership.live)).collect(),
        strikes: (0..dice.below(4) / 3)
            .map(|_| strike(1 + dice.below(2) as u64, dice.entity(&rows, &[])))
            .collect(),
        strikes_seen: dice.below(3) as u64,
        after: Vec::new(),
    }
}

fn write(dice: &mut Dice, stored: &StoredRow, zone: ZoneId) -> Write {
    let handoffs = u64::from((stored.owner != Some(zone)) != dice.one_in(20));
    let generation = stored.row.generation.0 + handoffs;
    let session = SessionNumber(stored.login.0.saturating_sub(dice.one_in(3).into()));
    let mut row = Row { session, ..changed(&stored.row, generation) };
    row.cell.space = dice.space();
    match dice.below(9) {
        0..=2 => Write::Update(row),
        3 => Write::TryUpdate(row),
        8 => Write::Quarantine(row, "a panic".into()),
        4 => Write::UpdateIfOwned(row),
        5 => Write::Delete(row.id, Generation(generation)),
        _ => Write::Park(row, (!dice.one_in(3)).then(|| dice.tick())),
    }
}

fn outcome(reply: &Result<Reply, StoreError>) -> &'static str {
    match reply {
        Ok(Reply::Committed(reply)) if reply.spaces.contains(&InstanceStatus::Occupied) => "occupied",
        Ok(Reply::Committed(reply)) if !reply.claimed.is_empty() => "claimed",
        Ok(Reply::Committed(reply)) if reply.orphans.iter().any(|orphan| orphan.owner.is_some()) => {
            "orphaned"
        }
        Ok(Reply::Committed(reply)) if reply.mail.iter().any(|(_, mail)| mail.returned) => "bounced",
        Ok(Reply::Committed(reply)) if !reply.addressed.is_empty() => "addressed",
        Ok(Reply::LoggedIn(outcomes)) if outcomes[0].is_err() => "denied",
        Ok(Reply::Released(1..)) => "released",
        Ok(Reply::World(Some(world))) if !world.history.is_empty() => "patched",
        Ok(Reply::Posted(Receipt::Repeat(_))) => "repeated",
        Ok(Reply::Posted(Receipt::Conflict)) => "conflict",
        Ok(Reply::Journal(page)) if !page.entries.is_empty() => "journal",
        Ok(Reply::Deleted(true)) => "deleted",
        Ok(Reply::Redelivered(Ok(_))) => "redelivered",
        Ok(_) => "answered",
        Err(StoreError::Fenced(_)) => "fenced",
        Err(StoreError::Refused(_)) => "refused",
        Err(StoreError::Unavailable(_) | StoreError::RolledBack) => "unavailable",
    }
}

/// Pairs each mail id of the store in memory with the other store's, whose ids may have gaps.
#[derive(Default)]
struct MailIds(BTreeMap<MailId, MailId>);

impl MailIds {
    fn learn(&mut self, memory: &Contents, other: &Contents) {
        let pairs =
            memory.mail.iter().zip(&other.mail).chain(memory.dead_letters.iter().zip(&other.dead_letters));
        for (ours, theirs) in pairs {
            self.0.entry(ours.id).or_insert(theirs.id);
        }
        assert!(self.0.values().is_sorted_by(|a, b| a < b), "mail was numbered in another order");
    }

    fn translate<'a>(&self, ids: impl Iterator<Item = &'a mut MailId>) {
        for id in ids {
            *id = self.0.get(id).copied().unwrap_or(MailId(0));
        }
    }
}

fn agrees_with_memory(open: impl Fn() -> Fixture) {
    let config = Config {
        cases: 16,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    };
    let outcomes = RefCell::new(BTreeSet::new());
    let result = TestRunner::new(config).run(&vec(vec(any::<u8>(), 128), 1..300), |rolls| {
        let mut memory = MemoryStore::default();
        let mut other = open();
        let mut last = None;
        let mut ids = MailIds::default();
        for dice in rolls {
            let request = request(&mut Dice(dice.into_iter()), &mut memory, last.as_ref());
            let mut translated = request.clone();
            match &mut translated {
                Request::Commit(commit) => ids.translate(commit.consumed.iter_mut().map(|(id, _)| id)),
                Request::ReadDeadLetters { after, .. } => ids.translate(after.iter_mut()),
                Request::DeleteDeadLetter(id) | Request::Redeliver { id, .. } => {
                    ids.translate([id].into_iter())
                }
                _ => {}
            }
            let mut expected = memory.execute(&request);
            let reply = other.execute(translated);
            let mut contents = Contents::of(&mut memory);
            let found = other.contents();

            ids.learn(&contents, &found);
            ids.translate(
                contents.mail.iter_mut().chain(&mut contents.dead_letters).map(|mail| &mut mail.id),
            );
            match &mut expected {
                Ok(Reply::Committed(reply)) => {
                    ids.translate(reply.mail.iter_mut().map(|(_, mail)| &mut mail.id))
                }
                Ok(Reply::Letters(letters)) => ids.translate(letters.iter_mut().map(|mail| &mut mail.id)),
                _ => {}
            }
            // Each store words a refusal in its own way.
            if !matches!((&reply, &expected), (Err(StoreError::Refused(_)), Err(StoreError::Refused(_)))) {
                prop_assert_eq!(&reply, &expected, "{:?}", request);
            }
            prop_assert_eq!(&found, &contents, "{:?}", request);
            prop_assert_eq!(
                other.execute(Request::ReadClusterState),
                memory.execute(&Request::ReadClusterState)
            );

            outcomes.borrow_mut().insert(outcome(&reply));
            if !found.dead_letters.is_empty() {
                outcomes.borrow_mut().insert("dead letter");
            }
            if found.rows.iter().any(|stored| stored.wakes.is_some()) {
                outcomes.borrow_mut().insert("asleep");
            }
            if let Request::Commit(commit) = request {
                last = Some(commit);
            }
        }
        Ok(())
    });
    result.unwrap();
    // Agreement would mean little if the requests never got this far.
    let expected = "addressed, answered, asleep, bounced, claimed, conflict, dead letter, deleted, denied, \
        fenced, journal, occupied, orphaned, patched, redelivered, refused, released, repeated";
    assert_eq!(Vec::from_iter(outcomes.into_inner()).join(", "), expected);
}

#[test]
fn sqlite_agrees_with_memory() {
    agrees_with_memory(Fixture::sqlite);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn postgres_agrees_with_memory() {
    let server = Server::shared();
    agrees_with_memory(|| Fixture::postgres(server));
}
