//! What goes into a gateway's state machine, and what comes out.

use bytes::Bytes;
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_model::ZoneId;
use worldmesh_proto::LinkEvent;
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame, Page, member_frame};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame};
use worldmesh_replication::wire::{Close, Frame};
use worldmesh_telemetry::TickCost;

/// The driver's name for one client's connection. It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientKey(pub u64);

impl ClientKey {
    /// Which of this many shards serves the client.
    pub(crate) fn shard(self, shards: usize) -> usize {
        (self.0 % shards as u64) as usize
    }
}

/// What can happen on a client's connection.
#[derive(Debug)]
pub enum ClientEvent {
    /// Its transport handshake is done.
    Connected,
    /// It sent a frame on its stream.
    Frame(Bytes),
    /// It sent a datagram. A driver with a thread for each shard gives these to the shard instead.
    Datagram(Bytes),
    /// It logged out.
    Left,
    /// Its connection ended in any other way, so it may yet resume.
    Gone,
}

/// What can happen to a gateway.
#[derive(Debug)]
pub enum Event {
    /// On the link to the orchestrator.
    Orchestrator(LinkEvent<OrchestratorFrame>),
    /// On the link to a zone.
    Zone(ZoneId, LinkEvent<Batch>),
    /// On a client's connection.
    Client(ClientKey, ClientEvent),
    /// A shard's thread has read inputs, which are to be sent on now.
    InputsRead,
    /// What the last tick cost. One follows each tick.
    Spent(TickCost),
    /// Send the clients to other gateways, for at most this long, and exit.
    Stop(Duration),
}

/// What a gateway asks of its driver.
#[derive(Debug)]
pub enum Output {
    /// Send this to the orchestrator.
    Orchestrator(MemberFrame),
    /// End the present link to the orchestrator, so that another is dialled.
    ResetOrchestrator,
    /// Keep a link to a zone.
    Dial {
        /// The world's id.
        world: u64,
        /// The zone.
        zone: ZoneId,
        /// Its host:port.
        address: String,
    },
    /// Send this to a zone.
    Zone(ZoneId, GatewayFrame),
    /// End the present link to this zone.
    ResetZone(ZoneId),
    /// End the link to this zone, and stop dialling it.
    ForgetZone(ZoneId),
    /// Send this on a client's stream.
    Frame(ClientKey, Bytes),
    /// Send this to a client as a datagram.
    Datagram(ClientKey, Bytes),
    /// Close a client's connection.
    Close(ClientKey, Close),
    /// Serve this web page from now on.
    Page(Page),
    /// The gateway is finished: cleanly, or for this reason. Close every client that is left.
    Exit(Result<(), String>),
}

/// The outputs that the driver has yet to take, in order.
#[derive(Default)]
pub(super) struct Outputs(VecDeque<Output>);

impl Outputs {
    #[inline]
    pub(super) fn push(&mut self, output: Output) {
        self.0.push_back(output);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Output> {
        self.0.pop_front()
    }

    pub(super) fn send_frame(&mut self, key: ClientKey, frame: &Frame) {
        self.push(Output::Frame(key, frame.encode()));
    }

    pub(super) fn send_to_orchestrator(&mut self, body: member_frame::Body) {
        self.push(Output::Orchestrator(MemberFrame { body: Some(body) }));
    }
}
