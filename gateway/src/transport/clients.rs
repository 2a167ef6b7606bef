//! What a worker does with what its clients send, and the bounds that it holds them to.
//!
//! Datagrams go straight to the worker's shard. Frames, and each connection's opening and end, go to the state machine.

use super::admission::{Gate, MAX_HANDSHAKES, MAX_STRANGERS};
use super::connection_ids::Place;
use super::connections::{AnySession, Connections, Stage};
use super::mailbox::Mailbox;
use super::rate_limit::WINDOW;
use crate::machine::{ClientEvent, ClientKey, SharedShard};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use worldmesh_net::Clock;
use worldmesh_replication::wire::{Close, Frame, MAX_GATEWAY_FRAME};
use worldmesh_transport::Received;

/// How long the handshakes of QUIC and HTTP/3 may take together.
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(20);
/// A client that lets more than this wait for it is closed.
pub(super) const MAX_BACKLOG_BYTES: usize = 4 << 20;
const _: () = assert!(MAX_BACKLOG_BYTES >= MAX_GATEWAY_FRAME, "the largest frame may be followed by another");

pub(super) struct Clients {
    pub(super) connections: Connections,
    place: Place,
    clock: Clock,
    gate: Arc<Gate>,
    mailbox: Arc<Mailbox>,
    shard: SharedShard,
    /// Each with its deadline. As in the next two, the oldest comes first.
    handshakes: BTreeMap<ClientKey, Instant>,
    /// The open connections that are not authenticated yet.
    strangers: BTreeSet<ClientKey>,
    /// Those that are left unread, each with until when.
    paused: VecDeque<(ClientKey, Instant)>,
    received_bytes: u64,
}

impl Clients {
    pub(super) fn new(
        place: Place,
        clock: Clock,
        gate: Arc<Gate>,
        mailbox: Arc<Mailbox>,
        shard: SharedShard,
    ) -> Self {
        Self {
            connections: Connections::new(place),
            place,
            clock,
            gate,
            mailbox,
            shard,
            handshakes: BTreeMap::new(),
            strangers: BTreeSet::new(),
            paused: VecDeque::new(),
            received_bytes: 0,
        }
    }

    pub(super) fn handshakes(&self) -> usize {
        self.handshakes.len()
    }

    pub(super) fn add(&mut self, now: Instant, session: AnySession, stage: Stage) -> ClientKey {
        let is_handshake = matches!(stage, Stage::Handshake(_));
        let key = self.connections.insert(now, session, stage);
        if is_handshake {
            self.handshakes.insert(key, now + HANDSHAKE_WITHIN);
            if self.handshakes.len() > self.place.share_of(MAX_HANDSHAKES)
                && let Some((oldest, _)) = self.handshakes.pop_first()
            {
                self.close(now, oldest, Close::TooSlow);
            }
        }
        key
    }

    /// Takes what a connection has received, for as long as its client is within its rate.
    pub(super) fn receive(&mut self, now: Instant, key: ClientKey) {
        while let Some(connection) = self.connections.get(key).filter(|connection| !connection.is_paused) {
            let received = match connection.contain(|session| session.get().receive(now)) {
                Some(Some(received)) => received,
                Some(None) => return,
                None => return self.on_closed(now, key, Some(Close::Protocol)),
            };
            let mut is_flood = false;
            match received {
                Received::Opened => self.on_opened(now, key),
                Received::Datagram(datagram) => {
                    let verdict = connection.limiter.check_datagram();
                    is_flood = verdict.is_flood;
                    self.received_bytes += datagram.len() as u64;
                    if verdict.is_taken {
                        self.shard.lock().on_datagram(self.clock.at(now), key, &datagram);
                    } else {
                        self.gate.metrics.dropped_over_rate.add(1);
                    }
                }
                Received::Frame(frame) => {
                    is_flood = connection.limiter.is_frame_flood() || self.mailbox.is_full();
                    self.on_frame(now, key, frame);
                }
                Received::Ping => is_flood = connection.limiter.is_frame_flood(),
                Received::Closed(reason) => self.on_closed(now, key, reason),
            }
            // Meanwhile TCP holds the sender back, and QUIC drops the oldest datagrams.
            if is_flood && let Some(connection) = self.connections.get(key) {
                connection.is_paused = true;
                self.paused.push_back((key, now + WINDOW));
            }
        }
    }

    /// Ends the handshakes that have taken too long, and reads the clients whose pause is over.
    pub(super) fn finish_reading(&mut self, now: Instant) {
        while let Some(overdue) = self.handshakes.first_entry().filter(|entry| *entry.get() <= now) {
            let (key, _) = overdue.remove_entry();
            self.close(now, key, Close::TooSlow);
        }
        while let Some((key, _)) =
            self.paused.pop_front_if(|(_, until)| *until <= now && !self.mailbox.is_full())
        {
            if let Some(connection) = self.connections.get(key) {
                connection.is_paused = false;
                self.receive(now, key);
                self.connections.flush_soon(now, key);
            }
        }
        self.gate.metrics.received_bytes.add(std::mem::take(&mut self.received_bytes));
    }

    pub(super) fn send_frame(&mut self, now: Instant, key: ClientKey, frame: Bytes) {
        let Some(connection) = self.connections.get(key) else { return };
        let session = connection.session.get();
        if session.unsent_bytes() > MAX_BACKLOG_BYTES {
            self.close(now, key, Close::TooSlow);
        } else if let Stage::Open { .. } = connection.stage {
            session.send_frame(frame);
            self.connections.flush_soon(now, key);
        }
    }

    /// Only the first reason counts.
    pub(super) fn close(&mut self, now: Instant, key: ClientKey, reason: Close) {
        if let Some(connection) = self.connections.get(key) {
            connection.session.get().close(now, reason);
            self.on_closed(now, key, Some(reason));
        }
    }

    fn on_opened(&mut self, now: Instant, key: ClientKey) {
        let Some(connection) = self.connections.get(key) else { return };
        self.handshakes.remove(&key);
        let seat = match (std::mem::replace(&mut connection.stage, Stage::Closed), &connection.session) {
            (Stage::Seated(seat), _) => Some(seat),
            (Stage::Handshake(permit), AnySession::Quic(session, _)) => {
                let permit = permit.or_else(|| self.gate.permit(session.remote_address().ip()));
                permit.and_then(|permit| self.gate.reserve(permit))
            }
            _ => None,
        };
        let Some(seat) = seat else { return self.close(now, key, Close::Full) };
        connection.stage = Stage::Open { _seat: seat };
        self.mailbox.send(key, ClientEvent::Connected);
        self.strangers.insert(key);
        if self.strangers.len() > self.place.share_of(MAX_STRANGERS)
            && let Some(oldest) = self.strangers.pop_first()
        {
            self.close(now, oldest, Close::TooSlow);
        }
    }

    fn on_frame(&mut self, now: Instant, key: ClientKey, frame: Bytes) {
        self.received_bytes += frame.len() as u64;
        let checked = match Frame::decode(&frame) {
            Ok(Frame::Hello(_)) if !self.strangers.remove(&key) => Err(Close::Protocol),
            Ok(Frame::Hello(hello)) => self.gate.authenticate(hello),
            _ => Ok(frame),
        };
        match checked {
            Ok(frame) => self.mailbox.send(key, ClientEvent::Frame(frame)),
            Err(reason) => self.close(now, key, reason),
        }
    }

    /// Its session is closed, with the reason that either end gave.
    pub(super) fn on_closed(&mut self, now: Instant, key: ClientKey, reason: Option<Close>) {
        let Some(connection) = self.connections.get(key) else { return };
        match std::mem::replace(&mut connection.stage, Stage::Closed) {
            Stage::Handshake(_) => self.gate.metrics.failed_handshakes.add(1),
            Stage::Open { .. } => {
                self.gate.metrics.record_close(reason.unwrap_or(Close::Dropped));
                self.mailbox.send(
                    key,
                    if reason == Some(Close::Left) { ClientEvent::Left } else { ClientEvent::Gone },
                );
            }
            Stage::Seated(_) | Stage::Closed => {}
        }
        self.handshakes.remove(&key);
        self.strangers.remove(&key);
        self.connections.flush_now(now, key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Authenticator, Event};
    use std::io::{self, Read, Write};
    use std::net::{TcpListener, TcpStream};
    use worldmesh_net::AddressLimiter;
    use worldmesh_telemetry::Metrics;
    use worldmesh_transport::{Carrier, End, TcpSocket, WebSocketSession};

    /// Stands in for a library with a bug.
    struct PanicsOnRead(TcpSocket);

    impl Read for PanicsOnRead {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("a bug in a parser")
        }
    }

    impl Write for PanicsOnRead {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            self.0.flush()
        }
    }

    impl Carrier for PanicsOnRead {
        fn socket(&mut self) -> &mut TcpSocket {
            &mut self.0
        }
    }

    #[tokio::test]
    async fn a_panic_over_what_one_client_sent_costs_only_its_connection() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let carrier = PanicsOnRead(TcpSocket::new(TcpStream::connect(address).unwrap()));
        let gate = Arc::new(Gate::new(Authenticator::OPEN, AddressLimiter::default(), &Metrics::default()));
        let seat = gate.reserve(gate.permit(address.ip()).unwrap()).unwrap();
        let mailbox = Arc::new(Mailbox::default());
        let place = Place { index: 0, workers: 1 };
        let mut clients = Clients::new(place, Clock::start(), gate, mailbox.clone(), SharedShard::default());
        let now = Instant::now();
        let session = WebSocketSession::new(now, Box::new(carrier), End::Gateway, Vec::new());
        let key = clients.add(now, AnySession::WebSocket(session), Stage::Seated(seat));

        clients.receive(now, key);
        assert_eq!(mailbox.len(), 2);
        assert!(matches!(mailbox.next().await, Event::Client(_, ClientEvent::Connected)));
        assert!(matches!(mailbox.next().await, Event::Client(_, ClientEvent::Gone)));
        assert_eq!(clients.connections.take_due(now), [key]);
        assert_eq!(clients.connections.get(key).unwrap().contain(|_| ()), None);
    }
}
