//! The store's health report: quarantines, dead letters, strikes and unclaimed rows. It is read only for
//! observations, one request at a time.

use super::io::{Outbox, Output, StoreTag};
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{HealthReport, Reply, Request, StoreError};

/// Every other observation.
const REQUEST_EVERY: Duration = Duration::from_millis(750);

#[derive(Debug, Default)]
pub(super) struct HealthMonitor {
    report: HealthReport,
    is_in_flight: bool,
    /// When the next is due, unless a recovery is being timed.
    due: Time,
}

impl HealthMonitor {
    pub(super) fn report(&self) -> &HealthReport {
        &self.report
    }

    pub(super) fn clear(&mut self) {
        self.report = HealthReport::default();
    }

    pub(super) fn request(&mut self, now: Time, is_recovering: bool, outbox: &mut Outbox) {
        if !self.is_in_flight && (is_recovering || now >= self.due) {
            self.due = now + REQUEST_EVERY;
            self.is_in_flight = true;
            outbox.push(Output::Store(StoreTag::Health, None, Request::ReadHealth.into()));
        }
    }

    /// After a failure, the last report stands.
    pub(super) fn finish(&mut self, outcome: Result<Reply, StoreError>) {
        self.is_in_flight = false;
        let Ok(Reply::Health(report)) = outcome else { return };
        if report.dead_letters > self.report.dead_letters {
            tracing::error!(
                count = report.dead_letters,
                "there are dead letters; `dead-letters list` says why"
            );
        }
        self.report = report;
    }
}
