//! The fuzzer's targets on their seeds, and the inputs that have broken a parser.

use bytes::Bytes;
use worldmesh_fuzz::game::CATALOG;
use worldmesh_fuzz::scene::{Gateway, START, ZONE, Zone, id};
use worldmesh_fuzz::snapshots::{DATAGRAM, FRAME, WELCOME, welcome};
use worldmesh_fuzz::{Target, pieces};
use worldmesh_model::prelude::*;
use worldmesh_model::{Generation, Role};
use worldmesh_replication::feed::Identity;
use worldmesh_test_support::kinds::{Drone, Walker};

/// Every seed is accepted, and of copies with a bit flipped some are and some are not.
fn try_seeds(Target { run, seeds }: Target) {
    let mut rng = Rng::new(1);
    let mut accepted = 0;
    let mut refused = 0;
    for (number, seed) in seeds().into_iter().enumerate() {
        assert!(run(&seed), "seed {number} is refused");
        for _ in 0..40 {
            let mut damaged = seed.clone();
            damaged[rng.below(seed.len() as u64) as usize] ^= 1 << rng.below(8);
            if run(&damaged) {
                accepted += 1;
            } else {
                refused += 1;
            }
        }
    }
    assert!(accepted > 0 && refused > 0, "{accepted} accepted, {refused} refused");
}

macro_rules! targets {
    ($($target:ident),*) => {
        mod seeds_reach_the_parsers_of {
            $(
                #[test]
                fn $target() {
                    super::try_seeds(worldmesh_fuzz::$target::TARGET);
                }
            )*
        }
    };
}

targets!(client_packets, exports, feeds, recordings, snapshots, stored_rows);

#[test]
fn a_welcome_at_the_end_of_time_is_refused() {
    let accepts =
        |tick| (worldmesh_fuzz::snapshots::TARGET.run)(&pieces::join([(FRAME, welcome(Tick(tick)))]));
    assert_eq!([1 << 53, u64::MAX].map(accepts), [true, false]);
}

/// A welcome and some ticks, in which the avatar is a `K`.
fn session_as<K: Kind + Default>() -> Vec<(u8, Bytes)> {
    let mut publisher = Zone::default().publisher;
    let mut gateway = Gateway::default();
    let generation = Generation(0);
    let space = SpaceId::OPEN;
    let identity = Identity { id: id(1), kind: K::ID, generation, space, seed: 0, claim: 0 };
    publisher.insert(identity, &K::default().words(), Some([1, 0]));
    gateway
        .feeds
        .poll_requests(|_, request| publisher.request(Role::Client, Role::Client, &request).unwrap());
    let mut session = vec![(WELCOME, Bytes::new())];
    for tick in (1..9).map(|ticks| START + ticks) {
        publisher.publish(tick, |_, batch| gateway.feeds.receive(ZONE, batch, true).unwrap());
        assert_eq!(gateway.feeds.advance(tick), []);
        session.extend(gateway.build(tick, None).into_iter().map(|(_, packet)| (DATAGRAM, packet)));
    }
    session
}

#[test]
fn an_id_that_comes_back_as_another_kind_is_shown_and_predicted_afresh() {
    let lanes = |kind| CATALOG[kind].view(Role::Autonomous).widths().len();
    assert_ne!(lanes(Walker::ID), lanes(Drone::ID));
    let sessions = [session_as::<Walker>(), session_as::<Drone>(), session_as::<Walker>()];
    assert!((worldmesh_fuzz::snapshots::TARGET.run)(&pieces::join(sessions.concat())));
}

#[test]
fn an_export_with_a_generation_that_cannot_rise_is_refused() {
    let accepts = |generation| {
        // A world, entity 1 at this generation, and the counters.
        let mut entity = vec![0x08, 1, 0x18];
        worldmesh_model::bytes::put_varint(&mut entity, generation);
        let records = [vec![0x0a, 0], [vec![0x12, entity.len() as u8], entity].concat(), vec![0x3a, 0]];
        (worldmesh_fuzz::exports::TARGET.run)(&pieces::join(
            records.map(|record| (worldmesh_fuzz::exports::RECORD, record.into())),
        ))
    };
    assert_eq!([1 << 62, u64::MAX].map(accepts), [true, false]);
}
