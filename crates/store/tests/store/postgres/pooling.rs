//! A pooler in transaction mode, whose sessions the stores share with each other and with other programs.

use super::pgbouncer::PgBouncer;
use super::*;
use crate::fixture::*;

/// All that one program could leave in a session for the next. The pooler itself sets the name, and
/// PL/pgSQL's settings appear when it first runs.
const SESSION: &str = "
    SELECT pg_backend_pid(), (SELECT count(*) FROM pg_prepared_statements),
           (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'),
           (SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings
            WHERE name <> 'application_name' AND name NOT LIKE 'plpgsql.%')";

/// Three zones work at once in the first database, and its world is then copied to the second.
fn play_and_copy(url: &str, copy_url: &str) {
    let mut s = Fixture::at(url);
    let zones: [_; 3] = s.start([generated(1)]);
    std::thread::scope(|scope| {
        for zone in zones {
            scope.spawn(move || {
                let mut s = Fixture::at(url);
                for serial in 1..=5 {
                    let row = s.spawn(zone, serial);
                    s.send(zone, [(to(&row), letter(&row, 0))]);
                    s.login(&format!("player {zone} {serial}"));
                }
            });
        }
    });
    let mut copy = Fixture::at(copy_url);
    copy.import(&s.export()).unwrap();
    let copied = copy.contents();
    assert_eq!((copied.rows.len(), copied.mail.len()), (31, 15));
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN, put pgbouncer on the path and pass --include-ignored"]
fn stores_leave_nothing_in_a_session_that_they_share() {
    let server = Server::shared();
    let pooler = PgBouncer::start(server, "default_pool_size = 1");
    let urls = [(); 2].map(|()| pooler.url_for(&server.new_database()));
    let sessions = || urls.each_ref().map(|url| server.sql(url, SESSION));
    let before = sessions();
    play_and_copy(&urls[0], &urls[1]);
    assert_eq!(sessions(), before);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN, put pgbouncer on the path and pass --include-ignored"]
fn each_transaction_may_run_in_another_session() {
    let server = Server::shared();
    // Whichever session a transaction gets, it finds nothing of the one before.
    let settings = "default_pool_size = 3\nserver_round_robin = 1\nserver_reset_query_always = 1";
    let pooler = PgBouncer::start(server, settings);
    let urls = [(); 2].map(|()| pooler.url_for(&server.new_database()));
    play_and_copy(&urls[0], &urls[1]);
    // A store that lost its search_path would work just as well in the schema public.
    assert_eq!(server.sql(&urls[1], "SELECT count(*) FROM worldmesh.entity"), "31");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN, put pgbouncer on the path and pass --include-ignored"]
fn a_wrong_password_is_refused_by_a_pooler_too() {
    let server = Server::shared();
    let pooler = PgBouncer::start(server, "");
    let url = pooler.url_for(&server.url()).replace(PASSWORD, "wrong");
    assert_refused(&url, "authentication failed", "check the user and password");
}
