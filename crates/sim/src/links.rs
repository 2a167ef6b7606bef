//! Links as the real drivers keep them: dialled again when they break, with `Up`, frames and `Down` in order.

use crate::network::{Happening, Name, Payload};
use crate::process::Machine;
use crate::{Cluster, Node};
use std::time::Duration;

const REDIAL: Duration = Duration::from_millis(20);
/// After a try that got no answer.
const RETRY: Duration = Duration::from_millis(300);
const KEEPALIVE: Duration = Duration::from_secs(1);
/// A stream ends after this many keepalives without an answer.
const MAX_MISSED: u32 = 10;

impl Cluster {
    pub(crate) fn keep_dialling(&mut self, node: Node, name: Name, zone: Option<Node>) {
        self.processes[node.0].dials.insert(name, zone);
        self.network.schedule(self.now(), node, Happening::Dial(name));
    }

    pub(crate) fn dial(&mut self, from: Node, name: Name) {
        let busy = self.processes[from.0].links.contains_key(&name)
            || self.processes[from.0].opening.iter().any(|opening| opening.0 == name);
        let Some(&zone) = self.processes[from.0].dials.get(&name).filter(|_| !busy) else { return };
        let choices = match (zone, name) {
            (Some(zone), _) => vec![zone],
            (None, Name::Orchestrator) => self.orchestrators(),
            (None, _) => self.gateways(),
        };
        let to = choices.get(self.processes[from.0].turn % choices.len().max(1)).copied();
        self.processes[from.0].turn += usize::from(zone.is_none());
        // A zone that has started again refuses what is meant for its earlier self.
        let is_meant = |to: &Node| match name {
            Name::Zone(id) => {
                self.processes[to.0].zone == Some(id)
                    && [0, self.processes[to.0].world].contains(&self.processes[from.0].world)
            }
            _ => true,
        };
        let reached = |to: &Node| {
            self.processes[to.0].answers()
                && is_meant(to)
                && !self.network.is_cut(from, *to)
                && !self.network.is_cut(*to, from)
        };
        let Some(to) = to.filter(reached) else {
            return self.network.schedule(self.now() + RETRY, from, Happening::Dial(name));
        };
        let peer = self.processes[from.0].zone.filter(|_| zone.is_some());
        let theirs = |number| peer.map_or(Name::Accepted(number), Name::Zone);
        let delay =
            if name == Name::Gateway { &self.options.clients.delay } else { &self.options.server_delay };
        let number = self.network.open((from, name), (to, theirs), delay);
        self.processes[from.0].opening.push((name, number));
    }

    /// Shows a process what arrived on a stream, if that is still its link.
    pub(crate) fn arrive(&mut self, node: Node, number: u64, name: Name, payload: Payload) {
        let current = self.processes[node.0].links.get(&name) == Some(&number);
        match payload {
            Payload::Up => {
                let dialled = self.processes[node.0]
                    .opening
                    .extract_if(.., |opening| *opening == (name, number))
                    .count()
                    > 0;
                if dialled && !self.processes[node.0].dials.contains_key(&name) {
                    return self.network.sever(number);
                }
                self.reset(node, name, Payload::Down);
                self.processes[node.0].links.insert(name, number);
                self.show(node, name, payload);
            }
            Payload::Down | Payload::Close(_) => {
                if current {
                    self.processes[node.0].links.remove(&name);
                    self.show(node, name, payload);
                }
                // A stream that broke before its `Up` arrived must be dialled again too.
                self.processes[node.0].opening.retain(|opening| *opening != (name, number));
                self.network.schedule(self.now() + REDIAL, node, Happening::Dial(name));
            }
            _ if current => self.show(node, name, payload),
            _ => {}
        }
    }

    /// Ends a link from this side. The other end gets `goodbye` after whatever is in flight.
    pub(crate) fn reset(&mut self, node: Node, name: Name, goodbye: Payload) {
        self.send(node, name, goodbye);
        if self.processes[node.0].links.remove(&name).is_none() {
            return;
        }
        self.show(node, name, Payload::Down);
        self.network.schedule(self.now() + REDIAL, node, Happening::Dial(name));
    }

    pub(crate) fn forget(&mut self, node: Node, name: Name) {
        self.processes[node.0].dials.remove(&name);
        self.reset(node, name, Payload::Down);
    }

    /// Ends every stream of a process that lives on, those that are opening too, and tells only the other ends.
    pub(crate) fn end_links(&mut self, node: Node) {
        let process = &mut self.processes[node.0];
        process.links.clear();
        process.dials.clear();
        process.opening.clear();
        let own =
            self.network.streams.iter().filter(|(_, stream)| stream.ends.iter().any(|end| end.node == node));
        for number in Vec::from_iter(own.map(|(number, _)| *number)) {
            self.network.sever(number);
        }
    }

    pub(crate) fn far_end(&self, node: Node, name: Name) -> Option<Node> {
        let stream = self.network.streams.get(self.processes[node.0].links.get(&name)?)?;
        stream.ends.iter().map(|end| end.node).find(|other| *other != node)
    }

    /// Sends on a link, if it is up.
    pub(crate) fn send(&mut self, from: Node, name: Name, payload: Payload) {
        let Some(&number) = self.processes[from.0].links.get(&name) else { return };
        let is_client = matches!(
            (&self.processes[from.0].machine, name),
            (Machine::Gateway(_), Name::Accepted(_)) | (_, Name::Gateway)
        );
        let (network, link) = (&mut self.network, &self.options.clients);
        let delay = if is_client { &link.delay } else { &self.options.server_delay };
        let Payload::Datagram(datagram) = payload else { return network.send(number, from, delay, payload) };
        let copies = usize::from(!network.rng.chance(link.loss))
            * (1 + usize::from(network.rng.chance(link.duplication)));
        std::iter::repeat_n(datagram, copies)
            .for_each(|copy| network.send(number, from, delay, Payload::Datagram(copy)));
    }

    pub(crate) fn check_keepalives(&mut self) {
        let mut silent = Vec::new();
        for number in self.network.streams.keys().copied().collect::<Vec<_>>() {
            let [a, b] = self.network.streams[&number].ends.each_ref().map(|end| end.node);
            let answered = self.processes[a.0].answers()
                && self.processes[b.0].answers()
                && !self.network.is_cut(a, b)
                && !self.network.is_cut(b, a);
            let missed = &mut self.network.streams.get_mut(&number).expect("it was just listed").missed;
            *missed = if answered { 0 } else { *missed + 1 };
            silent.extend((*missed >= MAX_MISSED).then_some(number));
        }
        silent.into_iter().for_each(|number| self.network.sever(number));
        self.network.schedule(self.now() + KEEPALIVE, Node::STORE, Happening::Keepalives);
    }
}
