//! Checks that a new zone is sent every topic event that was published after it registered.

use crate::node::Node;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::Time;
use worldmesh_testkit::Violations;

#[derive(Default)]
pub(super) struct BroadcastChecker {
    registered_at: BTreeMap<Node, Time>,
    /// When each zone first sent each of its broadcasts to anybody.
    first_sent_at: BTreeMap<(Node, u64), Time>,
    /// The senders and receivers between which any broadcast has gone.
    started: BTreeSet<(Node, Node)>,
}

impl BroadcastChecker {
    pub(super) fn zone_registered(&mut self, now: Time, zone: Node) {
        self.registered_at.insert(zone, now);
        self.first_sent_at.retain(|(sender, _), _| *sender != zone);
        self.started.retain(|(from, to)| *from != zone && *to != zone);
    }

    pub(super) fn sent(&mut self, now: Time, from: Node, to: Node, number: u64, violations: &mut Violations) {
        self.first_sent_at.entry((from, number)).or_insert(now);
        if self.started.insert((from, to))
            && let Some(previous_at) = self.first_sent_at.get(&(from, number - 1))
            && self.registered_at.get(&to).is_some_and(|registered_at| registered_at < previous_at)
        {
            violations.add(format!("P3: {to:?} was never sent broadcast {} of {from:?}", number - 1));
        }
    }
}
