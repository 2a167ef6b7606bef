//! A client that is paused or cut off in the middle of a request holds nothing up.
//!
//! A stall lasts until the test ends it. Whatever waited for one would be unavailable, so nothing here is
//! timed.

use super::proxy::{Proxy, Towards};
use super::*;
use crate::fixture::*;
use std::thread;
use worldmesh_model::ZoneId;

/// The protocol's last message of a request. The server has all that it needs without it.
const SYNC_BYTES: usize = 5;
const EXECUTE_BYTES: usize = 10;

/// Gives the zone a new avatar, and makes a commit that writes it, writes to it by id and by key, and emits.
fn busy_commit(s: &mut Fixture, zone: ZoneId) -> (String, Row, Commit) {
    let key = format!("ada {:04}", zone.0);
    let avatar = s.enter(zone, &key);
    let sent = vec![(to(&avatar), letter(&avatar, 0)), (Address::Key(key.clone()), letter(&avatar, 1))];
    let emitted = vec![emitted_event("won")];
    let commit = Commit { writes: vec![Write::Update(avatar.clone())], sent, emitted, ..s.next(zone) };
    (key, avatar, commit)
}

/// Needs each lock that a [`busy_commit`] takes.
fn carry_on_without(
    s: &mut Fixture,
    stalled: ZoneId,
    at_commit: u64,
    other: ZoneId,
    key: &str,
    avatar: &Row,
) {
    s.login(key);
    s.login(&format!("a friend of {key}"));
    s.write(other, [Write::Update(changed(avatar, 3))]);
    assert!(s.mark_dead_at(stalled, at_commit).membership.is_dead(stalled));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_commit_is_one_round_trip_and_holds_nothing_wherever_its_sending_stops() {
    let server = Server::shared();
    let url = server.new_database();
    let proxy = Proxy::new(server, &url);
    let mut s = Fixture::at(&url);
    let mut paused = Fixture::at(&proxy.url);
    let [other, first] = s.start([]);
    let commit = busy_commit(&mut paused, first).2;
    proxy.take_requests();
    paused.commit(&commit);
    let [length] = proxy.take_requests()[..] else { panic!("it took more than one round trip") };

    for cut in [0, 1, 5, length / 2].into_iter().chain(length - EXECUTE_BYTES - SYNC_BYTES - 1..length) {
        let (zone, _) = s.register();
        let (key, avatar, commit) = busy_commit(&mut paused, zone);
        let runs = cut >= length - SYNC_BYTES;
        proxy.stall(Towards::Server, cut);
        let outcome = thread::scope(|scope| {
            let request = scope.spawn(|| paused.execute(Request::Commit(commit)));
            proxy.wait_for_stall(Towards::Server);
            wait_until(|| !runs || s.cluster_state().commits.last() == Some(&2));
            carry_on_without(&mut s, zone, 1 + u64::from(runs), other, &key, &avatar);
            proxy.heal();
            request.join().unwrap()
        });
        assert_eq!(outcome.err(), (!runs).then_some(StoreError::Fenced(zone)), "at byte {cut} of {length}");
        assert_eq!(s.row(avatar.id).owner, Some(other));
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_zone_that_does_not_read_a_large_reply_holds_nothing() {
    let server = Server::shared();
    let url = server.new_database();
    let proxy = Proxy::new(server, &url);
    let mut s = Fixture::at(&url);
    let mut paused = Fixture::at(&proxy.url);
    // More than the sockets' buffers take.
    let large: Vec<_> = (1..=24).map(|serial| Row { state: vec![7; 1 << 20], ..generated(serial) }).collect();
    let [other, zone] = s.start(large.clone());
    let (key, avatar, commit) = busy_commit(&mut paused, zone);
    let commit = Commit { claims: large.iter().map(|row| orphan(row, None)).collect(), ..commit };

    proxy.stall(Towards::Client, 100);
    let reply = thread::scope(|scope| {
        let request = scope.spawn(|| paused.commit(&commit));
        wait_until(|| any_session(server, &url, "wait_event = 'ClientWrite'"));
        carry_on_without(&mut s, zone, commit.number, other, &key, &avatar);
        proxy.heal();
        request.join().unwrap()
    });
    assert!(reply.claimed.into_iter().eq(large.iter().map(|row| claimed(row, zone))));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn no_other_request_waits_for_its_client_to_finish() {
    let server = Server::shared();
    let url = server.new_database();
    let proxy = Proxy::new(server, &url);
    let mut s = Fixture::at(&url);
    let mut paused = Fixture::at(&proxy.url);
    let [a, b] = s.start([]);
    let rows = [1, 2].map(|serial| s.spawn(a, serial));
    s.write(a, rows.clone().map(|row| Write::Quarantine(row, "a panic".into())));

    // The first of each pair shows how much the second sends, up to the end of its write.
    for [rehearsal, request] in [
        [Request::Register, Request::Register],
        [0, 1].map(|beat| Request::RenewLease { holder: 1, seen: Lease { holder: beat, term: beat, beat } }),
        ["ada", "bob"].map(|key| Request::Login(vec![login(key)])),
        rows.map(|row| Request::Release(Some(row.id))),
        [a, b].map(|zone| Request::MarkDead { zone, commit: s.next(zone).number - 1 }),
    ] {
        proxy.take_requests();
        paused.execute(rehearsal).unwrap();
        proxy.stall(Towards::Server, proxy.take_requests().iter().sum::<usize>() - SYNC_BYTES);
        let before = (s.cluster_state(), s.contents());
        thread::scope(|scope| {
            scope.spawn(|| paused.execute(request).unwrap());
            // What others can see is committed, and so is no longer locked.
            wait_until(|| (s.cluster_state(), s.contents()) != before);
            proxy.heal();
        });
    }
}
