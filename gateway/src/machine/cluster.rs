//! The gateway's side towards the cluster: the orchestrator, the clock, and the zones' feeds.

use super::{Gateway, Output};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::clock::{Pacing, Ticker};
use worldmesh_model::{Catalog, Role, Schema, SchemaError, Tick, Time, ZoneId};
use worldmesh_proto::control::v1::{
    self as control, MemberFrame, OrchestratorFrame, member_frame, orchestrator_frame,
};
use worldmesh_proto::zone::v1::Batch;
use worldmesh_proto::{HeartbeatAction, LinkEvent};
use worldmesh_replication::feed::{self, Coverage, Subscriber};
use worldmesh_replication::snapshot::Encoder;
use worldmesh_replication::wire::Close;

/// What the gateway has once it knows the world.
pub(super) struct Cluster {
    world: u64,
    pub(super) epoch: u64,
    pub(super) catalog: Arc<Catalog>,
    pub(super) ticker: Ticker,
    pub(super) feeds: Subscriber,
    /// `None` when clients see everything.
    pub(super) coverage: Option<Coverage>,
    pub(super) encoder: Encoder,
    /// Whether each one's link is up.
    zones: BTreeMap<ZoneId, bool>,
}

impl Cluster {
    fn new(
        world: &control::World,
        schema: Schema,
        pacing: Pacing,
        threads: NonZeroUsize,
    ) -> Result<Self, SchemaError> {
        let catalog = Arc::new(Catalog::new(schema)?);
        let settings = catalog.settings();
        let reach_m = settings.interest_radius_m + settings.interest_margin_m;
        Ok(Self {
            world: world.id,
            epoch: world.epoch,
            ticker: Ticker::new(settings.tick_rate, pacing),
            feeds: Subscriber::new(catalog.clone(), Role::Client),
            coverage: (settings.interest_radius_m > 0.0).then(|| Coverage::new(settings, reach_m)),
            encoder: Encoder::new(catalog.clone(), threads),
            zones: BTreeMap::new(),
            catalog,
        })
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ticker.last().is_some() && self.zones.values().any(|up| *up)
    }

    pub(super) fn is_linked_to(&self, zone: ZoneId) -> bool {
        self.zones.get(&zone) == Some(&true)
    }

    /// The next tick, and when to build it: as soon as the zones that met the last deadline have delivered
    /// it. So a zone that falls behind delays everyone once, and then only its own entities.
    pub(super) fn next_tick(&self, now: Time) -> Option<(Tick, Time)> {
        self.ticker.schedule(now, |tick| self.feeds.is_ready(tick))
    }
}

impl Gateway {
    pub(super) fn tell_orchestrator(&mut self, body: member_frame::Body) {
        self.outputs.push_back(Output::Orchestrator(MemberFrame { body: Some(body) }));
    }

    pub(super) fn report_if_due(&mut self, now: Time) {
        match self.pulse.poll(now) {
            Some(HeartbeatAction::Report) => {}
            Some(HeartbeatAction::GiveUp) => return self.outputs.push_back(Output::ResetOrchestrator),
            None => return,
        }
        let ticker = self.cluster.as_ref().map(|cluster| &cluster.ticker);
        let report = control::Report {
            asked_us: now.as_micros() as u64,
            tick: ticker.and_then(Ticker::last).unwrap_or_default().0,
            cluster_us: ticker.and_then(|ticker| ticker.cluster_time(now)).unwrap_or_default().as_micros()
                as u64,
            clients: self.players.len() as u32,
            mirrors: self.cluster.as_ref().map_or(0, |cluster| cluster.feeds.table().entities() as u32),
            subscribed_cells: self.cluster.as_ref().map_or(0, |cluster| cluster.feeds.cells() as u32),
            load: self.meter.load(),
            tick_ms_p99: self.meter.tick_ms_p99(),
            draining: self.drain.is_some(),
            shedding: self.shedding().into(),
            ..Default::default()
        };
        self.tell_orchestrator(member_frame::Body::Report(report));
    }

    pub(super) fn orchestrator(&mut self, now: Time, link: LinkEvent<OrchestratorFrame>) {
        use orchestrator_frame::Body;
        let body = match link {
            LinkEvent::Up => {
                self.pulse.start(now);
                self.cluster.iter_mut().for_each(|cluster| cluster.ticker.forget_exchanges());
                let world = self.cluster.as_ref().map_or(0, |cluster| cluster.world);
                let hello = control::Hello {
                    protocol: worldmesh_proto::PROTOCOL,
                    world,
                    epoch: self.cluster.as_ref().map_or(0, |cluster| cluster.epoch),
                    version: self.cluster.as_ref().map_or(0, |cluster| cluster.catalog.settings().version),
                    gateway_address: self.address.clone(),
                    wants_map: self.map.is_some(),
                    ..control::Hello::default()
                };
                return self.tell_orchestrator(member_frame::Body::Hello(hello));
            }
            LinkEvent::Down => {
                self.admitted = false;
                self.pulse.stop();
                return self.logins.forget_asked();
            }
            LinkEvent::Frame(frame) => frame.body,
        };
        self.pulse.heard();
        match (body, &mut self.cluster) {
            (Some(Body::Refusal(reason)), _) => {
                self.outputs.push_back(Output::Exit(Err(format!(
                    "the orchestrator refused this gateway: {}",
                    reason.escape_debug()
                ))));
            }
            (Some(Body::World(world)), _) => {
                if let Err(error) = self.learn_world(now, &world) {
                    return self.outputs.push_back(Output::Exit(Err(format!("the world has an {error}"))));
                }
                self.admitted = true;
                self.pulse.start(now);
                self.report_if_due(now);
            }
            (Some(Body::Clock(clock)), Some(cluster)) => {
                let [asked, time] = [clock.asked_us, clock.cluster_us].map(Duration::from_micros);
                cluster.ticker.synchronise(asked, now, time);
            }
            (Some(Body::Directory(directory)), Some(cluster)) => {
                let listed = |zone: &ZoneId| {
                    directory.zones.iter().any(|listed| listed.id == zone.0)
                        || directory.absent.contains(&zone.0)
                };
                for (zone, _) in cluster.zones.extract_if(.., |zone, _| !listed(zone)) {
                    cluster.feeds.disconnect(zone);
                    self.outputs.push_back(Output::ForgetZone(zone));
                }
                for control::ZoneAddress { id, address } in directory.zones {
                    cluster.zones.entry(ZoneId(id)).or_insert_with(|| {
                        self.outputs.push_back(Output::Dial {
                            world: cluster.world,
                            zone: ZoneId(id),
                            address,
                        });
                        false
                    });
                }
            }
            (Some(Body::Page(page)), _) => self.outputs.push_back(Output::Page(page)),
            (Some(Body::Map(change)), _) => self.map_changed(change),
            (Some(Body::Gateways(others)), _) => self.others = others.open,
            (Some(Body::Login(result)), _) => self.logged_in(now, &result),
            _ => {}
        }
    }

    /// After a patch or a rollback it starts afresh. Its clients connect again, and find out from their welcomes
    /// whether they can still play, and whether they carry on where they were.
    fn learn_world(&mut self, now: Time, world: &control::World) -> Result<(), SchemaError> {
        let schema = Schema::from_json(&world.schema)?;
        if let Some(cluster) = &self.cluster {
            let reason = if cluster.world != world.id || cluster.epoch != world.epoch {
                tracing::warn!(
                    epoch = world.epoch,
                    "the world was rolled back, so every client logs in afresh"
                );
                Close::RolledBack
            } else if *cluster.catalog.schema() != schema {
                tracing::info!("the world is now at version {} of its game", schema.settings.version);
                Close::ShuttingDown
            } else {
                return Ok(());
            };
            self.outputs.extend(cluster.zones.keys().map(|zone| Output::ForgetZone(*zone)));
            for key in self.lobby.keys().chain(self.players.keys()).copied().collect::<Vec<_>>() {
                self.close(now, key, reason);
            }
            self.to_zones.clear();
            // The next encoder counts from zero.
            self.figures.counted = Default::default();
        }
        self.cluster = Some(Cluster::new(world, schema, self.pacing, self.threads)?);
        Ok(())
    }

    pub(super) fn zone(&mut self, now: Time, zone: ZoneId, link: LinkEvent<Batch>) {
        let Some(cluster) = &mut self.cluster else { return };
        let Some(up) = cluster.zones.get_mut(&zone) else { return };
        match link {
            LinkEvent::Up => {
                *up = true;
                cluster.feeds.connect(zone, cluster.coverage.is_none());
                self.flush();
            }
            LinkEvent::Down => {
                *up = false;
                cluster.feeds.disconnect(zone);
            }
            LinkEvent::Frame(Batch { tick, records, events }) => {
                if cluster.ticker.last().is_some() {
                    self.figures.vitals.fed(now.saturating_sub(cluster.ticker.start(Tick(tick))));
                }
                let on_time = now <= cluster.ticker.deadline(Tick(tick));
                if let Err(error) =
                    cluster.feeds.receive(zone, feed::Batch { tick: Tick(tick), records }, on_time)
                {
                    self.reset_zone(zone, error);
                }
                events.into_iter().for_each(|events| self.pass_on(now, events));
            }
        }
    }

    pub(super) fn reset_zone(&mut self, zone: ZoneId, error: Malformed) {
        tracing::error!(%zone, %error, "the link to a zone is reset");
        self.outputs.push_back(Output::ResetZone(zone));
    }

    /// Sends each zone its inputs and any change of subscription, in one frame.
    pub(super) fn flush(&mut self) {
        self.flush_at = None;
        if let Some(cluster) = &mut self.cluster {
            cluster.feeds.poll_requests(|zone, request| {
                self.to_zones.entry(zone).or_default().feed_request = request.encode()
            });
        }
        self.outputs.extend(
            std::mem::take(&mut self.to_zones).into_iter().map(|(zone, frame)| Output::Zone(zone, frame)),
        );
    }
}
