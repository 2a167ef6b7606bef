//! The links to zones: which to keep, which are up, and the frame that waits to be sent on each.

use super::io::{Output, Outputs};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Time, ZoneId};
use worldmesh_proto::control::v1::{Directory, ZoneAddress};
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_proto::zone::v1::{GatewayFrame, Inputs};
use worldmesh_replication::feed::Request;

/// Inputs wait this long for others to the same zone.
pub(crate) const INPUT_BATCH_DELAY: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct ZoneLinks {
    /// For each zone that is dialled, whether its link is up.
    is_up: BTreeMap<ZoneId, bool>,
    unsent: BTreeMap<ZoneId, GatewayFrame>,
    flush_at: Option<Time>,
}

impl ZoneLinks {
    pub(super) fn contains(&self, zone: ZoneId) -> bool {
        self.is_up.contains_key(&zone)
    }

    pub(super) fn is_up(&self, zone: ZoneId) -> bool {
        self.is_up.get(&zone) == Some(&true)
    }

    pub(super) fn is_any_up(&self) -> bool {
        self.is_up.values().any(|is_up| *is_up)
    }

    pub(super) fn set_up(&mut self, zone: ZoneId, is_up: bool) {
        self.is_up.insert(zone, is_up);
    }

    /// Dials the zones that are new in `directory`. Forgets those that are no longer in it, and returns them.
    pub(super) fn apply_directory(
        &mut self,
        world: u64,
        directory: Directory,
        outputs: &mut Outputs,
    ) -> Vec<ZoneId> {
        let is_listed = |zone: &ZoneId| {
            directory.zones.iter().any(|listed| listed.id == zone.0) || directory.absent.contains(&zone.0)
        };
        let gone: Vec<_> = self.is_up.keys().copied().filter(|zone| !is_listed(zone)).collect();
        for &zone in &gone {
            self.is_up.remove(&zone);
            outputs.push(Output::ForgetZone(zone));
        }
        for ZoneAddress { id, address } in directory.zones {
            if let Entry::Vacant(entry) = self.is_up.entry(ZoneId(id)) {
                entry.insert(false);
                outputs.push(Output::Dial { world, zone: ZoneId(id), address });
            }
        }
        gone
    }

    /// Ends every link, and drops what waited for them.
    pub(super) fn forget_all(&mut self, outputs: &mut Outputs) {
        for zone in std::mem::take(&mut self.is_up).into_keys() {
            outputs.push(Output::ForgetZone(zone));
        }
        self.unsent.clear();
    }

    pub(super) fn queue_inputs(&mut self, now: Time, zone: ZoneId, inputs: Inputs) {
        self.unsent.entry(zone).or_default().inputs.push(inputs);
        self.flush_at.get_or_insert(now + INPUT_BATCH_DELAY);
    }

    /// Lets a zone add its own span to the trace of a login.
    pub(super) fn queue_login_trace(&mut self, zone: ZoneId, trace: TraceContext) {
        self.unsent.entry(zone).or_default().logins.push(trace);
    }

    pub(super) fn queue_feed_request(&mut self, zone: ZoneId, request: &Request) {
        self.unsent.entry(zone).or_default().feed_request = request.encode();
    }

    /// When the inputs that wait must be sent, if there are any.
    pub(super) fn flush_at(&self) -> Option<Time> {
        self.flush_at
    }

    pub(super) fn flush(&mut self, outputs: &mut Outputs) {
        self.flush_at = None;
        for (zone, frame) in std::mem::take(&mut self.unsent) {
            outputs.push(Output::Zone(zone, frame));
        }
    }
}

/// Ends the link to a zone whose feed is malformed. The feed starts afresh on the next link.
pub(super) fn reset(zone: ZoneId, error: Malformed, outputs: &mut Outputs) {
    tracing::error!(%zone, %error, "the link to a zone is reset");
    outputs.push(Output::ResetZone(zone));
}
