//! Follows each zone's death until its entities are claimed, for the timeline, the metrics and the traces.

use super::event_log::EventLog;
use super::liveness::Verdict;
use super::metrics::OrchestratorMetrics;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{Time, ZoneId};
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_store::ClusterState;
use worldmesh_telemetry::{TraceSpan, start_span};

/// The most deaths whose recovery is awaited. Beyond it, the oldest get no entry for theirs.
const MAX_RECOVERIES: usize = 1024;

#[derive(Debug)]
struct Recovery {
    began_at: Time,
    span: TraceSpan,
}

#[derive(Debug, Default)]
pub(super) struct Recoveries {
    /// The zones that the store was asked to mark dead.
    expected_deaths: BTreeMap<ZoneId, Verdict>,
    /// The dead zones whose entities may not all be claimed.
    in_progress: BTreeMap<ZoneId, Recovery>,
}

impl Recoveries {
    /// Marking a zone dead fails if it commits first, so a death is recorded only once a cluster state shows it.
    pub(super) fn expect_death(&mut self, verdict: Verdict) {
        self.expected_deaths.insert(verdict.zone, verdict);
    }

    /// `was_leader` says whether this orchestrator also led at the cluster state before.
    pub(super) fn record_deaths(
        &mut self,
        now: Time,
        dead: &BTreeSet<ZoneId>,
        was_leader: bool,
        log: &mut EventLog,
        metrics: &OrchestratorMetrics,
    ) {
        for &zone in dead {
            let Some(verdict) = self.expected_deaths.remove(&zone) else {
                metrics.count_exit();
                log.zone_left(now, zone, was_leader);
                continue;
            };
            if self.in_progress.len() == MAX_RECOVERIES {
                self.in_progress.pop_first();
            }
            let cause = verdict.cause.describe();
            let span = start_span!("recover zone", None, zone = i64::from(zone.0), cause);
            self.in_progress.insert(zone, Recovery { began_at: now, span });
            metrics.count_death();
            log.zone_declared_dead(now, zone, cause);
        }
    }

    /// No longer expects the death of a zone that has committed since its verdict.
    pub(super) fn forget_disproved(&mut self, state: &ClusterState) {
        self.expected_deaths.retain(|zone, verdict| {
            state.membership.live.binary_search(zone).is_ok_and(|at| state.commits[at] == verdict.commit)
        });
    }

    /// `unclaimed` lists the dead zones that still own rows. The store answers in order, so it was read after every
    /// death that is known here.
    pub(super) fn finish_claimed(
        &mut self,
        now: Time,
        unclaimed: &[ZoneId],
        log: &mut EventLog,
        metrics: &OrchestratorMetrics,
    ) {
        for (zone, recovery) in self.in_progress.extract_if(.., |zone, _| !unclaimed.contains(zone)) {
            let took = now - recovery.began_at;
            metrics.record_recovery(took);
            log.zone_recovered(now, zone, took);
        }
    }

    pub(super) fn are_in_progress(&self) -> bool {
        !self.in_progress.is_empty()
    }

    /// The trace of the zone's recovery, while that lasts.
    pub(super) fn trace_of(&self, zone: ZoneId) -> Option<&TraceContext> {
        self.in_progress.get(&zone)?.span.context()
    }
}
