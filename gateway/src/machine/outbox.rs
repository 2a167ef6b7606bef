//! What one shard's players have for the zones, until the state machine collects it.

use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::ZoneId;
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_proto::zone::v1::{GatewayFrame, Inputs};
use worldmesh_telemetry::Counter;

/// The most datagrams whose inputs wait in one shard. Further ones are dropped, and their clients repeat them.
const MAX_UNSENT_INPUTS: usize = 16_384;

#[derive(Default)]
pub(super) struct Outbox {
    /// The zones whose links are up.
    up: BTreeSet<ZoneId>,
    frames: BTreeMap<ZoneId, GatewayFrame>,
    inputs: usize,
    drops: Counter,
}

impl Outbox {
    pub(super) fn new(drops: Counter) -> Self {
        Self { drops, ..Self::default() }
    }

    pub(super) fn set_zones_up(&mut self, up: BTreeSet<ZoneId>) {
        self.up = up;
    }

    pub(super) fn is_up(&self, zone: ZoneId) -> bool {
        self.up.contains(&zone)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether it takes one more datagram's inputs. If not, those are counted as dropped.
    pub(super) fn has_room(&self) -> bool {
        let has_room = self.inputs < MAX_UNSENT_INPUTS;
        if !has_room {
            self.drops.add(1);
        }
        has_room
    }

    pub(super) fn queue_inputs(&mut self, zone: ZoneId, inputs: Inputs) {
        self.frames.entry(zone).or_default().inputs.push(inputs);
        self.inputs += 1;
    }

    /// Lets a zone add its own span to the trace of a login.
    pub(super) fn queue_login_trace(&mut self, zone: ZoneId, trace: TraceContext) {
        self.frames.entry(zone).or_default().logins.push(trace);
    }

    pub(super) fn take(&mut self) -> BTreeMap<ZoneId, GatewayFrame> {
        self.inputs = 0;
        std::mem::take(&mut self.frames)
    }
}
