//! The world as a gateway has it: the cluster's clock, the zones' feeds merged into one table, and the encoder that
//! turns that table into snapshots. A patch or a rollback replaces all of it.

use super::io::{ClientKey, Output, Outputs};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::clock::{Pacing, Ticker};
use worldmesh_model::{
    Catalog, Cell, EntityId, Point, Role, Schema, SchemaError, SessionNumber, Settings, SpaceId, Tick, Time,
    ZoneId,
};
use worldmesh_proto::control::v1 as control;
use worldmesh_replication::Table;
use worldmesh_replication::feed::{Batch, Coverage, Request, Subscriber};
use worldmesh_replication::snapshot::{Ack, Encoder, Link, Route, Stats, Viewer};
use worldmesh_replication::wire::{Close, Frame, Welcome};

/// Where one player looks from.
pub(super) struct Viewpoint {
    pub(super) avatar_cell: Cell,
    /// The centre of its view, which a camera can move. `None` before its first snapshot.
    pub(super) focus: Option<(SpaceId, Point)>,
}

pub(super) struct ReplicatedWorld {
    id: u64,
    epoch: u64,
    /// The orchestrator that last led, and the last beat of the lease that it told of.
    leader: u64,
    lease_beat: u64,
    catalog: Arc<Catalog>,
    ticker: Ticker,
    feeds: Subscriber,
    /// `None` when clients see everything.
    coverage: Option<Coverage>,
    encoder: Encoder,
}

impl ReplicatedWorld {
    pub(super) fn new(
        announced: &control::World,
        schema: Schema,
        pacing: Pacing,
        snapshot_threads: NonZeroUsize,
    ) -> Result<Self, SchemaError> {
        let catalog = Arc::new(Catalog::new(schema)?);
        let settings = catalog.settings();
        let reach_m = settings.interest_radius_m + settings.interest_margin_m;
        Ok(Self {
            id: announced.id,
            epoch: announced.epoch,
            leader: announced.leader,
            lease_beat: announced.first_beat,
            ticker: Ticker::new(settings.tick_rate, pacing),
            feeds: Subscriber::new(catalog.clone(), Role::Client),
            coverage: (settings.interest_radius_m > 0.0).then(|| Coverage::new(settings, reach_m)),
            encoder: Encoder::new(catalog.clone(), snapshot_threads),
            catalog,
        })
    }

    pub(super) fn id(&self) -> u64 {
        self.id
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn schema(&self) -> &Schema {
        self.catalog.schema()
    }

    pub(super) fn settings(&self) -> &Settings {
        self.catalog.settings()
    }

    /// The entities, as of the last tick.
    pub(super) fn table(&self) -> &Table {
        self.feeds.table()
    }

    /// If the orchestrator announces another world than this one, logs that, and gives the reason for closing clients.
    pub(super) fn reason_to_replace(&self, announced: &control::World, schema: &Schema) -> Option<Close> {
        if self.id != announced.id || self.epoch != announced.epoch {
            tracing::warn!(
                epoch = announced.epoch,
                "the world was rolled back, so every client logs in afresh"
            );
            Some(Close::RolledBack)
        } else if announced.leader != self.leader && announced.first_beat <= self.lease_beat {
            // With every writer stopped meanwhile, the store cannot tell, and keeps its epoch. But zone ids and
            // generations have gone back, so nothing that this gateway holds can be trusted.
            tracing::warn!("the store was replaced by an earlier copy, so every client logs in afresh");
            Some(Close::RolledBack)
        } else if self.schema() != schema {
            tracing::info!("the world is now at version {} of its game", schema.settings.version);
            Some(Close::ShuttingDown)
        } else {
            None
        }
    }

    /// The orchestrator has announced this same world.
    pub(super) fn follow_leader(&mut self, announced: &control::World) {
        self.leader = announced.leader;
    }

    pub(super) fn welcome(&self, avatar: EntityId, session: SessionNumber) -> Welcome {
        Welcome {
            schema: self.schema().clone(),
            avatar,
            session,
            tick: self.last_tick().unwrap_or_default(),
            epoch: self.epoch,
        }
    }

    pub(super) fn add_to_report(&self, now: Time, report: &mut control::Report) {
        report.tick = self.last_tick().unwrap_or_default().0;
        report.cluster_us = self.ticker.cluster_time(now).unwrap_or_default().as_micros() as u64;
        report.mirrors = self.table().entities() as u32;
        report.subscribed_cells = self.feeds.cells() as u32;
    }

    // The clock.

    pub(super) fn synchronise_clock(&mut self, now: Time, clock: &control::ClockReading) {
        self.lease_beat = clock.lease_beat;
        let asked = Duration::from_micros(clock.asked_us);
        self.ticker.synchronise(asked, now, Duration::from_micros(clock.cluster_us));
    }

    /// The next orchestrator may keep another time than the last.
    pub(super) fn forget_clock_exchanges(&mut self) {
        self.ticker.forget_exchanges();
    }

    pub(super) fn last_tick(&self) -> Option<Tick> {
        self.ticker.last()
    }

    /// The next tick, and when to build it: as soon as the zones that met the last deadline have delivered
    /// it. So a zone that falls behind delays everyone once, and then only its own entities.
    pub(super) fn next_tick(&self, now: Time) -> Option<(Tick, Time)> {
        self.ticker.schedule(now, |tick| self.feeds.is_ready(tick))
    }

    pub(super) fn tick_length(&self) -> Duration {
        Duration::from_secs(1) / self.settings().tick_rate
    }

    /// `None` until the gateway is ticking.
    pub(super) fn time_since_start_of(&self, tick: Tick, now: Time) -> Option<Duration> {
        self.last_tick().map(|_| now.saturating_sub(self.ticker.start(tick)))
    }

    // Feeds.

    pub(super) fn open_feed(&mut self, zone: ZoneId) {
        self.feeds.connect(zone, self.coverage.is_none());
    }

    pub(super) fn close_feed(&mut self, zone: ZoneId) {
        self.feeds.disconnect(zone);
    }

    pub(super) fn receive_batch(&mut self, now: Time, zone: ZoneId, batch: Batch) -> Result<(), Malformed> {
        let on_time = now <= self.ticker.deadline(batch.tick);
        self.feeds.receive(zone, batch, on_time)
    }

    /// Begins `tick`, and brings the table up to it. Returns the zones whose feeds were malformed.
    pub(super) fn advance(&mut self, tick: Tick) -> Vec<(ZoneId, Malformed)> {
        self.ticker.ran(tick);
        self.feeds.advance(tick)
    }

    pub(super) fn follow_avatar(&mut self, avatar: EntityId, wanted: bool) {
        self.feeds.want_avatar(avatar, wanted);
    }

    pub(super) fn subscribe_around(&mut self, tick: Tick, viewpoints: impl Iterator<Item = Viewpoint>) {
        let Some(coverage) = &mut self.coverage else { return };
        for Viewpoint { avatar_cell, focus } in viewpoints {
            let cell = focus.map_or(avatar_cell, |(space, point)| self.catalog.grid().cell(space, point));
            coverage.touch(cell, tick, &mut self.feeds);
        }
    }

    pub(super) fn unsubscribe_unused_cells(&mut self) {
        if let (Some(coverage), Some(tick)) = (&mut self.coverage, self.ticker.last()) {
            coverage.sweep(tick, &mut self.feeds);
        }
    }

    pub(super) fn poll_feed_requests(&mut self, send: impl FnMut(ZoneId, Request)) {
        self.feeds.poll_requests(send);
    }

    /// The most batches from any one zone that have yet to be applied.
    pub(super) fn feed_backlog(&self) -> usize {
        self.feeds.backlog()
    }

    // Snapshots.

    pub(super) fn build_snapshots<'a>(
        &mut self,
        tick: Tick,
        clients: impl Iterator<Item = (ClientKey, &'a mut Viewer, Link)>,
        outputs: &mut Outputs,
    ) {
        self.encoder.build(tick, &mut self.feeds, clients, |key, route, packet| match route {
            Route::Datagram => outputs.push(Output::Datagram(key, packet)),
            Route::Stream => outputs.send_frame(key, &Frame::Oversize(packet)),
        });
    }

    pub(super) fn acknowledge(&mut self, viewer: &mut Viewer, ack: &Ack) {
        self.encoder.acknowledge(viewer, ack);
    }

    pub(super) fn close_viewer(&mut self, viewer: Viewer) {
        self.encoder.close(viewer);
    }

    pub(super) fn thin_distant_updates(&mut self, thinning: bool) {
        self.encoder.thin_distant_updates(thinning);
    }

    pub(super) fn snapshot_stats(&self) -> Stats {
        self.encoder.stats()
    }
}
