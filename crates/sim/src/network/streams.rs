//! The streams between processes, and the partitions that block them.
//!
//! Like TCP, a stream is ordered, holds what is sent into a partition until that heals, and loses what is in flight when
//! it breaks. Only datagrams can overtake, and a partition drops them.

use crate::node::Node;
use crate::payload::{Link, Packet, Payload, StreamId};
use crate::scheduler::{Event, Scheduler};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::Time;

/// A stream ends after this many keep-alives without an answer.
const MAX_MISSED: u32 = 10;

struct End {
    node: Node,
    link: Link,
    /// When the last payload that was sent to it arrives.
    last_arrival: Time,
    /// What a partition is keeping from it.
    held: Vec<Payload>,
}

impl End {
    fn schedule(&self, at: Time, stream: StreamId, payload: Payload, scheduler: &mut Scheduler) {
        scheduler.schedule_at(at, self.node, Event::Packet(Packet { stream, link: self.link, payload }));
    }

    fn release(&mut self, stream: StreamId, scheduler: &mut Scheduler) {
        for payload in std::mem::take(&mut self.held) {
            self.schedule(scheduler.now(), stream, payload, scheduler);
        }
    }
}

struct Stream {
    dialler: End,
    acceptor: End,
    /// How many keep-alives in a row an end could not have answered.
    missed: u32,
}

impl Stream {
    fn end_at(&self, node: Node) -> Option<&End> {
        [&self.dialler, &self.acceptor].into_iter().find(|end| end.node == node)
    }

    fn other_node(&self, node: Node) -> Node {
        if self.dialler.node == node { self.acceptor.node } else { self.dialler.node }
    }

    fn other_end(&mut self, node: Node) -> &mut End {
        if self.dialler.node == node { &mut self.acceptor } else { &mut self.dialler }
    }
}

#[derive(Default)]
pub(super) struct Streams {
    open: BTreeMap<StreamId, Stream>,
    cuts: Cuts,
}

#[derive(Default)]
struct Cuts {
    /// Nothing gets from the first node to the second.
    pairs: BTreeSet<(Node, Node)>,
    /// Nothing gets to or from these nodes.
    outages: BTreeSet<Node>,
}

impl Cuts {
    fn blocks(&self, from: Node, to: Node) -> bool {
        self.pairs.contains(&(from, to)) || self.outages.contains(&from) || self.outages.contains(&to)
    }
}

impl Streams {
    /// Opens a stream, which each end hears of before any frame. The acceptor names it `accepted_as`, or else by its id.
    pub(super) fn open(
        &mut self,
        dialler: Node,
        link: Link,
        acceptor: Node,
        accepted_as: Option<Link>,
        delay: &Range<Duration>,
        scheduler: &mut Scheduler,
    ) -> StreamId {
        let id = StreamId(scheduler.next_sequence());
        let end = |node, link| End { node, link, last_arrival: scheduler.now(), held: Vec::new() };
        let stream = Stream {
            dialler: end(dialler, link),
            acceptor: end(acceptor, accepted_as.unwrap_or(Link::Accepted(id))),
            missed: 0,
        };
        self.open.insert(id, stream);
        self.send(id, dialler, Payload::Up, delay, scheduler);
        self.send(id, acceptor, Payload::Up, delay, scheduler);
        id
    }

    pub(super) fn send(
        &mut self,
        id: StreamId,
        from: Node,
        payload: Payload,
        delay: &Range<Duration>,
        scheduler: &mut Scheduler,
    ) {
        let Some(stream) = self.open.get_mut(&id) else { return };
        let to = stream.other_end(from);
        let mut at = scheduler.now() + scheduler.random_delay(delay);
        if !matches!(payload, Payload::Datagram(_)) {
            at = at.max(to.last_arrival);
            to.last_arrival = at;
        }
        to.schedule(at, id, payload, scheduler);
    }

    /// Returns a packet that is due at `to`, unless its stream has ended or a partition stops it.
    pub(super) fn carry(&mut self, to: Node, packet: Packet) -> Option<Packet> {
        let Some(stream) = self.open.get_mut(&packet.stream) else {
            // Only the news that it broke outlives a stream.
            return matches!(packet.payload, Payload::Down).then_some(packet);
        };
        let from = stream.other_node(to);
        if self.cuts.blocks(from, to) {
            if !matches!(packet.payload, Payload::Datagram(_)) {
                stream.other_end(from).held.push(packet.payload);
            }
            return None;
        }
        if let Payload::Down | Payload::Close(_) = packet.payload {
            self.open.remove(&packet.stream);
        }
        Some(packet)
    }

    /// Breaks a stream. Both ends learn of it at once.
    pub(super) fn sever(&mut self, id: StreamId, scheduler: &mut Scheduler) {
        if let Some(stream) = self.open.remove(&id) {
            stream.dialler.schedule(scheduler.now(), id, Payload::Down, scheduler);
            stream.acceptor.schedule(scheduler.now(), id, Payload::Down, scheduler);
        }
    }

    /// Drops all that `node` has sent and that has not arrived.
    pub(super) fn drop_in_flight(&mut self, node: Node, scheduler: &mut Scheduler) {
        scheduler.cancel(|to, event| match event {
            Event::Packet(packet) if to != node => {
                self.open.get(&packet.stream).is_some_and(|stream| stream.end_at(node).is_some())
            }
            _ => false,
        });
        for stream in self.open.values_mut().filter(|stream| stream.end_at(node).is_some()) {
            stream.dialler.held.clear();
            stream.acceptor.held.clear();
        }
    }

    /// Breaks the streams that have missed too many keep-alives.
    pub(super) fn check_keep_alives(&mut self, responds: impl Fn(Node) -> bool, scheduler: &mut Scheduler) {
        let mut silent = Vec::new();
        for (id, stream) in &mut self.open {
            let reaches = |from: &End, to: &End| responds(to.node) && !self.cuts.blocks(from.node, to.node);
            let answered =
                reaches(&stream.dialler, &stream.acceptor) && reaches(&stream.acceptor, &stream.dialler);
            stream.missed = if answered { 0 } else { stream.missed + 1 };
            if stream.missed >= MAX_MISSED {
                silent.push(*id);
            }
        }
        for id in silent {
            self.sever(id, scheduler);
        }
    }

    /// Every stream, with the node that dialled it.
    pub(super) fn diallers(&self) -> Vec<(StreamId, Node)> {
        self.open.iter().map(|(id, stream)| (*id, stream.dialler.node)).collect()
    }

    /// The streams that end at `node`, with its names for them.
    pub(super) fn of_node(&self, node: Node) -> Vec<(StreamId, Link)> {
        self.open.iter().filter_map(|(id, stream)| Some((*id, stream.end_at(node)?.link))).collect()
    }

    pub(super) fn far_end(&self, id: StreamId, node: Node) -> Option<Node> {
        Some(self.open.get(&id)?.other_node(node))
    }

    pub(super) fn is_cut(&self, from: Node, to: Node) -> bool {
        self.cuts.blocks(from, to)
    }

    pub(super) fn cut(&mut self, from: Node, to: Node) {
        self.cuts.pairs.insert((from, to));
    }

    pub(super) fn begin_outage(&mut self, node: Node) {
        self.cuts.outages.insert(node);
    }

    pub(super) fn end_outages(&mut self, is_ended: impl Fn(Node) -> bool, scheduler: &mut Scheduler) {
        self.cuts.outages.retain(|node| !is_ended(*node));
        self.release(scheduler);
    }

    /// Removes the cuts that `is_healed` picks.
    pub(super) fn heal(&mut self, is_healed: impl Fn(Node, Node) -> bool, scheduler: &mut Scheduler) {
        self.cuts.pairs.retain(|(from, to)| !is_healed(*from, *to));
        self.release(scheduler);
    }

    /// What is no longer held up arrives, before anything that is still in flight.
    fn release(&mut self, scheduler: &mut Scheduler) {
        for (id, Stream { dialler, acceptor, .. }) in &mut self.open {
            if !self.cuts.blocks(acceptor.node, dialler.node) {
                dialler.release(*id, scheduler);
            }
            if !self.cuts.blocks(dialler.node, acceptor.node) {
                acceptor.release(*id, scheduler);
            }
        }
    }
}
