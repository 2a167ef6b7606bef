//! The links to zones: which to keep, which are up, and the frame that waits to be sent on each.

use super::io::{Output, Outputs};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::ZoneId;
use worldmesh_model::bytes::Malformed;
use worldmesh_proto::control::v1::{Directory, ZoneAddress};
use worldmesh_proto::zone::v1::GatewayFrame;
use worldmesh_replication::feed::Request;

#[derive(Default)]
pub(super) struct ZoneLinks {
    /// For each zone that is dialled, whether its link is up.
    is_up: BTreeMap<ZoneId, bool>,
    unsent: BTreeMap<ZoneId, GatewayFrame>,
}

impl ZoneLinks {
    pub(super) fn contains(&self, zone: ZoneId) -> bool {
        self.is_up.contains_key(&zone)
    }

    /// The zones whose links are up.
    pub(super) fn up(&self) -> BTreeSet<ZoneId> {
        self.is_up.iter().filter(|(_, is_up)| **is_up).map(|(zone, _)| *zone).collect()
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

    /// Adds what one shard has for `zone`.
    pub(super) fn queue(&mut self, zone: ZoneId, frame: GatewayFrame) {
        match self.unsent.entry(zone) {
            Entry::Vacant(entry) => _ = entry.insert(frame),
            Entry::Occupied(mut entry) => {
                entry.get_mut().inputs.extend(frame.inputs);
                entry.get_mut().logins.extend(frame.logins);
            }
        }
    }

    pub(super) fn queue_feed_request(&mut self, zone: ZoneId, request: &Request) {
        self.unsent.entry(zone).or_default().feed_request = request.encode();
    }

    pub(super) fn flush(&mut self, outputs: &mut Outputs) {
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
