//! Strikes, the breakers that they trip, and what resets them.

use crate::fixture::*;
use worldmesh_store::*;

against_every_store!(
    a_zone_is_sent_the_strikes_when_they_change,
    a_new_build_releases_the_quarantined_and_retries_mail,
    releasing_an_entity_deletes_its_strikes_alone,
);

fn a_zone_is_sent_the_strikes_when_they_change(mut s: Fixture) {
    let [zone] = s.start([]);
    assert_eq!(s.write(zone, []).strikes, None);
    let list = Vec::from_iter((1..=MAX_STRIKES as u64 + 1).map(|serial| strike(1, generated(serial).id)));
    s.commit(&Commit { strikes: list[..MAX_STRIKES].to_vec(), ..s.next(zone) });
    s.execute(Request::Strike(list[MAX_STRIKES].clone())).unwrap();
    let sent = s.write(zone, []).strikes.unwrap();
    assert_eq!(sent.list, list[1..]);
    assert_eq!(s.commit(&Commit { strikes_seen: sent.version, ..s.next(zone) }).strikes, None);
}

fn a_new_build_releases_the_quarantined_and_retries_mail(mut s: Fixture) {
    let [zone] = s.start([]);
    let [faulty, bag] = [1, 2].map(|serial| s.spawn(zone, serial));
    let mail = s.send(zone, [(to(&bag), letter(&bag, 0))]).mail;
    s.commit(&Commit {
        consumed: vec![(mail[0].1.id, MailOutcome::Deferred)],
        writes: vec![Write::Quarantine(faulty.clone(), "a panic".into())],
        strikes: vec![strike(1, faulty.id)],
        ..s.next(zone)
    });
    for (build, released, strikes) in [(1, 0, 1), (1, 0, 1), (2, 1, 0)] {
        assert_eq!(s.execute(Request::AnnounceBuild(build)), Ok(Reply::Released(released)));
        let health = s.health();
        assert_eq!((health.strikes.len(), s.inbox(zone).len() as u64), (strikes, released));
    }
}

fn releasing_an_entity_deletes_its_strikes_alone(mut s: Fixture) {
    let [zone] = s.start([]);
    let [first, second] = [1, 2].map(|serial| strike(1, generated(serial).id));
    s.commit(&Commit { strikes: vec![first.clone(), second.clone()], ..s.next(zone) });
    s.release(first.entity);
    assert_eq!(s.write(zone, []).strikes.unwrap().list, [second]);
    s.release(None);
    assert_eq!(s.write(zone, []).strikes.unwrap().list, []);
}

#[test]
fn a_breaker_trips_for_enough_different_entities_in_one_window() {
    let after = |count: u64, hung, by_client, apart_s: u64, entities: u64| {
        let nth = |nth| Strike {
            hung,
            by_client,
            second: 100_000 + nth * apart_s,
            ..strike(1, generated(1 + nth % entities).id)
        };
        breakers(&Vec::from_iter((0..count).map(nth))).get("wolves").copied()
    };
    let off = Some(Breaker::Off);
    let restricted = |proven_before| Some(Breaker::Restricted { proven_before });
    assert_eq!([4, 5].map(|panics| after(panics, false, false, 1, 99)), [None, off]);
    assert_eq!([1, 2].map(|hangs| after(hangs, true, false, 1, 99)), [None, off]);
    assert_eq!(
        [4, 5, 19, 20].map(|panics| after(panics, false, true, 1, 99)),
        [None, restricted(100_005), restricted(100_005), off]
    );
    assert_eq!(
        [1, 2, 3, 4, 5].map(|hangs| after(hangs, true, true, 1, 99)),
        [restricted(100_001), restricted(99_401), restricted(13_601), restricted(0), off]
    );
    assert_eq!(after(99, true, true, 1, 2), restricted(99_401), "two players cannot switch it off");
    assert_eq!(after(99, false, false, STRIKE_WINDOW_S, 99), None, "rare faults are the entities' own");
}
