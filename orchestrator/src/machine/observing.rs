//! Gives observations. Nothing here changes what the orchestrator decides.

use super::{Orchestrator, Output, StoreTag};
use crate::members::Member;
use crate::observation::{Observation, Role, Server, ServerId};
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::Request;

/// A store that takes this long over a survey is as good as down, though the request has yet to fail.
const STORE_SILENT_AFTER: Duration = Duration::from_secs(2);

impl Orchestrator {
    /// The cluster now, at a cost that does not grow with its cells. Call it twice a second: each call also asks
    /// the store about quarantines and recoveries, for the next.
    pub fn observe(&mut self, now: Time) -> Observation {
        if self.leads() && !self.store_failing && !std::mem::replace(&mut self.chronicle.inspecting, true) {
            self.outputs.push_back(Output::Store(StoreTag::Inspection, None, Request::ReadHealth.into()));
        }
        let observation = self.observation(now);
        self.sample(&observation);
        observation
    }

    fn observation(&self, now: Time) -> Observation {
        let (chronicle, members) = (&self.chronicle, &self.members);
        let silence = now.saturating_sub(chronicle.store_answered_at);
        let is_silent = self.poll_at.is_none() && silence >= STORE_SILENT_AFTER;
        let silence = is_silent.then(|| format!("it has not answered for {} s", silence.as_secs()));
        let anyones = Observation {
            unix: self.unix_at_start + now,
            role: if self.stands_by() { Role::Standby } else { Role::Starting },
            schema: self.known.as_ref().map(|known| known.schema.clone()),
            tick: self.known.as_ref().map(|known| known.clock.tick(now)).unwrap_or_default(),
            store_trouble: chronicle.store_error.clone().or(silence),
            timeline: chronicle.timeline.clone(),
            ..Observation::default()
        };
        if !self.leads() {
            return anyones;
        }
        let zones = members.zones.iter().map(|(zone, member)| (ServerId::Zone(*zone), member));
        let gateways = members.gateways().map(|(_, member)| (ServerId::Gateway(member.number), member));
        let server = |(id, member): (_, &Member)| Server {
            id,
            address: member.address.clone(),
            standing: member.standing(now),
            report: member.report.clone(),
        };
        Observation {
            role: Role::Leading,
            handoffs: members.handoffs(),
            cell_moves: self.mapping.cell_moves,
            map: self.mapping.map.clone(),
            servers: zones.chain(gateways).map(server).collect(),
            inspection: chronicle.inspection.clone(),
            ..anyones
        }
    }
}
