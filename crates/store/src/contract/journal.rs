//! The journal: events for the world outside, appended by the commit that makes them true.
//!
//! Positions count from 1 with no gaps, and no reader sees one before it can see all the lower ones.

use worldmesh_model::{EntityId, Tick};

/// The most entries that one commit deletes from the journal, beyond as many as it adds.
pub const MAX_TRIMMED: usize = 1024;

/// An event as a zone commits it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EmittedEvent {
    /// The entity that emitted it.
    pub source: EntityId,
    /// The tick in which it was emitted.
    pub tick: Tick,
    /// The event's name in the schema.
    pub name: String,
    /// Its fields, as a JSON object.
    pub json: String,
}

/// An event in the journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JournalEntry {
    /// Its position. After a rollback, the positions of the entries that were undone are given out again.
    pub position: u64,
    /// The world's epoch when it was appended.
    pub epoch: u64,
    /// The event, as its zone committed it.
    pub event: EmittedEvent,
}

/// Consecutive entries of the journal, as of one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JournalPage {
    /// In order of position. If the first is later than was asked for, those between were deleted.
    pub entries: Vec<JournalEntry>,
    /// The highest position ever given, or 0.
    pub newest: u64,
}

/// The name of the event that is emitted when an order becomes a dead letter. No game's event has a dot in its name.
pub const DEAD_LETTER_EVENT: &str = "worldmesh.DeadLetter";
