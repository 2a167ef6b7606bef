//! Feeds: one mechanism that takes state from a zone to gateways and to other zones' mirrors.
//!
//! A subscriber names cells, and follows single entities; a gateway also follows the always-relevant ones. Every zone
//! streams to it those that it owns: whole at first, then as changes, in one batch a tick. Who should own a cell plays
//! no part, so nothing resubscribes when a cell moves. A feed needs a reliable, ordered link, and starts afresh on a
//! new one.

mod coverage;
mod publisher;
mod records;
mod request;
mod subscriber;
mod watchers;

pub use coverage::Coverage;
pub use publisher::{Handle, Identity, LOOK_AHEAD, Publisher};
pub use records::Removal;
pub use request::Request;
pub use subscriber::Subscriber;

use bytes::Bytes;
use worldmesh_model::{EntityId, Tick};

/// An entity, and whether its Autonomous view is meant.
pub(crate) type Key = (EntityId, bool);

/// The most batches that may be unacknowledged. A subscriber further behind gets nothing until it has
/// caught up, and is then resynchronised.
pub const MAX_LAG: usize = 96;

/// What one zone tells one subscriber about one tick. An empty batch says that nothing changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The tick whose end it describes.
    pub tick: Tick,
    /// Samples, then removals, then markers.
    pub records: Bytes,
}
