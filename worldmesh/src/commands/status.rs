//! `status` and `move-cell`: calls to whichever orchestrator leads.

use crate::arguments::{MoveCell, Orchestrators, Status};
use crate::console::Console;
use crate::failure::Failure;
use comfy_table::{CellAlignment, Table, presets};
use serde_json::json;
use std::time::Duration;
use tonic::transport::Channel;
use worldmesh_model::{Cell, SpaceId};
use worldmesh_proto::control::v1::admin_service_client::AdminServiceClient;
use worldmesh_proto::control::v1::{
    MoveCellRequest, MoveCellResponse, StatusRequest, StatusResponse, ZoneStatus,
};

const ANSWER_WITHIN: Duration = Duration::from_secs(5);

async fn in_time<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T, tonic::Status> {
    match tokio::time::timeout(ANSWER_WITHIN, call).await {
        Ok(answer) => answer.map(tonic::Response::into_inner),
        Err(_) => Err(tonic::Status::deadline_exceeded("it does not answer")),
    }
}

pub(crate) async fn fetch_status(orchestrator: Channel) -> Result<StatusResponse, tonic::Status> {
    in_time(AdminServiceClient::new(orchestrator).status(StatusRequest {})).await
}

impl Orchestrators {
    /// Tries each in turn, until one answers or refuses.
    async fn call<T>(&self, call: impl AsyncFn(Channel) -> Result<T, tonic::Status>) -> Result<T, Failure> {
        let mut causes = Vec::new();
        for endpoint in &self.endpoints {
            match async { call(worldmesh_service::connect(endpoint).await?).await }.await {
                Ok(answer) => return Ok(answer),
                Err(error) if error.code() == tonic::Code::FailedPrecondition => {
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
}

pub(crate) async fn move_cell(arguments: MoveCell, console: &Console) -> Result<(), Failure> {
    let MoveCell { x, z, zone, orchestrators, security } = arguments;
    security.require()?;
    let request =
        MoveCellRequest { cell: Some(Cell { space: SpaceId::OPEN, x, z }.into()), zone: zone.unwrap_or(0) };
    let call = async |channel| in_time(AdminServiceClient::new(channel).move_cell(request)).await;
    let MoveCellResponse { from, to } = orchestrators.call(call).await?;
    console.result(&json!({ "from": from, "to": to }))
}

pub(crate) async fn status(
    Status { orchestrators, security }: Status,
    console: &Console,
) -> Result<(), Failure> {
    security.require()?;
    let StatusResponse { tick, entities, clients, handoffs, cell_moves, zones, gateways } =
        orchestrators.call(fetch_status).await?;
    if console.json {
        let zones =
            zones.iter().map(|ZoneStatus { id, address, cells, entities, mirrors, load, tick_ms_p99 }| {
                json!({
                    "id": id, "address": address, "cells": cells, "entities": entities, "mirrors": mirrors,
                    "load": load, "tick_ms_p99": tick_ms_p99,
                })
            });
        return console.result(&json!({
            "tick": tick, "entities": entities, "clients": clients, "gateways": gateways, "handoffs": handoffs,
            "cell_moves": cell_moves, "zones": zones.collect::<Vec<_>>(),
        }));
    }
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(["zone", "address", "cells", "entities", "mirrors", "load", "tick p99"]);
    for ZoneStatus { id, address, cells, entities, mirrors, load, tick_ms_p99 } in zones {
        let [id, cells, entities, mirrors] = [id, cells, entities, mirrors].map(|number| number.to_string());
        let (load, tick) = (format!("{:.1}%", load * 100.0), format!("{tick_ms_p99:.2} ms"));
        table.add_row([id, address.escape_debug().to_string(), cells, entities, mirrors, load, tick]);
    }
    table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    console.print(&format!(
        "tick {tick}: {entities} entities, {clients} clients on {gateways} gateways, {handoffs} handoffs, {cell_moves} cell moves\n{table}"
    ))
}
