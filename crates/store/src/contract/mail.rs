//! Mail: the store is the only mailbox for durable messages. A commit posts them, and a commit consumes them.

use super::{ACCOUNT_KEY_PREFIX, Caller};
use crate::encoding;
use prost::Message;
use worldmesh_model::{EntityId, KindId, Rng, Tick};

/// The most mail that one commit returns.
pub const MAX_MAIL: usize = 4096;

/// Mail is delivered no sooner than this many ticks after it was posted. With a quick store that is time
/// enough to reach any zone, even past a handoff, so a game cannot tell how many zones there are.
pub const MAIL_DELAY_TICKS: u64 = 3;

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
/// A commit ends with the bounces that are due by then, of the mail that it has posted or that is for its zone.
///
/// Where commits overlap, a delivery, an unparking or a bounce that races a change to the receiver's row may
/// be left to a later commit, or to a [sweep](super::Request::Sweep). One sender's letters to one receiver never
/// overtake each other.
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
    /// The letter's tick. For a bounce it is the tick of its refusal, or of the commit that found no receiver, but no
    /// sooner than the letter was due. So it does not depend on how soon the letter was committed.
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
    /// Its form between zones.
    pub fn to_bytes(self) -> Vec<u8> {
        encoding::mail::Mail::new(self).encode_to_vec()
    }

    /// `None` if the bytes are malformed.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        encoding::mail::Mail::decode(bytes).ok()?.into_mail()
    }

    /// Mail with one ordering key is delivered in order, so a letter that waits holds up the later ones. One sender's
    /// letters to one receiver share a key, and so do the orders to it that name one. Bounces and other orders
    /// have none.
    pub fn ordering_key(&self) -> Option<OrderingKey> {
        ordering_key(self.to, self.letter.sender, self.letter.seed).filter(|_| !self.returned)
    }
}

/// The [`Mail::ordering_key`] of a letter that has not bounced.
pub(crate) fn ordering_key(to: EntityId, sender: EntityId, seed: u64) -> Option<OrderingKey> {
    (sender != EntityId::OUTSIDE || seed != 0).then_some((to, sender, seed))
}

/// What letters that must stay in order have in common: the receiver, the sender, and [`Letter::seed`].
pub type OrderingKey = (EntityId, EntityId, u64);

/// What a zone did with a piece of mail that was delivered to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MailOutcome {
    /// It is deleted.
    Accepted,
    /// It bounces, with this reason, which has no control characters, and as of this tick.
    Refused(String, Tick),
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
