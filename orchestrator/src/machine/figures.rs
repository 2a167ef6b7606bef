//! What an orchestrator measures. Nothing here is ever read back.
//!
//! Only the leader knows of the cluster, so a standby's gauges are 0, and a sum over orchestrators is right.

use super::Orchestrator;
use super::admin::MAX_EDITS;
use super::logins::MAX_WAITING;
use crate::balancer::{Reason, Standing};
use crate::observation::{Observation, Role};
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics, QueueGauge};

const STANDINGS: [(Standing, &str); 3] =
    [(Standing::Open, "open"), (Standing::Silent, "silent"), (Standing::Draining, "draining")];

#[derive(Debug, Default)]
pub(super) struct Figures {
    pub(super) terms: Counter,
    pub(super) deaths: Counter,
    pub(super) exits: Counter,
    pub(super) rollbacks: Counter,
    pub(super) recovery: Histogram,
    pub(super) store_failures: Counter,
    pub(super) opened: Counter,
    pub(super) replaced: Counter,
    pub(super) quarantined_logins: Counter,
    pub(super) deferred: Counter,
    pub(super) pinned: Counter,
    moved: [Counter; 6],
    leader: Gauge,
    store_up: Gauge,
    paused: Gauge,
    zones: [Gauge; 3],
    gateways: [Gauge; 3],
    entities: Gauge,
    cells: Gauge,
    players: Gauge,
    quarantined: Gauge,
    unrecovered: Gauge,
    dead_letters: Gauge,
    handlers_off: Gauge,
    logins: QueueGauge,
    edits: QueueGauge,
}

impl Figures {
    pub(super) fn moved(&self, reason: Reason, cells: u64) {
        let [orphaned, drained, split, freed, busy, tidied] = &self.moved;
        let counter = match reason {
            Reason::Orphaned => orphaned,
            Reason::Drained => drained,
            Reason::Split => split,
            Reason::Freed => freed,
            Reason::Busy(_) => busy,
            Reason::Tidied => tidied,
        };
        counter.add(cells);
    }
}

impl Orchestrator {
    /// Has it keep these metrics. Each [`Self::observe`] brings the gauges up to date.
    pub fn measured(mut self, metrics: &Metrics) -> Self {
        let gauge = |name, unit, help| metrics.named(name, unit, help).gauge();
        let by_standing = |name, help| {
            STANDINGS
                .map(|(_, standing)| metrics.named(name, "{server}", help).with("standing", standing).gauge())
        };
        let logins = metrics.named("worldmesh.logins", "{login}", "Logins that gateways asked for");
        let login = |outcome| logins.with("outcome", outcome).counter();
        let moves = metrics.named("worldmesh.cell.moves", "{cell}", "Cells that were given to another zone");
        let moved = |reason| moves.with("reason", reason).counter();
        self.figures = Figures {
            terms: metrics
                .named("worldmesh.leader.terms", "{term}", "Times that an orchestrator began to lead")
                .counter(),
            deaths: metrics
                .named("worldmesh.zone.deaths", "{zone}", "Zones that were declared dead")
                .counter(),
            exits: metrics
                .named("worldmesh.zone.exits", "{zone}", "Zones that left without being declared dead")
                .counter(),
            rollbacks: metrics
                .named("worldmesh.rollbacks", "{epoch}", "Times that the world got a new epoch")
                .counter(),
            recovery: metrics
                .named(
                    "worldmesh.recovery.duration",
                    "s",
                    "From a zone's death until all its entities are claimed",
                )
                .histogram(),
            store_failures: metrics
                .named("worldmesh.store.failures", "{request}", "Requests to the store that failed")
                .counter(),
            opened: login("opened"),
            replaced: login("replaced"),
            quarantined_logins: login("quarantined"),
            deferred: login("deferred"),
            pinned: moved("pinned"),
            moved: ["orphaned", "drained", "split", "freed", "busy", "tidied"].map(moved),
            leader: gauge("worldmesh.leader", "{state}", "1 while an orchestrator leads"),
            store_up: gauge("worldmesh.store.up", "{state}", "1 while the store answers an orchestrator"),
            paused: gauge("worldmesh.balancing.paused", "{state}", "1 while operators have paused balancing"),
            zones: by_standing("worldmesh.cluster.zones", "Live zones that have joined the leader"),
            gateways: by_standing("worldmesh.cluster.gateways", "Gateways that have joined the leader"),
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
            logins: metrics.queue("logins", MAX_WAITING),
            edits: metrics.queue("edits", MAX_EDITS),
        };
        self
    }

    pub(super) fn sample(&self, seen: &Observation) {
        let figures = &self.figures;
        figures.leader.set(seen.role == Role::Leading);
        figures.store_up.set(seen.store_trouble.is_none());
        figures.paused.set(seen.map.paused);
        for (gauges, is_zone) in [(&figures.zones, true), (&figures.gateways, false)] {
            for (gauge, (standing, _)) in gauges.iter().zip(STANDINGS) {
                let servers = seen.servers.iter().filter(|server| server.id.zone().is_some() == is_zone);
                gauge.count(servers.filter(|server| server.standing == standing).count());
            }
        }
        figures.players.count(seen.servers.iter().map(|server| server.report.clients as usize).sum());
        figures.cells.count(seen.zones().map(|(_, report)| report.cells.len()).sum());
        figures.entities.count(seen.zones().map(|(_, report)| report.entities as usize).sum());
        figures.quarantined.count(seen.inspection.quarantined.len());
        figures.unrecovered.count(seen.inspection.unclaimed.len());
        figures.dead_letters.count(seen.inspection.dead_letters as usize);
        figures.handlers_off.count(worldmesh_store::breakers(&seen.inspection.strikes).len());
        figures.logins.set(self.logins.waiting.len());
        figures.edits.set(self.mapping.edits.len());
    }
}
