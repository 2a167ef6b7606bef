//! What the fuzzer does with each input, and the valid inputs that it starts from.
//!
//! Each target takes what a parser accepts on to the code that would use it. The simulator's tests include this file
//! as a module and run every target, so paths here start with `super`.

pub mod client_packets;
pub mod exports;
pub mod feeds;
pub mod game;
#[path = "../../replication/tests/replication/vectors/kinds.rs"]
pub mod kinds;
pub mod pieces;
pub mod play;
pub mod recordings;
pub mod snapshots;
pub mod stored_rows;

use std::path::PathBuf;
use worldmesh_model::Rng;

/// One family of parsers.
pub struct Target {
    /// Returns whether all of the input was accepted. A panic is a finding.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Writes the seeds into the folder that `WORLDMESH_FUZZ_CORPUS` names, if it is set.
    pub fn sow(&self) {
        let Some(corpus) = std::env::var_os("WORLDMESH_FUZZ_CORPUS").map(PathBuf::from) else { return };
        for (number, seed) in (self.seeds)().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus is a folder");
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u64) as usize]
}
