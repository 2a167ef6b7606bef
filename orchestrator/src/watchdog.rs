//! Notices zones whose commit numbers have stopped rising.
//!
//! Silence is counted in surveys that the store answered, not in time. So an orchestrator that was paused,
//! or could not reach the store, accuses nobody.

use std::collections::BTreeMap;
use worldmesh_model::ZoneId;
use worldmesh_store::Survey;

/// About 3 s. A zone commits five times a second.
const SILENT_SURVEYS: u32 = 30;

#[derive(Debug, Default)]
pub(crate) struct Watchdog {
    /// Each live zone's commit number, and for how many surveys it has had it.
    zones: BTreeMap<ZoneId, (u64, u32)>,
}

impl Watchdog {
    /// Takes in a survey. Returns a silent zone and its commit number, if there is one.
    pub(crate) fn observe(&mut self, survey: &Survey) -> Option<(ZoneId, u64)> {
        let observe = |(zone, commit): (&ZoneId, &u64)| match self.zones.get(zone) {
            Some((last, surveys)) if last == commit => (*zone, (*commit, surveys + 1)),
            _ => (*zone, (*commit, 0)),
        };
        self.zones = survey.roster.live.iter().zip(&survey.commits).map(observe).collect();
        self.zones
            .iter()
            .find(|(_, (_, surveys))| *surveys >= SILENT_SURVEYS)
            .map(|(zone, (commit, _))| (*zone, *commit))
    }
}
