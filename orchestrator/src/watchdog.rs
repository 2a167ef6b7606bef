//! Notices zones whose commit numbers have stopped rising.
//!
//! Silence is counted only between surveys that came promptly, so an orchestrator that was paused, or a store
//! that was slow, accuses nobody. Every fifth survey also renews the lease, so time in which the store could
//! be read but not written does not count either.

use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::ZoneId;
use worldmesh_store::{Request, Survey};

/// A zone commits ten times a second.
const SILENT_FOR: Duration = Duration::from_millis(1800);
/// Enough for a zone whose link has also ended, which is what a killed process looks like.
const VANISHED_FOR: Duration = Duration::from_millis(300);
/// What a zone gets besides, for each row or letter that it says it is committing. The backlog of a long outage
/// goes in one commit, and burying the zone in the middle of it would lose all of that.
const GRACE_PER_ROW: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, Default)]
struct Watch {
    commit: u64,
    silence: Duration,
    vanished: bool,
    committing: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Watchdog {
    zones: BTreeMap<ZoneId, Watch>,
}

impl Watchdog {
    /// Takes in a survey that came `elapsed` after the last. Returns the burial of a silent zone, if one is.
    pub(crate) fn observe(&mut self, survey: &Survey, elapsed: Duration) -> Option<Request> {
        self.zones.retain(|zone, _| !survey.roster.is_dead(*zone));
        for (zone, &commit) in survey.roster.live.iter().zip(&survey.commits) {
            let watch = self.zones.entry(*zone).or_default();
            watch.silence = if watch.commit == commit { watch.silence + elapsed } else { Duration::ZERO };
            watch.commit = commit;
        }
        let is_dead = |watch: &Watch| match watch.vanished {
            true => watch.silence >= VANISHED_FOR,
            false => watch.silence >= SILENT_FOR + GRACE_PER_ROW * watch.committing,
        };
        let (&zone, watch) = self.zones.iter().find(|(_, watch)| is_dead(watch))?;
        let how = if watch.vanished { "has vanished" } else { "has stopped committing" };
        tracing::warn!(%zone, "a zone {how}, and is declared dead");
        Some(Request::Bury { zone, commit: watch.commit })
    }

    /// The zone's link has ended, or it has one again.
    pub(crate) fn set_vanished(&mut self, zone: ZoneId, vanished: bool) {
        self.zones.entry(zone).and_modify(|watch| watch.vanished = vanished);
    }

    pub(crate) fn has_vanished(&self, zone: ZoneId) -> bool {
        self.zones.get(&zone).is_some_and(|watch| watch.vanished)
    }

    /// The zone has reported a commit of this size in flight.
    pub(crate) fn set_committing(&mut self, zone: ZoneId, rows: u32) {
        self.zones.entry(zone).and_modify(|watch| watch.committing = rows);
    }

    /// The store failed, which explains any silence so far. A zone also needs time to reach it again.
    pub(crate) fn excuse_all(&mut self) {
        self.zones.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use worldmesh_store::Roster;

    /// After how many surveys, 50 ms apart, a zone is buried, while zone 1 commits and zone 2 stays at 7.
    fn watch(watchdog: &mut Watchdog, surveys: u64) -> Option<(u64, Request)> {
        let roster = Roster { live: vec![ZoneId(1), ZoneId(2)], newest: ZoneId(2), deaths: 0 };
        let survey =
            |number| Survey { roster: roster.clone(), commits: vec![number / 2, 7], ..Survey::default() };
        (0..surveys)
            .find_map(|number| Some((number, watchdog.observe(&survey(number), Duration::from_millis(50))?)))
    }

    const BURIAL: Request = Request::Bury { zone: ZoneId(2), commit: 7 };

    #[test]
    fn a_silent_zone_is_buried() {
        assert_eq!(watch(&mut Watchdog::default(), 99), Some((36, BURIAL)));
    }

    #[test]
    fn a_lost_link_hastens_the_burial_of_a_silent_zone_and_of_no_other() {
        let mut watchdog = Watchdog::default();
        watch(&mut watchdog, 1);
        [1, 2].into_iter().for_each(|zone| watchdog.set_vanished(ZoneId(zone), true));
        assert_eq!(watch(&mut watchdog, 99), Some((5, BURIAL)));
    }

    #[test]
    fn a_zone_with_a_large_commit_in_flight_gets_longer() {
        let mut watchdog = Watchdog::default();
        watch(&mut watchdog, 1);
        watchdog.set_committing(ZoneId(2), 100_000);
        assert_eq!(watch(&mut watchdog, 999), Some((235, BURIAL)));
    }

    #[test]
    fn silence_before_a_failure_of_the_store_does_not_count() {
        let mut watchdog = Watchdog::default();
        watch(&mut watchdog, 35);
        watchdog.excuse_all();
        assert_eq!(watch(&mut watchdog, 35), None);
    }
}
