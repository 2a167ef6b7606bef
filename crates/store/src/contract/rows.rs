//! Rows: the store has one for each entity, with its state and its owner.

use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, Tick, ZoneId};

/// The columns that an entity's owner writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The entity's id.
    pub id: EntityId,
    /// The entity's kind.
    pub kind: KindId,
    /// The generation at which its owner runs it. Each handoff and claim raises it.
    pub generation: Generation,
    /// The cell that the entity is in.
    pub cell: Cell,
    /// The seed of the entity's random numbers.
    pub seed: u64,
    /// The session whose inputs its owner applies, or 0 if it is not an avatar.
    pub session: SessionNumber,
    /// The last input of `session` that was applied.
    pub last_input: u32,
    /// Its components in the tagged form. Empty until the game's hook has filled a new keyed row.
    pub state: Vec<u8>,
    /// What else its zone remembers of an avatar's client. It is opaque to the store, and may be empty.
    pub client: Vec<u8>,
}

/// A row, with the columns that only the store writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRow {
    /// What its owner last wrote.
    pub row: Row,
    /// The zone that last committed or claimed it.
    pub owner: Option<ZoneId>,
    /// A parked entity is in the store only, and has no owner.
    pub parked: bool,
    /// Its unique key, if it has one.
    pub key: Option<String>,
    /// The session of the latest login, or 0 if there was none.
    pub login: SessionNumber,
    /// The [`Session::since`](super::Session::since) of that login, or 0.
    pub since: SessionNumber,
    /// Why it is quarantined. Such a row is parked, and neither a login nor mail unparks it.
    pub quarantine: Option<String>,
    /// A commit of this tick or a later one unparks it. Only a parked row that has had no login and is not
    /// quarantined has one, so any unparking clears it.
    pub wakes: Option<Tick>,
}
