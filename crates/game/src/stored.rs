//! What a world gives its zone to store, and what it gets back. The store's contract has the rules for each.

use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, Tick};

/// An entity as it is saved.
#[derive(Clone, Debug)]
pub struct Row {
    /// The entity.
    pub id: EntityId,
    /// Its kind.
    pub kind: KindId,
    /// The generation at which its owner runs it.
    pub generation: Generation,
    /// Where it is.
    pub cell: Cell,
    /// The root of its randomness.
    pub seed: u64,
    /// The session that it obeys, or 0 if it is no avatar.
    pub session: SessionNumber,
    /// The last action of `session` that was applied.
    pub last_input: u32,
    /// Its components in the tagged form. Empty until the game's hook has filled a new named row.
    pub state: Vec<u8>,
    /// An avatar's encoded [`SavedHistory`](crate::SavedHistory).
    pub client: Vec<u8>,
}

/// One change to a row.
#[derive(Debug)]
pub enum Write {
    /// Saves a spawn.
    Insert(Row),
    /// Replaces the row.
    Update(Row),
    /// The same, unless somebody has the row locked.
    TryUpdate(Row),
    /// Replaces the row and parks it, until this tick if there is one.
    Park(Row, Option<Tick>),
    /// Replaces the row and quarantines it, with this cause.
    Quarantine(Row, String),
    /// Deletes the row.
    Delete(EntityId, Generation),
}

/// The unique name of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    /// The avatar of this account.
    Account(&'a str),
    /// The one entity of this kind with this name.
    Keyed(KindId, &'a str),
}

/// The receiver of a [`Letter`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The entity with this id.
    Entity(EntityId),
    /// The avatar of this account.
    Account(String),
    /// The one entity of this kind with this name, which is made if there is none.
    Keyed(KindId, String),
}

/// The client whose action led to a call, directly or through messages. It is blamed if that call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    /// Its avatar.
    pub avatar: EntityId,
    /// When its account first used that action successfully, in seconds of the world's time.
    pub proven_at: Option<u64>,
}

/// A durable message that an entity has sent.
#[derive(Debug)]
pub struct Letter {
    /// The receiver.
    pub to: Address,
    /// The sender.
    pub sender: EntityId,
    /// The sender's seed.
    pub seed: u64,
    /// The tick in which it was sent.
    pub tick: Tick,
    /// Its place among what the sender did in that tick.
    pub ordinal: u32,
    /// The message's id in the schema.
    pub message: u16,
    /// The message, in the tagged form.
    pub body: Vec<u8>,
    /// The client whose action led to it.
    pub caller: Option<Caller>,
}

/// A durable message to deliver.
#[derive(Clone, Copy, Debug)]
pub struct IncomingMail<'a> {
    /// The receiver.
    pub to: EntityId,
    /// Whether it is coming back to the entity that wrote it.
    pub is_bounce: bool,
    /// What [`Context::sender`](crate::api::Context::sender) gives its handler.
    pub sender: Option<EntityId>,
    /// The message's id in the schema.
    pub message: u16,
    /// The message, in the tagged form.
    pub body: &'a [u8],
    /// The client whose action led to it.
    pub caller: Option<Caller>,
}

/// The result of delivering a durable message.
#[derive(Debug, PartialEq, Eq)]
pub enum MailOutcome {
    /// It is consumed.
    Accepted,
    /// It bounces, with this reason.
    Refused(String),
    /// It waits until its receiver's durable state changes.
    Deferred,
}

/// An event for programs outside the world.
#[derive(Debug)]
pub struct EmittedEvent {
    /// The entity that emitted it.
    pub source: EntityId,
    /// When it did.
    pub tick: Tick,
    /// The event's name in the schema.
    pub name: String,
    /// Its fields.
    pub json: String,
}

/// The state of an instance across all zones, which only the store knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceStatus {
    /// Its keeper has no row.
    Closed,
    /// It is open, with no player in it.
    Empty,
    /// It is open, with a player in it.
    Occupied,
}
