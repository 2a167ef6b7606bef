//! The open connections of every transport. Each has a task, which turns it into events for the state machine.

use crate::machine::MAX_CLIENTS;
use crate::ration::Ration;
use crate::traffic::{Traffic, Transport};
use crate::{Authenticator, ClientEvent, ClientKey, quic, websocket};
use bytes::Bytes;
use dashmap::DashMap;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use worldmesh_net::AddressPermit;
use worldmesh_proto::control::v1::{Queue, Report};
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::{Close, Frame};
use worldmesh_telemetry::{Metrics, QueueGauge};

/// A little above the state machine's limit, so that most who are turned away learn why.
const MAX_CONNECTIONS: usize = MAX_CLIENTS + MAX_CLIENTS / 10;
/// Connections that have yet to pass the door. A further one ends the oldest, so that they cannot fill the gateway.
const MAX_STRANGERS: usize = 2048;
/// Events waiting for the state machine. When it is full, datagrams are dropped and frames wait.
const EVENT_QUEUE: usize = 16_384;
/// Frames waiting for one client. A client that lets it fill is closed.
const FRAME_QUEUE: usize = 64;
/// A connection on which nothing arrives for this long is dropped.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(2);

/// What differs between transports, for the state machine's thread. Nothing here blocks.
pub(crate) trait Carrier: Send + Sync {
    /// One that cannot be sent is lost like any other.
    fn send_datagram(&self, datagram: Bytes);
    /// Only the first reason counts.
    fn close(&self, reason: Close);
    /// What it can take in a tick of this length, or all that it can queue.
    fn link(&self, tick: Option<Duration>) -> Link;
    /// What is waiting to be sent as datagrams, in the unit of its transport's bound.
    fn backlog(&self) -> usize;
}

struct Open {
    carrier: Box<dyn Carrier>,
    transport: Transport,
    frames: mpsc::Sender<Bytes>,
    /// Why the gateway closed it.
    reason: OnceLock<Close>,
}

impl Open {
    fn close(&self, reason: Close) {
        _ = self.reason.set(reason);
        self.carrier.close(reason);
    }
}

struct Queues {
    events: QueueGauge,
    frames: QueueGauge,
    quic: QueueGauge,
    websocket: QueueGauge,
}

/// Shared by the connections' tasks and the state machine's thread.
pub(crate) struct Clients {
    door: Authenticator,
    strangers: Mutex<BTreeSet<ClientKey>>,
    open: DashMap<ClientKey, Open>,
    events: mpsc::Sender<(ClientKey, ClientEvent)>,
    places: Arc<Semaphore>,
    next_key: AtomicU64,
    sent_bytes: AtomicU64,
    /// How many of those the metrics have.
    counted_bytes: AtomicU64,
    pub(crate) traffic: Traffic,
    pub(crate) handshakes: QueueGauge,
    queues: Queues,
}

/// The right to one connection, from its handshake until it has ended.
pub(crate) struct Place {
    clients: Arc<Clients>,
    key: ClientKey,
    _held: (OwnedSemaphorePermit, Arc<AddressPermit>),
}

impl Place {
    /// Says that the handshake is done. Gives the frames to send.
    pub(crate) async fn open(
        &self,
        carrier: impl Carrier + 'static,
        transport: Transport,
    ) -> mpsc::Receiver<Bytes> {
        let (frames, outgoing) = mpsc::channel(FRAME_QUEUE);
        self.clients.open.insert(
            self.key,
            Open { carrier: Box::new(carrier), transport, frames, reason: OnceLock::new() },
        );
        let oldest = {
            let mut strangers = self.clients.strangers();
            strangers.insert(self.key);
            if strangers.len() > MAX_STRANGERS { strangers.pop_first() } else { None }
        };
        oldest.inspect(|key| self.clients.close(*key, Close::TooSlow));
        self.tell(ClientEvent::Connected).await;
        outgoing
    }

    pub(crate) async fn frame(&self, ration: &mut Ration, frame: Bytes) {
        self.clients.traffic.received.add(frame.len() as u64);
        ration.wait().await;
        let admitted = match Frame::decode(&frame) {
            Ok(Frame::Hello(hello)) => {
                let had_token = hello.token.is_some();
                let admitted = self.clients.door.admit(hello).map(|hello| Frame::Hello(hello).encode());
                admitted
                    .inspect(|_| _ = self.clients.strangers().remove(&self.key))
                    .inspect_err(|reason| self.clients.traffic.turned_away(*reason, had_token))
            }
            _ => Ok(frame),
        };
        match admitted {
            Ok(frame) => self.tell(ClientEvent::Frame(frame)).await,
            Err(reason) => self.clients.close(self.key, reason),
        }
    }

    pub(crate) async fn datagram(&self, ration: &mut Ration, datagram: Bytes) {
        let Clients { traffic, events, .. } = &*self.clients;
        traffic.received.add(datagram.len() as u64);
        if !ration.take() {
            traffic.over_rate.add(1);
            ration.rest_if_flooded().await;
        } else if events.try_send((self.key, ClientEvent::Datagram(datagram))).is_err() {
            traffic.unqueued.add(1);
        }
    }

    /// Says that the connection has ended, with the reason that the client or the transport gave.
    pub(crate) async fn end(&self, reason: Option<Close>) {
        self.clients.strangers().remove(&self.key);
        let own = self.clients.open.remove(&self.key).and_then(|(_, open)| open.reason.into_inner());
        self.clients.traffic.closed(own.or(reason).unwrap_or(Close::Dropped));
        self.tell(if reason == Some(Close::Left) { ClientEvent::Left } else { ClientEvent::Gone }).await;
    }

    async fn tell(&self, event: ClientEvent) {
        if self.clients.events.send((self.key, event)).await.is_err() {
            self.clients.close(self.key, Close::ShuttingDown);
        }
    }
}

impl Clients {
    pub(crate) fn new(
        door: Authenticator,
        metrics: &Metrics,
    ) -> (Arc<Self>, mpsc::Receiver<(ClientKey, ClientEvent)>) {
        let (events, receiver) = mpsc::channel(EVENT_QUEUE);
        let (places, (open, next_key, sent_bytes, counted_bytes)) =
            (Semaphore::new(MAX_CONNECTIONS).into(), Default::default());
        let queues = Queues {
            events: metrics.queue("from_clients", EVENT_QUEUE),
            frames: metrics.queue("client_frames", FRAME_QUEUE),
            quic: metrics.queue("client_quic_bytes", quic::DATAGRAM_BUFFER),
            websocket: metrics.queue("client_websocket_datagrams", websocket::DATAGRAM_QUEUE),
        };
        let (traffic, handshakes) =
            (Traffic::new(metrics), metrics.queue("handshakes", quic::MAX_HANDSHAKES));
        (
            Arc::new(Self {
                door,
                strangers: Mutex::default(),
                open,
                events,
                places,
                next_key,
                sent_bytes,
                counted_bytes,
                traffic,
                handshakes,
                queues,
            }),
            receiver,
        )
    }

    fn strangers(&self) -> MutexGuard<'_, BTreeSet<ClientKey>> {
        self.strangers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if there are too many connections.
    pub(crate) fn place(self: &Arc<Self>, share: Arc<AddressPermit>) -> Option<Place> {
        let permit =
            self.places.clone().try_acquire_owned().inspect_err(|_| self.traffic.full.add(1)).ok()?;
        let key = ClientKey(self.next_key.fetch_add(1, Ordering::Relaxed));
        Some(Place { clients: self.clone(), key, _held: (permit, share) })
    }

    pub(crate) fn send_frame(&self, key: ClientKey, frame: Bytes) {
        self.sent_bytes.fetch_add(frame.len() as u64, Ordering::Relaxed);
        if self.open.get(&key).is_some_and(|open| open.frames.try_send(frame).is_err()) {
            self.close(key, Close::TooSlow);
        }
    }

    pub(crate) fn send_datagram(&self, key: ClientKey, datagram: Bytes) {
        self.sent_bytes.fetch_add(datagram.len() as u64, Ordering::Relaxed);
        self.open.get(&key).inspect(|open| open.carrier.send_datagram(datagram));
    }

    pub(crate) fn close(&self, key: ClientKey, reason: Close) {
        self.open.get(&key).inspect(|open| open.close(reason));
    }

    /// Closes every connection, and waits for their tasks to end.
    pub(crate) async fn close_all(&self, reason: Close) {
        self.open.iter().for_each(|open| open.close(reason));
        _ = self.places.acquire_many(MAX_CONNECTIONS as u32).await;
    }

    pub(crate) fn link(&self, key: ClientKey, tick: Option<Duration>) -> Link {
        let link = self.open.get(&key).map(|open| open.carrier.link(tick));
        link.unwrap_or(Link { max_datagram: Link::MIN_DATAGRAM, bytes: 0 })
    }

    /// Brings the metrics up to date.
    pub(crate) fn sample(&self) {
        // By transport, how many there are and the longest backlog.
        let (mut found, mut least_room) = ([(0, 0); 3], FRAME_QUEUE);
        for open in self.open.iter() {
            let (count, backlog) = &mut found[open.transport as usize];
            (*count, *backlog) = (*count + 1, open.carrier.backlog().max(*backlog));
            least_room = least_room.min(open.frames.capacity());
        }
        self.traffic.open.iter().zip(found).for_each(|(gauge, (count, _))| gauge.count(count));
        let [quic, web_transport, websocket] = found.map(|(_, backlog)| backlog);
        self.queues.quic.set(quic.max(web_transport));
        self.queues.websocket.set(websocket);
        self.queues.frames.set(FRAME_QUEUE - least_room);
        self.queues.events.set(EVENT_QUEUE - self.events.capacity());
        let sent = self.sent_bytes.load(Ordering::Relaxed);
        self.traffic.sent.add(sent - self.counted_bytes.swap(sent, Ordering::Relaxed));
    }

    /// Adds what only the driver knows to the state machine's report.
    pub(crate) fn complete(&self, report: &mut Report) {
        let queue = |name: &str, room: usize, bound: usize| Queue {
            name: name.to_owned(),
            depth: (bound - room) as u32,
            bound: bound as u32,
        };
        let least_room = self.open.iter().map(|open| open.frames.capacity()).min().unwrap_or(FRAME_QUEUE);
        report.sent_bytes = self.sent_bytes.load(Ordering::Relaxed);
        report.queues.push(queue("from clients", self.events.capacity(), EVENT_QUEUE));
        report.queues.push(queue("to a client", least_room, FRAME_QUEUE));
    }
}
