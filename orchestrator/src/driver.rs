//! Drives an [`Orchestrator`] with gRPC links, a store worker and the real clock.

use crate::console::{self, Console, ConsoleOptions};
use crate::{Edit, Edited, Event, MemberKey, Orchestrator, Output, OutsideApi, Refusal, StoreLane, outside};
use anyhow::{Context, bail};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use worldmesh_model::{Time, ZoneId};
use worldmesh_net::{Acceptor, Clock, Links, Outgoing, Readiness};
use worldmesh_proto::MAX_MESSAGE_BYTES;
use worldmesh_proto::control::v1::admin_service_server::{self, AdminService, AdminServiceServer};
use worldmesh_proto::control::v1::cluster_service_server::{self, ClusterService, ClusterServiceServer};
use worldmesh_proto::control::v1::{
    DrainZoneRequest, DrainZoneResponse, DryRunRequest, DryRunResponse, MemberFrame, OrchestratorFrame,
    PauseBalancingRequest, PauseBalancingResponse, PinCellRequest, PinCellResponse, StatusRequest,
    StatusResponse, UnpinCellRequest, UnpinCellResponse,
};
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_store::{Store, Worker};
use worldmesh_telemetry::{Metrics, TraceSpan};

/// Admin calls that may wait at once. Any more are turned away.
const ADMIN_QUEUE: usize = 64;

/// An admin call, to be run on the state machine's thread.
type AdminCall = Box<dyn FnOnce(&mut Orchestrator, Time, &mut Editors) + Send>;
/// The callers who wait for their edits to be stored, by ticket. The state machine bounds them.
type Editors = BTreeMap<u64, oneshot::Sender<Result<Edited, Refusal>>>;

/// What [`serve`] needs.
pub struct OrchestratorServer {
    /// Where the world is kept, on a connection for the lease and for burials.
    pub store: Box<dyn Store>,
    /// A second connection, for logins and the console.
    pub login_store: Box<dyn Store>,
    /// Where to serve gRPC.
    pub listener: TcpListener,
    /// Who may call it there.
    pub trust: worldmesh_net::ClusterTls,
    /// Set while it leads.
    pub readiness: Readiness,
    /// Where the console is, and who may use it.
    pub console: ConsoleOptions,
    /// The outside API, if it is to be served.
    pub api: Option<OutsideApi>,
}

/// The way to the state machine's thread, for operators' calls.
#[derive(Clone)]
pub(crate) struct Admin(mpsc::Sender<AdminCall>);

struct Service {
    members: Acceptor<MemberKey, MemberFrame, OrchestratorFrame>,
    members_seen: AtomicU64,
    edits_seen: AtomicU64,
    admin: Admin,
}

#[tonic::async_trait]
impl ClusterService for Service {
    type JoinStream = Outgoing<OrchestratorFrame>;

    async fn join(
        &self,
        request: Request<Streaming<MemberFrame>>,
    ) -> Result<Response<Self::JoinStream>, Status> {
        Ok(self
            .members
            .accept(MemberKey(self.members_seen.fetch_add(1, Ordering::Relaxed)), request.into_inner()))
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Impossible(cause) => Self::failed_precondition(cause),
            Refusal::Unsaved => Self::unavailable(refusal.to_string()),
        }
    }
}

impl Admin {
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Orchestrator, Time, &mut Editors) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Status> {
        let (answer, answered) = oneshot::channel();
        let call = move |orchestrator: &mut Orchestrator, now, editors: &mut Editors| {
            _ = answer.send(match orchestrator.stands_by() {
                true => Err(Status::unavailable("it is a standby, or cannot reach the store")),
                false => call(orchestrator, now, editors).map_err(Status::from),
            });
        };
        self.0.try_send(Box::new(call)).map_err(|_| Status::unavailable("it is busy or stopping"))?;
        answered.await.map_err(|_| Status::unavailable("it is stopping"))?
    }
}

impl Service {
    /// Gives the cell's zone before and after, once the edit is stored.
    async fn edit(&self, caller: Option<TraceContext>, edit: Edit) -> Result<[u32; 2], Status> {
        let (ticket, (answer, answered)) =
            (self.edits_seen.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.admin
            .call(move |orchestrator, now, editors| {
                orchestrator.edit(now, ticket, edit)?;
                orchestrator.continue_trace(caller);
                editors.insert(ticket, answer);
                Ok(())
            })
            .await?;
        let Edited { from, to } = answered.await.map_err(|_| Status::unavailable("it is stopping"))??;
        Ok([from, to].map(|zone| zone.unwrap_or_default().0))
    }
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl AdminService for Service {
    async fn status(&self, _: Request<StatusRequest>) -> Answer<StatusResponse> {
        self.admin.call(|orchestrator, now, _| Ok(orchestrator.status(now))).await.map(Response::new)
    }

    async fn pin_cell(&self, request: Request<PinCellRequest>) -> Answer<PinCellResponse> {
        let PinCellRequest { cell, zone } = *request.get_ref();
        let [from, to] = self
            .edit(
                TraceSpan::caller(&request),
                Edit::Pin(cell.unwrap_or_default().into(), (zone != 0).then_some(ZoneId(zone))),
            )
            .await?;
        Ok(Response::new(PinCellResponse { from, to }))
    }

    async fn unpin_cell(&self, request: Request<UnpinCellRequest>) -> Answer<UnpinCellResponse> {
        let [from, to] = self
            .edit(TraceSpan::caller(&request), Edit::Unpin(request.get_ref().cell.unwrap_or_default().into()))
            .await?;
        Ok(Response::new(UnpinCellResponse { from, to }))
    }

    async fn pause_balancing(
        &self,
        request: Request<PauseBalancingRequest>,
    ) -> Answer<PauseBalancingResponse> {
        self.edit(TraceSpan::caller(&request), Edit::Pause(request.get_ref().paused)).await?;
        Ok(Response::new(PauseBalancingResponse {}))
    }

    async fn dry_run(&self, _: Request<DryRunRequest>) -> Answer<DryRunResponse> {
        self.admin.call(|orchestrator, now, _| Ok(orchestrator.dry_run(now))).await.map(Response::new)
    }

    async fn drain_zone(&self, request: Request<DrainZoneRequest>) -> Answer<DrainZoneResponse> {
        let (caller, DrainZoneRequest { zone, within_ms }) =
            (TraceSpan::caller(&request), request.into_inner());
        self.admin
            .call(move |orchestrator, now, _| {
                orchestrator.drain(now, ZoneId(zone), Duration::from_millis(within_ms))?;
                orchestrator.continue_trace(caller);
                Ok(())
            })
            .await?;
        Ok(Response::new(DrainZoneResponse {}))
    }
}

/// Runs an orchestrator until `stop`.
pub async fn serve(server: OrchestratorServer, stop: CancellationToken) -> anyhow::Result<()> {
    worldmesh_net::on_own_thread("orchestrator", move |heartbeat| drive(server, heartbeat, stop)).await
}

async fn drive(
    server: OrchestratorServer,
    heartbeat: worldmesh_net::ThreadMonitor,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let OrchestratorServer { store, login_store, listener, trust, readiness, console: options, api } = server;
    let metrics = Metrics::for_server("orchestrator");
    let (readiness, waiting_calls) =
        (readiness.measured(&metrics), metrics.queue("admin_calls", ADMIN_QUEUE));
    let mut members = Links::default().measured(&metrics, "member");
    let (admin, mut calls) = mpsc::channel::<AdminCall>(ADMIN_QUEUE);
    let clock = Clock::start();
    let mut orchestrator =
        Orchestrator::new(clock.unix_at_start(), worldmesh_net::entropy()?).measured(&metrics);
    let (console, mut reads) = Console::new(&options, worldmesh_net::entropy()?, Admin(admin.clone()));
    let grpc = Arc::new(Service {
        members: members.acceptor(),
        members_seen: 0.into(),
        edits_seen: 0.into(),
        admin: Admin(admin),
    });
    let cluster = ClusterServiceServer::from_arc(grpc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = Routes::new(cluster).add_service(AdminServiceServer::from_arc(grpc)).into_axum_router();
    let routes = routes.route_layer(axum::middleware::from_fn(console::refuse_browsers));
    let site = console.routes().merge(worldmesh_telemetry::metrics_route());
    let is_observed =
        metrics.is_on() || options.insecure_dev || options.http.is_some() && options.token.is_some();
    let _http = options
        .http
        .map(|http| worldmesh_net::serve_public(http.into(), site.clone(), &readiness))
        .transpose()?;
    let _grpc = worldmesh_net::serve_grpc(
        (listener, &trust),
        Routes::from(if options.insecure_dev { routes.merge(site) } else { routes }),
        &[cluster_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME],
        (&readiness, &metrics),
    )?;
    let _api = api.map(|api| outside::serve(api, &metrics)).transpose()?;
    let mut store = Worker::spawn(store).context("cannot start the store's thread")?;

    let mut login_store = Worker::spawn(login_store).context("cannot start the store's thread")?;
    let mut editors = Editors::new();
    // A store request with no tag is the console's, which has one at a time so as never to delay a login by much.
    let (mut reader, mut observations) =
        (None::<oneshot::Sender<_>>, tokio::time::interval(console::OBSERVE_EVERY));
    observations.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let _span = tracing::error_span!("orchestrator").entered();
    loop {
        heartbeat.beat();
        while let Some(output) = orchestrator.poll_output() {
            match output {
                Output::Store(tag, stamp, request) => match tag.lane() {
                    StoreLane::Control => store.submit(tag, stamp, request).expect("there are two at most"),
                    StoreLane::Logins => {
                        login_store.submit(Some(tag), stamp, request).expect("there are two at most")
                    }
                },
                Output::Member(key, frame) => members.send(key, frame),
                Output::Dismiss(key) => members.reset(key),
                Output::Edited(ticket, outcome) => {
                    _ = editors.remove(&ticket).map(|editor| editor.send(outcome))
                }
                Output::Exit(cause) => bail!(cause),
            }
        }
        readiness.set(orchestrator.leads());
        tokio::select! {
            (tag, outcome) = store.next() => orchestrator.handle(clock.now(), Event::Store(tag, outcome)),
            (tag, outcome) = login_store.next() => match tag {
                Some(tag) => orchestrator.handle(clock.now(), Event::Store(tag, outcome)),
                None => _ = reader.take().expect("a read was submitted").send(outcome),
            },
            (key, link) = members.next() => orchestrator.handle(clock.now(), Event::Member(key, link)),
            Some(call) = calls.recv() => call(&mut orchestrator, clock.now(), &mut editors),
            () = clock.sleep_until(orchestrator.poll_timeout()) => orchestrator.handle_timeout(clock.now()),
            _ = observations.tick(), if is_observed => {
                console.publish(orchestrator.observe(clock.now()));
                members.sample();
                waiting_calls.set(calls.len());
            }
            Some((request, answer)) = reads.recv(), if reader.is_none() => {
                // While the store is down, each read that nobody waits for would hold up a login until it failed.
                if !answer.is_closed() {
                    login_store.submit(None, None, Arc::new(request)).expect("there are two at most");
                    reader = Some(answer);
                }
            }
            () = stop.cancelled() => return Ok(()),
        }
    }
}
