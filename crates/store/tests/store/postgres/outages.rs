//! A server that is late, restarts, crashes or falls silent.

use super::proxy::{Proxy, Towards};
use super::*;
use crate::fixture::*;
use worldmesh_test_support::postgres::Stop;

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_store_waits_for_its_server_and_loses_nothing_in_a_restart_or_a_crash() {
    let server = Server::start();
    server.stop(Stop::Fast);
    // With these defaults, a crash would lose the last ten seconds.
    server.configure(
        "synchronous_commit = off\nwal_writer_delay = 10s\ndefault_transaction_isolation = serializable",
    );
    let mut s = Fixture::at(&server.url());
    assert_unavailable(s.execute(Request::ReadWorld));
    assert!(matches!(s.location.as_ref().unwrap().open_existing(), Err(StoreError::Unavailable(_))));
    server.start_again();
    let [a] = s.start([]);

    for (serial, how) in [(1, Stop::Immediate), (2, Stop::Fast)] {
        let row = s.spawn(a, serial);
        s.send(a, [(to(&row), letter(&row, 0))]);
        let before = (s.cluster_state(), s.contents());
        server.stop(how);
        assert_unavailable(s.execute(Request::Commit(s.next(a))));
        server.start_again();
        assert_eq!((s.cluster_state(), s.contents()), before);
    }
    assert_eq!(s.inbox(a).len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_commit_is_not_answered_while_its_synchronous_standby_lacks_it() {
    let server = Server::start();
    let [a] = Fixture::at(&server.url()).start([]);
    server.stop(Stop::Fast);
    server.configure("synchronous_standby_names = absent\nstatement_timeout = 500ms");
    server.start_again();

    let mut s = Fixture::at(&format!("{}?request_timeout=1", server.url()));
    wait_until(|| {
        assert_unavailable(s.execute(Request::Commit(s.next(a))));
        any_session(&server, &server.url(), "wait_event = 'SyncRep'")
    });
    assert_unavailable(s.execute(Request::Commit(s.next(a))));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_commit_whose_wait_for_a_standby_is_cancelled_is_not_acknowledged() {
    let server = Server::start();
    let url = server.url();
    let [a] = Fixture::at(&url).start([]);
    server.stop(Stop::Fast);
    // The second would hide the only sign of what happened.
    server.configure("synchronous_standby_names = absent\nclient_min_messages = error");
    server.start_again();

    let mut s = Fixture::at(&format!("{url}?request_timeout=3600"));
    let outcome = std::thread::scope(|scope| {
        let request = scope.spawn(|| s.execute(Request::Commit(s.next(a))));
        let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        wait_until(|| {
            server.sql(&url, cancel);
            request.is_finished()
        });
        request.join().unwrap()
    });
    assert_says(&outcome.unwrap_err(), &["unavailable", "may not be replicated"]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn silence_is_unavailable_and_a_commit_whose_reply_was_lost_takes_effect_once() {
    let server = Server::shared();
    let url = server.new_database();
    let mut direct = Fixture::at(&url);
    let [a] = direct.start([generated(1)]);
    let proxy = Proxy::new(server, &url);
    let mut s = Fixture::at(&format!("{}?request_timeout=1", proxy.url));
    // On a busy machine, any request may miss so short a deadline.
    let until_answered =
        |s: &mut Fixture, commit: &Commit| wait_until(|| s.execute(Request::Commit(commit.clone())).is_ok());
    until_answered(&mut s, &direct.next(a));
    direct.write(a, []);

    let row = generated(1);
    let commit = Commit {
        sent: vec![(to(&row), letter(&row, 0))],
        claims: vec![orphan(&row, None)],
        ..direct.next(a)
    };
    proxy.stall(Towards::Client, 0);
    assert_says(
        &s.execute(Request::Commit(commit.clone())).unwrap_err(),
        &["unavailable", "no answer within 1 s"],
    );
    wait_until(|| direct.cluster_state().commits == [2]);
    // Now it is the new connection's handshake that gets no answer.
    assert_unavailable(s.execute(Request::Commit(commit.clone())));

    proxy.heal();
    until_answered(&mut s, &commit);
    let reply = direct.commit(&commit);
    assert_eq!((reply.claimed, reply.mail.len()), (vec![claimed(&row, a)], 1));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_scan_that_is_cut_short_says_so() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [] = s.start([generated(1)]);
    let outcome = s.store.scan(&mut |_| end_sessions(server, &url));
    assert!(matches!(outcome, Err(StoreError::Unavailable(_))), "{outcome:?}");
    assert_eq!(s.rows().len(), 1);
}
