//! The API's gRPC side: who is let in, how many at once, and the followers' streams.
//!
//! A follower's stream reads the store only when its connection can take more. So a slow one holds one response, and
//! no place in any queue.

use super::OutsideApi;
use super::cursor::Cursor;
use super::desk::{Desk, Place, Turn};
use super::order::{self, Draft};
use crate::BearerToken;
use axum::extract::State;
use axum::http::header;
use axum::middleware::{self, Next};
use futures_util::stream::{self, BoxStream, StreamExt};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status};
use worldmesh_net::CallerTrust;
use worldmesh_proto::outside::v1::follow_request::Start;
use worldmesh_proto::outside::v1::outside_service_server::{self, OutsideService, OutsideServiceServer};
use worldmesh_proto::outside::v1::{
    End, FollowRequest, FollowResponse, ReadRequest, ReadResponse, SendRequest, SendResponse,
};
use worldmesh_telemetry::{Counter, Metrics, QueueGauge};

const MAX_REQUEST_BYTES: usize = 256 << 10;
/// Calls that have yet to be answered, which bounds those that wait for the store.
const MAX_CALLS: usize = 256;
const MAX_FOLLOWERS: usize = 64;
/// It covers the reading of a request, and a store that takes its usual 10 s to fail.
const ANSWER_WITHIN: Duration = Duration::from_secs(15);
/// How often a follower that has had every event looks for more.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A follower needs the world only for its id and epoch, so its later reads make do with one this old.
const WORLD_KEPT: Duration = Duration::from_secs(1);

/// A bounded number of places.
struct Places {
    free: Arc<Semaphore>,
    most: usize,
    taken: QueueGauge,
    refusals: Counter,
}

struct Held(Arc<Places>, Option<OwnedSemaphorePermit>);

impl Places {
    fn new(metrics: &Metrics, name: &str, most: usize) -> Arc<Self> {
        let (taken, refusals) = (metrics.queue(name, most), metrics.refusals(name));
        Arc::new(Self { free: Semaphore::new(most).into(), most, taken, refusals })
    }

    fn take(self: &Arc<Self>, what: &str) -> Result<Held, Status> {
        let permit = self.free.clone().try_acquire_owned().map_err(|_| {
            self.refusals.add(1);
            Status::unavailable(format!("it has {} {what} already, which is the most", self.most))
        })?;
        self.measure();
        Ok(Held(self.clone(), Some(permit)))
    }

    fn measure(&self) {
        self.taken.set(self.most - self.free.available_permits());
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.1 = None;
        self.0.measure();
    }
}

/// A desk that serves its callers in turn. One who gives up waiting costs it nothing.
#[derive(Clone)]
struct Line(Arc<Mutex<Desk>>);

impl Line {
    async fn keep_vouching(self) {
        loop {
            let mut desk = self.0.clone().lock_owned().await;
            _ = tokio::task::spawn_blocking(move || desk.vouch()).await;
            tokio::time::sleep(worldmesh_store::KEEP_ALIVE_EVERY).await;
        }
    }
    async fn run<T: Send + 'static>(
        &self,
        since: Instant,
        work: impl FnOnce(&mut Turn<'_>) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        // In a task of its own, since a slow follower's stream is not polled, and would keep the desk once it got it.
        let desk = self.0.clone();
        let turn = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut desk = desk.lock_owned().await;
            tokio::task::spawn_blocking(move || work(&mut desk.turn(since)?)).await
        }));
        turn.await.flatten().map_err(|_| Status::unavailable("the call was cut short"))?
    }
}

/// One call's counts, by outcome.
struct Outcomes([Counter; 3]);

impl Outcomes {
    fn new(metrics: &Metrics, call: &str) -> Self {
        let calls =
            metrics.named("worldmesh.api.calls", "{call}", "Calls of the outside API").with("call", call);
        Self(["done", "refused", "unavailable"].map(|outcome| calls.with("outcome", outcome).counter()))
    }

    async fn count<T>(&self, call: impl Future<Output = Result<T, Status>>) -> Result<Response<T>, Status> {
        let (outcome, [done, refused, unavailable]) = (call.await, &self.0);
        match outcome.as_ref().map_err(Status::code) {
            Ok(_) => done.add(1),
            Err(Code::Unavailable) => unavailable.add(1),
            Err(_) => refused.add(1),
        }
        outcome.map(Response::new)
    }
}

struct Service {
    calls: Line,
    journal: Line,
    followers: Arc<Places>,
    sends: Outcomes,
    reads: Outcomes,
    follows: Outcomes,
    events: Counter,
}

struct Follower {
    journal: Line,
    cursor: Cursor,
    is_at_end: bool,
    accepts_rollback: bool,
    _place: Held,
}

impl Follower {
    async fn next(mut self) -> Result<Option<(FollowResponse, Self)>, Status> {
        loop {
            if self.is_at_end {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            let (now, place) = (Instant::now(), Place::After(self.cursor.clone()));
            let since = now.checked_sub(WORLD_KEPT).unwrap_or(now);
            let accepts_rollback = self.accepts_rollback;
            let response: FollowResponse;
            (response, self.cursor, self.is_at_end) =
                self.journal.run(since, move |turn| turn.follow(place, accepts_rollback)).await?;
            if !response.events.is_empty() || response.undone_after.is_some() {
                return Ok(Some((response, self)));
            }
        }
    }
}

fn place(start: Option<Start>) -> Result<Place, Status> {
    match start {
        Some(Start::Cursor(text)) => text.parse().map(Place::After),
        Some(Start::End(end)) if end == End::Oldest as i32 => Ok(Place::Oldest),
        Some(Start::End(end)) if end == End::Newest as i32 => Ok(Place::Newest),
        _ => Err(Status::invalid_argument("the start must be a cursor, END_OLDEST or END_NEWEST")),
    }
}

#[tonic::async_trait]
impl OutsideService for Service {
    type FollowStream = BoxStream<'static, Result<FollowResponse, Status>>;

    async fn send(&self, request: Request<SendRequest>) -> Result<Response<SendResponse>, Status> {
        let call = async {
            let draft = Draft::new(request.into_inner())?;
            let unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            self.calls.run(Instant::now(), move |turn| turn.send(&draft, unix_s)).await
        };
        self.sends.count(call).await
    }

    async fn read(&self, request: Request<ReadRequest>) -> Result<Response<ReadResponse>, Status> {
        let call = async {
            let target = order::checked(request.into_inner().target)?;
            self.calls.run(Instant::now(), move |turn| turn.read(&target)).await
        };
        self.reads.count(call).await
    }

    async fn follow(&self, request: Request<FollowRequest>) -> Result<Response<Self::FollowStream>, Status> {
        let call = async {
            let FollowRequest { start, accept_rollback: accepts_rollback } = request.into_inner();
            let (start, _place) = (place(start)?, self.followers.take("followers")?);
            let (journal, events) = (self.journal.clone(), self.events.clone());
            let (first, cursor, is_at_end) =
                journal.run(Instant::now(), move |turn| turn.follow(start, accepts_rollback)).await?;
            let rest = stream::try_unfold(
                Follower { journal, cursor, is_at_end, accepts_rollback, _place },
                Follower::next,
            );
            let count = move |response: &Result<FollowResponse, _>| {
                events.add(response.as_ref().map_or(0, |response| response.events.len() as u64));
            };
            Ok(stream::iter([Ok(first)]).chain(rest).inspect(count).boxed())
        };
        self.follows.count(call).await
    }
}

struct Gate {
    token: Option<BearerToken>,
    refusals: Counter,
    calls: Arc<Places>,
}

/// Comes before a request's body is read.
async fn admit(
    State(gate): State<Arc<Gate>>,
    request: axum::extract::Request,
    next: Next,
) -> axum::response::Response {
    let call = async {
        // A browser's POST always has one, and a form on another site could otherwise call an API that has no token.
        if request.headers().contains_key(header::ORIGIN) {
            return Err(Status::permission_denied("a web page may not call this service"));
        }
        if gate.token.as_ref().is_some_and(|token| !token.is_in(request.headers())) {
            gate.refusals.add(1);
            return Err(Status::unauthenticated(
                "send the API token as the metadata `authorization: Bearer TOKEN`",
            ));
        }
        if let Some(admission) = request.extensions().get::<CallerTrust>() {
            admission.grant();
        }
        let _place = gate.calls.take("calls waiting")?;
        let answer = tokio::time::timeout(ANSWER_WITHIN, next.run(request)).await;
        answer.map_err(|_| Status::unavailable("there was no answer in time"))
    };
    call.await.unwrap_or_else(Status::into_http)
}

/// Serves the API until the handles are dropped.
pub(crate) fn serve(api: OutsideApi, metrics: &Metrics) -> anyhow::Result<[AbortOnDropHandle<()>; 2]> {
    let OutsideApi { listener, identity, token, stores } = api;
    let entropy = worldmesh_net::entropy()?;
    let [calls, journal] = stores.map(|store| Line(Arc::new(Desk::new(store, entropy).into())));
    let vouching = AbortOnDropHandle::new(tokio::spawn(calls.clone().keep_vouching()));
    let [sends, reads, follows] = ["send", "read", "follow"].map(|call| Outcomes::new(metrics, call));
    let events = metrics.named("worldmesh.api.events", "{event}", "Events sent to followers").counter();
    let followers = Places::new(metrics, "api_followers", MAX_FOLLOWERS);
    let service =
        OutsideServiceServer::new(Service { calls, journal, followers, sends, reads, follows, events });
    let gate = Gate {
        token,
        refusals: metrics.refusals("api_token"),
        calls: Places::new(metrics, "api_calls", MAX_CALLS),
    };
    let routes = Routes::new(service.max_decoding_message_size(MAX_REQUEST_BYTES))
        .into_axum_router()
        .route_layer(middleware::from_fn_with_state(Arc::new(gate), admit));
    let serving = worldmesh_net::serve_api(
        (listener, identity),
        routes.into(),
        &[outside_service_server::SERVICE_NAME],
        metrics,
    )?;
    Ok([serving, vouching])
}
