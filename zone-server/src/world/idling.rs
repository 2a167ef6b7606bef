//! Parks the entities that nothing has happened to for a while.

use super::World;
use crate::game::Ending;
use worldmesh_model::Tick;

impl World {
    /// It is called once a second, after the game's calls.
    pub(crate) fn park_idle(&mut self, tick: Tick) {
        let (settings, mut due) = (self.rules.catalog().settings(), Vec::new());
        for (id, seconds) in &mut self.idle {
            let slot = self.slots[id];
            let Some(&limit_s) = self.rules.idle_s.get(&self.entities[slot].identity.kind) else { continue };
            *seconds = seconds.saturating_add(1);
            // The first second may have been nearly over.
            if f64::from(*seconds) - 1.0 >= limit_s
                && self.timers.of(*id).all(|(_, due)| due.since(tick) > settings.ticks(limit_s))
            {
                due.push(slot);
            }
        }
        due.into_iter().for_each(|slot| self.end(slot, Ending::Park));
    }
}
