//! Decides which zones to declare dead: only those whose replacement would do better.
//!
//! A zone *runs* if its tick thread reports, or if a peer reports receiving its feed. It *saves* if its commit number
//! rises. One that saves is alive. One that runs and cannot save holds all that has happened since its last commit,
//! which its death would lose, so it is given long, and for ever while no other zone saves well either.
//!
//! Time is counted only between surveys that came promptly, so an orchestrator that was paused, or a store that was
//! slow, accuses nobody. Every fifth survey also renews the lease, so time in which the store could be read but not
//! written does not count either.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use worldmesh_model::ZoneId;
use worldmesh_proto::control::v1::Report;
use worldmesh_store::ClusterState;

/// A zone commits ten times a second, and reports twice.
const SILENT_FOR: Duration = Duration::from_millis(1800);
/// Enough for a zone whose links have all ended, which is what a killed process looks like.
const VANISHED_FOR: Duration = Duration::from_millis(300);
/// How long a zone may be unable to save while another saves well.
const UNSAVED_FOR: Duration = Duration::from_secs(60);
/// The same while that keeps a dead zone's entities out of play.
const BLOCKING_FOR: Duration = Duration::from_secs(2);
/// A zone saves well if it has had no gap this long between commits, for [`STEADY_FOR`].
const STEADY_GAP: Duration = Duration::from_millis(500);
const STEADY_FOR: Duration = Duration::from_secs(1);
/// How long a report speaks for the peers that it names.
const HEARSAY_FOR: Duration = Duration::from_secs(1);
/// What a zone gets besides, for each row or letter that it says it is committing. The backlog of a long outage
/// goes in one commit, and burying the zone in the middle of it would lose all of that.
const GRACE_PER_ROW: Duration = Duration::from_micros(100);

/// Why a zone is to be declared dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Vanished,
    Silent,
    Unsaved,
    Blocking,
}

impl Cause {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Vanished => "its links ended and its commits stopped, as when a process is killed",
            Self::Silent => "its reports and its commits stopped, as when a process is paused or cut off",
            Self::Unsaved => "it could not save for a minute, while other zones could",
            Self::Blocking => "it could not save, which kept a dead zone's entities out of play",
        }
    }
}

/// A zone that should be buried, if it is still at this commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Accusation {
    pub(crate) zone: ZoneId,
    pub(crate) commit: u64,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, Default)]
struct Watch {
    commit: u64,
    /// Since its commit number last rose.
    unsaved: Duration,
    /// The part of that in which another zone saved well, and the part of this in which it held the barrier.
    left_behind: Duration,
    blocking: Duration,
    /// Since it last had a gap between commits.
    steady: Duration,
    /// Since its last report, or `None` before its first.
    unheard: Option<Duration>,
    vanished: bool,
    committing: u32,
    peers: Vec<ZoneId>,
}

impl Watch {
    fn saves_well(&self) -> bool {
        self.steady >= STEADY_FOR
    }

    fn has_reported_within(&self, time: Duration) -> bool {
        !self.vanished && self.unheard.is_some_and(|unheard| unheard < time)
    }

    fn cause_of_death(&self, is_heard_by_a_peer: bool) -> Option<Cause> {
        let (runs, grace) =
            (is_heard_by_a_peer || self.has_reported_within(SILENT_FOR), GRACE_PER_ROW * self.committing);
        if !runs && self.vanished && self.unsaved >= VANISHED_FOR {
            Some(Cause::Vanished)
        } else if !runs && self.unsaved >= SILENT_FOR + grace {
            Some(Cause::Silent)
        } else if self.blocking >= BLOCKING_FOR + grace {
            Some(Cause::Blocking)
        } else {
            (self.left_behind >= UNSAVED_FOR + grace).then_some(Cause::Unsaved)
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Liveness {
    zones: BTreeMap<ZoneId, Watch>,
}

impl Liveness {
    /// Takes in a survey that came `elapsed` after the last.
    pub(crate) fn observe(&mut self, survey: &ClusterState, elapsed: Duration) -> Option<Accusation> {
        self.zones.retain(|zone, _| !survey.membership.is_dead(*zone));
        let any_saves_well = self.zones.values().any(Watch::saves_well);
        for (zone, &commit) in survey.membership.live.iter().zip(&survey.commits) {
            let watch = self.zones.entry(*zone).or_default();
            watch.unheard = watch.unheard.map(|unheard| unheard + elapsed);
            if std::mem::replace(&mut watch.commit, commit) == commit {
                watch.unsaved += elapsed;
            } else {
                watch.unsaved = Duration::ZERO;
                watch.left_behind = Duration::ZERO;
                watch.blocking = Duration::ZERO;
            }
            watch.steady = if watch.unsaved < STEADY_GAP { watch.steady + elapsed } else { Duration::ZERO };
            if any_saves_well {
                watch.left_behind += elapsed;
            }
            let blocks = any_saves_well && survey.blocking.contains(zone);
            watch.blocking = if blocks { watch.blocking + elapsed } else { Duration::ZERO };
        }
        let reporting = self.zones.values().filter(|watch| watch.has_reported_within(HEARSAY_FOR));
        let heard: BTreeSet<_> = reporting.flat_map(|watch| &watch.peers).collect();
        self.zones.iter().find_map(|(zone, watch)| {
            let cause = watch.cause_of_death(heard.contains(zone))?;
            Some(Accusation { zone: *zone, commit: watch.commit, cause })
        })
    }

    /// The zone's link has ended, or it has one again.
    pub(crate) fn set_vanished(&mut self, zone: ZoneId, vanished: bool) {
        self.zones.entry(zone).and_modify(|watch| watch.vanished = vanished);
    }

    pub(crate) fn reported(&mut self, zone: ZoneId, report: &Report) {
        let watch = self.zones.entry(zone).or_default();
        watch.unheard = Some(Duration::ZERO);
        watch.committing = report.committing;
        watch.peers = report.peers.iter().copied().map(ZoneId).collect();
    }

    /// The zone's watchdog is timing slow game code. If that hangs, the strike must be stored before its entities are
    /// claimed.
    pub(crate) fn wait_for(&mut self, zone: ZoneId) {
        if let Some(watch) = self.zones.get_mut(&zone) {
            *watch = Watch {
                commit: watch.commit,
                unsaved: watch.unsaved,
                unheard: Some(Duration::ZERO),
                ..Watch::default()
            };
        }
    }

    /// The store failed, which explains any silence so far. A zone also needs time to reach it again.
    pub(crate) fn excuse_all(&mut self) {
        self.zones.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use worldmesh_store::Membership;

    const STEP: Duration = Duration::from_millis(50);

    /// Zone 2 never commits. What else is so, for two minutes.
    #[derive(Clone, Copy, Default)]
    struct Situation {
        other_saves: bool,
        reports: bool,
        is_heard_by_the_other: bool,
        has_vanished: bool,
        blocks: bool,
        committing: u32,
        excused_every: Option<u64>,
    }

    /// When zone 2 is accused, in tenths of a second, and of what.
    fn verdict(situation: Situation) -> Option<(u64, Cause)> {
        let mut liveness = Liveness::default();
        let membership = Membership { live: vec![ZoneId(1), ZoneId(2)], newest: ZoneId(2), deaths: 0 };
        let blocking = if situation.blocks { vec![ZoneId(2)] } else { Vec::new() };
        for step in 0..2400 {
            let peers = if situation.is_heard_by_the_other { vec![2] } else { Vec::new() };
            liveness.reported(ZoneId(1), &Report { peers, ..Report::default() });
            if situation.reports || step == 0 {
                liveness
                    .reported(ZoneId(2), &Report { committing: situation.committing, ..Report::default() });
            }
            liveness.set_vanished(ZoneId(2), situation.has_vanished);
            if situation.excused_every.is_some_and(|every| step % every == 0) {
                liveness.excuse_all();
            }
            let commits = vec![if situation.other_saves { step / 2 } else { 0 }, 7];
            let survey = ClusterState {
                membership: membership.clone(),
                commits,
                blocking: blocking.clone(),
                ..ClusterState::default()
            };
            if let Some(Accusation { zone, commit, cause }) = liveness.observe(&survey, STEP) {
                assert_eq!((zone, commit), (ZoneId(2), 7));
                return Some((step / 2, cause));
            }
        }
        None
    }

    #[test]
    fn a_zone_that_does_not_run_is_accused_soon() {
        let silent = Situation::default();
        assert_eq!(verdict(silent), Some((18, Cause::Silent)));
        assert_eq!(verdict(Situation { has_vanished: true, ..silent }), Some((3, Cause::Vanished)));
        assert_eq!(verdict(Situation { committing: 100_000, ..silent }), Some((118, Cause::Silent)));
    }

    #[test]
    fn a_zone_that_runs_is_left_alone_while_no_other_can_save() {
        assert_eq!(verdict(Situation { reports: true, blocks: true, ..Situation::default() }), None);
        assert_eq!(
            verdict(Situation { is_heard_by_the_other: true, has_vanished: true, ..Situation::default() }),
            None
        );
    }

    #[test]
    fn otherwise_it_gets_a_minute_or_two_seconds_if_it_holds_the_barrier() {
        let alone = Situation { reports: true, other_saves: true, ..Situation::default() };
        assert_eq!(verdict(alone), Some((609, Cause::Unsaved)));
        assert_eq!(verdict(Situation { blocks: true, ..alone }), Some((29, Cause::Blocking)));
    }

    #[test]
    fn time_before_a_failure_of_the_store_does_not_count() {
        assert_eq!(verdict(Situation { excused_every: Some(35), ..Situation::default() }), None);
    }
}
