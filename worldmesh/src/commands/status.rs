//! `status`: the cluster now.

use crate::arguments::Status;
use crate::console::Console;
use crate::failure::Failure;
use comfy_table::{CellAlignment, Table, presets};
use serde_json::json;
use std::time::Duration;
use tonic::transport::Channel;
use worldmesh_proto::control::v1::admin_service_client::AdminServiceClient;
use worldmesh_proto::control::v1::{StatusRequest, StatusResponse, ZoneStatus};

const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub(crate) async fn fetch_status(orchestrator: Channel) -> Result<StatusResponse, tonic::Status> {
    match tokio::time::timeout(ANSWER_WITHIN, AdminServiceClient::new(orchestrator).status(StatusRequest {}))
        .await
    {
        Ok(answer) => answer.map(tonic::Response::into_inner),
        Err(_) => Err(tonic::Status::deadline_exceeded("it does not answer")),
    }
}

pub(crate) async fn status(
    Status { orchestrator, security }: Status,
    console: &Console,
) -> Result<(), Failure> {
    security.require()?;
    let answer = async { fetch_status(worldmesh_service::connect(&orchestrator).await?).await }.await;
    let StatusResponse { tick, entities, clients, handoffs, cell_moves, zones, gateways } =
        answer.map_err(|error| {
            let cause =
                if error.message().is_empty() { "it is not an orchestrator" } else { error.message() };
            Failure::run(format!(
                "no status from {}: {cause}; check --orchestrator, and that it is running",
                orchestrator.uri()
            ))
        })?;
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
