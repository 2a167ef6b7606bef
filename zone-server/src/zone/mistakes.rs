//! The first thing that game code did wrong in a zone. Operators read of each in the log, and a game's tests ask here.

use super::Zone;
use super::running::Running;

impl Running {
    /// Call it before the log takes what has gone wrong.
    pub(super) fn remember_mistake(&mut self) {
        self.first_mistake = self.mistake();
    }

    fn mistake(&self) -> Option<String> {
        let (faults, mishaps) = (&self.world.effects.faults, &self.world.mishaps);
        let undone =
            || faults.1.as_ref().map(|(id, cause)| format!("a call on entity {id} was undone: {cause}"));
        let quarantined = || {
            mishaps.quarantined.1.as_ref().map(|(id, cause)| format!("entity {id} was set aside: {cause}"))
        };
        let hook = || mishaps.resources.1.as_ref().map(|cause| format!("a hook failed: {cause}"));
        let excused = || {
            mishaps.excused.1.as_ref().map(|(id, cause)| format!("a call on entity {id} was undone: {cause}"))
        };
        self.first_mistake.clone().or_else(undone).or_else(quarantined).or_else(excused).or_else(hook)
    }
}

impl Zone {
    /// The first panic or misuse of the API by its game code.
    pub fn mistake(&self) -> Option<String> {
        self.running()?.mistake()
    }
}
