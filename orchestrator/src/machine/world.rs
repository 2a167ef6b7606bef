//! The world as it was last read from the store, and its clock, which runs on through patches and rollbacks.

use super::clock::ClusterClock;
use super::lease::LeaderLease;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{Schema, Time};
use worldmesh_proto::control::v1 as control;
use worldmesh_store::WorldRecord;

#[derive(Debug)]
pub(super) struct KnownWorld {
    record: WorldRecord,
    schema: Arc<Schema>,
    clock: ClusterClock,
    /// Whether the world is known to have been patched or rolled back since it was read.
    is_outdated: bool,
}

impl KnownWorld {
    /// `unix` is the wall-clock time at `now`, since 1970.
    pub(super) fn new(record: WorldRecord, schema: Schema, now: Time, unix: Duration) -> Self {
        let age = unix.saturating_sub(Duration::from_micros(record.created_unix_us));
        let clock = ClusterClock::new(schema.settings.tick_rate.max(1), now, age);
        Self { record, schema: schema.into(), clock, is_outdated: false }
    }

    pub(super) fn update(&mut self, record: WorldRecord, schema: Schema) {
        self.record = record;
        self.schema = schema.into();
        self.is_outdated = false;
    }

    pub(super) fn mark_outdated(&mut self) {
        self.is_outdated = true;
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    pub(super) fn record(&self) -> &WorldRecord {
        &self.record
    }

    pub(super) fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub(super) fn clock(&self) -> &ClusterClock {
        &self.clock
    }

    pub(super) fn clock_mut(&mut self) -> &mut ClusterClock {
        &mut self.clock
    }

    /// What a gateway is sent when it joins, since it has no store.
    pub(super) fn for_gateway(&self, lease: &LeaderLease) -> control::World {
        control::World {
            id: self.record.identity(),
            schema: self.record.schema.clone(),
            epoch: self.record.epoch,
            leader: lease.holder(),
            first_beat: lease.first_beat(),
        }
    }
}
