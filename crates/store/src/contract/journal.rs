//! The journal: events for the world outside, stored by the commit that makes them true.
//!
//! Commits do not take turns for positions. Those are given [afterwards](super::Request::NumberEvents), and an event
//! that was committed after another's commit was answered gets the higher one.
//!
//! Positions count from 1 with no gaps, and no reader sees one before it can see all the lower ones.

use worldmesh_model::{EntityId, Tick};

/// How many entries the journal keeps for followers that are behind.
pub const JOURNAL_KEPT: u64 = 10_000_000;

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
    /// The world's epoch when it got its position. In a dump, 0 marks an event that had none yet: the world may
    /// give it another than the dump did, so a restore gives it the new epoch.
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
