//! Each checker is shown a world that breaks its promise, and must notice.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;
use worldmesh_client::Change;
use worldmesh_model::Generation;
use worldmesh_store::{Address, Commit, Letter, Reply, Request, Store};
use worldmesh_testkit::Violations;
use worldmesh_testkit::checkers::{
    EntityTick, MailChecker, OwnershipChecker, PendingMail, StateHistory, VisibilityChecker,
};

fn state<K: Kind>(zone: u32, tick: Tick, id: EntityId, generation: u64, words: &[u64]) -> EntityTick<'_> {
    let zone = ZoneId(zone);
    let generation = Generation(generation);
    EntityTick {
        zone,
        tick,
        id,
        kind: K::ID,
        generation,
        claim: 2,
        space: SpaceId::OPEN,
        words,
        progress: None,
    }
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
        let mut ownership = OwnershipChecker::default();
        count(|found| {
            ownership.ran(&state::<Ball>(1, Tick(10), id, 4, &[]), found);
            ownership.ran(&state::<Ball>(zone, Tick(tick), id, generation, &[]), found);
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

    let mut ownership = OwnershipChecker::default();
    let mut commit = |zone, generation| {
        count(|found| ownership.committed(ZoneId(zone), id, Generation(generation), found))
    };
    assert_eq!([commit(1, 4), commit(2, 5), commit(3, 5), commit(1, 4)], [0, 0, 1, 1]);

    let owners =
        |running: &[EntityId]| count(|found| OwnershipChecker::check_settled([id], running.to_vec(), found));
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
    let client = cluster.client(ada);
    let avatar = client.avatar().unwrap();
    let seen = client.entity(generated(1)).unwrap();

    // The truth as it was, or with the ball elsewhere, or with one more ball.
    let history = |x: f64, balls: &[u64]| {
        let mut history = StateHistory::new(rules.catalog().clone());
        for tick in (0..=client.tick().0).map(Tick) {
            history.record(&EntityTick {
                progress: Some([1, 0]),
                ..state::<Walker>(1, tick, avatar.id(), 2, &Walker::default().words())
            });
            for serial in balls {
                history.record(&state::<Ball>(
                    1,
                    tick,
                    generated(*serial),
                    2,
                    &ball(x, 0.0, DVec3::ZERO).words(),
                ));
            }
        }
        history
    };
    let truth = history(3.0, &[1]);
    let moved = history(3.01, &[1]);
    let crowded = history(3.0, &[1, 9]);
    let far = history(50.0, &[1]);
    assert_eq!([&truth, &moved].map(|history| count(|found| history.check_sample(seen, found))), [0, 1]);
    assert_eq!(
        [&truth, &moved, &crowded].map(|history| count(|found| history.check_view(client, found))),
        [0, 1, 1]
    );

    let vanishes = |history: &StateHistory| {
        let changes =
            [Change::Entered(avatar), Change::Entered(seen), Change::Left(seen.id(), client.tick())];
        let mut checker = VisibilityChecker::default();
        count(|found| {
            for change in changes {
                checker.observe(change, history, found);
            }
        })
    };
    assert_eq!([&far, &truth].map(vanishes), [0, 1]);
}

#[test]
fn mail_that_is_consumed_twice_overtakes_or_goes_missing_is_caught() {
    let pending = |id, sender, is_unordered| PendingMail {
        id,
        sender: generated(sender),
        to: generated(9),
        is_unordered,
    };
    let waiting = [pending(1, 1, false), pending(2, 2, false), pending(3, 1, false), pending(4, 1, true)];
    let consume = |ids: &[u64]| {
        let consumed = ids.iter().map(|id| (*id, true));
        count(|found| MailChecker::default().committed(waiting.to_vec(), consumed, 0, found))
    };
    assert_eq!([&[1, 2, 3, 4][..], &[2, 1], &[4]].map(consume), [0; 3]);
    assert_eq!([&[1, 1][..], &[5], &[3, 1], &[3]].map(consume), [1; 4]);

    // Of four letters, one is accepted, one is refused and so goes back, and two wait.
    let mut checker = MailChecker::default();
    let found = count(|found| {
        checker.committed(Vec::new(), [], 4, found);
        checker.committed(waiting.to_vec(), [(1, true), (2, false)], 0, found);
    });
    assert_eq!(
        (found, [3, 2, 4].map(|kept| count(|found| checker.check_count(kept, found)))),
        (0, [0, 1, 1])
    );
}

#[test]
fn the_audit_catches_coins_that_come_from_nowhere() {
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.count::<Purse>(|_, sums| sums.add("minted", COINS));
        game.balance("coins", "minted");
    });
    sim.act(traveller(), |me| me.pay(resident(2), 30));
    sim.until(|sim| sim.store().mail().count() == 1);
    assert_eq!(sim.audit().violations, 0);

    sim.act(traveller(), |me| me.cx.send(resident(2), Pay(1)));
    sim.run_for(seconds(0.1));
    assert_eq!(sim.audit().problems, ["coins is 401, but minted is 400"]);
    assert_eq!(sim.violations().examples, ["P2: coins is 401, but minted is 400"]);
}

#[test]
fn the_audit_catches_mail_that_cannot_be_read_and_that_no_zone_sent() {
    let mut sim = ThreeZones::new(0);
    let Ok(Reply::Registered(zone, _, _)) = sim.store().execute(&Request::Register) else { unreachable!() };
    let letter = Letter {
        sender: resident(0),
        seed: 0,
        tick: Tick(0),
        ordinal: 0,
        message: 99,
        body: vec![1],
        order_key: None,
        caller: None,
    };
    let sent = vec![(Address::Entity(traveller()), letter)];
    let commit = Commit { zone, number: 1, sent, exit: true, ..Commit::default() };
    sim.store().execute(&Request::Commit(commit)).unwrap();
    sim.audit();
    assert_eq!(
        sim.violations().examples,
        [
            "P2: mail 1: malformed data: it is a message that the schema lacks",
            "P3: of 0 letters, 0 were accepted and 1 are kept"
        ]
    );
}

#[test]
fn a_storm_catches_a_game_that_pays_by_a_message_that_is_not_durable() {
    #[derive(Message, Clone, Copy)]
    #[net(id = 1)]
    struct Coin;

    let rules = rules(|game| {
        game.avatar(|_| Walker(Place::default(), Digest(0), Purse(1000)));
        game.on_input::<Step, &mut Purse>(|cx, _, mut purse| {
            purse.0 -= 1;
            cx.send(cx.id(), Coin);
        });
        game.on::<Coin, &mut Purse>(|_, Coin, mut purse| purse.0 += 1);
        game.count::<Purse>(|purse, sums| {
            sums.add("coins", purse.0);
            sums.add("minted", 1000);
        });
        game.balance("coins", "minted");
    });
    let found = worldmesh_sim::storm(&rules, 0, |_| Circler::default()).violations.examples;
    assert!(found.first().is_some_and(|first| first.starts_with("P2: coins is ")), "{found:?}");
}
