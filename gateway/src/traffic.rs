//! What is measured of clients' connections.

use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{Counter, Gauge, Metrics};

/// How a client is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "that is what WebTransport is called")]
pub(crate) enum Transport {
    Quic,
    WebTransport,
    WebSocket,
}

fn name_of(reason: Close) -> &'static str {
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

pub(crate) struct Traffic {
    /// By [`Transport`].
    pub(crate) open: [Gauge; 3],
    /// By code.
    closes: Vec<Counter>,
    pub(crate) sent: Counter,
    pub(crate) received: Counter,
    pub(crate) over_rate: Counter,
    pub(crate) unqueued: Counter,
    pub(crate) full: Counter,
    pub(crate) over_quota: Counter,
    pub(crate) failed_handshakes: Counter,
    no_token: Counter,
    bad_token: Counter,
    expired_token: Counter,
}

impl Traffic {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let open = metrics.named("worldmesh.clients", "{client}", "Clients that are connected");
        let closes = metrics.named("worldmesh.closes", "{client}", "Clients' connections that have ended");
        let bytes =
            metrics.named("worldmesh.client.traffic", "By", "Frames and datagrams to and from clients");
        let reasons = (0..).map_while(Close::from_code);
        Self {
            open: ["quic", "webtransport", "websocket"].map(|name| open.with("transport", name).gauge()),
            closes: reasons.map(|reason| closes.with("reason", name_of(reason)).counter()).collect(),
            sent: bytes.with("direction", "out").counter(),
            received: bytes.with("direction", "in").counter(),
            over_rate: metrics.drops("client_datagrams_over_rate"),
            unqueued: metrics.drops("client_datagrams"),
            full: metrics.refusals("full"),
            over_quota: metrics.refusals("address_quota"),
            failed_handshakes: metrics.refusals("handshake"),
            no_token: metrics.refusals("no_token"),
            bad_token: metrics.refusals("bad_token"),
            expired_token: metrics.refusals("expired_token"),
        }
    }

    pub(crate) fn closed(&self, reason: Close) {
        self.closes[reason as usize].add(1);
    }

    /// The door has refused a hello.
    pub(crate) fn turned_away(&self, reason: Close, had_token: bool) {
        match (reason, had_token) {
            (Close::Expired, _) => self.expired_token.add(1),
            (Close::Unauthorised, true) => self.bad_token.add(1),
            (Close::Unauthorised, false) => self.no_token.add(1),
            _ => {}
        }
    }
}
