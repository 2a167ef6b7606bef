//! One thread that serves clients: it reads their packets, builds their snapshots, and sends them.
//!
//! No packet wakes it. It reads at the times that a [`ReadSchedule`] gives, and sends once a tick. In between it begins
//! handshakes, one at a time, so that a tick never waits for more than one.

use super::admission::{Gate, Seat};
use super::clients::Clients;
use super::connections::{AnySession, Stage};
use super::cost_meter::CostMeter;
use super::mailbox::Mailbox;
use super::metrics::{ConnectionSample, WorkerStatus};
use super::quic::{Accepted, QuicEndpoint};
use crate::machine::{ClientKey, ReadSchedule, SharedShard, TickJob};
use bytes::Bytes;
use mio::{Events, Poll, Token};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use worldmesh_model::Time;
use worldmesh_net::{Clock, UpgradedConnection};
use worldmesh_replication::snapshot::Route;
use worldmesh_replication::wire::{Close, Frame};
use worldmesh_telemetry::{SAMPLE_EVERY, TickCost};
use worldmesh_transport::{Carrier, End, TcpSocket, WebSocketSession};

/// The pause between reads while it has no players, and while it has no connections at all.
const LOBBY_PAUSE: Duration = Duration::from_millis(4);
const IDLE_PAUSE: Duration = Duration::from_millis(20);
/// One read takes two packets for each connection, and this many more. Then a tick may go first, so that a flood cannot
/// hold it up.
const SPARE_PACKETS: usize = 512;
/// The most packets that the system gives at once.
const BATCH: usize = 32;
const MAX_SOCKET_EVENTS: usize = 4096;
/// The longest that a connection waits for a snapshot to carry what it has to send.
const LONGEST_HOLD: Duration = Duration::from_millis(100);
/// How long a stopping gateway waits for its clients to be told.
const STOP_WITHIN: Duration = Duration::from_millis(300);

/// What the state machine has for one client.
pub(crate) enum ClientOutput {
    Frame(Bytes),
    Close(Close),
}

pub(super) enum Command {
    Send(Vec<(ClientKey, ClientOutput)>),
    /// Build and send a tick, which began at this time. The answer comes once it is built, and is what the last one cost.
    Tick(Time, TickJob, Sender<TickCost>),
    Adopt(Box<UpgradedConnection>, Seat),
    Stop,
}

/// A tick's packets, between being built and being sent. Each of the two is faster for being done at one go.
#[derive(Default)]
struct BuiltPackets {
    /// Each client's are together.
    packets: Vec<(ClientKey, Route, Range<usize>)>,
    bytes: Vec<u8>,
}

pub(super) struct Worker {
    clock: Clock,
    gate: Arc<Gate>,
    mailbox: Arc<Mailbox>,
    shard: SharedShard,
    status: Arc<WorkerStatus>,
    clients: Clients,
    quic: QuicEndpoint,
    /// The key of each connection that the endpoint has, by its handle.
    key_by_handle: Vec<ClientKey>,
    /// Watches the WebSockets' sockets. A token is a connection's place in the table.
    websockets: Poll,
    socket_events: Events,
    built: BuiltPackets,
    /// `None` until its first tick.
    schedule: Option<ReadSchedule>,
    read_at: Instant,
    sample_at: Instant,
}

impl Worker {
    pub(super) fn new(
        quic: QuicEndpoint,
        shard: SharedShard,
        gate: Arc<Gate>,
        mailbox: Arc<Mailbox>,
        status: Arc<WorkerStatus>,
        clock: Clock,
    ) -> io::Result<Self> {
        Ok(Self {
            clients: Clients::new(quic.place(), clock, gate.clone(), mailbox.clone(), shard.clone()),
            clock,
            gate,
            mailbox,
            shard,
            status,
            quic,
            key_by_handle: Vec::new(),
            websockets: Poll::new()?,
            socket_events: Events::with_capacity(MAX_SOCKET_EVENTS),
            built: BuiltPackets::default(),
            schedule: None,
            read_at: Instant::now(),
            sample_at: Instant::now(),
        })
    }

    pub(super) fn run(mut self, commands: &Receiver<Command>) {
        let mut meter = CostMeter::start();
        loop {
            let has_applicant = self.quic.applicants() > 0 && !self.mailbox.is_full();
            let wake_at =
                self.clients.connections.earliest_flush().map_or(self.read_at, |at| at.min(self.read_at));
            let pause = if has_applicant {
                Duration::ZERO
            } else {
                wake_at.saturating_duration_since(Instant::now())
            };
            match commands.recv_timeout(pause) {
                Ok(Command::Send(outputs)) => self.carry_out(outputs),
                Ok(Command::Tick(began, job, answer)) => {
                    self.run_tick(job, &answer, meter.last_tick(began));
                    meter.end_tick(began, self.clock.now());
                }
                Ok(Command::Adopt(connection, seat)) => self.adopt_websocket(*connection, seat),
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => return self.stop(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if has_applicant {
                meter.leave_out(|| self.begin_handshake());
            }
            if Instant::now() >= self.read_at {
                self.read();
            }
            self.flush_what_is_due();
            self.sample_if_due();
        }
    }

    fn carry_out(&mut self, outputs: Vec<(ClientKey, ClientOutput)>) {
        let now = Instant::now();
        for (key, output) in outputs {
            match output {
                ClientOutput::Frame(frame) => {
                    self.status.add_sent(frame.len());
                    self.clients.send_frame(now, key, frame);
                }
                ClientOutput::Close(reason) => self.clients.close(now, key, reason),
            }
        }
    }

    // Reading.

    pub(super) fn read(&mut self) {
        let has_more = self.read_quic() | self.read_websockets();
        let now = Instant::now();
        self.clients.finish_reading(now);
        if self.schedule.is_some_and(|schedule| schedule.is_time_to_send(self.clock.at(now)))
            && self.shard.lock().has_output()
        {
            self.mailbox.announce_inputs();
        }
        let pause = match self.schedule {
            _ if has_more => Duration::ZERO,
            Some(schedule) if self.shard.lock().has_players() => {
                schedule.next_after(self.clock.at(now)) - self.clock.at(now)
            }
            _ if self.clients.connections.len() + self.quic.applicants() > 0 => LOBBY_PAUSE,
            _ => IDLE_PAUSE,
        };
        self.read_at = now + pause;
    }

    /// Returns whether more may be waiting.
    fn read_quic(&mut self) -> bool {
        let mut found = Vec::with_capacity(BATCH);
        for _ in 0..(2 * self.clients.connections.len() + SPARE_PACKETS) / BATCH {
            let now = Instant::now();
            let has_more = self.quic.read(now, &self.gate, self.clients.handshakes(), &mut found);
            let mut packets = found.drain(..).peekable();
            while let Some((handle, packet)) = packets.next() {
                if let Some((next, _)) = packets.peek() {
                    self.clients.connections.prefetch(self.key_by_handle[next.0]);
                }
                let key = self.key_by_handle[handle.0];
                if let Some(connection) = self.clients.connections.get(key) {
                    connection.contain(|session| {
                        if let AnySession::Quic(session, _) = session {
                            session.handle_packet(packet);
                        }
                    });
                    self.clients.receive(now, key);
                    self.clients.connections.flush_soon(now, key);
                }
            }
            if !has_more {
                return false;
            }
        }
        true
    }

    /// Returns whether more may be waiting.
    fn read_websockets(&mut self) -> bool {
        if self.websockets.poll(&mut self.socket_events, Some(Duration::ZERO)).is_err() {
            return false;
        }
        let now = Instant::now();
        for event in &self.socket_events {
            if let Some(key) = self.clients.connections.key_at(event.token().0)
                && let Some(connection) = self.clients.connections.get(key)
                && let AnySession::WebSocket(session) = &mut connection.session
            {
                session.socket().note(event);
                self.clients.receive(now, key);
                self.clients.connections.flush_soon(now, key);
            }
        }
        self.socket_events.iter().count() == MAX_SOCKET_EVENTS
    }

    // New connections.

    fn begin_handshake(&mut self) {
        let now = Instant::now();
        let Some(Accepted { handle, session, socket, permit }) = self.quic.accept_next(now, &self.gate)
        else {
            return;
        };
        let key = self.clients.add(now, AnySession::Quic(session, socket), Stage::Handshake(permit));
        if self.key_by_handle.len() <= handle.0 {
            self.key_by_handle.resize(handle.0 + 1, key);
        }
        self.key_by_handle[handle.0] = key;
        self.flush(Instant::now(), key);
    }

    fn adopt_websocket(
        &mut self,
        UpgradedConnection { socket, tls, unread }: UpgradedConnection,
        seat: Seat,
    ) {
        let now = Instant::now();
        let socket = TcpSocket::new(socket);
        let carrier: Box<dyn Carrier> = match tls {
            Some(tls) => Box::new(rustls::StreamOwned::new(tls, socket)),
            None => Box::new(socket),
        };
        let session = WebSocketSession::new(now, carrier, End::Gateway, unread.into());
        let key = self.clients.add(now, AnySession::WebSocket(session), Stage::Seated(seat));
        let token = Token(self.clients.connections.index_of(key));
        if let Some(connection) = self.clients.connections.get(key)
            && let AnySession::WebSocket(session) = &mut connection.session
            && session.socket().register(self.websockets.registry(), token).is_err()
        {
            self.clients.close(now, key, Close::Full);
        }
        self.clients.receive(now, key);
        self.clients.connections.flush_soon(now, key);
    }

    // Sending.

    fn run_tick(&mut self, job: TickJob, answer: &Sender<TickCost>, last_cost: TickCost) {
        let schedule = job.schedule;
        self.schedule = Some(schedule);
        // The newer an acknowledgement, the smaller the changes since.
        self.read();
        let mut built = std::mem::take(&mut self.built);
        let link = |key| self.clients.connections.link(key);
        self.shard.lock().build(self.clock.now(), &job, link, |key, route, packet| {
            built.packets.push((key, route, built.bytes.len()..built.bytes.len() + packet.len()));
            built.bytes.extend_from_slice(packet);
        });
        drop(job);
        _ = answer.send(last_cost);

        let began = Instant::now();
        // While budgets are halved, a client's snapshots are two ticks apart.
        self.send_snapshots(&built, (schedule.tick_length() * 5 / 2).min(LONGEST_HOLD));
        self.gate.metrics.send_phase.record(began.elapsed());
        self.status.add_sent(built.bytes.len());
        built.packets.clear();
        built.bytes.clear();
        self.built = built;
    }

    fn send_snapshots(&mut self, built: &BuiltPackets, hold: Duration) {
        let mut snapshots = built.packets.chunk_by(|(one, ..), (other, ..)| one == other).peekable();
        while let Some(packets) = snapshots.next() {
            let mut now = Instant::now();
            if now >= self.read_at {
                self.read();
                now = Instant::now();
            }
            if let Some(next) = snapshots.peek() {
                self.clients.connections.prefetch(next[0].0);
            }
            let key = packets[0].0;
            for (_, route, range) in packets {
                let packet = &built.bytes[range.clone()];
                if *route == Route::Stream {
                    self.clients.send_frame(
                        now,
                        key,
                        Frame::Oversize(Bytes::copy_from_slice(packet)).encode(),
                    );
                } else if let Some(connection) = self.clients.connections.get(key) {
                    connection.session.get().send_datagram(packet);
                }
            }
            self.clients.connections.hold(key, now + hold);
            self.flush(now, key);
        }
    }

    fn flush_what_is_due(&mut self) {
        for key in self.clients.connections.take_due(Instant::now()) {
            self.flush(Instant::now(), key);
        }
    }

    /// Sends what a connection has, and drops it if it is finished.
    fn flush(&mut self, now: Instant, key: ClientKey) {
        let Some(connection) = self.clients.connections.get(key) else { return };
        let has_ended = connection.contain(|session| match session {
            AnySession::Quic(session, socket) => self.quic.flush(now, session, *socket),
            AnySession::WebSocket(session) => session.flush(now),
        });
        if has_ended.is_none() || connection.session.get().is_finished(now) {
            // Only after a panic can it still be open.
            self.clients.on_closed(now, key, Some(Close::Protocol));
            if let Some(AnySession::Quic(session, _)) =
                self.clients.connections.remove(key).map(|it| it.session)
            {
                self.quic.discard(session);
            }
            return;
        }
        self.clients.connections.flushed(key);
        if has_ended == Some(true) {
            self.clients.receive(now, key);
        }
    }

    fn sample_if_due(&mut self) {
        let now = Instant::now();
        if now < self.sample_at {
            return;
        }
        self.sample_at = now + SAMPLE_EVERY;
        let mut sample = ConnectionSample::new(self.clients.handshakes() + self.quic.applicants());
        for connection in self.clients.connections.all() {
            if let Stage::Open { .. } = connection.stage {
                sample.add(connection.session.get());
            }
        }
        self.status.set_sample(sample);
    }

    /// Closes every connection, and waits briefly for the clients to be told.
    fn stop(mut self) {
        let began = Instant::now();
        for key in self.clients.connections.keys() {
            self.clients.close(began, key, Close::ShuttingDown);
        }
        self.flush_what_is_due();
        while self.clients.connections.len() > 0 && began.elapsed() < STOP_WITHIN {
            std::thread::sleep(LOBBY_PAUSE);
            self.read();
            self.flush_what_is_due();
        }
    }
}
