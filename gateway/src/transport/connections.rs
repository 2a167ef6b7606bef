//! The open connections of every transport. Each has a task, which turns it into events for the state machine.

use super::limits::{EVENT_QUEUE, FRAME_QUEUE};
use super::metrics::{ConnectionSample, Transport, TransportMetrics};
use super::rate_limit::{self, DatagramLimiter, FrameLimiter};
use crate::authenticator::Authenticator;
use crate::machine::{ClientEvent, ClientKey, MAX_CLIENTS};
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
use worldmesh_replication::wire::{Close, Frame, Hello};
use worldmesh_telemetry::Metrics;

/// Where both WebSocket and WebTransport connect.
pub(super) const PLAY_PATH: &str = "/play";
/// A little above the state machine's limit, so that most who are refused learn why.
const MAX_CONNECTIONS: usize = MAX_CLIENTS + MAX_CLIENTS / 10;
/// Connections that are not authenticated yet. A further one ends the oldest, so that they cannot fill the gateway.
const MAX_STRANGERS: usize = 2048;

/// What all connections have for the state machine.
pub(crate) type ClientEvents = mpsc::Receiver<(ClientKey, ClientEvent)>;

/// One connection, as the state machine's thread uses it. Each transport implements this. Nothing here may block.
pub(super) trait TransportHandle: Send + Sync {
    /// One that cannot be sent is lost like any other.
    fn send_datagram(&self, datagram: Bytes);
    /// Only the first reason counts.
    fn close(&self, reason: Close);
    /// What it can take in a tick of this length, or with `None` all that it can queue.
    fn link(&self, tick: Option<Duration>) -> Link;
    /// What is waiting to be sent as datagrams, in the unit of its transport's bound.
    fn backlog(&self) -> usize;
}

struct OpenConnection {
    handle: Box<dyn TransportHandle>,
    transport: Transport,
    frames: mpsc::Sender<Bytes>,
    /// Why the gateway closed it.
    close_reason: OnceLock<Close>,
}

impl OpenConnection {
    fn close(&self, reason: Close) {
        _ = self.close_reason.set(reason);
        self.handle.close(reason);
    }
}

/// Shared by the connections' tasks and the state machine's thread.
pub(crate) struct Connections {
    authenticator: Authenticator,
    unauthenticated: Mutex<BTreeSet<ClientKey>>,
    open: DashMap<ClientKey, OpenConnection>,
    events: mpsc::Sender<(ClientKey, ClientEvent)>,
    free_slots: Arc<Semaphore>,
    next_key: AtomicU64,
    sent_bytes: AtomicU64,
    /// How many of those the metrics have.
    sampled_bytes: AtomicU64,
    metrics: TransportMetrics,
}

impl Connections {
    pub(crate) fn new(authenticator: Authenticator, metrics: &Metrics) -> (Arc<Self>, ClientEvents) {
        let (events, receiver) = mpsc::channel(EVENT_QUEUE);
        let connections = Self {
            authenticator,
            unauthenticated: Mutex::default(),
            open: DashMap::new(),
            events,
            free_slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            next_key: AtomicU64::new(0),
            sent_bytes: AtomicU64::new(0),
            sampled_bytes: AtomicU64::new(0),
            metrics: TransportMetrics::new(metrics),
        };
        (Arc::new(connections), receiver)
    }

    pub(super) fn metrics(&self) -> &TransportMetrics {
        &self.metrics
    }

    fn unauthenticated(&self) -> MutexGuard<'_, BTreeSet<ClientKey>> {
        self.unauthenticated.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if there are too many connections.
    pub(super) fn reserve(self: &Arc<Self>, address_permit: Arc<AddressPermit>) -> Option<ConnectionSlot> {
        let Ok(permit) = self.free_slots.clone().try_acquire_owned() else {
            self.metrics.refused_as_full.add(1);
            return None;
        };
        Some(ConnectionSlot {
            connections: self.clone(),
            key: ClientKey(self.next_key.fetch_add(1, Ordering::Relaxed)),
            _permit: permit,
            _address_permit: address_permit,
        })
    }

    pub(crate) fn send_frame(&self, key: ClientKey, frame: Bytes) {
        self.sent_bytes.fetch_add(frame.len() as u64, Ordering::Relaxed);
        if self.open.get(&key).is_some_and(|open| open.frames.try_send(frame).is_err()) {
            self.close(key, Close::TooSlow);
        }
    }

    pub(super) fn send_datagram(&self, key: ClientKey, datagram: Bytes) {
        self.sent_bytes.fetch_add(datagram.len() as u64, Ordering::Relaxed);
        if let Some(open) = self.open.get(&key) {
            open.handle.send_datagram(datagram);
        }
    }

    pub(crate) fn close(&self, key: ClientKey, reason: Close) {
        if let Some(open) = self.open.get(&key) {
            open.close(reason);
        }
    }

    /// Closes every connection, and waits for their tasks to end.
    pub(crate) async fn close_all(&self, reason: Close) {
        for open in &self.open {
            open.close(reason);
        }
        _ = self.free_slots.acquire_many(MAX_CONNECTIONS as u32).await;
    }

    /// See [`TransportHandle::link`].
    pub(crate) fn link(&self, key: ClientKey, tick: Option<Duration>) -> Link {
        let link = self.open.get(&key).map(|open| open.handle.link(tick));
        link.unwrap_or(Link { max_datagram: Link::MIN_DATAGRAM, bytes: 0 })
    }

    fn queued_events(&self) -> usize {
        EVENT_QUEUE - self.events.capacity()
    }

    /// Brings the metrics up to date.
    pub(crate) fn sample(&self) {
        let mut sample = ConnectionSample::default();
        for open in &self.open {
            sample.add(open.transport, open.handle.backlog(), FRAME_QUEUE - open.frames.capacity());
        }
        self.metrics.set_gauges(&sample, self.queued_events());
        let sent = self.sent_bytes.load(Ordering::Relaxed);
        self.metrics.sent_bytes.add(sent - self.sampled_bytes.swap(sent, Ordering::Relaxed));
    }

    /// Adds what only the transports know to the state machine's report.
    pub(crate) fn add_to_report(&self, report: &mut Report) {
        let queue = |name: &str, depth: usize, bound: usize| Queue {
            name: name.to_owned(),
            depth: depth as u32,
            bound: bound as u32,
        };
        let most_frames = self.open.iter().map(|open| FRAME_QUEUE - open.frames.capacity()).max();
        report.sent_bytes = self.sent_bytes.load(Ordering::Relaxed);
        report.queues.push(queue("from clients", self.queued_events(), EVENT_QUEUE));
        report.queues.push(queue("to a client", most_frames.unwrap_or(0), FRAME_QUEUE));
    }
}

/// The right to one connection, through which its task tells the gateway what happens on it.
pub(super) struct ConnectionSlot {
    connections: Arc<Connections>,
    key: ClientKey,
    _permit: OwnedSemaphorePermit,
    _address_permit: Arc<AddressPermit>,
}

impl ConnectionSlot {
    /// Says that the handshake is done. Returns the frames to send.
    pub(super) async fn open(
        &self,
        handle: impl TransportHandle + 'static,
        transport: Transport,
    ) -> mpsc::Receiver<Bytes> {
        let (frames, outgoing) = mpsc::channel(FRAME_QUEUE);
        let open =
            OpenConnection { handle: Box::new(handle), transport, frames, close_reason: OnceLock::new() };
        self.connections.open.insert(self.key, open);
        let evicted = {
            let mut unauthenticated = self.connections.unauthenticated();
            unauthenticated.insert(self.key);
            if unauthenticated.len() > MAX_STRANGERS { unauthenticated.pop_first() } else { None }
        };
        if let Some(key) = evicted {
            self.connections.close(key, Close::TooSlow);
        }
        self.send_event(ClientEvent::Connected).await;
        outgoing
    }

    pub(super) async fn on_frame(&self, limiter: &FrameLimiter, frame: Bytes) {
        self.connections.metrics.received_bytes.add(frame.len() as u64);
        limiter.wait().await;
        let checked = match Frame::decode(&frame) {
            Ok(Frame::Hello(hello)) => self.authenticate(hello),
            _ => Ok(frame),
        };
        match checked {
            Ok(frame) => self.send_event(ClientEvent::Frame(frame)).await,
            Err(reason) => self.connections.close(self.key, reason),
        }
    }

    /// Returns the hello that the state machine is to see.
    fn authenticate(&self, hello: Hello) -> Result<Bytes, Close> {
        let had_token = hello.token.is_some();
        match self.connections.authenticator.authenticate(hello) {
            Ok(hello) => {
                self.connections.unauthenticated().remove(&self.key);
                Ok(Frame::Hello(hello).encode())
            }
            Err(reason) => {
                self.connections.metrics.record_refused_hello(reason, had_token);
                Err(reason)
            }
        }
    }

    pub(super) async fn on_datagram(&self, limiter: &DatagramLimiter, datagram: Bytes) {
        let Connections { metrics, events, .. } = &*self.connections;
        metrics.received_bytes.add(datagram.len() as u64);
        let verdict = limiter.check();
        if !verdict.is_taken {
            metrics.dropped_over_rate.add(1);
        } else if events.try_send((self.key, ClientEvent::Datagram(datagram))).is_err() {
            metrics.dropped_for_full_queue.add(1);
        }
        if verdict.is_flood {
            // Meanwhile TCP holds the sender back, and QUIC drops the oldest.
            tokio::time::sleep(rate_limit::WINDOW).await;
        }
    }

    /// Says that the connection has ended, with the reason that the client or the transport gave.
    pub(super) async fn on_closed(&self, reason: Option<Close>) {
        self.connections.unauthenticated().remove(&self.key);
        let open = self.connections.open.remove(&self.key);
        let gateway_reason = open.and_then(|(_, open)| open.close_reason.into_inner());
        self.connections.metrics.record_close(gateway_reason.or(reason).unwrap_or(Close::Dropped));
        let event = if reason == Some(Close::Left) { ClientEvent::Left } else { ClientEvent::Gone };
        self.send_event(event).await;
    }

    async fn send_event(&self, event: ClientEvent) {
        if self.connections.events.send((self.key, event)).await.is_err() {
            self.connections.close(self.key, Close::ShuttingDown);
        }
    }
}
