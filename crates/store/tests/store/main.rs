//! The store's tests: the contract against every store, and then what is particular to each part.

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
            $(
                #[test]
                #[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
                fn $test() {
                    let server = worldmesh_test_support::postgres::Server::shared();
                    super::$test(crate::fixture::Fixture::postgres(server))
                }
            )*
        }
    };
}

mod agreement;
mod backups;
mod bounces;
mod claims;
mod commits;
mod continuity;
mod deferral;
mod fixture;
mod forwarding;
mod instances;
mod interruptions;
mod journal;
mod lease;
mod location;
mod log;
mod logins;
mod mail;
mod memory;
mod orders;
mod patches;
mod peeks;
mod postgres;
mod quarantine;
mod reads;
mod repairs;
mod requests;
mod sqlite;
mod stress;
mod strikes;
mod waking;
mod worker;
mod world;
mod writes;
mod zones;
