//! Both stores give the same replies to the same random requests.
//!
//! Requests that are wholly random would nearly all be refused. So each is built from what is stored, and
//! then sometimes spoiled.

use crate::fixture::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, Generation, SessionNumber, Tick, ZoneId};
use worldmesh_store::*;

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

    fn id(&mut self) -> EntityId {
        let issuer = [ZoneId(1), ZoneId::WORLD, ZoneId(1 << 23), ZoneId::MAX][self.below(4)];
        EntityId::new(issuer, 1 + self.below(40) as u64)
    }
}

fn request(dice: &mut Dice, store: &mut MemoryStore, last: Option<&Commit>) -> Request {
    let Ok(Reply::Survey(survey)) = store.execute(&Request::Survey) else { panic!("no survey") };
    if store.execute(&Request::ReadWorld) == Ok(Reply::World(None)) && !dice.one_in(3) {
        return Request::CreateWorld(world(1), (1..=6).map(generated).collect());
    }
    let live: Vec<_> = survey.roster.live.iter().copied().zip(survey.commits.iter().copied()).collect();
    let Some(&(mut zone, mut number)) = dice.pick(&live) else { return Request::Register };
    if dice.one_in(20) {
        (zone, number) = (ZoneId(dice.below(8) as u32), dice.below(4) as u64);
    }
    match (dice.below(24), last) {
        (1 | 2, _) if live.len() < 4 => Request::Register,
        (3, _) => Request::Bury { zone, commit: number },
        (4, _) => Request::Census,
        (5 | 6, _) => Request::Login { key: format!("player {}", dice.below(3)), seed: u64::MAX },
        (7, _) => Request::ReadRows { after: Some(dice.id()), limit: dice.below(6) },
        (8, _) => Request::CreateWorld(world(2), vec![generated(30)]),
        (9..=11, Some(last)) => Request::Commit(last.clone()),
        _ => Request::Commit(Commit { number: number + 1, ..commit(dice, store, zone, &survey) }),
    }
}

fn commit(dice: &mut Dice, store: &MemoryStore, zone: ZoneId, survey: &Survey) -> Commit {
    let rows: Vec<_> = store.rows().collect();
    let owned: Vec<_> = store.rows().filter(|stored| stored.owner.is_some()).collect();
    let mut writes = BTreeMap::new();
    for _ in 0..dice.below(4) {
        let from = if dice.one_in(16) { &rows } else { &owned };
        let write = match dice.pick(from) {
            Some(stored) if !dice.one_in(4) => write(dice, stored, zone),
            _ => Write::Insert(Row { id: dice.id(), ..generated(1) }),
        };
        writes.insert(write.id(), write);
    }
    let claims = (0..dice.below(4)).filter_map(|_| {
        let stored = dice.pick(&rows)?;
        Some(orphan(&stored.row, stored.owner.filter(|_| !dice.one_in(10))))
    });
    Commit {
        zone,
        number: 0,
        claims: claims.collect(),
        writes: writes.into_values().collect(),
        tick: Tick((dice.below(256) as u64) << 56),
        deaths_seen: survey.roster.deaths ^ u64::from(dice.one_in(8)),
        orphans_after: dice.one_in(4).then(|| dice.id()),
        exit: dice.one_in(24),
    }
}

fn write(dice: &mut Dice, stored: &StoredRow, zone: ZoneId) -> Write {
    let handoffs = u64::from((stored.owner != Some(zone)) != dice.one_in(20));
    let generation = stored.row.generation.0 + handoffs;
    let session = SessionNumber(stored.login.0.saturating_sub(dice.one_in(3).into()));
    let row = Row { session, ..changed(&stored.row, generation) };
    match dice.below(8) {
        0..=3 => Write::Update(row),
        4 => Write::Bequeath(row),
        5 => Write::Delete(row.id, Generation(generation)),
        _ => Write::Park(row),
    }
}

fn outcome(reply: &Result<Reply, StoreError>) -> &'static str {
    match reply {
        Ok(Reply::Committed(reply)) if !reply.claimed.is_empty() => "claimed",
        Ok(Reply::Committed(reply)) if reply.orphans.iter().any(|orphan| orphan.owner.is_some()) => {
            "orphaned"
        }
        Ok(_) => "answered",
        Err(StoreError::Fenced(_)) => "fenced",
        Err(StoreError::Refused(_)) => "refused",
        Err(StoreError::Unavailable(_)) => "unavailable",
    }
}

#[test]
fn both_stores_give_identical_replies() {
    let config =
        Config { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcomes = RefCell::new(BTreeSet::new());
    let result = TestRunner::new(config).run(&vec(vec(any::<u8>(), 48), 1..200), |steps| {
        let (mut memory, mut sqlite) = (MemoryStore::default(), Fixture::sqlite());
        let mut last = None;
        for dice in steps {
            let request = request(&mut Dice(dice.into_iter()), &mut memory, last.as_ref());
            let reply = memory.execute(&request);
            prop_assert_eq!(&sqlite.execute(request.clone()), &reply, "{:?}", request);
            prop_assert_eq!(sqlite.rows(), memory.rows().cloned().collect::<Vec<_>>());
            prop_assert_eq!(sqlite.execute(Request::Survey), memory.execute(&Request::Survey));
            outcomes.borrow_mut().insert(outcome(&reply));
            if let Request::Commit(commit) = request {
                last = Some(commit);
            }
        }
        Ok(())
    });
    result.unwrap();
    // Agreement would mean little if the requests never got this far.
    assert_eq!(outcomes.into_inner(), ["answered", "claimed", "fenced", "orphaned", "refused"].into());
}
