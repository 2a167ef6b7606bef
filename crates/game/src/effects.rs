//! What calls of game code ask for besides their own writes. The world acts on it afterwards.

use crate::calls::HandlerId;
use crate::envelope::Envelope;
use crate::stored::{EmittedEvent, Letter};
use bytes::Bytes;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{EntityId, EventDelivery, KindId, SpaceId, Topic};

/// The most messages that one zone's entities can send in one tick, and the most durable ones that may be
/// waiting for a commit.
pub const MAX_MESSAGES: usize = 1 << 18;

pub(crate) struct Spawn {
    pub(crate) id: EntityId,
    pub(crate) kind: KindId,
    pub(crate) space: SpaceId,
    pub(crate) seed: u64,
    pub(crate) words: Vec<u64>,
}

/// A deferred effect, which needs more of the world than a call can reach. It is applied as soon as the system or the
/// handler has returned.
pub(crate) enum Command {
    /// Sends an event to the entity's own client.
    Tell(Bytes, EventDelivery),
    /// Sends an event to the client of its controller.
    TellController(Envelope),
    /// Sends an event to the clients of these avatars, if they may see the entity.
    Announce(Envelope, Vec<EntityId>),
    Publish(Envelope, Topic),
    Kick(String),
    Travel(SpaceId, DVec3),
    /// Gives the entity the optional part with this index, or takes it away.
    SetOptional(usize, Option<Vec<u64>>),
    /// Updates the indexes of timers, attachments and controllers, because one of those components was written.
    Reindex,
}

/// What started a call, besides its trigger.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cause {
    pub(crate) sender: Option<EntityId>,
    /// For an action: the short form of the moment that its client was showing.
    pub(crate) seen: Option<u16>,
}

/// How an entity leaves the world.
pub(crate) enum Ending {
    Despawn,
    Park,
    Quarantine(String),
}

/// How a call went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Kept,
    Undone,
    /// Its entity is quarantined, unless the fault turns out to be its handler's.
    Panicked,
}

/// Why a call was undone, which decides what becomes of a durable message.
#[derive(Debug, Default)]
pub(crate) enum Undo {
    /// The game asked for the message to wait, or its handler is switched off.
    #[default]
    Deferred,
    Refused(HandlerId, Option<String>),
}

/// A count of errors, with the details of the first.
#[derive(Debug)]
pub struct Tally<T> {
    /// How many there were.
    pub count: u64,
    /// The first.
    pub first: Option<T>,
}

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self { count: 0, first: None }
    }
}

impl<T> Tally<T> {
    pub(crate) fn add(&mut self, details: impl FnOnce() -> T) {
        self.count += 1;
        self.first.get_or_insert_with(details);
    }
}

/// What has gone wrong since the zone last logged it. The details are an entity and a cause.
#[derive(Debug, Default)]
pub struct ErrorCounts {
    /// Calls that were undone for a misuse of the API, or an invalid value.
    pub undone: Tally<(EntityId, String)>,
    /// Calls whose panic was not their entity's fault.
    pub excused: Tally<(EntityId, String)>,
    /// Entities that were quarantined.
    pub quarantined: Tally<(EntityId, String)>,
    /// Hooks of resources that panicked.
    pub hooks: Tally<String>,
    /// Events that did not fit in a queue.
    pub dropped_events: u64,
}

/// What calls have done that the world or the zone has yet to act on.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) sent: Vec<Envelope>,
    /// Durable messages, until the next commit.
    pub(crate) posted: Vec<Letter>,
    /// Events for the outside, until then too.
    pub(crate) emitted: Vec<EmittedEvent>,
    pub(crate) spawns: Vec<Spawn>,
    /// Each with its entity's slot.
    pub(crate) commands: Vec<(u32, Command)>,
    pub(crate) published: Vec<(Topic, Envelope)>,
    /// Each with its entity's slot.
    pub(crate) endings: Vec<(u32, Ending)>,
    /// Each with its entity's slot.
    pub(crate) panics: Vec<(u32, String)>,
    /// Why the last call that was undone was undone.
    pub(crate) undo: Undo,
    /// The serial of the last entity that this zone spawned.
    pub(crate) serial: u64,
    pub(crate) errors: ErrorCounts,
}

/// The lengths of the lists of an [`Effects`] before a call.
#[derive(Clone, Copy)]
pub(crate) struct Savepoint {
    sent: usize,
    posted: usize,
    emitted: usize,
    spawns: usize,
    commands: usize,
}

impl Effects {
    #[inline]
    pub(crate) fn savepoint(&self) -> Savepoint {
        Savepoint {
            sent: self.sent.len(),
            posted: self.posted.len(),
            emitted: self.emitted.len(),
            spawns: self.spawns.len(),
            commands: self.commands.len(),
        }
    }

    pub(crate) fn undo_to(&mut self, savepoint: Savepoint) {
        self.sent.truncate(savepoint.sent);
        self.posted.truncate(savepoint.posted);
        self.emitted.truncate(savepoint.emitted);
        self.spawns.truncate(savepoint.spawns);
        self.commands.truncate(savepoint.commands);
    }

    /// Sends an envelope from outside a call, where a full queue cannot undo anything.
    pub(crate) fn send_or_drop(&mut self, envelope: Envelope) {
        if self.sent.len() < MAX_MESSAGES {
            self.sent.push(envelope);
        } else {
            self.errors.dropped_events += 1;
        }
    }
}
