//! Who may call the outside API, and how many at once.

use crate::bearer::BearerToken;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use worldmesh_net::CallerTrust;
use worldmesh_telemetry::{Counter, Metrics, QueueGauge};

/// Calls that have yet to be answered, which bounds those that wait for the store.
const MAX_CALLS: usize = 256;
/// It covers the reading of a request, and a store that takes its usual 10 s to fail.
const ANSWER_WITHIN: Duration = Duration::from_secs(15);

/// A semaphore that refuses when it is full, with metrics.
pub(super) struct ConcurrencyLimit {
    semaphore: Arc<Semaphore>,
    limit: usize,
    in_use: QueueGauge,
    refusals: Counter,
}

/// Counts towards a [`ConcurrencyLimit`] until it is dropped.
pub(super) struct Permit {
    limit: Arc<ConcurrencyLimit>,
    permit: Option<OwnedSemaphorePermit>,
}

impl ConcurrencyLimit {
    pub(super) fn new(metrics: &Metrics, name: &str, limit: usize) -> Arc<Self> {
        Arc::new(Self {
            semaphore: Semaphore::new(limit).into(),
            limit,
            in_use: metrics.queue(name, limit),
            refusals: metrics.refusals(name),
        })
    }

    /// A refusal says that there are too many of `what`.
    pub(super) fn try_acquire(self: &Arc<Self>, what: &str) -> Result<Permit, Status> {
        let Ok(permit) = self.semaphore.clone().try_acquire_owned() else {
            self.refusals.add(1);
            return Err(Status::unavailable(format!(
                "it has {} {what} already, which is the most",
                self.limit
            )));
        };
        self.update_gauge();
        Ok(Permit { limit: self.clone(), permit: Some(permit) })
    }

    fn update_gauge(&self) {
        self.in_use.set(self.limit - self.semaphore.available_permits());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.permit = None;
        self.limit.update_gauge();
    }
}

pub(super) struct Admission {
    token: Option<BearerToken>,
    wrong_tokens: Counter,
    calls: Arc<ConcurrencyLimit>,
}

impl Admission {
    pub(super) fn new(token: Option<BearerToken>, metrics: &Metrics) -> Self {
        Self {
            token,
            wrong_tokens: metrics.refusals("api_token"),
            calls: ConcurrencyLimit::new(metrics, "api_calls", MAX_CALLS),
        }
    }

    async fn run(&self, request: Request, next: Next) -> Result<Response, Status> {
        // A browser's POST always has one, and a form on another site could otherwise call an API that has no token.
        if request.headers().contains_key(header::ORIGIN) {
            return Err(Status::permission_denied("a web page may not call this service"));
        }
        if self.token.as_ref().is_some_and(|token| !token.is_in(request.headers())) {
            self.wrong_tokens.add(1);
            return Err(Status::unauthenticated(
                "send the API token as the metadata `authorization: Bearer TOKEN`",
            ));
        }
        if let Some(trust) = request.extensions().get::<CallerTrust>() {
            trust.grant();
        }
        let _permit = self.calls.try_acquire("calls waiting")?;
        let answer = tokio::time::timeout(ANSWER_WITHIN, next.run(request)).await;
        answer.map_err(|_| Status::unavailable("there was no answer in time"))
    }
}

/// A middleware, so that it comes before a request's body is read.
pub(super) async fn admit(State(admission): State<Arc<Admission>>, request: Request, next: Next) -> Response {
    admission.run(request, next).await.unwrap_or_else(Status::into_http)
}
