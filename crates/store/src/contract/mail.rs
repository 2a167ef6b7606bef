//! Mail: the store is the only mailbox for durable messages. Sending inserts a row, and consuming deletes it.

use super::{ACCOUNT_KEY_PREFIX, Caller};
use worldmesh_model::{EntityId, KindId, Rng, Tick};

/// The most mail that one commit returns.
pub const MAX_MAIL: usize = 4096;

/// How long mail waits for its receiver to be spawned. A spawn comes before any mail to it, give or take the zones'
/// clocks, so mail that has waited this long is to an id that somebody made up.
pub const SPAWN_WITHIN_TICKS: u64 = 64;

/// The id of a piece of mail. Ids are never reused, and what is posted after a commit has been answered, or later
/// in the same commit, has a higher one. There may be gaps. Mail from commits that overlap can be
/// delivered in any order, so a lower id may first appear in a later reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MailId(pub u64);

/// A letter's receiver, by id or by key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The entity with this id.
    Entity(EntityId),
    /// The entity with this key. If there is none, the letter bounces.
    Key(String),
    /// The entity with this key. If there is none, an [empty row](super::Login) is inserted for it, with this
    /// seed and session 0.
    KeyOrNew(String, u64),
}

impl Address {
    /// An account's avatar.
    pub fn account(name: &str) -> Self {
        Self::Key(format!("{ACCOUNT_KEY_PREFIX}{name}"))
    }

    /// The one entity of this kind with this name, which gets a row if it has none.
    pub fn keyed(kind: KindId, name: &str) -> Self {
        let key = format!("{kind}:{name}");
        let seed = Rng::from_parts(&key.bytes().map(u64::from).collect::<Vec<_>>()).bits();
        Self::KeyOrNew(key, seed)
    }
}

/// A durable message as its sender wrote it. A bounce changes none of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter {
    /// The entity that sent it.
    pub sender: EntityId,
    /// The sender's seed, or an order's [ordering key](super::OutsideOrder::ordering_key).
    pub seed: u64,
    /// The tick in which it was written.
    pub tick: Tick,
    /// Its position among what the sender did in that tick.
    pub ordinal: u32,
    /// The message's id in the schema.
    pub message: u16,
    /// The message, in the tagged form.
    pub body: Vec<u8>,
    /// The idempotency key, if it is an [order](super::OutsideOrder).
    pub order_key: Option<String>,
    /// The client whose input or RPC led to it.
    pub caller: Option<Caller>,
}

/// A letter in the store.
///
/// Posting it unparks its receiver, unless that has had a login or is quarantined, in which case it waits.
///
/// It *bounces* if its receiver refuses it, or has no row and never will: the row was deleted, or the zone
/// that issued its id is unknown, is dead, or has committed past its serial. An id of
/// [`ZoneId::WORLD`](worldmesh_model::ZoneId::WORLD) that has no row never will. It also bounces if that
/// zone commits a tick more than [`SPAWN_WITHIN_TICKS`] after it was posted, and still has not reached the id.
///
/// A bounce is posted like new mail, with a new id, to the letter's sender. Where a returned letter would
/// bounce, it becomes a dead letter and keeps its id.
/// A commit ends with all the bounces that are due by then, in id order.
///
/// Where commits overlap, a delivery, an unparking or a bounce that races a change to the receiver's row may
/// be left to a later commit of any zone. One sender's letters to one receiver never overtake each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mail {
    /// The mail's id.
    pub id: MailId,
    /// The entity whose mailbox it is in.
    pub to: EntityId,
    /// Whether it has bounced, and so is on its way back to the letter's sender.
    pub returned: bool,
    /// The entity that it bounced from, unless it was for a key that no entity has.
    pub returned_by: Option<EntityId>,
    /// The letter's tick, or the tick of the commit in which it bounced.
    pub posted: Tick,
    /// The message, as its sender wrote it.
    pub letter: Letter,
    /// Whether it was [deferred](MailOutcome::Deferred). In a commit's reply: whether an earlier letter with its
    /// [ordering key](Self::ordering_key) was, so that this one must be too.
    pub waiting: bool,
    /// Why it bounced, and why it then became a dead letter.
    pub reason: Option<String>,
}

impl Mail {
    /// Mail with one ordering key is delivered in order, so a letter that waits holds up the later ones. One sender's
    /// letters to one receiver share a key, and so do the orders to it that name one. Bounces and other orders
    /// have none.
    pub fn ordering_key(&self) -> Option<OrderingKey> {
        let Letter { sender, seed, .. } = self.letter;
        let is_unordered = self.returned || sender == EntityId::OUTSIDE && seed == 0;
        (!is_unordered).then_some((self.to, sender, seed))
    }
}

/// What letters that must stay in order have in common: the receiver, the sender, and [`Letter::seed`].
pub type OrderingKey = (EntityId, EntityId, u64);

/// What a zone did with a piece of mail that was delivered to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MailOutcome {
    /// It is deleted.
    Accepted,
    /// It bounces, with this reason, which has no control characters.
    Refused(String),
    /// It waits until a commit has its receiver's mail [retried](super::Commit::retried). Meanwhile it is in no
    /// commit's reply, and unparks nothing.
    Deferred,
}

/// Why a dead letter was not redelivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undeliverable {
    /// No dead letter has that id.
    NoLetter,
    /// The entity that would receive it has no row.
    NoReceiver,
}
