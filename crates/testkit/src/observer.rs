//! Checks each change to a bot's view, and shows it to the bot's behaviour.

use crate::Violations;
use rustc_hash::FxHashMap;
use worldmesh_client::{Behaviour, Change, Seen};
use worldmesh_model::{EntityId, Tick};

pub(crate) struct Observer {
    pub(crate) behaviour: Box<dyn Behaviour>,
    pub(crate) violations: Violations,
    /// By alias, each entity in view and the tick of its newest sample. Changes come in this order, so they are checked
    /// with far fewer cache misses than a look-up by id would cost.
    held: Vec<Option<(EntityId, Tick)>>,
    aliases: FxHashMap<EntityId, usize>,
}

impl Observer {
    pub(crate) fn new(behaviour: Box<dyn Behaviour>) -> Self {
        Self { behaviour, violations: Violations::default(), held: Vec::new(), aliases: FxHashMap::default() }
    }

    pub(crate) fn observe(&mut self, change: Change<'_>) {
        match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                let id = seen.id();
                let before = self.hold(seen);
                if before.is_some() == matches!(change, Change::Entered(_)) {
                    self.violations.add(format!("{id:?} entered twice, or changed while absent"));
                } else if let Some(before) = before
                    && seen.tick() < before
                    && !seen.is_discontinuous()
                {
                    self.violations.add(format!("{id:?} went back from tick {before} to {}", seen.tick()));
                }
            }
            Change::Left(id, _) => {
                if self.forget(id).is_none() {
                    self.violations.add(format!("{id:?} left while absent"));
                }
            }
        }
        if let Err(problem) = self.behaviour.observe(change) {
            self.violations.add(problem);
        }
    }

    /// Returns the tick of the entity's last sample, if it was in view.
    fn hold(&mut self, seen: Seen<'_>) -> Option<Tick> {
        let alias = seen.alias();
        if let Some(Some((id, tick))) = self.held.get_mut(alias)
            && *id == seen.id()
        {
            return Some(std::mem::replace(tick, seen.tick()));
        }
        let before = self.forget(seen.id());
        self.held.resize(self.held.len().max(alias + 1), None);
        self.aliases.insert(seen.id(), alias);
        if let Some((other, _)) = self.held[alias].replace((seen.id(), seen.tick())) {
            self.aliases.remove(&other);
            self.violations.add(format!("{other:?} vanished without leaving"));
        }
        before
    }

    /// Returns the same.
    fn forget(&mut self, id: EntityId) -> Option<Tick> {
        let (_, tick) = self.held[self.aliases.remove(&id)?].take()?;
        Some(tick)
    }
}
