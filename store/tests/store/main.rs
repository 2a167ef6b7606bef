//! The store's tests: the contract against every store, and then what is particular to each part.

/// Makes each named function, which takes a `Fixture`, a test of both stores.
macro_rules! against_both_stores {
    ($($test:ident),* $(,)?) => {
        mod memory {
            $(#[test] fn $test() { super::$test(crate::fixture::Fixture::memory()) })*
        }
        mod sqlite {
            $(#[test] fn $test() { super::$test(crate::fixture::Fixture::sqlite()) })*
        }
    };
}

mod agreement;
mod claims;
mod commits;
mod fixture;
mod location;
mod logins;
mod memory;
mod sqlite;
mod worker;
mod world;
mod writes;
mod zones;
