//! The cluster at one moment, as an orchestrator knows it.
//!
//! An observation shares the reports and the map with the state machine, so taking one costs nothing for each cell.
//! All that does cost something is worked out from it afterwards, on any thread.

use crate::balancer::{Demand, Standing};
use crate::demand;
use crate::timeline::{Entry, Timeline};
use serde::Serialize;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{CellMap, Schema, Tick, ZoneId};
use worldmesh_proto::control::v1::Report;
use worldmesh_store::HealthReport;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// It has yet to find a world and its lease.
    #[default]
    Starting,
    Leading,
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ServerId {
    Zone(ZoneId),
    /// Gateways have no ids, so each orchestrator numbers them as they join it.
    Gateway(u64),
}

impl ServerId {
    pub(crate) fn zone(self) -> Option<ZoneId> {
        match self {
            Self::Zone(zone) => Some(zone),
            Self::Gateway(_) => None,
        }
    }
}

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zone(zone) => write!(f, "Zone {zone}"),
            Self::Gateway(number) => write!(f, "Gateway {number}"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) id: ServerId,
    pub(crate) address: String,
    pub(crate) standing: Standing,
    pub(crate) report: Arc<Report>,
}

/// What [`Orchestrator::observe`](crate::Orchestrator::observe) gives. Only a leader's has servers and a map.
#[derive(Debug, Default)]
pub struct Observation {
    /// Since 1970.
    pub(crate) unix: Duration,
    pub(crate) role: Role,
    pub(crate) schema: Option<Arc<Schema>>,
    pub(crate) tick: Tick,
    pub(crate) handoffs: u64,
    pub(crate) cell_moves: u64,
    pub(crate) map: Arc<CellMap>,
    /// The zones and then the gateways.
    pub(crate) servers: Vec<Server>,
    /// What is wrong with the store, if anything is.
    pub(crate) store_trouble: Option<String>,
    pub(crate) inspection: HealthReport,
    pub(crate) timeline: Timeline,
}

impl Observation {
    /// The last 1,000 things that have happened, oldest first.
    pub fn timeline(&self) -> impl Iterator<Item = &Entry> {
        self.timeline.entries()
    }

    pub(crate) fn zones(&self) -> impl Iterator<Item = (ZoneId, &Report)> + Clone {
        self.servers.iter().filter_map(|server| Some((server.id.zone()?, &*server.report)))
    }

    /// What each occupied cell costs, in cell order.
    pub(crate) fn demand(&self) -> Vec<Demand> {
        demand::of(self.zones(), &self.map, &[])
    }
}
