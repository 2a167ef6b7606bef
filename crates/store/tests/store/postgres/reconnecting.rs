//! A location that has worked is never refused, and a connection that was closed is replaced.

use super::*;
use crate::fixture::*;

#[track_caller]
fn assert_waits(s: &mut Fixture, cause: &str) {
    assert_says(&s.execute(Request::ReadClusterState).unwrap_err(), &["the store is unavailable", cause]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn an_idle_connection_that_the_database_closed_costs_no_request() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [] = s.start([generated(1)]);
    end_sessions(server, &url);
    s.cluster_state();
    end_sessions(server, &url);
    assert_eq!(s.rows().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_password_a_database_or_a_privilege_that_goes_away_is_waited_for() {
    let server = Server::shared();
    let url = new_owned_database(server, "rotated");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, PASSWORD).unwrap();
    let mut s = Fixture::at(&format!(
        "{}?password_file={}",
        url.replace(&format!(":{PASSWORD}"), ""),
        file.path().display()
    ));
    let [] = s.start([]);

    let admin = server.url_of("rotated");
    for (change, cause, undo) in [
        ("ALTER DATABASE rotated RENAME TO away", "does not exist", "ALTER DATABASE away RENAME TO rotated"),
        ("ALTER ROLE rotated NOLOGIN", "not permitted to log in", "ALTER ROLE rotated LOGIN"),
    ] {
        end_sessions(server, &admin);
        server.sql(&server.url(), change);
        assert_waits(&mut s, cause);
        server.sql(&server.url(), undo);
        s.cluster_state();
    }

    server.sql(&admin, "REVOKE USAGE ON SCHEMA worldmesh FROM rotated");
    // First on the connection that is open, and then on a new one.
    assert_waits(&mut s, "");
    assert_waits(&mut s, "permission denied");
    server.sql(&admin, "GRANT USAGE ON SCHEMA worldmesh TO rotated; ALTER ROLE rotated PASSWORD 'second'");
    assert_waits(&mut s, "password authentication failed");
    std::fs::remove_file(&file).unwrap();
    assert_waits(&mut s, "password_file that cannot be read");
    std::fs::write(&file, "second").unwrap();
    s.cluster_state();
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn nothing_is_created_or_used_while_a_dump_is_being_restored() {
    let server = Server::start();
    let url = server.url();
    let mut s = Fixture::at(&url);
    let [] = s.start([generated(1)]);
    let dump = server.dump();
    let last_row = dump.rfind("\nINSERT INTO worldmesh.").unwrap();
    let (filled, rest) = dump.split_at(last_row + dump[last_row..].find(";\n").unwrap() + 1);

    end_sessions(&server, &url);
    server.sql(&url, "DROP SCHEMA worldmesh CASCADE");
    assert_waits(&mut s, "missing or incomplete");
    assert_eq!(server.sql(&url, "SELECT to_regnamespace('worldmesh')"), "");

    server.sql(&url, filled);
    assert_waits(&mut s, "missing or incomplete");
    assert_waits(&mut Fixture::at(&url), "missing or incomplete");

    server.sql(&url, rest);
    assert_eq!(s.rows().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_lock_that_is_not_available_keeps_the_connection() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [] = s.start([]);
    let session = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'worldmesh'";
    let before = server.sql(&url, session);
    server.sql(
        &url,
        "CREATE FUNCTION public.fail() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN RAISE lock_not_available USING MESSAGE = 'not now'; END $$;
         CREATE TRIGGER fail BEFORE INSERT ON worldmesh.zone EXECUTE FUNCTION public.fail()",
    );
    // The end of an error's answer comes in a packet of its own, which may or may not be late.
    for _ in 0..50 {
        assert_says(&s.execute(Request::Register).unwrap_err(), &["unavailable", "not now"]);
    }
    s.cluster_state();
    assert_eq!(server.sql(&url, session), before);
}
