//! The link to the orchestrator: reports go out, and the time, the peers and the cell map come back. Without
//! it, the zone runs on with what it last heard.

use super::Output;
use super::running::{Flow, Running};
use std::time::Duration;
use worldmesh_model::{Axis, CellMap, Region, Time, ZoneId};
use worldmesh_proto::control::v1::{self as control, member_frame, orchestrator_frame, region};
use worldmesh_service::{Beat, Link};
use worldmesh_store::{Request, StoreError};

impl Running {
    fn tell_orchestrator(&mut self, body: member_frame::Body) {
        self.outputs.push_back(Output::Orchestrator(control::MemberFrame { body: Some(body) }));
    }

    pub(super) fn report_if_due(&mut self, now: Time) {
        match self.pulse.poll(now) {
            Some(Beat::Report) => self.report(now),
            Some(Beat::GiveUp) => self.outputs.push_back(Output::ResetOrchestrator),
            None => {}
        }
    }

    fn report(&mut self, now: Time) {
        let cells = self.world.publisher.occupied();
        let report = control::Report {
            asked_us: now.as_micros() as u64,
            tick: self.tick().0,
            clients: 0,
            committing: match self.store.request.as_deref() {
                Some(Request::Commit(commit)) => {
                    (commit.writes.len() + commit.sent.len() + commit.claims.len()) as u32
                }
                _ => 0,
            },
            cells: cells
                .map(|(cell, entities)| control::Occupancy { cell: Some(cell.into()), entities })
                .collect(),
            mirrors: self.view.table().entities().saturating_sub(self.world.len()) as u32,
            handoffs: self.handoffs.adopted,
            load: self.cost.load,
            tick_ms_p99: self.cost.tick_ms_p99,
            cluster_us: self.ticker.cluster_time(now).unwrap_or_default().as_micros() as u64,
        };
        self.tell_orchestrator(member_frame::Body::Report(report));
    }

    pub(super) fn orchestrator(&mut self, now: Time, link: Link<control::OrchestratorFrame>) -> Flow {
        match link {
            Link::Up => {
                let zone = Some(control::ZoneAddress { id: self.id.0, address: self.address.clone() });
                let hello =
                    control::Hello { protocol: worldmesh_proto::PROTOCOL, world: self.world_id, zone };
                self.tell_orchestrator(member_frame::Body::Hello(hello));
                self.ticker.forget_exchanges();
                self.pulse.start(now);
                self.report_if_due(now);
            }
            Link::Down => self.pulse.stop(),
            Link::Frame(frame) => {
                self.pulse.heard();
                return frame.body.map_or(Ok(()), |body| self.obey(now, body));
            }
        }
        Ok(())
    }

    fn obey(&mut self, now: Time, body: orchestrator_frame::Body) -> Flow {
        use orchestrator_frame::Body;
        match body {
            // A zone that is cut off from the store would otherwise never learn of it.
            Body::Dead(_) if !self.is_leaving() => return Err(Err(StoreError::Fenced(self.id).to_string())),
            Body::Refusal(reason) => {
                self.refusal = Some(format!("the orchestrator refused this zone: {}", reason.escape_debug()));
                self.stopping.get_or_insert(0);
            }
            Body::Clock(clock) => {
                let [asked, cluster] = [clock.asked_us, clock.cluster_us].map(Duration::from_micros);
                self.ticker.synchronise(asked, now, cluster);
            }
            Body::Directory(control::Directory { zones, map, moved, .. }) => {
                zones.into_iter().for_each(|zone| self.meet(ZoneId(zone.id), zone.address));
                let moved =
                    moved.iter().map(|moved| (moved.cell.unwrap_or_default().into(), ZoneId(moved.zone)));
                let map = map.and_then(read_region).map(|plane| CellMap { plane, moved: moved.collect() });
                if map.is_some() && map != self.map {
                    self.map = map;
                    self.world.moved = self.world.iter().map(|entity| entity.identity.id).collect();
                    self.commits.due = now;
                }
            }
            Body::Dead(_) | Body::World(_) | Body::Login(_) => {}
        }
        Ok(())
    }
}

fn read_region(region: control::Region) -> Option<Region> {
    Some(match region.owner? {
        region::Owner::Zone(zone) => Region::Zone(ZoneId(zone)),
        region::Owner::Cut(cut) => Region::Cut {
            axis: if cut.by_z { Axis::Z } else { Axis::X },
            at: (cut.major, cut.minor),
            low: read_region(*cut.low?)?.into(),
            high: read_region(*cut.high?)?.into(),
        },
    })
}
