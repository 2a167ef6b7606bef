//! The simulator's drivers: they join each server's state machine to the virtual network and store.

use crate::Cluster;
use crate::network::{Happening, Node, Payload};
use std::sync::Arc;
use worldmesh_gateway::{self as gateway, ClientEvent, ClientKey};
use worldmesh_model::{Time, ZoneId};
use worldmesh_orchestrator::{self as orchestrator, MemberKey, StoreTag};
use worldmesh_replication::snapshot;
use worldmesh_service::Link;
use worldmesh_store::{Reply, Request, StoreError};
use worldmesh_zone_server::{self as zone, GatewayKey, Zone};

/// A new QUIC connection's datagram limit, on a link that is never the bottleneck.
const CLIENT_LINK: snapshot::Link = snapshot::Link { max_datagram: 1162, bytes: usize::MAX };

pub(crate) struct ZoneNode {
    pub(crate) zone: Zone,
    pub(crate) id: Option<ZoneId>,
    pub(crate) exit: Option<Result<(), String>>,
}

/// What `payload` is on a link whose frames `frame` picks out.
fn link<Frame>(payload: Payload, frame: impl FnOnce(Payload) -> Option<Frame>) -> Link<Frame> {
    match payload {
        Payload::Up => Link::Up,
        Payload::Down => Link::Down,
        payload => Link::Frame(frame(payload).expect("each link carries one type of frame each way")),
    }
}

macro_rules! link {
    ($payload:expr, $variant:ident) => {
        link($payload, |payload| if let Payload::$variant(frame) = payload { Some(frame) } else { None })
    };
}

fn zone_at(address: &str) -> Node {
    Node::Zone(address.parse().expect("a simulated zone's address is its index"))
}

impl Cluster {
    pub(crate) fn zone_index(&self, id: ZoneId) -> Option<usize> {
        self.zones.iter().position(|node| node.id == Some(id))
    }

    fn zone_id(&self, index: usize) -> ZoneId {
        self.zones[index].id.expect("a zone has links only once it is registered")
    }

    pub(crate) fn wake(&mut self, node: Node) {
        let now = self.network.now;
        match node {
            Node::Orchestrator => self.orchestrator.handle_timeout(now),
            Node::Gateway => _ = self.gateway.handle_timeout(now, |_, _| CLIENT_LINK),
            Node::Zone(index) => {
                if let (Some(tick), true) = (self.zones[index].zone.handle_timeout(now), self.options.check) {
                    self.judge.zone_ticked(self.zone_id(index), tick, &self.zones[index].zone);
                }
            }
            Node::Bot(index) => self.players[index].bot.update(now),
        }
    }

    pub(crate) fn store_reply(
        &mut self,
        node: Node,
        tag: Option<StoreTag>,
        outcome: Result<Reply, StoreError>,
    ) {
        match (node, tag) {
            (Node::Zone(index), _) => {
                self.zones[index].zone.handle(self.network.now, zone::Event::Store(outcome))
            }
            (_, Some(tag)) => {
                self.orchestrator.handle(self.network.now, orchestrator::Event::Store(tag, outcome))
            }
            _ => unreachable!("only zones and the orchestrator use the store"),
        }
    }

    pub(crate) fn arrive(&mut self, from: Node, to: Node, payload: Payload) {
        let now = self.network.now;
        match (from, to) {
            (_, Node::Bot(index)) => self.bot_receives(index, payload),
            (_, Node::Orchestrator) => {
                let key = MemberKey(if let Node::Zone(index) = from { index as u64 + 1 } else { 0 });
                self.orchestrator.handle(now, orchestrator::Event::Member(key, link!(payload, Member)));
            }
            (_, Node::Gateway) => {
                let event = match from {
                    Node::Zone(index) => gateway::Event::Zone(self.zone_id(index), link!(payload, Batch)),
                    Node::Bot(index) => {
                        gateway::Event::Client(ClientKey(index as u64), client_event(payload))
                    }
                    _ => gateway::Event::Orchestrator(link!(payload, Orchestrator)),
                };
                self.gateway.handle(now, event);
            }
            (_, Node::Zone(index)) => {
                let event = match from {
                    Node::Zone(peer) => {
                        let frame =
                            |payload| if let Payload::Peer(frame) = payload { Some(*frame) } else { None };
                        zone::Event::Peer(self.zone_id(peer), link(payload, frame))
                    }
                    Node::Gateway => zone::Event::Gateway(GatewayKey(0), link!(payload, Gateway)),
                    _ => zone::Event::Orchestrator(link!(payload, Orchestrator)),
                };
                self.zones[index].zone.handle(now, event);
            }
        }
    }

    fn send(&mut self, from: Node, to: Node, payload: Payload) {
        self.network.send(from, to, &self.options.server_delay, payload);
    }

    fn ask_store(&mut self, node: Node, tag: Option<StoreTag>, request: Arc<Request>) {
        self.network.schedule_within(&self.options.store_delay, Happening::StoreRequest(node, tag, request));
    }

    fn end_link(&mut self, from: Node, zone: ZoneId, forget: bool) {
        let Some(to) = self.zone_index(zone).map(Node::Zone) else { return };
        if forget {
            self.network.stop_dialling(from, Some(to));
        }
        self.network.cut(from, to);
    }

    pub(crate) fn drain_orchestrator(&mut self) -> Option<Time> {
        let me = Node::Orchestrator;
        while let Some(output) = self.orchestrator.poll_output() {
            match output {
                orchestrator::Output::Store(tag, request) => self.ask_store(me, Some(tag), request.into()),
                orchestrator::Output::Member(MemberKey(key), frame) => {
                    let to = key.checked_sub(1).map_or(Node::Gateway, |index| Node::Zone(index as usize));
                    self.send(me, to, Payload::Orchestrator(frame));
                }
                orchestrator::Output::Exit(cause) => {
                    self.judge.violations.add(format!("the orchestrator exited: {cause}"))
                }
            }
        }
        self.orchestrator.poll_timeout()
    }

    pub(crate) fn drain_gateway(&mut self) -> Option<Time> {
        use gateway::Output;
        let me = Node::Gateway;
        while let Some(output) = self.gateway.poll_output() {
            match output {
                Output::Orchestrator(frame) => self.send(me, Node::Orchestrator, Payload::Member(frame)),
                Output::Dial { address, .. } => self.network.dial(me, zone_at(&address)),
                Output::Zone(zone, frame) => {
                    if let Some(index) = self.zone_index(zone) {
                        self.send(me, Node::Zone(index), Payload::Gateway(frame));
                    }
                }
                Output::ResetZone(zone) => {
                    self.judge.violations.add(format!("the gateway could not read zone {zone}"));
                    self.end_link(me, zone, false);
                }
                Output::ForgetZone(zone) => self.end_link(me, zone, true),
                Output::Frame(key, frame) => self.carry(me, Node::Bot(key.0 as usize), Payload::Frame(frame)),
                Output::Datagram(key, datagram) => {
                    self.carry(me, Node::Bot(key.0 as usize), Payload::Datagram(datagram))
                }
                Output::Close(key, reason) => {
                    self.carry(me, Node::Bot(key.0 as usize), Payload::Close(reason))
                }
                Output::Exit(cause) => self.judge.violations.add(format!("the gateway exited: {cause}")),
            }
        }
        Some(self.gateway.poll_timeout(self.network.now))
    }

    pub(crate) fn drain_zone(&mut self, index: usize) -> Option<Time> {
        use zone::Output;
        let me = Node::Zone(index);
        while let Some(output) = self.zones[index].zone.poll_output() {
            match output {
                Output::Store(request) => self.ask_store(me, None, request),
                Output::Registered { zone, .. } => {
                    self.zones[index].id = Some(zone);
                    self.network.dial(me, Node::Orchestrator);
                }
                Output::Orchestrator(frame) => self.send(me, Node::Orchestrator, Payload::Member(frame)),
                Output::Dial(_, address) => self.network.dial(me, zone_at(&address)),
                Output::Peer(peer, frame) => {
                    if let Some(index) = self.zone_index(peer) {
                        self.send(me, Node::Zone(index), Payload::Peer(frame));
                    }
                }
                Output::ResetPeer(peer) => {
                    self.judge.violations.add(format!("a zone could not read zone {peer}"));
                    self.end_link(me, peer, false);
                }
                Output::ForgetPeer(peer) => self.end_link(me, peer, true),
                Output::Gateway(_, batch) => self.send(me, Node::Gateway, Payload::Batch(batch)),
                Output::ResetGateway(_) => {
                    self.judge.violations.add("a zone could not read the gateway".to_owned());
                    self.network.cut(me, Node::Gateway);
                }
                Output::Exit(outcome) => {
                    self.zones[index].exit = Some(outcome);
                    self.network.stop_dialling(me, None);
                    let links = self.network.streams().into_iter().filter(|(a, b)| *a == me || *b == me);
                    links.for_each(|(a, b)| self.network.cut(a, b));
                }
            }
        }
        self.zones[index].zone.poll_timeout(self.network.now)
    }
}

fn client_event(payload: Payload) -> ClientEvent {
    match payload {
        Payload::Up => ClientEvent::Connected,
        Payload::Frame(frame) => ClientEvent::Frame(frame),
        Payload::Datagram(datagram) => ClientEvent::Datagram(datagram),
        _ => ClientEvent::Gone,
    }
}
