//! The store's tests: the contract against every store, and then what is particular to each part.

/// Unwraps a PostgreSQL server, or ends the test if there can be none.
macro_rules! or_skip {
    ($server:expr) => {
        match $server {
            Some(server) => server,
            None => return,
        }
    };
}

/// Makes each named function, which takes a `Fixture`, a test of every store.
macro_rules! against_every_store {
    ($($test:ident),* $(,)?) => {
        mod memory {
            $(#[test] fn $test() { super::$test(crate::fixture::Fixture::memory()) })*
        }
        mod sqlite {
            $(#[test] fn $test() { super::$test(crate::fixture::Fixture::sqlite()) })*
        }
        mod postgres {
            $(#[test] fn $test() {
                super::$test(crate::fixture::Fixture::postgres(or_skip!(crate::server::Server::shared())))
            })*
        }
    };
}

mod agreement;
mod attendance;
mod backups;
mod bounces;
mod claims;
mod commits;
mod continuity;
mod deferral;
mod fixture;
mod journal;
mod lease;
mod location;
mod logins;
mod mail;
mod memory;
mod orders;
mod patches;
mod postgres;
mod quarantine;
mod reads;
mod repairs;
use worldmesh_test_support::postgres as server;
mod sqlite;
mod stress;
mod strikes;
mod waking;
mod worker;
mod world;
mod writes;
mod zones;
