//! Feeds: one mechanism that takes state from a zone to gateways and to other zones' mirrors.
//!
//! A subscriber names cells, and follows single entities; a gateway also follows the always-relevant ones. Every zone
//! streams to it those that it owns: whole at first, then as changes, in one batch a tick. Who should own a cell plays
//! no part, so nothing resubscribes when a cell moves. A feed needs a reliable, ordered link, and starts afresh on a
//! new one.

mod batch;
mod coverage;
mod publisher;
mod records;
mod request;
mod subscriber;
mod watchers;

pub use batch::{Batch, MAX_LAG};
pub use coverage::Coverage;
pub use publisher::{Handle, LOOK_AHEAD, Publisher};
pub use records::{Identity, Removal};
pub use request::Request;
pub use subscriber::{FollowChange, Subscriber};
