//! What every entity really was at every tick, which replicas are checked against.

use std::collections::BTreeMap;
use worldmesh_model::{EntityId, Role, Tick};

/// An entity's lanes, by role.
pub type Views = [Vec<u32>; 3];

/// For each entity, each tick at whose end it had a new state, or none.
#[derive(Default)]
pub struct History(BTreeMap<EntityId, BTreeMap<Tick, Option<Views>>>);

impl History {
    pub fn record(&mut self, id: EntityId, tick: Tick, views: Option<Views>) {
        self.0.entry(id).or_default().insert(tick, views);
    }

    pub fn lanes(&self, id: EntityId, role: Role, tick: Tick) -> Option<&[u32]> {
        let (_, views) = self.0.get(&id)?.range(..=tick).next_back()?;
        Some(&views.as_ref()?[role as usize])
    }

    /// Every entity that ever was.
    pub fn ids(&self) -> impl Iterator<Item = EntityId> {
        self.0.keys().copied()
    }
}

/// Checks the samples that one receiver gets.
#[derive(Default)]
pub struct Exactness(BTreeMap<(EntityId, Role), Tick>);

impl Exactness {
    /// A sample must be the state at its tick, and no older than any before it.
    pub fn check(&mut self, history: &History, id: EntityId, role: Role, tick: Tick, lanes: &[u32]) {
        assert_eq!(Some(lanes), history.lanes(id, role, tick), "{id:?} is not as it was at tick {tick}");
        let before = self.0.insert((id, role), tick);
        assert!(before <= Some(tick), "{id:?} went back from {before:?} to tick {tick}");
    }
}
