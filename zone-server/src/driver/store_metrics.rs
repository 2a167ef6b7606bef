//! What a zone's driver measures of its requests to the store.

use std::sync::Arc;
use std::time::Duration;
use worldmesh_store::{MailOutcome, Reply, Request, StoreError};
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics};

pub(super) struct StoreMetrics {
    /// The request in flight, and when it was made.
    asked: Option<(Arc<Request>, Duration)>,
    answered_at: Duration,
    duration: Histogram,
    commit_age: Gauge,
    failures: Counter,
    rows: Counter,
    claims: Counter,
    mail_sent: Counter,
    mail_accepted: Counter,
    mail_refused: Counter,
    mail_deferred: Counter,
}

impl StoreMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let mail = metrics.named("worldmesh.mail", "{message}", "Durable messages, as they are committed");
        Self {
            asked: None,
            answered_at: Duration::ZERO,
            duration: metrics
                .named("worldmesh.commit.duration", "s", "The time that a commit takes")
                .histogram(),
            commit_age: metrics
                .named("worldmesh.commit.age", "s", "The time since the store last took a zone's request")
                .gauge(),
            failures: metrics
                .named("worldmesh.store.failures", "{request}", "Requests to the store that failed")
                .counter(),
            rows: metrics.named("worldmesh.commit.rows", "{row}", "Entities written by commits").counter(),
            claims: metrics.named("worldmesh.claims", "{entity}", "Entities taken from the store").counter(),
            mail_sent: mail.with("step", "sent").counter(),
            mail_accepted: mail.with("step", "accepted").counter(),
            mail_refused: mail.with("step", "refused").counter(),
            mail_deferred: mail.with("step", "deferred").counter(),
        }
    }

    pub(super) fn asked(&mut self, now: Duration, request: &Arc<Request>) {
        self.asked = Some((request.clone(), now));
    }

    pub(super) fn answered(&mut self, now: Duration, outcome: &Result<Reply, StoreError>) {
        let asked = self.asked.take();
        let Ok(reply) = outcome else { return self.failures.add(1) };
        self.answered_at = now;
        if let (Some((request, began)), Reply::Committed(committed)) = (&asked, reply)
            && let Request::Commit(commit) = &**request
        {
            self.duration.record(now - *began);
            self.rows.add(commit.writes.len() as u64);
            self.claims.add(committed.claimed.len() as u64);
            self.mail_sent.add(commit.sent.len() as u64);
            for (_, outcome) in &commit.consumed {
                match outcome {
                    MailOutcome::Accepted => self.mail_accepted.add(1),
                    MailOutcome::Refused(..) => self.mail_refused.add(1),
                    MailOutcome::Deferred => self.mail_deferred.add(1),
                }
            }
        }
    }

    pub(super) fn sample(&self, now: Duration) {
        self.commit_age.set((now - self.answered_at).as_secs_f64());
    }
}
