//! The API's gRPC service, and the followers' streams.
//!
//! A follower's stream reads the store only when its connection can take more. So a slow one holds one response, and
//! no place in any queue.

use super::admission::{ConcurrencyLimit, Permit};
use super::cursor::Cursor;
use super::order::{self, OrderRequest};
use super::session::{FollowFrom, SharedSession};
use futures_util::stream::{self, BoxStream, StreamExt};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status};
use worldmesh_proto::outside::v1::follow_request::Start;
use worldmesh_proto::outside::v1::outside_service_server::{OutsideService, OutsideServiceServer};
use worldmesh_proto::outside::v1::{
    End, FollowRequest, FollowResponse, ReadRequest, ReadResponse, SendRequest, SendResponse,
};
use worldmesh_telemetry::{Counter, Metrics};

const MAX_REQUEST_BYTES: usize = 256 << 10;
const MAX_FOLLOWERS: usize = 64;
/// How often a follower that has had every event looks for more.
const POLL_EVERY: Duration = Duration::from_millis(100);
/// A follower needs the world only for its id and epoch, so its later reads make do with one this old.
const WORLD_CACHED_FOR: Duration = Duration::from_secs(1);

pub(super) fn routes(
    call_session: SharedSession,
    follow_session: SharedSession,
    metrics: &Metrics,
) -> Routes {
    let service = Service {
        call_session,
        follow_session,
        followers: ConcurrencyLimit::new(metrics, "api_followers", MAX_FOLLOWERS),
        sends: CallCounters::new(metrics, "send"),
        reads: CallCounters::new(metrics, "read"),
        follows: CallCounters::new(metrics, "follow"),
        events_sent: metrics.named("worldmesh.api.events", "{event}", "Events sent to followers").counter(),
    };
    Routes::new(OutsideServiceServer::new(service).max_decoding_message_size(MAX_REQUEST_BYTES))
}

struct Service {
    call_session: SharedSession,
    follow_session: SharedSession,
    followers: Arc<ConcurrencyLimit>,
    sends: CallCounters,
    reads: CallCounters,
    follows: CallCounters,
    events_sent: Counter,
}

#[tonic::async_trait]
impl OutsideService for Service {
    type FollowStream = BoxStream<'static, Result<FollowResponse, Status>>;

    async fn send(&self, request: Request<SendRequest>) -> Result<Response<SendResponse>, Status> {
        let call = async {
            let order = OrderRequest::new(request.into_inner())?;
            let unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            self.call_session.run(Instant::now(), move |call| call.send(&order, unix_s)).await
        };
        self.sends.count(call.await)
    }

    async fn read(&self, request: Request<ReadRequest>) -> Result<Response<ReadResponse>, Status> {
        let call = async {
            let target = order::check_target(request.into_inner().target)?;
            self.call_session.run(Instant::now(), move |call| call.read(&target)).await
        };
        self.reads.count(call.await)
    }

    async fn follow(&self, request: Request<FollowRequest>) -> Result<Response<Self::FollowStream>, Status> {
        let call = async {
            let FollowRequest { start, accept_rollback } = request.into_inner();
            let from = parse_start(start)?;
            let permit = self.followers.try_acquire("followers")?;
            let session = self.follow_session.clone();
            let first = session.run(Instant::now(), move |call| call.follow(from, accept_rollback)).await?;
            let follower = Follower {
                session,
                cursor: first.cursor,
                is_at_end: first.is_at_end,
                accept_rollback,
                _permit: permit,
            };
            let responses =
                stream::iter([Ok(first.response)]).chain(stream::try_unfold(follower, Follower::next));
            let events_sent = self.events_sent.clone();
            let count_events = move |response: &Result<FollowResponse, _>| {
                events_sent.add(response.as_ref().map_or(0, |response| response.events.len() as u64));
            };
            Ok(responses.inspect(count_events).boxed())
        };
        self.follows.count(call.await)
    }
}

fn parse_start(start: Option<Start>) -> Result<FollowFrom, Status> {
    match start {
        Some(Start::Cursor(text)) => text.parse().map(FollowFrom::After),
        Some(Start::End(end)) if end == End::Oldest as i32 => Ok(FollowFrom::Oldest),
        Some(Start::End(end)) if end == End::Newest as i32 => Ok(FollowFrom::Newest),
        _ => Err(Status::invalid_argument("the start must be a cursor, END_OLDEST or END_NEWEST")),
    }
}

/// The state of a stream between its responses.
struct Follower {
    session: SharedSession,
    cursor: Cursor,
    is_at_end: bool,
    accept_rollback: bool,
    _permit: Permit,
}

impl Follower {
    /// Waits until there is something to tell. It never gives `None`, so only an error ends the stream.
    async fn next(mut self) -> Result<Option<(FollowResponse, Self)>, Status> {
        loop {
            if self.is_at_end {
                tokio::time::sleep(POLL_EVERY).await;
            }
            let now = Instant::now();
            let since = now.checked_sub(WORLD_CACHED_FOR).unwrap_or(now);
            let from = FollowFrom::After(self.cursor.clone());
            let accept_rollback = self.accept_rollback;
            let batch = self.session.run(since, move |call| call.follow(from, accept_rollback)).await?;
            self.cursor = batch.cursor;
            self.is_at_end = batch.is_at_end;
            if !batch.response.events.is_empty() || batch.response.undone_after.is_some() {
                return Ok(Some((batch.response, self)));
            }
        }
    }
}

/// One method's calls, by outcome.
struct CallCounters {
    done: Counter,
    refused: Counter,
    unavailable: Counter,
}

impl CallCounters {
    fn new(metrics: &Metrics, call: &str) -> Self {
        let calls =
            metrics.named("worldmesh.api.calls", "{call}", "Calls of the outside API").with("call", call);
        let counter = |outcome| calls.with("outcome", outcome).counter();
        Self { done: counter("done"), refused: counter("refused"), unavailable: counter("unavailable") }
    }

    fn count<T>(&self, outcome: Result<T, Status>) -> Result<Response<T>, Status> {
        match outcome.as_ref().map_err(Status::code) {
            Ok(_) => self.done.add(1),
            Err(Code::Unavailable) => self.unavailable.add(1),
            Err(_) => self.refused.add(1),
        }
        outcome.map(Response::new)
    }
}
