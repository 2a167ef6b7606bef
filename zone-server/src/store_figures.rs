//! What a zone's driver measures of its requests to the store.

use std::sync::Arc;
use std::time::Duration;
use worldmesh_store::{MailOutcome, Reply, Request, StoreError};
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics};

pub(crate) struct StoreFigures {
    /// The request in flight, and when it was made.
    asked: Option<(Arc<Request>, Duration)>,
    answered_at: Duration,
    duration: Histogram,
    silence: Gauge,
    failures: Counter,
    rows: Counter,
    claims: Counter,
    /// Sent, accepted, refused and deferred.
    mail: [Counter; 4],
}

impl StoreFigures {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let mail = metrics.named("worldmesh.mail", "{message}", "Durable messages, as they are committed");
        Self {
            asked: None,
            answered_at: Duration::ZERO,
            duration: metrics
                .named("worldmesh.commit.duration", "s", "The time that a commit takes")
                .histogram(),
            silence: metrics
                .named("worldmesh.commit.age", "s", "The time since the store last took a zone's request")
                .gauge(),
            failures: metrics
                .named("worldmesh.store.failures", "{request}", "Requests to the store that failed")
                .counter(),
            rows: metrics.named("worldmesh.commit.rows", "{row}", "Rows written by commits").counter(),
            claims: metrics.named("worldmesh.claims", "{entity}", "Entities taken from the store").counter(),
            mail: ["sent", "accepted", "refused", "deferred"].map(|step| mail.with("step", step).counter()),
        }
    }

    pub(crate) fn asked(&mut self, now: Duration, request: &Arc<Request>) {
        self.asked = Some((request.clone(), now));
    }

    pub(crate) fn answered(&mut self, now: Duration, outcome: &Result<Reply, StoreError>) {
        let asked = self.asked.take();
        let Ok(reply) = outcome else { return self.failures.add(1) };
        self.answered_at = now;
        if let (Some((request, began)), Reply::Committed(committed)) = (&asked, reply)
            && let Request::Commit(commit) = &**request
        {
            self.duration.record(now - *began);
            self.rows.add(commit.writes.len() as u64);
            self.claims.add(committed.claimed.len() as u64);
            let [sent, accepted, refused, deferred] = &self.mail;
            sent.add(commit.sent.len() as u64);
            for (_, verdict) in &commit.consumed {
                match verdict {
                    MailOutcome::Accepted => accepted.add(1),
                    MailOutcome::Refused(_) => refused.add(1),
                    MailOutcome::Deferred => deferred.add(1),
                }
            }
        }
    }

    pub(crate) fn sample(&self, now: Duration) {
        self.silence.set((now - self.answered_at).as_secs_f64());
    }
}
