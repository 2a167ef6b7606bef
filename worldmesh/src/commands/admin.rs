//! `drain`, `pin`, `unpin` and `balance`: calls to whichever orchestrator leads.

use crate::arguments::{Admin, Balance, Drain, OneCell, Pin};
use crate::failure::Failure;
use crate::terminal::{Terminal, table};
use serde_json::json;
use std::time::{Duration, Instant};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};
use worldmesh_model::{Cell, SpaceId};
use worldmesh_proto::control::v1::admin_service_client::AdminServiceClient;
use worldmesh_proto::control::v1::{
    DrainZoneRequest, DryRunRequest, DryRunResponse, PauseBalancingRequest, PinCellRequest, PinCellResponse,
    PlannedMove, StatusRequest, StatusResponse, UnpinCellRequest, UnpinCellResponse,
};
use worldmesh_proto::{MAX_MESSAGE_BYTES, types};

const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const WATCH_EVERY: Duration = Duration::from_millis(200);
/// How long past its deadline a drained zone may take to be gone.
const EXIT_WITHIN: Duration = Duration::from_secs(15);

type Leader = AdminServiceClient<Channel>;

async fn in_time<T>(
    orchestrator: Channel,
    call: impl AsyncFn(&mut Leader) -> Result<Response<T>, Status>,
) -> Result<T, Status> {
    let mut leader = Leader::new(orchestrator).max_decoding_message_size(MAX_MESSAGE_BYTES);
    match tokio::time::timeout(ANSWER_WITHIN, call(&mut leader)).await {
        Ok(answer) => answer.map(Response::into_inner),
        Err(_) => Err(Status::deadline_exceeded("it does not answer")),
    }
}

/// Asks this orchestrator for the cluster's status.
pub async fn fetch_status(orchestrator: Channel) -> Result<StatusResponse, Status> {
    in_time(orchestrator, async |leader| leader.status(StatusRequest {}).await).await
}

impl Admin {
    /// Tries each orchestrator in turn, until one answers or refuses.
    async fn call<T>(
        &self,
        call: impl AsyncFn(&mut Leader) -> Result<Response<T>, Status>,
    ) -> Result<T, Failure> {
        let tls = self.security.trust(&self.orchestrators.endpoints)?;
        let mut causes = Vec::new();
        for endpoint in &self.orchestrators.endpoints {
            match async { in_time(worldmesh_net::connect(endpoint, &tls).await?, &call).await }.await {
                Ok(answer) => return Ok(answer),
                Err(error) if error.code() == Code::FailedPrecondition => {
                    return Err(Failure::input(error.message()));
                }
                Err(error) if error.message().is_empty() => {
                    causes.push(format!("{}: it is not an orchestrator", endpoint.uri()))
                }
                Err(error) => causes.push(format!("{}: {}", endpoint.uri(), error.message())),
            }
        }
        Err(Failure::run(format!(
            "no leader at {}; check --orchestrator, and that the leader is running",
            causes.join(", or ")
        )))
    }

    pub(super) async fn status(&self) -> Result<StatusResponse, Failure> {
        self.call(async |leader| leader.status(StatusRequest {}).await).await
    }
}

impl OneCell {
    fn cell(&self) -> Option<types::v1::Cell> {
        Some(Cell { space: SpaceId(self.space), x: self.x, z: self.z }.into())
    }
}

pub(crate) async fn pin(Pin { cell, zone }: Pin, terminal: &Terminal) -> Result<(), Failure> {
    let request = PinCellRequest { cell: cell.cell(), zone: zone.unwrap_or(0) };
    let PinCellResponse { from, to } = cell.admin.call(async |leader| leader.pin_cell(request).await).await?;
    terminal.result(&json!({ "from": from, "to": to }))
}

pub(crate) async fn unpin(cell: OneCell, terminal: &Terminal) -> Result<(), Failure> {
    let request = UnpinCellRequest { cell: cell.cell() };
    let UnpinCellResponse { from, to } =
        cell.admin.call(async |leader| leader.unpin_cell(request).await).await?;
    terminal.result(&json!({ "from": from, "to": to }))
}

pub(crate) async fn drain(Drain { zone, within, admin }: Drain, terminal: &Terminal) -> Result<(), Failure> {
    let request = DrainZoneRequest { zone, within_ms: within.as_millis() as u64 };
    let began = Instant::now();
    admin.call(async |leader| leader.drain_zone(request).await).await?;
    while began.elapsed() < within + EXIT_WITHIN {
        tokio::time::sleep(WATCH_EVERY).await;
        // A drain goes on through a change of leader, and so does the watch.
        let Ok(status) = admin.status().await else { continue };
        match status.zones.iter().find(|live| live.id == zone) {
            None if status.absent.contains(&zone) => {}
            None => {
                return terminal.result(&json!({ "zone": zone, "seconds": began.elapsed().as_secs_f64() }));
            }
            Some(live) if live.draining => {
                terminal.status(format!("zone {zone} has {} entities left", live.entities))
            }
            Some(_) => {
                return Err(Failure::run(format!(
                    "zone {zone} gave up draining, because its entities would have stopped; its log says why"
                )));
            }
        }
    }
    Err(Failure::run(format!("zone {zone} is not known to have exited; see `status`, and its log")))
}

pub(crate) async fn balance(command: Balance, terminal: &Terminal) -> Result<(), Failure> {
    let (admin, paused) = match command {
        Balance::Plan(admin) => {
            return show_plan(
                admin.call(async |leader| leader.dry_run(DryRunRequest {}).await).await?,
                terminal,
            );
        }
        Balance::Pause(admin) => (admin, true),
        Balance::Resume(admin) => (admin, false),
    };
    admin.call(async |leader| leader.pause_balancing(PauseBalancingRequest { paused }).await).await?;
    terminal.result(&json!({ "paused": paused }))
}

fn show_plan(
    DryRunResponse { before, after, moves }: DryRunResponse,
    terminal: &Terminal,
) -> Result<(), Failure> {
    if terminal.json {
        let moves = moves.iter().map(|PlannedMove { from, to, cells, entities, load, reason }| {
            let cells: Vec<_> = cells.iter().map(|cell| [cell.x, cell.z]).collect();
            json!({ "from": from, "to": to, "cells": cells, "entities": entities, "load": load, "reason": reason })
        });
        return terminal
            .result(&json!({ "before": before, "after": after, "moves": moves.collect::<Vec<_>>() }));
    }
    let now = format!("The busiest zone has {before:.2} times the mean load.");
    if moves.is_empty() {
        return terminal.print(&format!("{now} No move is worth making."));
    }
    let rows = moves.into_iter().map(|PlannedMove { from, to, cells, entities, load, reason }| {
        let [from, to, cells, entities] =
            [from.into(), to.into(), cells.len() as u64, entities].map(|n| n.to_string());
        [from, to, cells, entities, format!("{:.1}%", load * 100.0), reason]
    });
    let table = table(["from", "to", "cells", "entities", "load", "because"], rows);
    terminal.print(&format!("{now} These moves would bring it to {after:.2}.\n{table}"))
}
