//! Who is in the cluster, and what each last reported.

use crate::partition::Occupancy;
use std::collections::BTreeMap;
use worldmesh_model::{CellMap, ZoneId};
use worldmesh_proto::control::v1::{Hello, Report, StatusResponse, ZoneAddress, ZoneStatus};
use worldmesh_store::Roster;

/// The driver's name for one member's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberKey(pub u64);

#[derive(Debug)]
pub(crate) enum Peer {
    /// It said hello before the store had said who leads.
    Waiting(Hello),
    Zone(ZoneId),
    Gateway {
        clients: u32,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Members {
    pub(crate) links: BTreeMap<MemberKey, Peer>,
    /// A zone stays until the store says that it is dead, whatever becomes of its link.
    zones: BTreeMap<ZoneId, (String, Report)>,
    /// By zones that have since died.
    past_handoffs: u64,
}

impl Members {
    /// Returns whether the zone is new.
    pub(crate) fn add_zone(&mut self, zone: ZoneId, address: String) -> bool {
        let new = !self.zones.contains_key(&zone);
        self.zones.entry(zone).or_insert((address, Report::default()));
        new
    }

    /// Returns the zones that were dead.
    pub(crate) fn remove_dead(&mut self, roster: &Roster) -> Vec<ZoneId> {
        let mut dead = Vec::new();
        for (zone, (_, report)) in self.zones.extract_if(.., |zone, _| roster.is_dead(*zone)) {
            tracing::info!(%zone, "a zone has left");
            self.past_handoffs += report.handoffs;
            dead.push(zone);
        }
        dead
    }

    pub(crate) fn links_of(&self, zone: ZoneId) -> impl Iterator<Item = MemberKey> {
        self.links
            .iter()
            .filter(move |(_, peer)| matches!(peer, Peer::Zone(id) if *id == zone))
            .map(|link| *link.0)
    }

    /// Keeps the report. Returns false if the link is no admitted member's.
    pub(crate) fn report(&mut self, key: MemberKey, report: Report) -> bool {
        match self.links.get_mut(&key) {
            Some(Peer::Gateway { clients }) => *clients = report.clients,
            Some(Peer::Zone(zone)) => _ = self.zones.entry(*zone).and_modify(|member| member.1 = report),
            Some(Peer::Waiting(_)) | None => return false,
        }
        true
    }

    pub(crate) fn zone_ids(&self) -> Vec<ZoneId> {
        self.zones.keys().copied().collect()
    }

    /// The zones that are alive but have not joined.
    pub(crate) fn absent(&self, roster: &Roster) -> Vec<u32> {
        roster.live.iter().filter(|zone| !self.zones.contains_key(zone)).map(|zone| zone.0).collect()
    }

    pub(crate) fn addresses(&self) -> Vec<ZoneAddress> {
        self.zones
            .iter()
            .map(|(zone, (address, _))| ZoneAddress { id: zone.0, address: address.clone() })
            .collect()
    }

    pub(crate) fn occupancy(&self) -> Occupancy {
        let mut occupancy = Occupancy::new();
        for cell in self.zones.values().flat_map(|(_, report)| &report.cells) {
            *occupancy.entry(cell.cell.unwrap_or_default().into()).or_default() += u64::from(cell.entities);
        }
        occupancy
    }

    /// The parts of a status that members report.
    pub(crate) fn status(&self, map: Option<&CellMap>) -> StatusResponse {
        let mut cells = BTreeMap::<ZoneId, u32>::new();
        for owner in self.occupancy().into_keys().filter_map(|cell| Some(map?.owner(cell))) {
            *cells.entry(owner).or_default() += 1;
        }
        let zones = self.zones.iter().map(|(zone, (address, report))| ZoneStatus {
            id: zone.0,
            address: address.clone(),
            cells: cells.get(zone).copied().unwrap_or(0),
            entities: report.cells.iter().map(|cell| cell.entities).sum(),
            mirrors: report.mirrors,
            load: report.load,
            tick_ms_p99: report.tick_ms_p99,
        });
        let zones: Vec<_> = zones.collect();
        let gateways = self.links.values().filter_map(|peer| match peer {
            Peer::Gateway { clients } => Some(*clients),
            _ => None,
        });
        StatusResponse {
            entities: zones.iter().map(|zone| u64::from(zone.entities)).sum(),
            clients: gateways.clone().sum(),
            gateways: gateways.count() as u32,
            handoffs: self.past_handoffs
                + self.zones.values().map(|(_, report)| report.handoffs).sum::<u64>(),
            zones,
            ..StatusResponse::default()
        }
    }
}
