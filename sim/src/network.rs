//! Virtual time, and the links between servers: ordered while they are up, and losing what is in flight
//! when they break.

use crate::options::draw;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{Rng, Time};
use worldmesh_orchestrator::StoreTag;
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame, PeerFrame};
use worldmesh_store::{Reply, Request, StoreError};

/// How long a broken link takes to be dialled again.
const REDIAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Node {
    Orchestrator,
    Gateway,
    /// By the order in which zones were started.
    Zone(usize),
    Bot(usize),
}

pub(crate) enum Payload {
    Up,
    Down,
    Member(MemberFrame),
    Orchestrator(OrchestratorFrame),
    Peer(Box<PeerFrame>),
    Gateway(GatewayFrame),
    Batch(Batch),
    /// On a client's stream.
    Frame(Bytes),
    Datagram(Bytes),
    Close(worldmesh_client::Close),
}

pub(crate) enum Happening {
    Wake(Node),
    Dial(Node, Node),
    /// With the number of the stream that it was sent on, unless it is a datagram.
    Arrive {
        from: Node,
        to: Node,
        stream: Option<u64>,
        payload: Payload,
    },
    StoreRequest(Node, Option<StoreTag>, Arc<Request>),
    StoreReply(Node, Option<StoreTag>, Box<Result<Reply, StoreError>>),
}

struct Stream {
    number: u64,
    /// When the last thing sent each way arrives.
    last: [Time; 2],
}

pub(crate) struct Network {
    pub(crate) now: Time,
    pub(crate) rng: Rng,
    queue: BTreeMap<(Time, u64), Happening>,
    scheduled: u64,
    streams: BTreeMap<(Node, Node), Stream>,
    /// The links that their first node keeps dialling.
    dialled: Vec<(Node, Node)>,
}

fn pair(a: Node, b: Node) -> (Node, Node) {
    (a.min(b), a.max(b))
}

impl Network {
    pub(crate) fn new(rng: Rng) -> Self {
        Self {
            now: Time::ZERO,
            rng,
            queue: BTreeMap::new(),
            scheduled: 0,
            streams: BTreeMap::new(),
            dialled: Vec::new(),
        }
    }

    pub(crate) fn schedule(&mut self, at: Time, happening: Happening) {
        self.scheduled += 1;
        self.queue.insert((at.max(self.now), self.scheduled), happening);
    }

    pub(crate) fn schedule_within(&mut self, delay: &Range<Duration>, happening: Happening) {
        let at = self.now + draw(delay, &mut self.rng);
        self.schedule(at, happening);
    }

    /// The next thing that happens by `until`, with the clock moved to it.
    pub(crate) fn next(&mut self, until: Time) -> Option<Happening> {
        loop {
            let ((at, _), happening) =
                self.queue.first_entry().filter(|next| next.key().0 <= until)?.remove_entry();
            self.now = at;
            match happening {
                Happening::Arrive { from, to, stream: Some(number), .. }
                    if self.streams.get(&pair(from, to)).is_none_or(|stream| stream.number != number) => {}
                Happening::Dial(from, to) if !self.dialled.contains(&(from, to)) => {}
                happening => return Some(happening),
            }
        }
    }

    pub(crate) fn dial(&mut self, from: Node, to: Node) {
        self.dialled.push((from, to));
        self.schedule(self.now, Happening::Dial(from, to));
    }

    pub(crate) fn redial(&mut self, from: Node, to: Node) {
        self.schedule(self.now + REDIAL, Happening::Dial(from, to));
    }

    pub(crate) fn stop_dialling(&mut self, from: Node, to: Option<Node>) {
        self.dialled.retain(|link| link.0 != from || to.is_some_and(|to| link.1 != to));
    }

    /// Opens a stream, which each end hears of before any frame.
    pub(crate) fn open(&mut self, a: Node, b: Node, delay: &Range<Duration>) {
        self.scheduled += 1;
        self.streams.insert(pair(a, b), Stream { number: self.scheduled, last: [self.now; 2] });
        self.send(a, b, delay, Payload::Up);
        self.send(b, a, delay, Payload::Up);
    }

    pub(crate) fn send(&mut self, from: Node, to: Node, delay: &Range<Duration>, payload: Payload) {
        let Some(stream) = self.streams.get_mut(&pair(from, to)) else { return };
        let last = &mut stream.last[usize::from(from < to)];
        *last = (self.now + draw(delay, &mut self.rng)).max(*last);
        let (at, stream) = (*last, Some(stream.number));
        self.schedule(at, Happening::Arrive { from, to, stream, payload });
    }

    /// Breaks the stream between two nodes, if there is one.
    pub(crate) fn cut(&mut self, a: Node, b: Node) {
        if self.streams.remove(&pair(a, b)).is_some() {
            for (from, to) in [(a, b), (b, a)] {
                self.schedule(self.now, Happening::Arrive { from, to, stream: None, payload: Payload::Down });
                self.redial(from, to);
            }
        }
    }

    pub(crate) fn streams(&self) -> Vec<(Node, Node)> {
        self.streams.keys().copied().collect()
    }
}
