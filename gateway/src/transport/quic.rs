//! One worker's QUIC endpoint. Raw QUIC and WebTransport share it, and say which they are by ALPN.

use super::admission::{Gate, MAX_HANDSHAKES};
use super::certificates::CertificateResolver;
use super::connection_ids::{Place, WorkerIds};
use quinn_proto::crypto::rustls::QuicServerConfig;
use quinn_proto::{
    ConnectionEvent, ConnectionHandle, DatagramEvent, Endpoint, EndpointConfig, Incoming, ServerConfig,
};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Instant;
use worldmesh_net::{AddressPermit, server_tls};
use worldmesh_replication::wire::ALPN;
use worldmesh_transport::{End, QuicSession, ReceiveBuffer, UdpPacket, UdpSocket, WEBTRANSPORT_ALPN};

/// A first packet can bear anyone's address, so it counts against that only once its handshake is done. With this many
/// handshakes in a worker, or this many connections from the address, its sender must first show that it is there, at
/// the cost of a round trip.
const UNPROVEN_HANDSHAKES: usize = 64;
const UNPROVEN_PER_ADDRESS: u32 = 8;
/// What is kept of the packets that follow a first one, until its handshake begins.
const MAX_EARLY_BYTES: u64 = 16 << 10;
/// Packets that came to another worker's socket, and wait for this one. Further ones are lost.
const MAX_PASSED_ON: usize = 4096;

/// A packet, with the number of the port's address that it came to.
struct Arrival {
    socket: usize,
    packet: UdpPacket,
}

/// A first packet that waits for its turn, since a handshake costs as much as ten snapshots.
struct Applicant {
    incoming: Incoming,
    socket: usize,
    permit: Option<Arc<AddressPermit>>,
}

/// A connection whose handshake has begun.
pub(super) struct Accepted {
    pub(super) handle: ConnectionHandle,
    pub(super) session: QuicSession,
    pub(super) socket: usize,
    /// `None` unless its address is proven.
    pub(super) permit: Option<Arc<AddressPermit>>,
}

pub(super) struct QuicEndpoint {
    place: Place,
    endpoint: Endpoint,
    /// One for each of the port's addresses, in the same order in every worker.
    sockets: Vec<UdpSocket>,
    incoming_bytes: ReceiveBuffer,
    outgoing_bytes: Vec<u8>,
    passed_on: Receiver<Arrival>,
    /// By worker.
    pass_on_to: Vec<SyncSender<Arrival>>,
    applicants: VecDeque<Applicant>,
}

/// An endpoint for each worker's sockets. They share their keys, so each can check another's retry tokens.
pub(super) fn endpoints(
    sockets: Vec<Vec<UdpSocket>>,
    certificates: Arc<CertificateResolver>,
) -> anyhow::Result<Vec<QuicEndpoint>> {
    let tls = server_tls(certificates, &[ALPN, WEBTRANSPORT_ALPN]);
    let mut server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    server
        .transport_config(worldmesh_transport::transport_config(End::Gateway).into())
        .incoming_buffer_size(MAX_EARLY_BYTES);
    let server = Arc::new(server);
    let workers = sockets.len();
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..workers).map(|_| sync_channel(MAX_PASSED_ON)).unzip();
    let mut endpoints = Vec::new();
    for (index, (sockets, passed_on)) in sockets.into_iter().zip(receivers).enumerate() {
        let place = Place { index, workers };
        let mut config = EndpointConfig::default();
        config.cid_generator(move || Box::new(WorkerIds::new(place)));
        let discovers_mtu = sockets.iter().all(UdpSocket::allows_mtu_discovery);
        endpoints.push(QuicEndpoint {
            place,
            endpoint: Endpoint::new(Arc::new(config), Some(server.clone()), discovers_mtu, None),
            sockets,
            incoming_bytes: ReceiveBuffer::default(),
            outgoing_bytes: Vec::new(),
            passed_on,
            pass_on_to: senders.clone(),
            applicants: VecDeque::new(),
        });
    }
    Ok(endpoints)
}

impl QuicEndpoint {
    pub(super) fn place(&self) -> Place {
        self.place
    }

    /// How many first packets wait for their turn.
    pub(super) fn applicants(&self) -> usize {
        self.applicants.len()
    }

    /// Reads a batch from each socket, and adds to `found` the packets that are for a connection. `handshakes` is how
    /// many are under way. Returns whether more may be waiting.
    pub(super) fn read(
        &mut self,
        now: Instant,
        gate: &Gate,
        handshakes: usize,
        found: &mut Vec<(ConnectionHandle, ConnectionEvent)>,
    ) -> bool {
        let mut has_more = false;
        let mut packets = Vec::new();
        for socket in 0..self.sockets.len() {
            has_more |= self.sockets[socket].receive(&mut self.incoming_bytes, &mut packets);
            for packet in packets.drain(..) {
                let owner = self.place.owner_of(&packet);
                let arrival = Arrival { socket, packet };
                if owner == self.place.index {
                    found.extend(self.route(now, arrival, gate, handshakes));
                } else if self.pass_on_to[owner].try_send(arrival).is_err() {
                    gate.metrics.dropped_between_threads.add(1);
                }
            }
        }
        for _ in 0..MAX_PASSED_ON {
            let Ok(arrival) = self.passed_on.try_recv() else { break };
            found.extend(self.route(now, arrival, gate, handshakes));
        }
        has_more
    }

    /// Begins the handshake of the applicant that has waited longest.
    pub(super) fn accept_next(&mut self, now: Instant, gate: &Gate) -> Option<Accepted> {
        let Applicant { incoming, socket, permit } = self.applicants.pop_front()?;
        match self.endpoint.accept(incoming, now, &mut self.outgoing_bytes, None) {
            Ok((handle, connection)) => {
                Some(Accepted { handle, session: QuicSession::new(handle, connection, None), socket, permit })
            }
            Err(error) => {
                gate.metrics.failed_handshakes.add(1);
                if let Some(response) = error.response {
                    self.sockets[socket].send(&response, &mut self.outgoing_bytes);
                }
                None
            }
        }
    }

    /// See [`QuicSession::flush`].
    pub(super) fn flush(&mut self, now: Instant, session: &mut QuicSession, socket: usize) -> bool {
        session.flush(now, &mut self.endpoint, &self.sockets[socket], &mut self.outgoing_bytes)
    }

    pub(super) fn discard(&mut self, session: QuicSession) {
        session.discard(&mut self.endpoint);
        // A session that panicked may have left part of a packet.
        self.outgoing_bytes.clear();
    }

    fn route(
        &mut self,
        now: Instant,
        Arrival { socket, packet }: Arrival,
        gate: &Gate,
        handshakes: usize,
    ) -> Option<(ConnectionHandle, ConnectionEvent)> {
        let UdpPacket { from, to, ecn, bytes } = packet;
        match self.endpoint.handle(now, from, to, ecn, bytes, &mut self.outgoing_bytes)? {
            DatagramEvent::ConnectionEvent(handle, event) => return Some((handle, event)),
            DatagramEvent::NewConnection(incoming) => self.consider(incoming, socket, gate, handshakes),
            DatagramEvent::Response(response) => {
                self.sockets[socket].send(&response, &mut self.outgoing_bytes)
            }
        }
        None
    }

    /// Refuses a first packet, asks its sender for proof, or queues it.
    fn consider(&mut self, incoming: Incoming, socket: usize, gate: &Gate, handshakes: usize) {
        let address = incoming.remote_address().ip();
        let mut permit = None;
        if incoming.remote_address_validated() {
            permit = gate.permit(address);
            if permit.is_none() {
                let refusal = self.endpoint.refuse(incoming, &mut self.outgoing_bytes);
                return self.sockets[socket].send(&refusal, &mut self.outgoing_bytes);
            }
        } else if handshakes + self.applicants.len() >= UNPROVEN_HANDSHAKES
            || !gate.is_quiet(address, UNPROVEN_PER_ADDRESS)
        {
            let retry = self.endpoint.retry(incoming, &mut self.outgoing_bytes);
            let retry = retry.expect("an address that is not proven has had no retry");
            return self.sockets[socket].send(&retry, &mut self.outgoing_bytes);
        }
        self.applicants.push_back(Applicant { incoming, socket, permit });
        if self.applicants.len() > self.place.share_of(MAX_HANDSHAKES)
            && let Some(oldest) = self.applicants.pop_front()
        {
            gate.metrics.failed_handshakes.add(1);
            self.endpoint.ignore(oldest.incoming);
        }
    }
}

impl Drop for QuicEndpoint {
    fn drop(&mut self) {
        for applicant in self.applicants.drain(..) {
            self.endpoint.ignore(applicant.incoming);
        }
    }
}
