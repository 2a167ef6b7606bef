//! Checks that a call which has hung one zone does not hang another that knows of its strike.

use crate::node::Node;
use std::collections::BTreeMap;
use worldmesh_store::Strike;
use worldmesh_testkit::Violations;

#[derive(Default)]
pub(super) struct HangChecker {
    /// The cause of each hang so far.
    causes: Vec<String>,
    /// The strikes that each zone has been sent.
    known: BTreeMap<Node, Vec<Strike>>,
    /// The strikes that were stored before their zones were declared dead.
    stored_in_time: Vec<Strike>,
}

impl HangChecker {
    pub(super) fn restarted(self) -> Self {
        Self { causes: self.causes, ..Self::default() }
    }

    pub(super) fn count(&self) -> u64 {
        self.causes.len() as u64
    }

    /// Whether a zone's mistake only repeats the cause of a hang.
    pub(super) fn explains(&self, mistake: &str) -> bool {
        self.causes.iter().any(|cause| mistake.contains(cause))
    }

    pub(super) fn zone_knows(&mut self, zone: Node, strikes: Vec<Strike>) {
        self.known.insert(zone, strikes);
    }

    pub(super) fn stored_while_alive(&mut self, strike: &Strike) {
        self.stored_in_time.push(strike.clone());
    }

    pub(super) fn zone_hung(&mut self, zone: Node, strike: &Strike, violations: &mut Violations) {
        let is_repeat_of = |earlier: &Strike| {
            earlier.build == strike.build
                && earlier.entity == strike.entity
                && earlier.handler == strike.handler
                && self.stored_in_time.contains(earlier)
        };
        if strike.entity.is_some()
            && self.known.get(&zone).is_some_and(|known| known.iter().any(is_repeat_of))
        {
            violations.add(format!("a call that had hung one zone hung another: {}", strike.cause));
        }
        self.causes.push(strike.cause.clone());
    }
}
