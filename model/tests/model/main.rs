//! The model's tests, in one binary so that it is linked once.

mod audiences;
mod bounded;
mod clock;
mod compile_fail;
mod declared;
mod everything;
mod grid;
mod ids;
mod inputs;
mod json;
mod map;
mod numbers;
mod patches;
mod random;
mod round_trip;
mod schema_as_data;
mod stored;
mod validation;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, so a failure needs no file to be repeated.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
