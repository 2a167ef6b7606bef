//! Virtual time, and the streams between processes. Like TCP, a stream is ordered, holds what is sent into a
//! partition until that heals, and loses what is in flight when it breaks.

use crate::options::draw;
use crate::storage::StoreCall;
use bytes::Bytes;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Range;

use std::time::Duration;
use worldmesh_client::Close;
use worldmesh_model::{Rng, Time, ZoneId};
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame, PeerFrame};
use worldmesh_store::{Reply, StoreError, Strike};

/// Names a process in a [`Cluster`](crate::Cluster), or the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(pub(crate) usize);

impl Node {
    /// The store. It cannot crash or pause, but it can be cut off.
    pub const STORE: Self = Self(0);
}

/// What one end calls a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Orchestrator,
    Gateway,
    Zone(ZoneId),
    /// A member's or a client's, by the stream's own number.
    Accepted(u64),
}

pub(crate) enum Payload {
    Up,
    Down,
    Member(Box<MemberFrame>),
    Orchestrator(Box<OrchestratorFrame>),
    Peer(Box<PeerFrame>),
    Gateway(Box<GatewayFrame>),
    Batch(Box<Batch>),
    /// On a client's stream.
    Frame(Bytes),
    Datagram(Bytes),
    Close(Close),
}

/// What happens to a node.
pub(crate) enum Happening {
    Wake,
    Dial(Name),
    Arrive(u64, Name, Payload),
    /// The store's answer to its request on this lane, or the failure to get one.
    StoreReply(usize, Box<Result<Reply, StoreError>>),
    /// Its request reaches the store. If it is not `awaited`, the node has already been told that it failed.
    StoreRequest {
        call: StoreCall,
        awaited: bool,
    },
    /// Its watchdog tries to store this strike, and gives up at this time.
    Hung(Box<Strike>, Time),
    /// Its watchdog asks the orchestrator to wait for a slow tick, which ends at this time.
    Slow(Time),
    /// Its tick, which took this long, is over.
    Worked(Duration),
    /// Streams that have been silent for too long end. It happens to the store's node.
    Keepalives,
}

struct Scheduled {
    order: (Time, u64),
    node: Node,
    happening: Happening,
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Scheduled {}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        other.order.cmp(&self.order)
    }
}

pub(crate) struct End {
    pub(crate) node: Node,
    pub(crate) name: Name,
    /// When the last thing sent to it arrives.
    last: Time,
    /// What a partition is keeping from it.
    held: Vec<Payload>,
}

pub(crate) struct Stream {
    pub(crate) ends: [End; 2],
    /// For how many checks in a row an end could not have answered a keepalive.
    pub(crate) missed: u32,
}

pub(crate) struct Network {
    pub(crate) now: Time,
    pub(crate) rng: Rng,
    queue: BinaryHeap<Scheduled>,
    scheduled: u64,
    pub(crate) streams: BTreeMap<u64, Stream>,
    /// Nothing gets from the first node to the second.
    cuts: BTreeSet<(Node, Node)>,
}

impl Network {
    pub(crate) fn new(now: Time, rng: Rng) -> Self {
        let (queue, streams, cuts) = Default::default();
        Self { now, rng, queue, scheduled: 0, streams, cuts }
    }

    pub(crate) fn schedule(&mut self, at: Time, node: Node, happening: Happening) {
        self.scheduled += 1;
        self.queue.push(Scheduled { order: (at.max(self.now), self.scheduled), node, happening });
    }

    pub(crate) fn schedule_within(&mut self, delay: &Range<Duration>, node: Node, happening: Happening) {
        let at = self.now + draw(delay, &mut self.rng);
        self.schedule(at, node, happening);
    }

    /// The next thing that happens by `until`, with the clock moved to it.
    pub(crate) fn next(&mut self, until: Time) -> Option<(Node, Happening)> {
        loop {
            self.queue.peek().filter(|next| next.order.0 <= until)?;
            let Scheduled { order, node, happening } = self.queue.pop()?;
            self.now = order.0;
            let Happening::Arrive(number, name, payload) = happening else { return Some((node, happening)) };
            let Some(Stream { ends, .. }) = self.streams.get_mut(&number) else {
                // Only the news that it broke outlives a stream.
                match payload {
                    Payload::Down => return Some((node, Happening::Arrive(number, name, payload))),
                    _ => continue,
                }
            };
            let to = usize::from(ends[1].node == node);
            match payload {
                _ if !self.cuts.contains(&(ends[1 - to].node, node)) => {
                    if let Payload::Down | Payload::Close(_) = payload {
                        self.streams.remove(&number);
                    }
                    return Some((node, Happening::Arrive(number, name, payload)));
                }
                Payload::Datagram(_) => {}
                _ => ends[to].held.push(payload),
            }
        }
    }

    /// Opens a stream, which each end hears of before any frame. The second end's name depends on its number.
    pub(crate) fn open(
        &mut self,
        from: (Node, Name),
        to: (Node, impl FnOnce(u64) -> Name),
        delay: &Range<Duration>,
    ) -> u64 {
        self.scheduled += 1;
        let (number, end) =
            (self.scheduled, |node, name| End { node, name, last: self.now, held: Vec::new() });
        let ends = [end(from.0, from.1), end(to.0, to.1(number))];
        self.streams.insert(number, Stream { ends, missed: 0 });
        [from.0, to.0].into_iter().for_each(|end| self.send(number, end, delay, Payload::Up));
        number
    }

    /// Sends to the other end of a stream. Only datagrams can overtake.
    pub(crate) fn send(&mut self, number: u64, from: Node, delay: &Range<Duration>, payload: Payload) {
        let Some(Stream { ends, .. }) = self.streams.get_mut(&number) else { return };
        let (to, mut at) =
            (&mut ends[usize::from(ends[0].node == from)], self.now + draw(delay, &mut self.rng));
        if !matches!(payload, Payload::Datagram(_)) {
            at = at.max(to.last);
            to.last = at;
        }
        let (node, name) = (to.node, to.name);
        self.schedule(at, node, Happening::Arrive(number, name, payload));
    }

    /// Breaks a stream. Both ends learn of it at once.
    pub(crate) fn sever(&mut self, number: u64) {
        for End { node, name, .. } in self.streams.remove(&number).into_iter().flat_map(|stream| stream.ends)
        {
            self.schedule(self.now, node, Happening::Arrive(number, name, Payload::Down));
        }
    }

    /// Drops all that `node` has sent and that has not arrived.
    pub(crate) fn bury(&mut self, node: Node) {
        let streams = &mut self.streams;
        let sent = |next: &Scheduled| match next.happening {
            Happening::Arrive(number, ..) if next.node != node => {
                streams.get(&number).is_some_and(|stream| stream.ends.iter().any(|end| end.node == node))
            }
            _ => false,
        };
        self.queue.retain(|next| !sent(next));
        for stream in streams.values_mut().filter(|stream| stream.ends.iter().any(|end| end.node == node)) {
            stream.ends.iter_mut().for_each(|end| end.held.clear());
        }
    }

    pub(crate) fn is_cut(&self, from: Node, to: Node) -> bool {
        self.cuts.contains(&(from, to))
    }

    pub(crate) fn cut(&mut self, from: Node, to: Node) {
        self.cuts.insert((from, to));
    }

    /// Mends the cuts that `mended` picks. What they held arrives before anything that is still in flight.
    pub(crate) fn mend(&mut self, mended: impl Fn(Node, Node) -> bool) {
        self.cuts.retain(|(from, to)| !mended(*from, *to));
        let mut released = Vec::new();
        for (number, Stream { ends, .. }) in &mut self.streams {
            for to in [0, 1] {
                if !self.cuts.contains(&(ends[1 - to].node, ends[to].node)) {
                    let End { node, name, held, .. } = &mut ends[to];
                    released.extend(
                        held.drain(..).map(|payload| (*node, Happening::Arrive(*number, *name, payload))),
                    );
                }
            }
        }
        released.into_iter().for_each(|(node, happening)| self.schedule(self.now, node, happening));
    }
}
