//! The orchestrator's metrics. Nothing here is ever read back.
//!
//! Only the leader knows of the cluster, so a standby's gauges are 0, and a sum over orchestrators is right.

use crate::availability::Availability;
use crate::balancer::Reason;
use crate::observation::{Observation, Role, ServerInfo};
use std::time::Duration;
use worldmesh_proto::control::v1::{Denial, LoginResult};
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics, QueueGauge};

/// The default measures nothing.
#[derive(Debug, Default)]
pub(super) struct OrchestratorMetrics {
    terms: Counter,
    deaths: Counter,
    exits: Counter,
    rollbacks: Counter,
    store_failures: Counter,
    recovery: Histogram,
    logins: LoginCounters,
    moves: MoveCounters,
    leader: Gauge,
    store_up: Gauge,
    paused: Gauge,
    zones: ServerGauges,
    gateways: ServerGauges,
    entities: Gauge,
    cells: Gauge,
    players: Gauge,
    quarantined: Gauge,
    unrecovered: Gauge,
    dead_letters: Gauge,
    handlers_off: Gauge,
    waiting_logins: QueueGauge,
    waiting_edits: QueueGauge,
}

impl OrchestratorMetrics {
    pub(super) fn new(metrics: &Metrics, max_logins: usize, max_edits: usize) -> Self {
        let counter = |name, unit, help| metrics.named(name, unit, help).counter();
        let gauge = |name, unit, help| metrics.named(name, unit, help).gauge();
        Self {
            terms: counter("worldmesh.leader.terms", "{term}", "Times that an orchestrator began to lead"),
            deaths: counter("worldmesh.zone.deaths", "{zone}", "Zones that were declared dead"),
            exits: counter("worldmesh.zone.exits", "{zone}", "Zones that left without being declared dead"),
            rollbacks: counter("worldmesh.rollbacks", "{epoch}", "Times that the world got a new epoch"),
            store_failures: counter(
                "worldmesh.store.failures",
                "{request}",
                "Requests to the store that failed",
            ),
            recovery: metrics
                .named(
                    "worldmesh.recovery.duration",
                    "s",
                    "From a zone's death until all its entities are claimed",
                )
                .histogram(),
            logins: LoginCounters::new(metrics),
            moves: MoveCounters::new(metrics),
            leader: gauge("worldmesh.leader", "{state}", "1 while an orchestrator leads"),
            store_up: gauge("worldmesh.store.up", "{state}", "1 while the store answers an orchestrator"),
            paused: gauge("worldmesh.balancing.paused", "{state}", "1 while operators have paused balancing"),
            zones: ServerGauges::new(
                metrics,
                "worldmesh.cluster.zones",
                "Live zones that have joined the leader",
            ),
            gateways: ServerGauges::new(
                metrics,
                "worldmesh.cluster.gateways",
                "Gateways that have joined the leader",
            ),
            entities: gauge("worldmesh.cluster.entities", "{entity}", "Entities in all zones"),
            cells: gauge(
                "worldmesh.cluster.cells",
                "{cell}",
                "Occupied cells, counted once for each zone in them",
            ),
            players: gauge("worldmesh.cluster.players", "{client}", "Clients logged in at all gateways"),
            quarantined: gauge(
                "worldmesh.cluster.quarantined",
                "{entity}",
                "Entities in quarantine, up to 1,000",
            ),
            unrecovered: gauge(
                "worldmesh.cluster.unrecovered",
                "{zone}",
                "Dead zones that still own entities",
            ),
            dead_letters: gauge("worldmesh.cluster.dead_letters", "{message}", "Dead letters, up to 1,000"),
            handlers_off: gauge(
                "worldmesh.cluster.handlers_off",
                "{handler}",
                "Systems and handlers that are switched off, for anybody",
            ),
            waiting_logins: metrics.queue("logins", max_logins),
            waiting_edits: metrics.queue("edits", max_edits),
        }
    }

    pub(super) fn count_term(&self) {
        self.terms.add(1);
    }

    pub(super) fn count_death(&self) {
        self.deaths.add(1);
    }

    pub(super) fn count_exit(&self) {
        self.exits.add(1);
    }

    pub(super) fn count_rollback(&self) {
        self.rollbacks.add(1);
    }

    pub(super) fn count_store_failure(&self) {
        self.store_failures.add(1);
    }

    pub(super) fn record_recovery(&self, took: Duration) {
        self.recovery.record(took);
    }

    pub(super) fn count_login(&self, result: &LoginResult) {
        let counter = match result.denial() {
            _ if result.avatar != 0 => &self.logins.opened,
            Denial::Replaced => &self.logins.replaced,
            Denial::Quarantined => &self.logins.quarantined,
            Denial::Unspecified | Denial::Locked => &self.logins.deferred,
        };
        counter.add(1);
    }

    pub(super) fn count_planned_moves(&self, reason: Reason, cells: u64) {
        let counter = match reason {
            Reason::Orphaned => &self.moves.orphaned,
            Reason::Drained => &self.moves.drained,
            Reason::Split => &self.moves.split,
            Reason::Freed => &self.moves.freed,
            Reason::Busy(_) => &self.moves.busy,
            Reason::Tidied => &self.moves.tidied,
        };
        counter.add(cells);
    }

    pub(super) fn count_pin_moves(&self, cells: u64) {
        self.moves.pinned.add(cells);
    }

    pub(super) fn sample(&self, observation: &Observation) {
        let Observation { servers, health, .. } = observation;
        self.leader.set(observation.role == Role::Leading);
        self.store_up.set(observation.store_error.is_none());
        self.paused.set(observation.map.paused);
        self.zones.sample(servers.iter().filter(|server| server.id.zone().is_some()));
        self.gateways.sample(servers.iter().filter(|server| server.id.zone().is_none()));
        self.players.count(servers.iter().map(|server| server.report.clients as usize).sum());
        self.cells.count(observation.zones().map(|(_, report)| report.cells.len()).sum());
        self.entities.count(observation.zones().map(|(_, report)| report.entities as usize).sum());
        self.quarantined.count(health.quarantined.len());
        self.unrecovered.count(health.unclaimed.len());
        self.dead_letters.count(health.dead_letters as usize);
        self.handlers_off.count(worldmesh_store::breakers(&health.strikes).len());
    }

    pub(super) fn sample_queues(&self, logins: usize, edits: usize) {
        self.waiting_logins.set(logins);
        self.waiting_edits.set(edits);
    }
}

/// Logins, by outcome.
#[derive(Debug, Default)]
struct LoginCounters {
    opened: Counter,
    replaced: Counter,
    quarantined: Counter,
    deferred: Counter,
}

impl LoginCounters {
    fn new(metrics: &Metrics) -> Self {
        let logins = metrics.named("worldmesh.logins", "{login}", "Logins that gateways asked for");
        let counter = |outcome| logins.with("outcome", outcome).counter();
        Self {
            opened: counter("opened"),
            replaced: counter("replaced"),
            quarantined: counter("quarantined"),
            deferred: counter("deferred"),
        }
    }
}

/// Cells that moved, by reason.
#[derive(Debug, Default)]
struct MoveCounters {
    pinned: Counter,
    orphaned: Counter,
    drained: Counter,
    split: Counter,
    freed: Counter,
    busy: Counter,
    tidied: Counter,
}

impl MoveCounters {
    fn new(metrics: &Metrics) -> Self {
        let moves = metrics.named("worldmesh.cell.moves", "{cell}", "Cells that were given to another zone");
        let counter = |reason| moves.with("reason", reason).counter();
        Self {
            pinned: counter("pinned"),
            orphaned: counter("orphaned"),
            drained: counter("drained"),
            split: counter("split"),
            freed: counter("freed"),
            busy: counter("busy"),
            tidied: counter("tidied"),
        }
    }
}

/// Zones or gateways, by availability.
#[derive(Debug, Default)]
struct ServerGauges(Vec<(Availability, Gauge)>);

impl ServerGauges {
    fn new(metrics: &Metrics, name: &'static str, help: &'static str) -> Self {
        let servers = metrics.named(name, "{server}", help);
        let gauges = [Availability::Open, Availability::Silent, Availability::Draining]
            .map(|availability| (availability, servers.with("standing", availability.label()).gauge()));
        Self(gauges.into())
    }

    fn sample<'a>(&self, servers: impl Iterator<Item = &'a ServerInfo> + Clone) {
        for (availability, gauge) in &self.0 {
            gauge.count(servers.clone().filter(|server| server.availability == *availability).count());
        }
    }
}
