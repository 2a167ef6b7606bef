//! The orchestrator's two gRPC services: one that members join, and one for operators' commands.

use super::handle::OrchestratorHandle;
use crate::machine::{Edit, Edited, MemberKey};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use worldmesh_model::ZoneId;
use worldmesh_net::{Acceptor, Outgoing};
use worldmesh_proto::MAX_MESSAGE_BYTES;
use worldmesh_proto::control::v1::admin_service_server::{self, AdminService, AdminServiceServer};
use worldmesh_proto::control::v1::cluster_service_server::{self, ClusterService, ClusterServiceServer};
use worldmesh_proto::control::v1::{
    DrainZoneRequest, DrainZoneResponse, DryRunRequest, DryRunResponse, MemberFrame, OrchestratorFrame,
    PauseBalancingRequest, PauseBalancingResponse, PinCellRequest, PinCellResponse, StatusRequest,
    StatusResponse, UnpinCellRequest, UnpinCellResponse,
};
use worldmesh_telemetry::TraceSpan;

pub(super) const SERVICES: [&str; 2] =
    [cluster_service_server::SERVICE_NAME, admin_service_server::SERVICE_NAME];

type MemberAcceptor = Acceptor<MemberKey, MemberFrame, OrchestratorFrame>;
type Answer<T> = Result<Response<T>, Status>;

pub(super) fn routes(acceptor: MemberAcceptor, orchestrator: OrchestratorHandle) -> Routes {
    let cluster = ClusterServiceServer::new(Cluster { acceptor, next_key: AtomicU64::new(0) });
    Routes::new(cluster.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(AdminServiceServer::new(Admin { orchestrator }))
}

struct Cluster {
    acceptor: MemberAcceptor,
    next_key: AtomicU64,
}

#[tonic::async_trait]
impl ClusterService for Cluster {
    type JoinStream = Outgoing<OrchestratorFrame>;

    async fn join(&self, request: Request<Streaming<MemberFrame>>) -> Answer<Self::JoinStream> {
        let key = MemberKey(self.next_key.fetch_add(1, Ordering::Relaxed));
        Ok(self.acceptor.accept(key, request.into_inner()))
    }
}

struct Admin {
    orchestrator: OrchestratorHandle,
}

/// On the wire, 0 is no zone.
fn zone_number(zone: Option<ZoneId>) -> u32 {
    zone.unwrap_or_default().0
}

#[tonic::async_trait]
impl AdminService for Admin {
    async fn status(&self, _: Request<StatusRequest>) -> Answer<StatusResponse> {
        self.orchestrator.call(|orchestrator, now, _| Ok(orchestrator.status(now))).await.map(Response::new)
    }

    async fn pin_cell(&self, request: Request<PinCellRequest>) -> Answer<PinCellResponse> {
        let PinCellRequest { cell, zone } = *request.get_ref();
        let edit = Edit::Pin(cell.unwrap_or_default().into(), (zone != 0).then_some(ZoneId(zone)));
        let Edited { from, to } = self.orchestrator.edit(edit, TraceSpan::caller(&request)).await?;
        Ok(Response::new(PinCellResponse { from: zone_number(from), to: zone_number(to) }))
    }

    async fn unpin_cell(&self, request: Request<UnpinCellRequest>) -> Answer<UnpinCellResponse> {
        let edit = Edit::Unpin(request.get_ref().cell.unwrap_or_default().into());
        let Edited { from, to } = self.orchestrator.edit(edit, TraceSpan::caller(&request)).await?;
        Ok(Response::new(UnpinCellResponse { from: zone_number(from), to: zone_number(to) }))
    }

    async fn pause_balancing(
        &self,
        request: Request<PauseBalancingRequest>,
    ) -> Answer<PauseBalancingResponse> {
        self.orchestrator.edit(Edit::Pause(request.get_ref().paused), TraceSpan::caller(&request)).await?;
        Ok(Response::new(PauseBalancingResponse {}))
    }

    async fn dry_run(&self, _: Request<DryRunRequest>) -> Answer<DryRunResponse> {
        self.orchestrator.call(|orchestrator, now, _| Ok(orchestrator.dry_run(now))).await.map(Response::new)
    }

    async fn drain_zone(&self, request: Request<DrainZoneRequest>) -> Answer<DrainZoneResponse> {
        let caller = TraceSpan::caller(&request);
        let DrainZoneRequest { zone, within_ms } = request.into_inner();
        self.orchestrator
            .call(move |orchestrator, now, _| {
                orchestrator.drain(now, ZoneId(zone), Duration::from_millis(within_ms))?;
                orchestrator.continue_trace(caller);
                Ok(())
            })
            .await?;
        Ok(Response::new(DrainZoneResponse {}))
    }
}
