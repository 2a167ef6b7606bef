//! What a storm reports.

use crate::outside::Emitted;
use crate::settle::assert_none;
use std::time::Duration;
use worldmesh_game::api::Audit;
use worldmesh_model::Time;
use worldmesh_testkit::Violations;

/// What came of one storm.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The seed that chose the cluster and its faults.
    pub seed: u64,
    /// How long it ran, in virtual time.
    pub simulated: Duration,
    /// How many faults there were.
    pub faults: u64,
    /// How many handoffs the checkers saw.
    pub handoffs: u64,
    /// How often the store was replaced by a replica or a copy, which may undo what was confirmed.
    pub failovers: u64,
    /// How many zones were lost to game code that hung.
    pub hangs: u64,
    /// How many cell maps were stored.
    #[doc(hidden)]
    pub maps: u64,
    /// How many durable messages were committed.
    pub mail: u64,
    /// How many trades were confirmed to bots.
    pub trades: u64,
    /// How many different messages were sent from outside, and not rolled back. Each was the default value of an
    /// `outside` message.
    pub orders: u64,
    /// What the game emitted.
    pub emitted: Vec<Emitted>,
    /// The promises that were broken, and the game's own [mistakes](crate::Cluster::mistakes).
    pub violations: Violations,
    /// The same for the same seed and game, in any process.
    pub trace_hash: u64,
    /// The cluster, and each fault with its time.
    pub story: Vec<String>,
    /// The audit of the settled world.
    pub audit: Audit,
}

impl Outcome {
    /// Fails the test if there was a violation, and tells the storm's story.
    #[track_caller]
    pub fn assert_sound(&self) {
        let heading = [format!("in the storm with seed {}:", self.seed)];
        assert_none(&self.violations, &[], &[&heading[..], &self.story].concat());
    }
}

/// The lines of [`Outcome::story`].
#[derive(Default)]
pub(super) struct StormLog(Vec<String>);

impl StormLog {
    pub(super) fn add(&mut self, now: Time, what: &str) {
        self.0.push(format!("{:7.3} s: {what}", now.as_secs_f64()));
    }

    pub(super) fn into_lines(self) -> Vec<String> {
        self.0
    }
}
