//! Several hosts: finding the primary among standbys and hosts that hang, and following a failover.

use super::proxy::{Proxy, Towards};
use super::*;
use crate::fixture::*;
use std::net::TcpListener;
use worldmesh_test_support::postgres::Stop;

fn url_of(ports: &[u16], options: &str) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("postgres://{USER}:{PASSWORD}@{}/postgres?{options}", hosts.join(","))
}

/// The system accepts its connections, and nobody answers them.
fn hung_host() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn the_primary_is_found_behind_a_standby_and_followed_through_a_failover() {
    let primary = Server::start();
    let standby = primary.start_standby();
    let url = url_of(&[standby.port(), primary.port()], "");
    let mut s = Fixture::at(&url);
    let [a] = s.start([generated(1)]);
    standby.catch_up_with(&primary);
    let tool = || url.parse::<Location>().unwrap().open_existing().unwrap();
    // A tool that repairs must get the primary too.
    assert_eq!(tool().execute(&Request::Release(None)), Ok(Reply::Released(0)));

    primary.stop(Stop::Fast);
    let causes =
        [format!(":{} (it is a standby", standby.port()), format!(":{} (Connection refused", primary.port())];
    assert_says(&s.execute(Request::ReadClusterState).unwrap_err(), &["unavailable", &causes[0], &causes[1]]);
    assert_eq!(Contents::of(&mut *tool()).rows.len(), 1);
    let mut lone = standby.url().parse::<Location>().unwrap().open_existing().unwrap();
    assert_eq!(Contents::of(&mut *lone).rows.len(), 1);

    standby.promote();
    assert!(!s.cluster_state().membership.is_dead(a));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_server_that_turns_read_only_is_left_for_one_that_is_not() {
    let old = Server::start();
    let [] = Fixture::at(&old.url()).start([]);
    let new = old.start_standby();
    let mut s = Fixture::at(&url_of(&[old.port(), new.port()], ""));
    new.promote();
    old.sql(&old.url(), "ALTER SYSTEM SET default_transaction_read_only = on");
    old.sql(&old.url(), "SELECT pg_reload_conf()");
    // The session survives, and only a write shows what has happened.
    wait_until(|| {
        s.register();
        any_session(&new, &new.url(), "application_name = 'worldmesh'")
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_host_that_hangs_is_passed_over_and_not_tried_first_again() {
    let server = Server::start();
    let (hung, port) = hung_host();
    // Waiting for this deadline would outlast any run of the tests.
    let mut s = Fixture::at(&url_of(&[port, server.port()], "request_timeout=3600"));
    let [] = s.start([]);

    hung.set_nonblocking(true).unwrap();
    assert!(hung.accept().is_ok());
    // A busy machine can make any one handshake outlast its head start.
    wait_until(|| {
        while hung.accept().is_ok() {}
        end_sessions(&server, &server.url());
        s.cluster_state();
        hung.accept().is_err()
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_standby_that_is_promoted_while_the_old_primary_hangs_is_found_at_once() {
    let primary = Server::start();
    let standby = primary.start_standby();
    let (_hung, port) = hung_host();
    let proxy = Proxy::new(&standby, &standby.url());
    let url = url_of(&[port, proxy.port], "request_timeout=3600");
    std::thread::scope(|scope| {
        let opening = scope.spawn(|| Fixture::at(&url).execute(Request::ReadWorld));
        wait_until(|| proxy.connections() >= 2);
        standby.promote();
        assert_eq!(opening.join().unwrap(), Ok(Reply::World(None)));
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn each_host_has_a_deadline_for_its_whole_handshake() {
    let server = Server::shared();
    let (_hung, port) = hung_host();
    let proxy = Proxy::new(server, &server.url());
    // The server's first answer gets through.
    proxy.stall(Towards::Client, 1);
    let location: Location = url_of(&[port, proxy.port], "request_timeout=1").parse().unwrap();
    let causes = [port, proxy.port].map(|port| format!(":{port} (no answer within 1 s"));
    assert_says(&location.open_existing().err().unwrap(), &["unavailable", &causes[0], &causes[1]]);
}
