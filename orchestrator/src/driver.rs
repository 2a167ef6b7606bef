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
use worldmesh_proto::MAX_MESSAGE_BYTES;
use worldmesh_proto::control::v1::admin_service_server::{self, AdminService, AdminServiceServer};
use worldmesh_proto::control::v1::cluster_service_server::{self, ClusterService, ClusterServiceServer};
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame, StatusRequest, StatusResponse};
use worldmesh_service::{self as service, Acceptor, Clock, Links, Outgoing, Readiness};
use worldmesh_store::{Store, Worker};

/// Status calls that may wait at once. Any more are turned away.
const STATUS_QUEUE: usize = 64;

/// What [`serve`] needs.
pub struct OrchestratorServer {
    /// Where the world is kept.
    pub store: Box<dyn Store>,
    /// Where to serve gRPC.
    pub listener: TcpListener,
    /// Set once there is a world.
    pub readiness: Readiness,
}

struct Service {
    members: Acceptor<MemberKey, MemberFrame, OrchestratorFrame>,
    members_seen: AtomicU64,
    status: mpsc::Sender<oneshot::Sender<StatusResponse>>,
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

#[tonic::async_trait]
impl AdminService for Service {
    async fn status(&self, _: Request<StatusRequest>) -> Result<Response<StatusResponse>, Status> {
        let (answer, status) = oneshot::channel();
        self.status
            .try_send(answer)
            .map_err(|_| Status::unavailable("the orchestrator is busy or stopping"))?;
        status.await.map(Response::new).map_err(|_| Status::unavailable("the orchestrator is stopping"))
    }
}

/// Runs an orchestrator until `stop`.
pub async fn serve(server: OrchestratorServer, stop: CancellationToken) -> anyhow::Result<()> {
    service::on_own_thread("orchestrator", move || drive(server, stop)).await
}

async fn drive(server: OrchestratorServer, stop: CancellationToken) -> anyhow::Result<()> {
    let OrchestratorServer { store, listener, readiness } = server;
    let (mut members, (status, mut questions)) = (Links::default(), mpsc::channel(STATUS_QUEUE));
    let grpc = Arc::new(Service { members: members.acceptor(), members_seen: 0.into(), status });
    let cluster = ClusterServiceServer::from_arc(grpc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let _grpc = service::serve_grpc(
        listener,
        Routes::new(cluster).add_service(AdminServiceServer::from_arc(grpc)),
        &[cluster_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME],
        &readiness,
    )?;
    let mut store = Worker::spawn(store).context("cannot start the store's thread")?;

    let clock = Clock::start();
    let mut orchestrator = Orchestrator::new(clock.unix_at_start());
    let _span = tracing::error_span!("orchestrator").entered();
    loop {
        while let Some(output) = orchestrator.poll_output() {
            match output {
                Output::Store(tag, request) => {
                    store.submit(tag, Arc::new(request)).expect("the queue holds every login")
                }
                Output::Member(key, frame) => members.send(key, frame),
                Output::Exit(cause) => bail!(cause),
            }
        }
        readiness.set(orchestrator.is_ready());
        tokio::select! {
            (tag, outcome) = store.next() => orchestrator.handle(clock.now(), Event::Store(tag, outcome)),
            (key, link) = members.next() => orchestrator.handle(clock.now(), Event::Member(key, link)),
            Some(answer) = questions.recv() => drop(answer.send(orchestrator.status(clock.now()))),
            () = clock.sleep_until(orchestrator.poll_timeout()) => orchestrator.handle_timeout(clock.now()),
            () = stop.cancelled() => return Ok(()),
        }
    }
}
