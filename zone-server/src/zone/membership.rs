//! The link to the orchestrator: reports go out, and the time, the peers and the cell map come back. Without
//! it, the zone runs on with what it last heard.

use super::Output;
use super::running::{End, Flow, Running};
use std::time::Duration;
use worldmesh_model::{EntityId, MapChange, Time, ZoneId};
use worldmesh_proto::control::v1::{self as control, member_frame, orchestrator_frame};
use worldmesh_proto::{HeartbeatAction, LinkEvent};
use worldmesh_store::{Request, StoreError};

const STUCK_EXAMPLES: usize = 4;

impl Running {
    fn tell_orchestrator(&mut self, body: member_frame::Body) {
        self.outputs.push_back(Output::Orchestrator(control::MemberFrame { body: Some(body) }));
    }

    pub(super) fn report_if_due(&mut self, now: Time) {
        match self.pulse.poll(now) {
            Some(HeartbeatAction::Report) => self.report(now),
            Some(HeartbeatAction::GiveUp) => self.outputs.push_back(Output::ResetOrchestrator),
            None => {}
        }
    }

    fn report(&mut self, now: Time) {
        let cells = self.world.weights();
        let stuck = || self.handoffs.stuck(self.tick(), self.rules.catalog().settings());
        let queues = [
            ("awaiting a commit", self.world.backlog()),
            ("unacknowledged transfers", self.peers.backlog()),
            ("messages", self.post.backlog()),
        ];
        let queue = |(name, [depth, bound]): (&str, [usize; 2])| control::Queue {
            name: name.to_owned(),
            depth: depth as u32,
            bound: bound as u32,
        };
        let report = control::Report {
            asked_us: now.as_micros() as u64,
            tick: self.tick().0,
            committing: match self.store.request.as_deref() {
                Some(Request::Commit(commit)) => {
                    (commit.writes.len() + commit.sent.len() + commit.claims.len()) as u32
                }
                _ => 0,
            },
            cells: cells
                .map(|(cell, entities, weight)| control::Occupancy {
                    cell: Some(cell.into()),
                    entities,
                    weight: weight as f32,
                })
                .collect(),
            entities: self.world.len() as u32,
            mirrors: self.mirrors() as u32,
            handoffs: self.handoffs.adopted,
            load: self.meter.load(),
            tick_ms_p99: self.meter.tick_ms_p99(),
            price: self.world.costs.price(),
            draining: self.drain.is_some() || self.stopping.is_some(),
            shedding: self.shedding().into(),
            cluster_us: self.ticker.cluster_time(now).unwrap_or_default().as_micros() as u64,
            queues: queues.map(queue).into(),
            peers: self.peers.heard_by(self.tick()).map(|zone| zone.0).collect(),
            stuck: stuck().count() as u32,
            stuck_examples: stuck().take(STUCK_EXAMPLES).map(EntityId::to_bits).collect(),
            ..control::Report::default()
        };
        self.tell_orchestrator(member_frame::Body::Report(report));
    }

    pub(super) fn orchestrator(&mut self, now: Time, link: LinkEvent<control::OrchestratorFrame>) -> Flow {
        match link {
            LinkEvent::Up => {
                let zone = Some(control::ZoneAddress { id: self.id.0, address: self.address.clone() });
                let hello = control::Hello {
                    protocol: worldmesh_proto::PROTOCOL,
                    world: self.world_id,
                    epoch: self.epoch,
                    version: self.rules.catalog().settings().version,
                    layout_hash: self.rules.catalog().schema().layout_hash(),
                    zone,
                    ..control::Hello::default()
                };
                self.tell_orchestrator(member_frame::Body::Hello(hello));
                self.ticker.forget_exchanges();
                self.pulse.start(now);
                self.report_if_due(now);
            }
            LinkEvent::Down => self.pulse.stop(),
            LinkEvent::Frame(frame) => {
                self.pulse.heard();
                self.drain.iter_mut().for_each(|drain| drain.led = now);
                return frame.body.map_or(Ok(()), |body| self.obey(now, body));
            }
        }
        Ok(())
    }

    fn obey(&mut self, now: Time, body: orchestrator_frame::Body) -> Flow {
        use orchestrator_frame::Body;
        match body {
            // A zone that is cut off from the store would otherwise never learn of it.
            Body::Dead(_) if !self.is_leaving() => {
                return Err(End::Failed(StoreError::Fenced(self.id).to_string()));
            }
            Body::Refusal(reason) => {
                self.refusal = Some(format!("the orchestrator refused this zone: {}", reason.escape_debug()));
                self.stopping.get_or_insert(0);
            }
            Body::Clock(clock) => {
                let [asked, cluster] = [clock.asked_us, clock.cluster_us].map(Duration::from_micros);
                self.ticker.synchronise(asked, now, cluster);
            }
            Body::Directory(directory) => {
                directory.zones.into_iter().for_each(|zone| self.meet(ZoneId(zone.id), zone.address));
            }
            Body::Map(mut change) => {
                let trace = change.trace.take();
                match MapChange::try_from(change).ok().and_then(|change| self.map.changed(change)) {
                    Some(map) => {
                        let occupied = self.world.publisher.occupied().map(|(cell, _)| cell);
                        self.traces.map_changed((self.id, self.tick()), [&self.map, &map], occupied, trace);
                        (self.map, self.commits.due) = (map, now);
                        self.review_cells();
                    }
                    // The next link starts with a whole one.
                    None => {
                        tracing::error!(
                            "a change of the cell map does not fit, so the link to the orchestrator is reset"
                        );
                        self.outputs.push_back(Output::ResetOrchestrator);
                    }
                }
            }
            Body::DrainWithinMs(within) => self.begin_drain(now, Duration::from_millis(within), false),
            Body::Alone(_) => self.cut_drain_short(now, "no other zone can take its cells"),
            Body::Dead(_) | Body::World(_) | Body::Login(_) | Body::Gateways(_) | Body::Page(_) => {}
        }
        Ok(())
    }
}
