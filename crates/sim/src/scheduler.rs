//! Virtual time: the queue of future events, and the generator of every random delay and loss.
//!
//! Events that are due at the same time come in the order in which they were scheduled.

use crate::node::Node;
use crate::payload::{Link, Packet, Payload, StoreCall, StoreConnection};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::{Rng, Time};
use worldmesh_store::{Reply, StoreError, Strike};

/// Something that happens to one node.
pub(crate) enum Event {
    /// Its state machine's timeout is due.
    Timeout,
    Dial(Link),
    Packet(Packet),
    /// Its request reaches the store. If it is not `awaited`, the node has already been told that it failed.
    StoreRequest {
        call: StoreCall,
        awaited: bool,
    },
    /// The store's reply, or the failure to get one.
    StoreReply(StoreConnection, Box<Result<Reply, StoreError>>),
    /// Its watchdog tries to store the strike for a call that hangs.
    RecordHang {
        strike: Box<Strike>,
        give_up_at: Time,
    },
    /// Its watchdog asks the orchestrator to wait for a slow tick.
    SlowTick {
        ends_at: Time,
    },
    TickEnded {
        took: Duration,
    },
    /// Streams that have been silent for too long end. It is scheduled for the store's node.
    KeepAlives,
}

impl Event {
    pub(crate) fn datagram(&self) -> Option<&[u8]> {
        match self {
            Self::Packet(Packet { payload: Payload::Datagram(datagram), .. }) => Some(datagram),
            _ => None,
        }
    }
}

struct Entry {
    at: Time,
    sequence: u64,
    node: Node,
    event: Event,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Entry {
    /// Reversed, so that the heap gives the earliest first.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.at, other.sequence).cmp(&(self.at, self.sequence))
    }
}

pub(crate) struct Scheduler {
    now: Time,
    rng: Rng,
    queue: BinaryHeap<Entry>,
    sequence: u64,
}

impl Scheduler {
    pub(crate) fn new(seed: u64, now: Time) -> Self {
        let rng = Rng::from_parts(&[seed, now.as_micros() as u64]);
        Self { now, rng, queue: BinaryHeap::new(), sequence: 0 }
    }

    pub(crate) fn now(&self) -> Time {
        self.now
    }

    pub(crate) fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// A number that is higher than any before it.
    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    pub(crate) fn random_delay(&mut self, range: &Range<Duration>) -> Duration {
        range.start + range.end.saturating_sub(range.start).mul_f64(self.rng.unit())
    }

    pub(crate) fn schedule_at(&mut self, at: Time, node: Node, event: Event) {
        let sequence = self.next_sequence();
        self.queue.push(Entry { at: at.max(self.now), sequence, node, event });
    }

    pub(crate) fn schedule_now(&mut self, node: Node, event: Event) {
        self.schedule_at(self.now, node, event);
    }

    pub(crate) fn schedule_after(&mut self, delay: Duration, node: Node, event: Event) {
        self.schedule_at(self.now + delay, node, event);
    }

    pub(crate) fn schedule_within(&mut self, delay: &Range<Duration>, node: Node, event: Event) {
        let delay = self.random_delay(delay);
        self.schedule_after(delay, node, event);
    }

    pub(crate) fn cancel(&mut self, is_cancelled: impl Fn(Node, &Event) -> bool) {
        self.queue.retain(|entry| !is_cancelled(entry.node, &entry.event));
    }

    /// Moves the time to the next event and returns it, or to `until` if none is due by then.
    pub(crate) fn advance(&mut self, until: Time) -> Option<(Node, Event)> {
        if self.queue.peek().is_none_or(|next| next.at > until) {
            self.now = until;
            return None;
        }
        let entry = self.queue.pop()?;
        self.now = entry.at;
        Some((entry.node, entry.event))
    }
}
