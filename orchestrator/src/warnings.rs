//! What is wrong now, as a pure function of an [`Observation`]. However large the cluster, there are only a few.

use crate::balancer::Demand;
use crate::observation::{Observation, Role};
use crate::timeline::counted;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt::Display;
use worldmesh_model::{Cell, EntityId};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_store::{Breaker, MAX_QUARANTINED, breakers};

/// A cell that takes this much of a core is hot.
pub(crate) const HOT: f64 = 0.5;
/// The most cells, servers or entities that are named for one trouble.
const NAMED: usize = 4;

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trouble {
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
    pub trouble: Trouble,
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

pub(crate) fn cell_json(cell: Cell) -> serde_json::Value {
    serde_json::json!({ "space": cell.space, "x": cell.x, "z": cell.z })
}

fn optional_cell<S: Serializer>(cell: &Option<Cell>, serializer: S) -> Result<S::Ok, S::Error> {
    cell.map(cell_json).serialize(serializer)
}

/// As the commands write it.
pub(crate) fn cell_name(Cell { space, x, z }: Cell) -> String {
    if space.0 == 0 { format!("{x},{z}") } else { format!("{x},{z} of space {space}") }
}

fn warning(trouble: Trouble, text: impl Into<String>, advice: impl Into<String>) -> Warning {
    Warning { trouble, text: text.into(), advice: advice.into(), cell: None, entities: Vec::new() }
}

fn listed(names: &[impl Display]) -> String {
    let named = names.iter().take(NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if names.len() > NAMED { format!("{named} and {} more", names.len() - NAMED) } else { named }
}

fn zones(ids: &[impl Display]) -> String {
    format!("{} {}", if ids.len() == 1 { "zone" } else { "zones" }, listed(ids))
}

impl Observation {
    /// What is wrong, the gravest first. It costs something for each occupied cell.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings_for(&self.demand())
    }

    pub(crate) fn warnings_for(&self, demand: &[Demand]) -> Vec<Warning> {
        let gravest = [self.store_down(), self.idle(), self.unclaimed()]
            .into_iter()
            .flatten()
            .chain(self.handlers_off());
        let others = [self.quarantine(), self.dead_letters(), self.stuck()].into_iter().flatten();
        gravest.chain(others).chain(self.hot_cells(demand)).chain(self.shedding()).collect()
    }

    fn store_down(&self) -> Option<Warning> {
        let cause = self.store_trouble.as_ref()?;
        let advice = format!("Zones play on in memory, while logins and commits wait ({cause}).");
        Some(warning(Trouble::StoreDown, "The store is down", advice))
    }

    fn idle(&self) -> Option<Warning> {
        let standby = |advice| Some(warning(Trouble::Standby, "This orchestrator is a standby", advice));
        match (self.role, &self.store_trouble) {
            (Role::Standby, None) => standby("Another has the lease, and its console shows the cluster."),
            (Role::Standby, Some(_)) => standby("It cannot lead without the store, so it sees no servers."),
            (_, None) if self.zones().next().is_none() => {
                Some(warning(Trouble::NoZones, "No zone is running", "Start one, to run the world."))
            }
            _ => None,
        }
    }

    fn unclaimed(&self) -> Option<Warning> {
        let dead = Some(&self.inspection.unclaimed).filter(|dead| !dead.is_empty())?;
        let text = format!("Entities of dead {} have no owner", zones(dead));
        Some(warning(Trouble::Unclaimed, text, "They stand still until live zones have claimed them."))
    }

    fn handlers_off(&self) -> impl Iterator<Item = Warning> {
        let strikes = &self.inspection.strikes;
        breakers(strikes).into_iter().take(NAMED).map(|(handler, breaker)| {
            let whom = if breaker == Breaker::Off { "" } else { " for accounts that are new to it" };
            let own = || strikes.iter().rev().filter(|strike| strike.handler == handler);
            let cause = own().next().map_or("", |last| &last.cause);
            let advice = format!(
                "It kept failing, last because {cause}. A new build or `quarantine release` switches it on."
            );
            let entities = own().filter_map(|strike| strike.entity).take(NAMED).collect();
            Warning {
                entities,
                ..warning(Trouble::HandlerOff, format!("{handler} is switched off{whom}"), advice)
            }
        })
    }

    fn dead_letters(&self) -> Option<Warning> {
        let count = Some(self.inspection.dead_letters).filter(|count| *count > 0)?;
        let bound = if count == MAX_QUARANTINED as u64 { "At least " } else { "" };
        let text = format!("{bound}{} dead", counted(count, "letter is", "letters are"));
        Some(warning(
            Trouble::DeadLetters,
            text,
            "What they carry has reached nobody. `dead-letters list` says why.",
        ))
    }

    fn quarantine(&self) -> Option<Warning> {
        let ids = Some(&self.inspection.quarantined).filter(|ids| !ids.is_empty())?;
        let bound = if ids.len() == MAX_QUARANTINED { "At least " } else { "" };
        let text = format!("{bound}{} quarantined", counted(ids.len() as u64, "entity is", "entities are"));
        let advice = "Look one up for the cause. Once that is fixed, `quarantine release` lets them back in.";
        let entities = ids.iter().copied().take(NAMED).collect();
        Some(Warning { entities, ..warning(Trouble::Quarantine, text, advice) })
    }

    fn stuck(&self) -> Option<Warning> {
        let holding = || self.zones().filter(|(_, report)| report.stuck > 0);
        let ids = Some(holding().map(|(zone, _)| zone).collect::<Vec<_>>()).filter(|ids| !ids.is_empty())?;
        let count = holding().map(|(_, report)| u64::from(report.stuck)).sum();
        let text = format!("{} stuck in {}", counted(count, "entity is", "entities are"), zones(&ids));
        let advice = "One that always awaits a commit cannot be handed off, and plays on where it is. Look for \
            durable state that changes in every tick, or a slow store.";
        let examples = holding().flat_map(|(_, report)| &report.stuck_examples);
        let entities = examples.filter_map(|bits| EntityId::from_bits(*bits)).take(NAMED).collect();
        Some(Warning { entities, ..warning(Trouble::Stuck, text, advice) })
    }

    fn hot_cells(&self, demand: &[Demand]) -> impl Iterator<Item = Warning> {
        let mut hot: Vec<_> = demand.iter().filter(|at| at.cost >= HOT).collect();
        let others = hot.len().saturating_sub(NAMED);
        hot.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        hot.truncate(NAMED);
        // By place, so that they do not swap with each report.
        hot.sort_by_key(|at| at.cell);
        let named = hot.into_iter().map(|&Demand { cell, entities, cost, .. }| {
            let advice = format!(
                "It takes {:.0}% of a core in zone {}, for {}. More zones cannot split one cell.",
                cost * 100.0,
                self.map.owner(cell).unwrap_or_default(),
                counted(entities.into(), "entity", "entities"),
            );
            let text = format!("Cell {} is hot", cell_name(cell));
            Warning { cell: Some(cell), ..warning(Trouble::HotCell, text, advice) }
        });
        let text = format!("{} hot", counted(others as u64, "more cell is", "more cells are"));
        named.chain((others > 0).then(|| warning(Trouble::HotCell, text, "`status` lists them all.")))
    }

    fn shedding(&self) -> impl Iterator<Item = Warning> {
        let mut steps = BTreeMap::<_, Vec<_>>::new();
        for server in self.servers.iter().filter(|server| server.report.shedding() != Shedding::Unspecified) {
            steps.entry(server.report.shedding()).or_default().push(server.id);
        }
        steps.into_iter().rev().map(|(step, servers)| {
            let verb = if servers.len() == 1 { "is" } else { "are" };
            let text =
                format!("{} {verb} shedding {}", listed(&servers), worldmesh_telemetry::shedding_label(step));
            warning(
                Trouble::Shedding,
                text,
                "Ticks are taking too long. Start more servers to share the load.",
            )
        })
    }
}
