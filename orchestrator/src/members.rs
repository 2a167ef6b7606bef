//! Who is in the cluster, and what each last reported.

use crate::balancer::{Demand, Standing};
use crate::demand;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{Cell, CellMap, Time, ZoneId};
use worldmesh_proto::control::v1::{GatewayAddress, Hello, Page, Report, Shedding, ZoneAddress};
use worldmesh_store::Membership;

/// A member that has not reported for this long is given no cells or clients.
const SILENT_AFTER: Duration = Duration::from_secs(2);

/// The driver's name for one member's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberKey(pub u64);

#[derive(Debug, Default)]
pub(crate) struct Member {
    pub(crate) address: String,
    /// Shared with observations.
    pub(crate) report: Arc<Report>,
    /// `None` until its first report, and while it has no link.
    reported_at: Option<Time>,
    /// When an operator last asked it to drain. That counts until its own reports can say so.
    pub(crate) told_to_drain: Option<Time>,
    /// A zone's.
    page: Option<Page>,
    /// Whether a gateway is sent the cell map.
    pub(crate) wants_map: bool,
    /// What the console calls a gateway.
    pub(crate) number: u64,
}

impl Member {
    pub(crate) fn gateway(number: u64, address: String, wants_map: bool) -> Self {
        Self { number, address, wants_map, ..Self::default() }
    }

    pub(crate) fn standing(&self, now: Time) -> Standing {
        let lately = |at: Option<Time>| at.is_some_and(|at| now < at + SILENT_AFTER);
        match (self.report.draining || lately(self.told_to_drain), lately(self.reported_at)) {
            (true, _) => Standing::Draining,
            (false, true) => Standing::Open,
            (false, false) => Standing::Silent,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Peer {
    /// It said hello before the store had said who leads.
    Waiting(Hello),
    Zone(ZoneId),
    Gateway(Member),
}

#[derive(Debug, Default)]
pub(crate) struct Members {
    pub(crate) links: BTreeMap<MemberKey, Peer>,
    /// A zone stays until the store says that it is dead, whatever becomes of its link.
    pub(crate) zones: BTreeMap<ZoneId, Member>,
    /// By zones that have since died.
    past_handoffs: u64,
    /// The one that gateways have been sent. It outlasts the zones.
    pub(crate) page: Option<Page>,
}

impl Members {
    /// Returns whether the zone is new.
    pub(crate) fn add_zone(&mut self, zone: ZoneId, address: String, page: Option<Page>) -> bool {
        let new = !self.zones.contains_key(&zone);
        // Clones share their bytes, and zones nearly always bring the same page.
        let page =
            self.zones.values().map(|other| &other.page).find(|other| **other == page).unwrap_or(&page);
        let member = Member { address, page: page.clone(), ..Member::default() };
        self.zones.entry(zone).or_insert(member);
        new
    }

    /// Takes the newest zone's page, so that it follows a rollout and a rollback. Returns it if it is another.
    pub(crate) fn turn_page(&mut self) -> Option<Page> {
        let newest = self.zones.values().next_back().and_then(|zone| zone.page.as_ref());
        let page = newest.filter(|newest| self.page.as_ref() != Some(newest))?;
        Some(self.page.insert(page.clone()).clone())
    }

    /// Returns the zones that were dead.
    pub(crate) fn remove_dead(&mut self, membership: &Membership) -> Vec<ZoneId> {
        let mut dead = Vec::new();
        for (zone, member) in self.zones.extract_if(.., |zone, _| membership.is_dead(*zone)) {
            tracing::info!(%zone, "a zone has left");
            self.past_handoffs += member.report.handoffs;
            dead.push(zone);
        }
        dead
    }

    /// Forgets a link. If it was a zone's last, returns that zone.
    pub(crate) fn unlink(&mut self, key: MemberKey) -> Option<ZoneId> {
        let Some(Peer::Zone(zone)) = self.links.remove(&key) else { return None };
        let is_last = self.links_of(zone).next().is_none();
        self.zones.get_mut(&zone).filter(|_| is_last)?.reported_at = None;
        Some(zone)
    }

    pub(crate) fn links_of(&self, zone: ZoneId) -> impl Iterator<Item = MemberKey> {
        self.links
            .iter()
            .filter(move |(_, peer)| matches!(peer, Peer::Zone(id) if *id == zone))
            .map(|link| *link.0)
    }

    /// Keeps the report. Returns false if the link is no admitted member's.
    pub(crate) fn report(&mut self, now: Time, key: MemberKey, report: Report) -> bool {
        let member = match self.links.get_mut(&key) {
            Some(Peer::Gateway(member)) => Some(member),
            Some(Peer::Zone(zone)) => self.zones.get_mut(zone),
            Some(Peer::Waiting(_)) | None => return false,
        };
        if let Some(member) = member {
            (member.report, member.reported_at) = (Arc::new(report), Some(now));
        }
        true
    }

    /// The zones that are alive but have not joined.
    pub(crate) fn absent(&self, membership: &Membership) -> Vec<ZoneId> {
        membership.live.iter().copied().filter(|zone| !self.zones.contains_key(zone)).collect()
    }

    /// Of every live zone.
    pub(crate) fn standings(&self, now: Time, membership: &Membership) -> BTreeMap<ZoneId, Standing> {
        let absent = self.absent(membership).into_iter().map(|zone| (zone, Standing::Silent));
        self.zones.iter().map(|(zone, member)| (*zone, member.standing(now))).chain(absent).collect()
    }

    /// Whether a zone other than `zone` can take cells.
    pub(crate) fn has_heir(&self, now: Time, zone: ZoneId) -> bool {
        self.zones.iter().any(|(other, member)| *other != zone && member.standing(now) == Standing::Open)
    }

    pub(crate) fn addresses(&self) -> Vec<ZoneAddress> {
        self.zones
            .iter()
            .map(|(zone, member)| ZoneAddress { id: zone.0, address: member.address.clone() })
            .collect()
    }

    pub(crate) fn gateways(&self) -> impl Iterator<Item = (MemberKey, &Member)> {
        self.links.iter().filter_map(|(key, peer)| match peer {
            Peer::Gateway(member) => Some((*key, member)),
            _ => None,
        })
    }

    /// Where the gateway at `key` can send clients. One that sheds logins still takes a `draining` one's players.
    pub(crate) fn open_gateways(&self, now: Time, key: MemberKey, draining: bool) -> Vec<GatewayAddress> {
        let is_open = |member: &Member| {
            let has_room = draining || member.report.shedding() != Shedding::NewLogins;
            member.standing(now) == Standing::Open && member.report.tick > 0 && has_room
        };
        let open = self.gateways().filter(|(other, member)| *other != key && is_open(member));
        open.map(|(_, member)| GatewayAddress {
            address: member.address.clone(),
            clients: member.report.clients,
        })
        .collect()
    }

    /// Those of every zone that this orchestrator has heard from.
    pub(crate) fn handoffs(&self) -> u64 {
        self.past_handoffs + self.zones.values().map(|member| member.report.handoffs).sum::<u64>()
    }

    pub(crate) fn demand(&self, map: &CellMap, unloaded: &[(Cell, u32)]) -> Vec<Demand> {
        demand::of(self.zones.iter().map(|(zone, member)| (*zone, &*member.report)), map, unloaded)
    }
}
