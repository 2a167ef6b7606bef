//! What operators can ask of the leader.

use super::Orchestrator;
use crate::balancer::{Demand, Move, Standing};
use crate::warnings::HOT;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;
use worldmesh_model::{Cell, CellMap, Time, ZoneId};
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_proto::control::v1::{
    CellStatus, DryRunResponse, GatewayStatus, PlannedMove, StatusResponse, ZoneStatus,
};
use worldmesh_proto::types::v1::TraceContext;

/// Every change of the map lists them all.
const MAX_PINS: usize = 4096;
/// The most edits that may wait for the store.
pub(super) const MAX_EDITS: usize = 64;

/// An operator's change to the cell map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Keep the cell with this zone, or with the one that has it.
    Pin(Cell, Option<ZoneId>),
    /// Give it back to the balancer.
    Unpin(Cell),
    /// Whether cells are to stop moving for the sake of load.
    Pause(bool),
}

/// An [`Edit`] that is stored and announced. One that names no cell has no zones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edited {
    /// The cell's zone before.
    pub from: Option<ZoneId>,
    /// Its zone now.
    pub to: Option<ZoneId>,
}

/// Why an operator's call had no effect, or may have had none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It cannot be done, for this reason.
    Impossible(String),
    /// The store did not confirm it. Asking again is safe.
    Unsaved,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Impossible(cause) => cause,
            Self::Unsaved => "the store did not confirm the change; see `status`, or try again",
        })
    }
}

impl Edit {
    pub(super) fn apply(self, map: &mut CellMap) -> Edited {
        tracing::info!(edit = ?self, "an operator changes the cell map");
        let (cell, pin) = match self {
            Self::Pin(cell, zone) => (cell.unit(), zone.or(map.owner(cell))),
            Self::Unpin(cell) => (cell.unit(), None),
            Self::Pause(paused) => {
                map.paused = paused;
                return Edited::default();
            }
        };
        let from = map.owner(cell);
        match pin {
            Some(zone) => map.pins.insert(cell, zone),
            None => map.pins.remove(&cell),
        };
        Edited { from, to: map.owner(cell) }
    }
}

fn no_such(zone: ZoneId) -> Refusal {
    Refusal::Impossible(format!("there is no live zone {zone}; `status` lists them"))
}

impl Orchestrator {
    /// Queues an edit. Unless it is refused at once, an [`Output::Edited`](super::Output::Edited) with `ticket`
    /// follows.
    pub fn edit(&mut self, now: Time, ticket: u64, edit: Edit) -> Result<(), Refusal> {
        self.check(now, edit, &self.mapping.map)?;
        if self.mapping.edits.len() >= MAX_EDITS {
            return Err(Refusal::Unsaved);
        }
        self.mapping.edits.push_back((ticket, edit));
        self.poll_soon(now);
        Ok(())
    }

    /// Makes the next change of the map a part of the trace of the operator who has just asked for it.
    pub(crate) fn continue_trace(&mut self, caller: Option<TraceContext>) {
        self.mapping.caller = caller;
    }

    pub(super) fn check(&self, now: Time, edit: Edit, map: &CellMap) -> Result<(), Refusal> {
        let cause = match edit {
            _ if !self.leads() || map.zones.is_empty() => "there is no cell map yet; start a zone".to_owned(),
            Edit::Pin(_, Some(zone)) if !self.members.zones.contains_key(&zone) => return Err(no_such(zone)),
            Edit::Pin(_, Some(zone))
                if self.members.zones[&zone].standing(now) != Standing::Open
                    || !map.zones.contains(&zone) =>
            {
                format!("zone {zone} takes no cells now: it is starting, draining or out of touch")
            }
            Edit::Pin(cell, _) if map.pins.len() >= MAX_PINS && !map.pins.contains_key(&cell.unit()) => {
                format!("{MAX_PINS} cells are already pinned; unpin some first")
            }
            _ => return Ok(()),
        };
        Err(Refusal::Impossible(cause))
    }

    /// Tells a zone to give up its cells, and to exit `within` this long.
    pub fn drain(&mut self, now: Time, zone: ZoneId, within: Duration) -> Result<(), Refusal> {
        let (link, has_heir) = (self.members.links_of(zone).last(), self.members.has_heir(now, zone));
        let member = self.members.zones.get_mut(&zone).ok_or_else(|| no_such(zone))?;
        let refuse = |cause: &str| Err(Refusal::Impossible(format!("zone {zone} {cause}")));
        let Some(link) = link else {
            return refuse("is out of touch with the orchestrator; try again, or send it SIGTERM");
        };
        if !has_heir {
            return refuse(
                "is the last that can take cells; start another first, or send it SIGTERM to stop the world",
            );
        }
        tracing::info!(%zone, "an operator drains a zone");
        let was_draining = member.standing(now) == Standing::Draining;
        member.told_to_drain = Some(now);
        if !was_draining {
            self.note_drain(now, zone);
        }
        self.send(link, Body::DrainWithinMs(within.as_millis() as u64));
        self.poll_soon(now);
        Ok(())
    }

    /// What the balancer would do now.
    pub fn dry_run(&self, now: Time) -> DryRunResponse {
        let (map, zones) = (&self.mapping.map, self.standings(now));
        let plan = self.mapping.balancer.dry_run(map, self.members.demand(map, &[]), &zones);
        let moves =
            plan.moves.into_iter().map(|Move { from, to, reason, cells, entities, cost }| PlannedMove {
                from: from.0,
                to: to.0,
                cells: cells.into_iter().map(Into::into).collect(),
                entities,
                load: cost,
                reason: reason.to_string(),
            });
        DryRunResponse { before: plan.before, after: plan.after, moves: moves.collect() }
    }

    /// The cluster now.
    pub fn status(&self, now: Time) -> StatusResponse {
        let (map, members) = (&self.mapping.map, &self.members);
        let (demand, mut cells) = (members.demand(map, &[]), BTreeMap::<ZoneId, u32>::new());
        demand
            .iter()
            .filter_map(|at| map.owner(at.cell))
            .for_each(|zone| *cells.entry(zone).or_default() += 1);
        let zones = members.zones.iter().map(|(zone, member)| ZoneStatus {
            id: zone.0,
            address: member.address.clone(),
            cells: cells.get(zone).copied().unwrap_or(0),
            entities: member.report.cells.iter().map(|cell| cell.entities).sum(),
            mirrors: member.report.mirrors,
            load: member.report.load,
            tick_ms_p99: member.report.tick_ms_p99,
            draining: member.standing(now) == Standing::Draining,
            shedding: member.report.shedding,
        });
        let gateways = members.gateways().map(|(_, member)| GatewayStatus {
            address: member.address.clone(),
            clients: member.report.clients,
            cells: member.report.subscribed_cells,
            entities: member.report.mirrors,
            load: member.report.load,
            tick_ms_p99: member.report.tick_ms_p99,
            draining: member.report.draining,
            shedding: member.report.shedding,
        });
        let describe = |cell: Cell| {
            let found = demand.binary_search_by_key(&cell, |at| at.cell);
            let Demand { entities, cost, .. } = found.map(|at| demand[at]).unwrap_or_default();
            CellStatus {
                cell: Some(cell.into()),
                zone: map.owner(cell).unwrap_or_default().0,
                entities,
                load: cost,
            }
        };
        let (zones, gateways): (Vec<_>, Vec<_>) = (zones.collect(), gateways.collect());
        StatusResponse {
            tick: self.known.as_ref().map_or(0, |known| known.clock.tick(now).0),
            entities: zones.iter().map(|zone| u64::from(zone.entities)).sum(),
            clients: gateways.iter().map(|gateway| gateway.clients).sum(),
            handoffs: members.handoffs(),
            cell_moves: self.mapping.cell_moves,
            zones,
            gateways,
            absent: self.absent(),
            map_version: map.version,
            paused: map.paused,
            pins: map.pins.keys().copied().map(describe).collect(),
            hot_cells: demand.iter().filter(|at| at.cost >= HOT).map(|at| describe(at.cell)).collect(),
        }
    }
}
