//! More stores than the database has connections for.

use super::*;
use crate::fixture::*;
use worldmesh_test_support::postgres::Stop;

/// Idle stores come first and would fill all three slots. Then others must still get their work done.
fn share_three_slots(server: &Server, url: &str, admin: &str) {
    let mut spare: Vec<_> = (0..3).map(|_| Fixture::at(url)).collect();
    let zones: [_; 3] = spare[0].start([]);
    let held = || {
        server.sql(admin, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worldmesh' AND datname = current_database()")
    };
    wait_until(|| held() == "2");
    std::thread::scope(|scope| {
        for zone in zones {
            scope.spawn(move || {
                let mut s = Fixture::at(url);
                for number in 1..=3 {
                    let commit = Request::Commit(Commit { number, ..s.next(zone) });
                    wait_until(|| s.execute(commit.clone()).is_ok());
                }
            });
        }
    });
    assert_eq!(spare[0].cluster_state().commits, [3, 3, 3]);

    // With room again, the one that took turns keeps its connection.
    let mut last = spare.pop().unwrap();
    drop(spare);
    wait_until(|| held() == "0");
    wait_until(|| {
        last.cluster_state();
        last.cluster_state();
        let age = "application_name = 'worldmesh' AND state_change < now() - interval '0.2 s'";
        std::thread::sleep(Duration::from_millis(250));
        any_session(server, admin, age)
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn stores_take_turns_at_the_last_slot_of_a_role() {
    let server = Server::shared();
    let url = new_owned_database(server, "few_for_role");
    server.sql(&server.url(), "ALTER ROLE few_for_role CONNECTION LIMIT 3");
    share_three_slots(server, &url, &server.url_of("few_for_role"));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn stores_take_turns_at_the_last_slot_of_a_database() {
    let server = Server::shared();
    let url = new_owned_database(server, "few_for_database");
    server.sql(&server.url(), "ALTER DATABASE few_for_database CONNECTION LIMIT 3");
    share_three_slots(server, &url, &server.url_of("few_for_database"));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn stores_take_turns_at_the_last_slot_of_a_server() {
    let server = Server::start();
    let url = new_owned_database(&server, "game");
    server.stop(Stop::Fast);
    server.configure("max_connections = 5\nsuperuser_reserved_connections = 2");
    server.start_again();
    share_three_slots(&server, &url, &server.url_of("game"));
}
