//! The simulator's drivers: they join each server's state machine to the virtual network and store.

use crate::network::{Name, Payload};
use crate::process::{Machine, Process};
use crate::storage::StoreCall;
use crate::{Cluster, Node, sabotage, work};
use worldmesh_client::Close;
use worldmesh_gateway::{self as gateway, ClientEvent, ClientKey};
use worldmesh_model::Tick;
use worldmesh_orchestrator::{self as orchestrator, MemberKey, StoreTag};
use worldmesh_proto::LinkEvent;
use worldmesh_proto::control::v1::member_frame;
use worldmesh_proto::zone::v1::transfer::Body;
use worldmesh_replication::snapshot;
use worldmesh_store::{Reply, Request, StoreError};
use worldmesh_zone_server::{self as zone, GatewayKey};

/// A new QUIC connection's datagram limit, on a link that is never the bottleneck.
const CLIENT_LINK: snapshot::Link = snapshot::Link { max_datagram: 1162, bytes: usize::MAX };

/// What a payload is on a link whose frames are this variant.
macro_rules! link {
    ($payload:expr, $variant:ident) => {
        match $payload {
            Payload::Up => LinkEvent::Up,
            Payload::Down => LinkEvent::Down,
            Payload::$variant(frame) => LinkEvent::Frame(*frame),
            _ => unreachable!("each link carries one type of frame each way"),
        }
    };
}

fn zone_at(address: &str) -> Option<Node> {
    Some(Node(address.parse().expect("a simulated zone's address is its node")))
}

fn client_event(payload: Payload) -> ClientEvent {
    match payload {
        Payload::Up => ClientEvent::Connected,
        Payload::Frame(frame) => ClientEvent::Frame(frame),
        Payload::Datagram(datagram) => ClientEvent::Datagram(datagram),
        Payload::Close(Close::Left) => ClientEvent::Left,
        _ => ClientEvent::Gone,
    }
}

impl Cluster {
    pub(crate) fn wake(&mut self, node: Node) {
        let process = &mut self.processes[node.0];
        let (now, began) = (process.clock.read(self.network.now), work::spent());
        work::show_in_each_call(self.options.entity_cost);
        let tick = match &mut process.machine {
            _ if process.busy.is_some() => None,
            Machine::Orchestrator(orchestrator) => return orchestrator.handle_timeout(now),
            Machine::Gateway(gateway) => gateway.handle_timeout(now, |_, _| {
                work::spend(process.snapshot_cost);
                CLIENT_LINK
            }),
            Machine::Zone(zone) => {
                let turn = || self.probe.time(node, || zone.handle_timeout(now));
                match sabotage::watched(&mut process.watchdog, &mut self.sabotage, turn) {
                    (_, Some(strike)) => return self.hang(node, strike),
                    (tick, None) => tick.inspect(|tick| self.zone_ticked(node, *tick)),
                }
            }
            Machine::Bot(_) => return self.wake_bot(node),
            Machine::Watcher(_) | Machine::None => None,
        };
        if tick.is_some() {
            self.work(node, work::spent() - began + self.processes[node.0].tick_cost);
        }
    }

    fn zone_ticked(&mut self, node: Node, tick: Tick) {
        let is_alive = self.live_id(node).is_some();
        let Process { machine: Machine::Zone(zone), zone: id, .. } = &self.processes[node.0] else { return };
        work::spend(self.probe.ticked(node, tick, self.network.now, zone.entities()));
        work::spend(self.options.entity_cost * zone.entities() as u32);
        let Some(id) = *id else { return };
        if let Some(mistake) = zone.mistake().filter(|mistake| !self.is_own_doing(mistake)) {
            self.judge.mistakes.entry(id).or_insert(mistake);
        }
        if self.options.check {
            self.judge.zone_ticked(id, tick, zone, is_alive);
        }
    }

    pub(crate) fn show_reply(
        &mut self,
        node: Node,
        tag: Option<StoreTag>,
        outcome: Result<Reply, StoreError>,
    ) {
        let now = self.processes[node.0].clock.read(self.now());
        match (&mut self.processes[node.0].machine, tag) {
            (Machine::Zone(zone), _) => {
                self.probe.time(node, || zone.handle(now, zone::Event::Store(outcome)))
            }
            (Machine::Orchestrator(orchestrator), Some(tag)) => {
                orchestrator.handle(now, orchestrator::Event::Store(tag, outcome))
            }
            _ => {}
        }
    }

    /// Gives a state machine what happened on one of its links.
    pub(crate) fn show(&mut self, node: Node, name: Name, payload: Payload) {
        let now = self.processes[node.0].clock.read(self.now());
        match (&mut self.processes[node.0].machine, name) {
            (Machine::Orchestrator(orchestrator), Name::Accepted(key)) => {
                match (&payload, self.network.streams.get(&key)) {
                    (Payload::Member(frame), Some(stream))
                        if matches!(frame.body, Some(member_frame::Body::Report(_)))
                            && orchestrator.leads() =>
                    {
                        self.judge.operations.reported(self.network.now, node, stream.ends[0].node);
                    }
                    (Payload::Down, _) => self.judge.operations.lost_a_link(node),
                    _ => {}
                }
                orchestrator.handle(now, orchestrator::Event::Member(MemberKey(key), link!(payload, Member)))
            }
            (Machine::Gateway(gateway), _) => {
                let event = match name {
                    Name::Zone(zone) => gateway::Event::Zone(zone, link!(payload, Batch)),
                    Name::Accepted(key) => gateway::Event::Client(ClientKey(key), client_event(payload)),
                    _ => gateway::Event::Orchestrator(link!(payload, Orchestrator)),
                };
                gateway.handle(now, event);
            }
            (Machine::Zone(zone), _) => {
                let event = match name {
                    Name::Zone(peer) => zone::Event::Peer(peer, link!(payload, Peer)),
                    Name::Accepted(key) => zone::Event::Gateway(GatewayKey(key), link!(payload, Gateway)),
                    _ => zone::Event::Orchestrator(link!(payload, Orchestrator)),
                };
                self.probe.time(node, || zone.handle(now, event));
            }
            (Machine::Watcher(watcher), Name::Zone(zone)) => {
                watcher.handle(zone, link!(payload, Batch), &mut self.judge.violations)
            }
            (Machine::Bot(_), _) => self.bot_receives(node, payload),
            _ => {}
        }
    }

    /// Carries out one output of a node. Returns false if it has none.
    pub(crate) fn obey(&mut self, node: Node) -> bool {
        match &mut self.processes[node.0].machine {
            Machine::Orchestrator(machine) => {
                machine.poll_output().map(|output| self.obey_orchestrator(node, output))
            }
            Machine::Gateway(machine) => machine.poll_output().map(|output| self.obey_gateway(node, output)),
            Machine::Zone(machine) => machine.poll_output().map(|output| self.obey_zone(node, output)),
            Machine::Bot(player) => player.poll().map(|payload| self.send(node, Name::Gateway, payload)),
            Machine::Watcher(watcher) => watcher
                .poll()
                .map(|(zone, frame)| self.send(node, Name::Zone(zone), Payload::Gateway(frame.into()))),
            Machine::None => None,
        }
        .is_some()
    }

    fn obey_orchestrator(&mut self, me: Node, output: orchestrator::Output) {
        use orchestrator::Output;
        match output {
            Output::Store(tag, stamp, request) => {
                if let Request::MarkDead { zone, .. } = *request
                    && let Some(node) = self.zone(zone)
                {
                    self.judge.operations.accused(
                        self.network.now,
                        me,
                        (zone, node),
                        &mut self.judge.violations,
                    );
                }
                self.ask_store(me, StoreCall { tag: Some(tag), stamp, request });
            }
            Output::Member(MemberKey(key), frame) => {
                self.send(me, Name::Accepted(key), Payload::Orchestrator(frame.into()))
            }
            Output::Dismiss(MemberKey(key)) => self.reset(me, Name::Accepted(key), Payload::Down),
            Output::Edited(..) => {}
            Output::Exit(cause) => self.judge.violations.add(format!("an orchestrator exited: {cause}")),
        }
    }

    /// No fault garbles what is sent, so a link that is reset for its content shows a bug.
    fn reset_unreadable(&mut self, me: Node, name: Name) {
        self.judge.violations.add(format!("{me:?} could not read its link to {name:?}"));
        self.reset(me, name, Payload::Down);
    }

    fn obey_gateway(&mut self, me: Node, output: gateway::Output) {
        use gateway::Output;
        match output {
            Output::Orchestrator(frame) => self.send(me, Name::Orchestrator, Payload::Member(frame.into())),
            Output::ResetOrchestrator => self.reset(me, Name::Orchestrator, Payload::Down),
            Output::Dial { world, zone, address } => {
                self.processes[me.0].world = world;
                self.keep_dialling(me, Name::Zone(zone), zone_at(&address));
            }
            Output::Zone(zone, frame) => self.send(me, Name::Zone(zone), Payload::Gateway(frame.into())),
            Output::ResetZone(zone) => self.reset_unreadable(me, Name::Zone(zone)),
            Output::ForgetZone(zone) => self.forget(me, Name::Zone(zone)),
            Output::Frame(key, frame) => self.send(me, Name::Accepted(key.0), Payload::Frame(frame)),
            Output::Datagram(key, datagram) => {
                self.send(me, Name::Accepted(key.0), Payload::Datagram(datagram))
            }
            Output::Close(key, reason) => self.reset(me, Name::Accepted(key.0), Payload::Close(reason)),
            Output::Page(_) => {}
            Output::Exit(Err(cause)) => self.judge.violations.add(format!("a gateway exited: {cause}")),
            Output::Exit(Ok(())) => {
                let clients =
                    self.processes[me.0].links.keys().filter(|name| matches!(name, Name::Accepted(_)));
                for client in clients.copied().collect::<Vec<_>>() {
                    self.send(me, client, Payload::Close(Close::ShuttingDown));
                }
                self.end_process(me);
            }
        }
    }

    fn obey_zone(&mut self, me: Node, output: zone::Output) {
        use zone::Output;
        self.probe.count(&output);
        match output {
            Output::Store(stamp, request) => self.ask_store(me, StoreCall { tag: None, stamp, request }),
            Output::Registered { world, zone } => {
                self.processes[me.0].world = world;
                self.processes[me.0].zone = Some(zone);
                self.keep_dialling(me, Name::Orchestrator, None);
            }
            Output::Orchestrator(frame) => self.send(me, Name::Orchestrator, Payload::Member(frame.into())),
            Output::ResetOrchestrator => self.reset(me, Name::Orchestrator, Payload::Down),
            Output::Dial(peer, address) => self.keep_dialling(me, Name::Zone(peer), zone_at(&address)),
            Output::Peer(peer, frame) => {
                if frame.transfers.iter().any(|transfer| matches!(transfer.body, Some(Body::Handoff(_)))) {
                    self.last_handoff = Some((me, peer));
                }
                if !frame.transfers.is_empty()
                    && let Some(to) = self.far_end(me, Name::Zone(peer))
                {
                    self.judge.operations.sent(
                        self.network.now,
                        (me, to),
                        &frame,
                        &mut self.judge.violations,
                    );
                }
                self.send(me, Name::Zone(peer), Payload::Peer(frame));
            }
            Output::ResetPeer(peer) => self.reset_unreadable(me, Name::Zone(peer)),
            Output::ForgetPeer(peer) => self.forget(me, Name::Zone(peer)),
            Output::Gateway(key, batch) => self.send(me, Name::Accepted(key.0), Payload::Batch(batch.into())),
            Output::ResetGateway(key) => self.reset_unreadable(me, Name::Accepted(key.0)),
            Output::Restart => {
                self.processes[me.0].zone = None;
                self.end_links(me);
            }
            Output::Exit(outcome) => {
                self.processes[me.0].exit = Some(outcome);
                self.end_process(me);
            }
        }
    }
}
