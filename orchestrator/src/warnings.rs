//! What is wrong now, as a pure function of an [`Observation`]. However large the cluster, there are only a few.

use crate::demand::Demand;
use crate::observation::{Observation, Role, ServerInfo};
use crate::wording::{cell_json, cell_name, counted};
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt::Display;
use worldmesh_model::{Cell, CellMap, EntityId, ZoneId};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_store::{Breaker, HealthReport, MAX_QUARANTINED, breakers};

/// The most cells, servers or entities that are named for one kind of warning.
const NAMED: usize = 4;

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The store fails, or is not answering.
    StoreDown,
    /// This orchestrator does not lead.
    Standby,
    /// No zone is running.
    NoZones,
    /// Entities of dead zones have yet to be claimed.
    Unclaimed,
    /// A system or handler is switched off.
    HandlerOff,
    /// Entities are in quarantine.
    Quarantine,
    /// Durable messages could be neither delivered nor returned.
    DeadLetters,
    /// Entities cannot be handed off, because they are never clean.
    Stuck,
    /// One cell takes half a core or more.
    HotCell,
    /// Servers cannot keep their tick.
    Shedding,
}

/// Something that an operator should know of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// What it is about.
    pub trouble: WarningKind,
    /// What is wrong.
    pub text: String,
    /// What that means, and what to do.
    pub advice: String,
    /// The cell that it concerns.
    #[serde(serialize_with = "optional_cell")]
    pub cell: Option<Cell>,
    /// The first few of the entities that it concerns.
    pub entities: Vec<EntityId>,
}

fn optional_cell<S: Serializer>(cell: &Option<Cell>, serializer: S) -> Result<S::Ok, S::Error> {
    cell.map(cell_json).serialize(serializer)
}

impl Warning {
    fn new(kind: WarningKind, text: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { trouble: kind, text: text.into(), advice: advice.into(), cell: None, entities: Vec::new() }
    }
}

impl Observation {
    /// What is wrong, the gravest first. It does work for each occupied cell.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings_with(&self.demand())
    }

    /// The same, for a caller that already has this observation's [`demand`](Self::demand).
    pub fn warnings_with(&self, demand: &[Demand]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        warnings.extend(store_down(self));
        warnings.extend(no_cluster(self));
        warnings.extend(unclaimed(&self.health));
        warnings.extend(handlers_off(&self.health));
        warnings.extend(quarantine(&self.health));
        warnings.extend(dead_letters(&self.health));
        warnings.extend(stuck(self));
        warnings.extend(hot_cells(demand, &self.map));
        warnings.extend(shedding(&self.servers));
        warnings
    }
}

/// Such as "1, 2, 3, 4 and 5 more".
fn list(names: &[impl Display]) -> String {
    let named = names.iter().take(NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if names.len() > NAMED { format!("{named} and {} more", names.len() - NAMED) } else { named }
}

fn list_zones(ids: &[ZoneId]) -> String {
    format!("{} {}", if ids.len() == 1 { "zone" } else { "zones" }, list(ids))
}

fn store_down(observation: &Observation) -> Option<Warning> {
    let cause = observation.store_error.as_ref()?;
    let advice = format!("Zones play on in memory, while logins and commits wait ({cause}).");
    Some(Warning::new(WarningKind::StoreDown, "The store is down", advice))
}

/// Why there are no zones to show.
fn no_cluster(observation: &Observation) -> Option<Warning> {
    let is_store_up = observation.store_error.is_none();
    if observation.role == Role::Standby {
        let advice = if is_store_up {
            "Another has the lease, and its console shows the cluster."
        } else {
            "It cannot lead without the store, so it sees no servers."
        };
        Some(Warning::new(WarningKind::Standby, "This orchestrator is a standby", advice))
    } else if is_store_up && observation.zones().next().is_none() {
        Some(Warning::new(WarningKind::NoZones, "No zone is running", "Start one, to run the world."))
    } else {
        None
    }
}

fn unclaimed(health: &HealthReport) -> Option<Warning> {
    if health.unclaimed.is_empty() {
        return None;
    }
    let text = format!("Entities of dead {} have no owner", list_zones(&health.unclaimed));
    Some(Warning::new(WarningKind::Unclaimed, text, "They stand still until live zones have claimed them."))
}

fn handlers_off(health: &HealthReport) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (handler, breaker) in breakers(&health.strikes).into_iter().take(NAMED) {
        let newest_first = health.strikes.iter().rev().filter(|strike| strike.handler == handler);
        let whom = if breaker == Breaker::Off { "" } else { " for accounts that are new to it" };
        let text = format!("{handler} is switched off{whom}");
        let cause = newest_first.clone().next().map_or("", |last| &last.cause);
        let advice = format!(
            "It kept failing, last because {cause}. A new build or `quarantine release` switches it on."
        );
        let entities = newest_first.filter_map(|strike| strike.entity).take(NAMED).collect();
        warnings.push(Warning { entities, ..Warning::new(WarningKind::HandlerOff, text, advice) });
    }
    warnings
}

fn quarantine(health: &HealthReport) -> Option<Warning> {
    let ids = &health.quarantined;
    if ids.is_empty() {
        return None;
    }
    let bound = if ids.len() == MAX_QUARANTINED { "At least " } else { "" };
    let text = format!("{bound}{} quarantined", counted(ids.len() as u64, "entity is", "entities are"));
    let advice = "Look one up for the cause. Once that is fixed, `quarantine release` lets them back in.";
    let entities = ids.iter().copied().take(NAMED).collect();
    Some(Warning { entities, ..Warning::new(WarningKind::Quarantine, text, advice) })
}

fn dead_letters(health: &HealthReport) -> Option<Warning> {
    let count = health.dead_letters;
    if count == 0 {
        return None;
    }
    let bound = if count == MAX_QUARANTINED as u64 { "At least " } else { "" };
    let text = format!("{bound}{} dead", counted(count, "letter is", "letters are"));
    let advice = "What they carry has reached nobody. `dead-letters list` says why.";
    Some(Warning::new(WarningKind::DeadLetters, text, advice))
}

fn stuck(observation: &Observation) -> Option<Warning> {
    let (zones, reports): (Vec<_>, Vec<_>) =
        observation.zones().filter(|(_, report)| report.stuck > 0).unzip();
    if zones.is_empty() {
        return None;
    }
    let count = reports.iter().map(|report| u64::from(report.stuck)).sum();
    let text = format!("{} stuck in {}", counted(count, "entity is", "entities are"), list_zones(&zones));
    let advice = "One that always awaits a commit cannot be handed off, and plays on where it is. Look for \
        durable state that changes in every tick, or a slow store.";
    let examples = reports.iter().flat_map(|report| &report.stuck_examples);
    let entities = examples.filter_map(|bits| EntityId::from_bits(*bits)).take(NAMED).collect();
    Some(Warning { entities, ..Warning::new(WarningKind::Stuck, text, advice) })
}

fn hot_cells(demand: &[Demand], map: &CellMap) -> Vec<Warning> {
    let mut hot: Vec<_> = demand.iter().filter(|demand| demand.is_hot()).collect();
    let others = hot.len().saturating_sub(NAMED);
    hot.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    hot.truncate(NAMED);
    // By place, so that they do not swap with each report.
    hot.sort_by_key(|demand| demand.cell);
    let mut warnings = Vec::new();
    for &Demand { cell, entities, cost, .. } in hot {
        let text = format!("Cell {} is hot", cell_name(cell));
        let advice = format!(
            "It takes {:.0}% of a core in zone {}, for {}. More zones cannot split one cell.",
            cost * 100.0,
            map.owner(cell).unwrap_or_default(),
            counted(entities.into(), "entity", "entities"),
        );
        warnings.push(Warning { cell: Some(cell), ..Warning::new(WarningKind::HotCell, text, advice) });
    }
    if others > 0 {
        let text = format!("{} hot", counted(others as u64, "more cell is", "more cells are"));
        warnings.push(Warning::new(WarningKind::HotCell, text, "`status` lists them all."));
    }
    warnings
}

fn shedding(servers: &[ServerInfo]) -> Vec<Warning> {
    let mut by_level = BTreeMap::<_, Vec<_>>::new();
    for server in servers.iter().filter(|server| server.report.shedding() != Shedding::Unspecified) {
        by_level.entry(server.report.shedding()).or_default().push(server.id);
    }
    let mut warnings = Vec::new();
    for (level, servers) in by_level.into_iter().rev() {
        let verb = if servers.len() == 1 { "is" } else { "are" };
        let text =
            format!("{} {verb} shedding {}", list(&servers), worldmesh_telemetry::shedding_label(level));
        let advice = "Ticks are taking too long. Start more servers to share the load.";
        warnings.push(Warning::new(WarningKind::Shedding, text, advice));
    }
    warnings
}
