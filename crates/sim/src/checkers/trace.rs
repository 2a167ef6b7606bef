//! One hash of all that happens in a run, by which two runs can be compared.

use crate::node::Node;
use crate::scheduler::Event;
use worldmesh_model::{EntityId, Rng, Time};

#[derive(Default)]
pub(super) struct TraceHash(u64);

impl TraceHash {
    pub(super) fn value(&self) -> u64 {
        self.0
    }

    pub(super) fn add_event(&mut self, now: Time, node: Node, event: &Event) {
        self.mix(now.as_nanos() as u64 ^ (node.0 as u64) << 52);
        if let Some(datagram) = event.datagram() {
            self.mix(datagram.iter().fold(0, |sum, byte| sum.rotate_left(7) ^ u64::from(*byte)));
        }
    }

    pub(super) fn add_entity(&mut self, id: EntityId, words: &[u64]) {
        self.mix(words.iter().fold(id.to_bits(), |sum, word| sum.rotate_left(7) ^ word));
    }

    fn mix(&mut self, word: u64) {
        self.0 = Rng::new(self.0 ^ word).bits();
    }
}
