//! The cluster at one moment, as an orchestrator knows it.
//!
//! An observation shares the reports and the map with the state machine, so the cost of taking one does not grow with
//! the number of cells. All work for each cell is done on it afterwards, on any thread.

use crate::availability::Availability;
use crate::demand::{self, Demand};
use crate::timeline::{Timeline, TimelineEntry};
use serde::Serialize;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{CellMap, Schema, Tick, ZoneId};
use worldmesh_proto::control::v1::Report;
use worldmesh_store::HealthReport;

/// An orchestrator's place in the leader election.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It has yet to read a world and its lease from the store.
    #[default]
    Starting,
    /// It holds the lease.
    Leading,
    /// It does not hold the lease.
    Standby,
}

/// Names a zone or a gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerId {
    /// A zone, by the id that the store gave it.
    Zone(ZoneId),
    /// A gateway. Gateways have no ids, so each orchestrator numbers them as they join it.
    Gateway(u64),
}

impl ServerId {
    /// The zone's id, if it is a zone.
    pub fn zone(self) -> Option<ZoneId> {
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

/// A zone or a gateway that has joined the leader.
#[derive(Debug)]
pub struct ServerInfo {
    /// Which server it is.
    pub id: ServerId,
    /// The address that it advertises.
    pub address: String,
    /// Whether it can be given work.
    pub availability: Availability,
    /// Its last report.
    pub report: Arc<Report>,
}

/// What [`Orchestrator::observe`](crate::Orchestrator::observe) gives. Only a leader's has servers and a map.
#[derive(Debug, Default)]
pub struct Observation {
    /// When it was taken, since 1970.
    pub unix: Duration,
    /// Whether the orchestrator leads.
    pub role: Role,
    /// The world's schema, once there is a world.
    pub schema: Option<Arc<Schema>>,
    /// The cluster's tick.
    pub tick: Tick,
    /// The total over all zones that the orchestrator has heard from.
    pub handoffs: u64,
    /// How many cells the orchestrator has given to another zone.
    pub cell_moves: u64,
    /// The last map that was announced.
    pub map: Arc<CellMap>,
    /// The zones and then the gateways.
    pub servers: Vec<ServerInfo>,
    /// Why the store counts as down, if it does.
    pub store_error: Option<String>,
    /// The store's last health report.
    pub health: HealthReport,
    /// What has happened to the cluster.
    pub timeline: Timeline,
}

impl Observation {
    /// The last 1,000 things that have happened, oldest first.
    pub fn timeline(&self) -> impl Iterator<Item = &TimelineEntry> {
        self.timeline.entries()
    }

    /// Each zone, with its last report.
    pub fn zones(&self) -> impl Iterator<Item = (ZoneId, &Report)> + Clone {
        self.servers.iter().filter_map(|server| Some((server.id.zone()?, &*server.report)))
    }

    /// What each occupied cell costs, in cell order.
    pub fn demand(&self) -> Vec<Demand> {
        demand::from_reports(self.zones(), &self.map, &[])
    }
}
