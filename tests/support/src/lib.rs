//! What the tests of several crates share: a sample game's types, and a throw-away PostgreSQL server.

#[allow(missing_docs, reason = "the sample game's types only stand for each sort of field")]
pub mod kinds;
#[cfg(unix)]
pub mod postgres;

use worldmesh_model::Rng;

/// One of `choices`, at random.
pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u64) as usize]
}
