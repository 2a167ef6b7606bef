//! What is measured of clients' connections.

use super::admission::MAX_HANDSHAKES;
use super::clients::MAX_BACKLOG_BYTES;
use super::mailbox::EVENT_QUEUE;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics, QueueGauge, TickMetrics};
use worldmesh_transport::Session;

/// In the order of [`Transport`](worldmesh_transport::Transport)'s variants.
const TRANSPORT_LABELS: [&str; 3] = ["quic", "webtransport", "websocket"];

fn close_label(reason: Close) -> &'static str {
    match reason {
        Close::Dropped => "dropped",
        Close::ShuttingDown => "shutting_down",
        Close::Version => "version",
        Close::Protocol => "protocol",
        Close::Account => "account",
        Close::Unavailable => "unavailable",
        Close::Replaced => "replaced",
        Close::AvatarGone => "avatar_gone",
        Close::TooSlow => "too_slow",
        Close::Full => "full",
        Close::Quarantined => "quarantined",
        Close::Left => "left",
        Close::Kicked => "kicked",
        Close::Unauthorised => "unauthorised",
        Close::Expired => "expired",
        Close::RolledBack => "rolled_back",
        _ => "other",
    }
}

/// One pass over the open connections, for the gauges.
#[derive(Clone, Copy, Default)]
pub(super) struct ConnectionSample {
    count_by_transport: [usize; TRANSPORT_LABELS.len()],
    handshakes: usize,
    most_unsent_bytes: usize,
}

impl ConnectionSample {
    pub(super) fn new(handshakes: usize) -> Self {
        Self { handshakes, ..Self::default() }
    }

    pub(super) fn add(&mut self, session: &dyn Session) {
        self.count_by_transport[session.transport() as usize] += 1;
        self.most_unsent_bytes = self.most_unsent_bytes.max(session.unsent_bytes());
    }

    pub(super) fn merged(self, other: Self) -> Self {
        Self {
            count_by_transport: std::array::from_fn(|at| {
                self.count_by_transport[at] + other.count_by_transport[at]
            }),
            handshakes: self.handshakes + other.handshakes,
            most_unsent_bytes: self.most_unsent_bytes.max(other.most_unsent_bytes),
        }
    }

    pub(super) fn most_unsent_bytes(&self) -> usize {
        self.most_unsent_bytes
    }
}

/// What one worker has last said of itself.
#[derive(Default)]
pub(super) struct WorkerStatus {
    sent_bytes: AtomicU64,
    sample: Mutex<ConnectionSample>,
}

impl WorkerStatus {
    pub(super) fn add_sent(&self, bytes: usize) {
        self.sent_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    pub(super) fn sent_bytes(&self) -> u64 {
        self.sent_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn set_sample(&self, sample: ConnectionSample) {
        *self.sample.lock().unwrap_or_else(PoisonError::into_inner) = sample;
    }

    pub(super) fn sample(&self) -> ConnectionSample {
        *self.sample.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct TransportMetrics {
    pub(super) sent_bytes: Counter,
    pub(super) received_bytes: Counter,
    pub(super) dropped_over_rate: Counter,
    pub(super) dropped_between_threads: Counter,
    pub(super) refused_as_full: Counter,
    pub(super) refused_over_quota: Counter,
    pub(super) failed_handshakes: Counter,
    pub(super) send_phase: Histogram,
    handshakes: QueueGauge,
    open_by_transport: [Gauge; TRANSPORT_LABELS.len()],
    closes_by_code: Vec<Counter>,
    no_token: Counter,
    bad_token: Counter,
    expired_token: Counter,
    event_queue: QueueGauge,
    unsent_bytes: QueueGauge,
}

impl TransportMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let open = metrics.named("worldmesh.clients", "{client}", "Clients that are connected");
        let closes = metrics.named("worldmesh.closes", "{client}", "Clients' connections that have ended");
        let bytes =
            metrics.named("worldmesh.client.traffic", "By", "Frames and datagrams to and from clients");
        let reasons = (0..).map_while(Close::from_code);
        Self {
            sent_bytes: bytes.with("direction", "out").counter(),
            received_bytes: bytes.with("direction", "in").counter(),
            dropped_over_rate: metrics.drops("client_datagrams_over_rate"),
            dropped_between_threads: metrics.drops("client_packets"),
            refused_as_full: metrics.refusals("full"),
            refused_over_quota: metrics.refusals("address_quota"),
            failed_handshakes: metrics.refusals("handshake"),
            send_phase: TickMetrics::phase(metrics, "send"),
            handshakes: metrics.queue("handshakes", MAX_HANDSHAKES),
            open_by_transport: TRANSPORT_LABELS.map(|label| open.with("transport", label).gauge()),
            closes_by_code: reasons
                .map(|reason| closes.with("reason", close_label(reason)).counter())
                .collect(),
            no_token: metrics.refusals("no_token"),
            bad_token: metrics.refusals("bad_token"),
            expired_token: metrics.refusals("expired_token"),
            event_queue: metrics.queue("from_clients", EVENT_QUEUE),
            unsent_bytes: metrics.queue("client_unsent_bytes", MAX_BACKLOG_BYTES),
        }
    }

    pub(super) fn record_close(&self, reason: Close) {
        self.closes_by_code[reason as usize].add(1);
    }

    pub(super) fn record_refused_hello(&self, reason: Close, had_token: bool) {
        match reason {
            Close::Expired => self.expired_token.add(1),
            Close::Unauthorised if had_token => self.bad_token.add(1),
            Close::Unauthorised => self.no_token.add(1),
            _ => {}
        }
    }

    pub(super) fn set_gauges(&self, sample: &ConnectionSample, queued_events: usize) {
        for (gauge, count) in self.open_by_transport.iter().zip(sample.count_by_transport) {
            gauge.count(count);
        }
        self.handshakes.set(sample.handshakes);
        self.unsent_bytes.set(sample.most_unsent_bytes);
        self.event_queue.set(queued_events);
    }
}
