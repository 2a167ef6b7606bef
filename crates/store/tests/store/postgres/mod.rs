//! What is particular to PostgreSQL: a network, a server that can fail, and transactions that overlap.

mod cost;
mod hosts;
mod locks;
mod opening;
mod outages;
mod pgbouncer;
mod pooling;
mod proxy;
mod races;
mod reconnecting;
mod slots;
mod slow_link;
mod stalls;
mod tls;

use std::time::{Duration, Instant};
use worldmesh_store::*;
use worldmesh_test_support::postgres::{PASSWORD, Server, USER};

/// Long enough that only a hang reaches it.
const HANG: Duration = Duration::from_secs(60);

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < HANG, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether a session in the database at `url` is as `condition` says.
fn any_session(server: &Server, url: &str, condition: &str) -> bool {
    let sessions =
        "SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    server.sql(url, &format!("SELECT EXISTS ({sessions} AND {condition})")) == "t"
}

/// Ends the stores' sessions in the database at `url`, and returns once they are gone.
fn end_sessions(server: &Server, url: &str) {
    let end = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
               WHERE datname = current_database() AND application_name = 'worldmesh'";
    server.sql(url, end);
}

/// Creates an ordinary user and a database that it owns, both called `name`, and returns its URL for that.
fn new_owned_database(server: &Server, name: &str) -> String {
    server.sql(&server.url(), &format!("CREATE USER {name} PASSWORD '{PASSWORD}'"));
    server.sql(&server.url(), &format!("CREATE DATABASE {name} OWNER {name}"));
    server.url_of(name).replace(USER, name)
}

/// The error is one line, with these parts and no password.
#[track_caller]
fn assert_says(error: &StoreError, parts: &[&str]) {
    let text = error.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    assert!(!text.contains('\n') && !format!("{error:?}").contains(PASSWORD), "{text}");
}

#[track_caller]
fn assert_refused(url: &str, cause: &str, remedy: &str) {
    let location: Location = url.parse().unwrap();
    let error = location.open().err().expect("it is refused");
    assert_says(&error, &["the store refused", &location.to_string(), cause, remedy]);
}

#[track_caller]
fn assert_unavailable(outcome: Result<Reply, StoreError>) {
    assert_says(&outcome.expect_err("there is no reply"), &["the store is unavailable: postgres://"]);
}
