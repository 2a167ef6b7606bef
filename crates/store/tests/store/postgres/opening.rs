//! Connecting: setting a database up, sharing it, and refusing one that is not ours.

use super::*;
use crate::fixture::*;
use std::sync::Arc;
use worldmesh_model::ZoneId;

const TABLES: &str = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE oid > 16383";

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn servers_that_start_at_the_same_instant_share_one_world() {
    let server = Server::shared();
    for _ in 0..3 {
        crate::world::start_servers_at_once(&server.new_database().parse().unwrap());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
async fn a_store_is_opened_used_and_dropped_inside_a_runtime() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [] = s.start([generated(1)]);
    assert_eq!(s.rows().len(), 1);

    let mut worker = Worker::spawn(s.location.as_ref().unwrap().open().unwrap()).unwrap();
    worker.submit((), None, Arc::new(Request::ReadWorld)).unwrap();
    assert_eq!(worker.next().await.1, Ok(Reply::World(Some(world(1)))));
    drop((s, worker));
    wait_until(|| !any_session(server, &url, "application_name = 'worldmesh'"));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_wrong_password_user_or_database_is_refused() {
    let server = Server::shared();
    let url = server.url();
    assert_refused(
        &url.replace(PASSWORD, &PASSWORD.repeat(2)),
        "password authentication failed",
        "check the user and password",
    );
    assert_refused(&url.replace(USER, "unknown"), "password authentication failed", "check the user");
    assert_refused(&url.replace(&format!(":{PASSWORD}"), ""), "password missing", "check the user, password");
    assert_refused(&server.url_of("missing"), "does not exist", "create the database");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_password_file_is_read_at_each_connection() {
    let server = Server::shared();
    let url = server.new_database();
    let file = tempfile::NamedTempFile::new().unwrap();
    let option =
        format!("{}password_file={}", if url.contains('?') { '&' } else { '?' }, file.path().display());
    assert!((url.clone() + &option).parse::<Location>().is_err());
    let url = url.replace(&format!(":{PASSWORD}"), "") + &option;
    std::fs::write(&file, "wrong").unwrap();
    assert_refused(&url, "password authentication failed", "check the user");
    std::fs::write(&file, format!("\u{feff}{PASSWORD}\r\n")).unwrap();
    assert_eq!(Fixture::at(&url).create(world(1), Vec::new()), world(1));
    let utf16: Vec<_> = format!("\u{feff}{PASSWORD}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(&file, utf16).unwrap();
    assert_eq!(Fixture::at(&url).create(world(2), Vec::new()), world(1));
    drop(file);
    assert_refused(&url, "password_file that cannot be read", "No such file");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_user_needs_only_a_schema_of_its_own() {
    let server = Server::shared();
    let url = server.new_database();
    server.sql(
        &url,
        &format!("CREATE USER modest PASSWORD '{PASSWORD}@?'; CREATE TABLE public.entity (name text)"),
    );
    let modest = url.replace(&format!("{USER}:{PASSWORD}"), &format!("modest:{PASSWORD}%40%3F"));
    assert_refused(&modest, "permission denied", "grant CREATE");

    server.sql(&url, "CREATE SCHEMA worldmesh AUTHORIZATION modest");
    let mut s = Fixture::at(&modest);
    let [a] = s.start([]);
    let row = s.spawn(a, 1);
    assert_eq!(s.rows(), [stored(&row, Some(a))]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn another_programs_schema_is_refused_and_left_alone() {
    let server = Server::shared();
    let url = server.new_database();
    server.sql(&url, "CREATE SCHEMA worldmesh; CREATE TABLE worldmesh.recipes (name integer)");
    assert_refused(&url, "another program's tables", "choose another database");
    assert_eq!(server.sql(&url, TABLES), "recipes");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_newer_store_is_refused() {
    let server = Server::shared();
    let url = server.new_database();
    Fixture::at(&url);
    server.sql(&url, "INSERT INTO worldmesh.worldmesh_migration VALUES (999)");
    assert_refused(&url, "store version 999", "upgrade worldmesh");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn opening_an_existing_store_creates_nothing() {
    let server = Server::shared();
    let url = server.new_database();
    let location: Location = url.parse().unwrap();
    assert_says(&location.open_existing().err().unwrap(), &["refused", "holds no worldmesh store"]);
    assert_eq!(server.sql(&url, TABLES), "");

    location.open().unwrap();
    assert_eq!(location.open_existing().unwrap().execute(&Request::ReadWorld), Ok(Reply::World(None)));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn zone_ids_and_session_numbers_run_out_without_wrapping() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [] = s.start([]);
    s.login("ada");
    let zone = ZoneId::MAX.0 - 1;
    let number = u32::MAX;
    server.sql(
        &url,
        &format!(
            "UPDATE worldmesh.counters SET newest_zone = {zone}; UPDATE worldmesh.entity SET login = {number}"
        ),
    );

    assert_eq!(s.register().0, ZoneId::MAX);
    let row = s.spawn(ZoneId::MAX, 1);
    assert_eq!(s.send(ZoneId::MAX, [(to(&generated(9)), letter(&row, 0))]).mail.len(), 1);
    s.assert_refused(Request::Register);
    assert_eq!(s.try_login(login("ada")), Err(Denial::Replaced));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_server_replaces_the_routines_of_another_build_and_a_tool_refuses_them() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [zone] = s.start([generated(1)]);
    s.send(zone, [(to(&generated(1)), letter(&generated(1), 0))]);
    let before = s.dump();
    let other_build = "COMMENT ON PROCEDURE worldmesh.write IS 'another hash';
        CREATE TYPE worldmesh.leftover AS (mail worldmesh.mail);
        CREATE OR REPLACE FUNCTION worldmesh.now_us() RETURNS bigint RETURN 1 / (random() * 0)::bigint";
    server.sql(&url, other_build);

    let refusal = url.parse::<Location>().unwrap().open_existing().err().expect("it is refused");
    assert_says(&refusal, &["another version of worldmesh", "start a zone server"]);
    let mut s = Fixture::at(&url);
    assert_eq!((s.dump(), s.cluster_state().commits), (before, vec![1]));
    assert_eq!(server.sql(&url, "SELECT to_regtype('worldmesh.leftover') IS NULL"), "t");
    assert_eq!(server.sql(&url, "SELECT max(version) FROM worldmesh.worldmesh_migration"), "2");
}
