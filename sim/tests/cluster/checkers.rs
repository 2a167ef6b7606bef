//! The checkers bite: each is shown a world that breaks its promise.

use crate::ground::*;
use worldmesh_client::Change;
use worldmesh_harness::Violations;
use worldmesh_harness::checkers::{History, Ownership, Run, Seams};
use worldmesh_model::{Generation, SpaceId, ZoneId};

fn run<K: Kind>(zone: u32, tick: Tick, id: EntityId, generation: u64, words: &[u64]) -> Run<'_> {
    let (zone, generation) = (ZoneId(zone), Generation(generation));
    Run { zone, tick, id, kind: K::ID, generation, claim: 2, space: SpaceId::OPEN, words, progress: None }
}

fn count(check: impl FnOnce(&mut Violations)) -> u64 {
    let mut violations = Violations::default();
    check(&mut violations);
    violations.count
}

#[test]
fn two_owners_no_owner_and_a_stale_commit_are_each_caught() {
    let id = generated(1);
    let after_zone_1_ran = |zone, tick, generation| {
        let mut ownership = Ownership::default();
        count(|found| {
            ownership.ran(&run::<Ball>(1, Tick(10), id, 4, &[]), found);
            ownership.ran(&run::<Ball>(zone, Tick(tick), id, generation, &[]), found);
        })
    };
    assert_eq!(
        [(1, 11, 4), (2, 11, 5), (2, 30, 6)].map(|(zone, tick, at)| after_zone_1_ran(zone, tick, at)),
        [0; 3]
    );
    assert_eq!(
        [(2, 11, 4), (2, 10, 5), (1, 11, 3)].map(|(zone, tick, at)| after_zone_1_ran(zone, tick, at)),
        [1; 3]
    );

    let mut ownership = Ownership::default();
    let mut commit = |zone, generation| {
        count(|found| ownership.committed(ZoneId(zone), id, Generation(generation), found))
    };
    assert_eq!([commit(1, 4), commit(2, 5), commit(3, 5), commit(1, 4)], [0, 0, 1, 1]);

    let owners =
        |running: &[EntityId]| count(|found| Ownership::check_settled([id], running.to_vec(), found));
    assert_eq!([owners(&[id]), owners(&[]), owners(&[id, id])], [0, 1, 1]);
}

#[test]
fn a_wrong_sample_a_missing_entity_and_a_vanishing_are_each_caught() {
    let rules = rules(|game| {
        game.avatar(|_| Walker::default());
        game.generate(|world| _ = world.spawn(ball(3.0, 0.0, DVec3::ZERO)));
    });
    let mut cluster = start(rules.clone(), 1, seeded(0));
    let ada = cluster.add_bot("ada", ());
    cluster.run_for(seconds(1.0));
    let client = cluster.bot(ada).client();
    let (avatar, seen) = (client.avatar().unwrap(), client.entity(generated(1)).unwrap());

    // The truth as it was, or with the ball elsewhere, or with one more ball.
    let history = |x: f64, balls: &[u64]| {
        let mut history = History::new(rules.catalog().clone());
        for tick in (0..=client.tick().0).map(Tick) {
            history.record(&Run {
                progress: Some([1, 0]),
                ..run::<Walker>(1, tick, avatar.id(), 2, &Walker::default().words())
            });
            balls.iter().for_each(|serial| {
                history.record(&run::<Ball>(
                    1,
                    tick,
                    generated(*serial),
                    2,
                    &ball(x, 0.0, DVec3::ZERO).words(),
                ))
            });
        }
        history
    };
    let (truth, moved, crowded, far) =
        (history(3.0, &[1]), history(3.01, &[1]), history(3.0, &[1, 9]), history(50.0, &[1]));
    assert_eq!([&truth, &moved].map(|history| count(|found| history.check_sample(seen, found))), [0, 1]);
    assert_eq!(
        [&truth, &moved, &crowded].map(|history| count(|found| history.check_view(client, found))),
        [0, 1, 1]
    );

    let vanishes = |history: &History| {
        let (changes, mut seams) = (
            [Change::Entered(avatar), Change::Entered(seen), Change::Left(seen.id(), client.tick())],
            Seams::default(),
        );
        count(|found| changes.into_iter().for_each(|change| seams.observe(change, history, found)))
    };
    assert_eq!([&far, &truth].map(vanishes), [0, 1]);
}
