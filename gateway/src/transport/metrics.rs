//! What is measured of clients' connections.

use super::limits::{DATAGRAM_BUFFER, DATAGRAM_QUEUE, EVENT_QUEUE, FRAME_QUEUE, MAX_HANDSHAKES};
use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{Counter, Gauge, Metrics, QueueGauge};

/// How a client is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "that is what WebTransport is called")]
pub(super) enum Transport {
    Quic,
    WebTransport,
    WebSocket,
}

/// In the order of [`Transport`]'s variants.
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
#[derive(Default)]
pub(super) struct ConnectionSample {
    count_by_transport: [usize; TRANSPORT_LABELS.len()],
    most_quic_bytes: usize,
    most_websocket_datagrams: usize,
    most_frames: usize,
}

impl ConnectionSample {
    pub(super) fn add(&mut self, transport: Transport, datagram_backlog: usize, queued_frames: usize) {
        self.count_by_transport[transport as usize] += 1;
        let longest_backlog = match transport {
            Transport::Quic | Transport::WebTransport => &mut self.most_quic_bytes,
            Transport::WebSocket => &mut self.most_websocket_datagrams,
        };
        *longest_backlog = datagram_backlog.max(*longest_backlog);
        self.most_frames = self.most_frames.max(queued_frames);
    }
}

pub(super) struct TransportMetrics {
    pub(super) sent_bytes: Counter,
    pub(super) received_bytes: Counter,
    pub(super) dropped_over_rate: Counter,
    pub(super) dropped_for_full_queue: Counter,
    pub(super) refused_as_full: Counter,
    pub(super) refused_over_quota: Counter,
    pub(super) failed_handshakes: Counter,
    pub(super) handshakes: QueueGauge,
    open_by_transport: [Gauge; TRANSPORT_LABELS.len()],
    closes_by_code: Vec<Counter>,
    no_token: Counter,
    bad_token: Counter,
    expired_token: Counter,
    event_queue: QueueGauge,
    frame_queue: QueueGauge,
    quic_queue: QueueGauge,
    websocket_queue: QueueGauge,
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
            dropped_for_full_queue: metrics.drops("client_datagrams"),
            refused_as_full: metrics.refusals("full"),
            refused_over_quota: metrics.refusals("address_quota"),
            failed_handshakes: metrics.refusals("handshake"),
            handshakes: metrics.queue("handshakes", MAX_HANDSHAKES),
            open_by_transport: TRANSPORT_LABELS.map(|label| open.with("transport", label).gauge()),
            closes_by_code: reasons
                .map(|reason| closes.with("reason", close_label(reason)).counter())
                .collect(),
            no_token: metrics.refusals("no_token"),
            bad_token: metrics.refusals("bad_token"),
            expired_token: metrics.refusals("expired_token"),
            event_queue: metrics.queue("from_clients", EVENT_QUEUE),
            frame_queue: metrics.queue("client_frames", FRAME_QUEUE),
            quic_queue: metrics.queue("client_quic_bytes", DATAGRAM_BUFFER),
            websocket_queue: metrics.queue("client_websocket_datagrams", DATAGRAM_QUEUE),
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
        self.quic_queue.set(sample.most_quic_bytes);
        self.websocket_queue.set(sample.most_websocket_datagrams);
        self.frame_queue.set(sample.most_frames);
        self.event_queue.set(queued_events);
    }
}
