//! Drives an [`Orchestrator`] with gRPC links, a store worker and the real clock.

use crate::{Event, MemberKey, Orchestrator, Output};
use anyhow::{Context, bail};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use worldmesh_model::{Time, ZoneId};
use worldmesh_proto::MAX_MESSAGE_BYTES;
use worldmesh_proto::control::v1::admin_service_server::{self, AdminService, AdminServiceServer};
use worldmesh_proto::control::v1::cluster_service_server::{self, ClusterService, ClusterServiceServer};
use worldmesh_proto::control::v1::{
    MemberFrame, MoveCellRequest, MoveCellResponse, OrchestratorFrame, StatusRequest, StatusResponse,
};
use worldmesh_service::{self as service, Acceptor, Clock, Links, Outgoing, Readiness};
use worldmesh_store::{Store, Worker};

/// Admin calls that may wait at once. Any more are turned away.
const ADMIN_QUEUE: usize = 64;

/// An admin call, to be run on the state machine's thread.
type AdminCall = Box<dyn FnOnce(&mut Orchestrator, Time) + Send>;

/// What [`serve`] needs.
pub struct OrchestratorServer {
    /// Where the world is kept.
    pub store: Box<dyn Store>,
    /// Where to serve gRPC.
    pub listener: TcpListener,
    /// Set while it leads.
    pub readiness: Readiness,
}

struct Service {
    members: Acceptor<MemberKey, MemberFrame, OrchestratorFrame>,
    members_seen: AtomicU64,
    admin: mpsc::Sender<AdminCall>,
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

impl Service {
    async fn admin<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Orchestrator, Time) -> Result<T, String> + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let (answer, answered) = oneshot::channel();
        let call = move |orchestrator: &mut Orchestrator, now| {
            _ = answer.send(match orchestrator.stands_by() {
                true => Err(Status::unavailable("it is a standby, or cannot reach the store")),
                false => call(orchestrator, now).map_err(Status::failed_precondition),
            });
        };
        self.admin.try_send(Box::new(call)).map_err(|_| Status::unavailable("it is busy or stopping"))?;
        answered.await.map_err(|_| Status::unavailable("it is stopping"))?.map(Response::new)
    }
}

#[tonic::async_trait]
impl AdminService for Service {
    async fn status(&self, _: Request<StatusRequest>) -> Result<Response<StatusResponse>, Status> {
        self.admin(|orchestrator, now| Ok(orchestrator.status(now))).await
    }

    async fn move_cell(
        &self,
        request: Request<MoveCellRequest>,
    ) -> Result<Response<MoveCellResponse>, Status> {
        let MoveCellRequest { cell, zone } = request.into_inner();
        let (cell, zone) = (cell.unwrap_or_default().into(), (zone != 0).then_some(ZoneId(zone)));
        let moved = |[from, to]: [ZoneId; 2]| MoveCellResponse { from: from.0, to: to.0 };
        self.admin(move |orchestrator, _| orchestrator.move_cell(cell, zone).map(moved)).await
    }
}

/// Runs an orchestrator until `stop`.
pub async fn serve(server: OrchestratorServer, stop: CancellationToken) -> anyhow::Result<()> {
    service::on_own_thread("orchestrator", move || drive(server, stop)).await
}

async fn drive(server: OrchestratorServer, stop: CancellationToken) -> anyhow::Result<()> {
    let OrchestratorServer { store, listener, readiness } = server;
    let (mut members, (admin, mut calls)) = (Links::default(), mpsc::channel::<AdminCall>(ADMIN_QUEUE));
    let grpc = Arc::new(Service { members: members.acceptor(), members_seen: 0.into(), admin });
    let cluster = ClusterServiceServer::from_arc(grpc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let _grpc = service::serve_grpc(
        listener,
        Routes::new(cluster).add_service(AdminServiceServer::from_arc(grpc)),
        &[cluster_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME],
        &readiness,
    )?;
    let mut store = Worker::spawn(store).context("cannot start the store's thread")?;

    let clock = Clock::start();
    let mut orchestrator = Orchestrator::new(clock.unix_at_start(), service::entropy()?);
    let _span = tracing::error_span!("orchestrator").entered();
    loop {
        while let Some(output) = orchestrator.poll_output() {
            match output {
                Output::Store(tag, request) => {
                    store.submit(tag, Arc::new(request)).expect("the queue holds every login")
                }
                Output::Member(key, frame) => members.send(key, frame),
                Output::Dismiss(key) => members.reset(key),
                Output::Exit(cause) => bail!(cause),
            }
        }
        readiness.set(orchestrator.leads());
        tokio::select! {
            (tag, outcome) = store.next() => orchestrator.handle(clock.now(), Event::Store(tag, outcome)),
            (key, link) = members.next() => orchestrator.handle(clock.now(), Event::Member(key, link)),
            Some(call) = calls.recv() => call(&mut orchestrator, clock.now()),
            () = clock.sleep_until(orchestrator.poll_timeout()) => orchestrator.handle_timeout(clock.now()),
            () = stop.cancelled() => return Ok(()),
        }
    }
}
