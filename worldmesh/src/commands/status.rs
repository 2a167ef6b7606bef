//! `status`: the cluster now, as tables or as JSON.

use crate::arguments::Admin;
use crate::failure::Failure;
use crate::terminal::{Terminal, table};
use serde_json::{Value, json};
use worldmesh_proto::control::v1::{CellStatus, GatewayStatus, Shedding, StatusResponse, ZoneStatus};
use worldmesh_telemetry::shedding_label;

pub(crate) async fn status(admin: Admin, terminal: &Terminal) -> Result<(), Failure> {
    let status = admin.status().await?;
    if terminal.json { terminal.result(&as_json(&status)) } else { terminal.print(&as_text(&status)) }
}

fn shed(shedding: Shedding) -> Option<&'static str> {
    (shedding != Shedding::Unspecified).then(|| shedding_label(shedding))
}

fn as_json(status: &StatusResponse) -> Value {
    let zones = status.zones.iter().map(|zone| {
        let ZoneStatus { id, address, cells, entities, mirrors, load, tick_ms_p99, draining, .. } = zone;
        json!({
            "id": id, "address": address, "cells": cells, "entities": entities, "mirrors": mirrors, "load": load,
            "tick_ms_p99": tick_ms_p99, "draining": draining, "shedding": shed(zone.shedding()),
        })
    });
    let gateways = status.gateways.iter().map(|gateway| {
        let GatewayStatus { address, clients, cells, entities, load, tick_ms_p99, draining, .. } = gateway;
        json!({
            "address": address, "clients": clients, "cells": cells, "entities": entities, "load": load,
            "tick_ms_p99": tick_ms_p99, "draining": draining, "shedding": shed(gateway.shedding()),
        })
    });
    let cell = |CellStatus { cell, zone, entities, load }: &CellStatus| {
        let cell = cell.unwrap_or_default();
        json!({ "space": cell.space, "x": cell.x, "z": cell.z, "zone": zone, "entities": entities, "load": load })
    };
    json!({
        "tick": status.tick, "entities": status.entities, "clients": status.clients, "handoffs": status.handoffs,
        "cell_moves": status.cell_moves, "map_version": status.map_version, "paused": status.paused,
        "zones": Value::from_iter(zones), "gateways": Value::from_iter(gateways),
        "pins": Value::from_iter(status.pins.iter().map(cell)),
        "hot_cells": Value::from_iter(status.hot_cells.iter().map(cell)),
    })
}

fn as_text(status: &StatusResponse) -> String {
    let StatusResponse { tick, entities, clients, handoffs, cell_moves, map_version, .. } = status;
    let percent = |load: f64| format!("{:.1}%", load * 100.0);
    let health = |load, tick_ms: f64, draining: bool, shedding| {
        let mut notes = Vec::new();
        if draining {
            notes.push("draining".to_owned());
        }
        if let Some(what) = shed(shedding) {
            notes.push(format!("sheds {what}"));
        }
        [percent(load), format!("{tick_ms:.2} ms"), notes.join(", ")]
    };
    let zones = status.zones.iter().map(|zone| {
        let [id, cells, entities, mirrors] =
            [zone.id, zone.cells, zone.entities, zone.mirrors].map(|n| n.to_string());
        let [load, tick, notes] = health(zone.load, zone.tick_ms_p99, zone.draining, zone.shedding());
        [id, zone.address.clone(), cells, entities, mirrors, load, tick, notes]
    });
    let gateways = status.gateways.iter().map(|gateway| {
        let [clients, cells, entities] =
            [gateway.clients, gateway.cells, gateway.entities].map(|n| n.to_string());
        let [load, tick, notes] =
            health(gateway.load, gateway.tick_ms_p99, gateway.draining, gateway.shedding());
        let address = if gateway.address.is_empty() { "(not advertised)" } else { &gateway.address };
        [address.to_owned(), clients, cells, entities, load, tick, notes]
    });
    let mut parts = vec![
        format!(
            "tick {tick}: {entities} entities, {clients} clients, {handoffs} handoffs, {cell_moves} cell moves, map {map_version}{}",
            if status.paused { "; balancing is paused" } else { "" }
        ),
        table(["zone", "address", "cells", "entities", "mirrors", "load", "tick p99", ""], zones),
        table(["gateway", "clients", "cells", "entities", "load", "tick p99", ""], gateways),
    ];
    for (title, cells) in [("pinned cell", &status.pins), ("hot cell", &status.hot_cells)] {
        let rows = cells.iter().map(|CellStatus { cell, zone, entities, load }| {
            let cell = cell.unwrap_or_default();
            let space = if cell.space == 0 { String::new() } else { format!(" in space {}", cell.space) };
            [format!("{},{}{space}", cell.x, cell.z), zone.to_string(), entities.to_string(), percent(*load)]
        });
        if !cells.is_empty() {
            parts.push(table([title, "zone", "entities", "load"], rows));
        }
    }
    parts.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_with_no_address_says_so() {
        let gateway = |address: &str| GatewayStatus { address: address.into(), ..Default::default() };
        let gateways = vec![gateway(""), gateway("play.test:7777")];
        let text = as_text(&StatusResponse { gateways, ..Default::default() });
        assert_eq!(["(not advertised)", "play.test:7777"].map(|words| text.matches(words).count()), [1, 1]);
    }
}
