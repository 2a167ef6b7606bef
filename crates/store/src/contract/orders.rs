//! Orders: mail from outside the world, posted once however often it is sent.

use super::Address;
use worldmesh_model::EntityId;

/// How long an order's key is remembered, at least: 30 days.
pub const RECEIPT_KEPT_S: u64 = 30 * 24 * 60 * 60;

/// The longest key of an order.
pub const MAX_ORDER_KEY_BYTES: usize = 1024;

/// The most expired receipts that one order deletes.
pub const MAX_EXPIRED: usize = 8;

/// Posts a letter from [`EntityId::OUTSIDE`], with ordinal 0, at the highest committed tick.
///
/// Only a [`Receipt::New`] writes anything. It records the key, and deletes up to [`MAX_EXPIRED`] of those that
/// were recorded more than [`RECEIPT_KEPT_S`] before `unix_s`, the oldest first. A letter that bounces has nobody
/// to go back to, and so is a dead letter. That is noted in its receipt, and in the journal by a
/// [`DEAD_LETTER_EVENT`](super::DEAD_LETTER_EVENT). Refused while there is no world, or if the key is too long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutsideOrder {
    /// The idempotency key.
    pub key: String,
    /// A hash of the caller's request, which tells a repeat from another use of the key.
    pub fingerprint: u64,
    /// The time now, in seconds since 1970.
    pub unix_s: u64,
    /// The receiver.
    pub to: Address,
    /// Orders to one receiver with the same ordering key are delivered in order, even if one waits. 0 is no key.
    pub ordering_key: u64,
    /// The message's id in the schema.
    pub message: u16,
    /// The message, in the tagged form.
    pub body: Vec<u8>,
}

/// The outcome of an [`OutsideOrder`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// It was posted to this entity.
    New(EntityId),
    /// An order with its key and fingerprint was posted earlier, to this entity.
    Repeat(EntityId),
    /// Like `Repeat`, but that order became a dead letter, for this reason.
    Dead(EntityId, String),
    /// An order with its key and another fingerprint was posted earlier.
    Conflict,
    /// The receiver has no row. The key is still free.
    NoReceiver,
}

/// The record of an [`OutsideOrder`] that was posted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredReceipt {
    /// The order's key.
    pub key: String,
    /// The order's fingerprint.
    pub fingerprint: u64,
    /// The order's time.
    pub unix_s: u64,
    /// The entity that it was posted to.
    pub receiver: EntityId,
    /// Why it became a dead letter, unless it has been redelivered since.
    pub dead: Option<String>,
}
