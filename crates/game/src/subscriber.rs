//! Names for the subscribers of a zone's feed.

use worldmesh_model::ZoneId;

/// The driver's name for one gateway's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GatewayKey(pub u64);

/// The receiver of a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SubscriberId {
    /// A gateway.
    Gateway(GatewayKey),
    /// A zone. A zone's view of its own entities is a feed to itself.
    Zone(ZoneId),
}
