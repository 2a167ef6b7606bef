//! What the fuzzer does with each input, and the valid inputs that it starts from.
//!
//! Each target takes what a parser accepts on to the code that would use it. The tests run every target on its
//! seeds, and `targets/` has the programs that the fuzzer runs.

#![allow(missing_docs, reason = "only the tests and the fuzzer use it")]

pub mod client_packets;
pub mod exports;
pub mod feeds;
pub mod game;
pub mod pieces;
pub mod recordings;
pub mod scene;
pub mod snapshots;
pub mod stored_rows;

use std::path::PathBuf;
use worldmesh_test_support::kinds;

/// One family of parsers.
pub struct Target {
    /// Returns whether all of the input was accepted. A panic is a finding.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Writes the seeds into the folder that `WORLDMESH_FUZZ_CORPUS` names, if it is set.
    pub fn write_seeds(&self) {
        let Some(corpus) = std::env::var_os("WORLDMESH_FUZZ_CORPUS").map(PathBuf::from) else { return };
        for (number, seed) in (self.seeds)().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus is a folder");
        }
    }
}
