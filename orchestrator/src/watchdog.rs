//! Notices zones whose commit numbers have stopped rising.
//!
//! Silence is counted in surveys that the store answered, not in time, so an orchestrator that was paused
//! accuses nobody. A store can also answer reads while nobody can write. So before a zone is accused, the
//! orchestrator writes to the store itself, and the zone then gets another second to do the same.

use std::collections::BTreeMap;
use worldmesh_model::ZoneId;
use worldmesh_store::{Request, Survey};

/// Surveys come ten times a second, and a zone commits five times a second.
const SURVEYS_BEFORE_PROBE: u32 = 20;
const SURVEYS_BEFORE_BURIAL: u32 = 30;

#[derive(Debug, Default)]
pub(crate) struct Watchdog {
    /// Each live zone's commit number, and for how many surveys it has had it.
    zones: BTreeMap<ZoneId, (u64, u32)>,
}

impl Watchdog {
    /// Takes in a survey. Returns what to ask the store about a silent zone, if there is one.
    pub(crate) fn observe(&mut self, survey: &Survey) -> Option<Request> {
        let observe = |(zone, commit): (&ZoneId, &u64)| match self.zones.get(zone) {
            Some((last, surveys)) if last == commit => (*zone, (*commit, surveys + 1)),
            _ => (*zone, (*commit, 0)),
        };
        self.zones = survey.roster.live.iter().zip(&survey.commits).map(observe).collect();
        // No zone has this commit number, so the probe needs the write lock and changes nothing.
        if let Some((&zone, _)) = self.zones.iter().find(|(_, (_, surveys))| *surveys == SURVEYS_BEFORE_PROBE)
        {
            return Some(Request::Bury { zone, commit: u64::MAX });
        }
        let (&zone, &(commit, _)) =
            self.zones.iter().find(|(_, (_, surveys))| *surveys >= SURVEYS_BEFORE_BURIAL)?;
        tracing::warn!(%zone, "a zone has stopped committing, and is declared dead");
        Some(Request::Bury { zone, commit })
    }

    /// The store failed, which explains any silence so far.
    pub(crate) fn excuse_all(&mut self) {
        self.zones.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use worldmesh_store::Roster;

    /// What is asked, and at which of `surveys`, while zone 1 commits and zone 2 stays at commit 7.
    fn watch(watchdog: &mut Watchdog, surveys: u64) -> Vec<(u64, Request)> {
        let roster = Roster { live: vec![ZoneId(1), ZoneId(2)], newest: ZoneId(2), deaths: 0 };
        let survey =
            |number| Survey { roster: roster.clone(), commits: vec![number / 2, 7], ..Survey::default() };
        (0..surveys).filter_map(|number| Some((number, watchdog.observe(&survey(number))?))).collect()
    }

    #[test]
    fn a_silent_zone_is_buried_a_second_after_the_store_proves_writable() {
        let bury = |commit| Request::Bury { zone: ZoneId(2), commit };
        assert_eq!(watch(&mut Watchdog::default(), 31), [(20, bury(u64::MAX)), (30, bury(7))]);
    }

    #[test]
    fn silence_before_a_failure_of_the_store_does_not_count() {
        let mut watchdog = Watchdog::default();
        watch(&mut watchdog, 29);
        watchdog.excuse_all();
        assert_eq!(watch(&mut watchdog, 20), []);
    }
}
