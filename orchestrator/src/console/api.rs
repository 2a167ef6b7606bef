//! The page's calls. `console/api.js` has the shapes of their answers.
//!
//! A refusal is an ordinary answer, `{"refusal": cause}`. An error status means that the call itself was wrong.

use super::picture::Picture;
use super::{Console, DevOrder, DevRequest};
use crate::RowDecoder;
use crate::balancer::Standing;
use crate::observation::Server;
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use worldmesh_model::{Schema, SpaceId, ZoneId};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_store::{Reply, Request};

/// As long as the `drain` command allows by default.
const DRAIN_WITHIN: Duration = Duration::from_secs(60);
/// The most spaces that are offered. A look-up or a warning leads to any other.
const MAX_SPACES: usize = 1000;

pub(super) struct Refused(String);

impl<Cause: ToString> From<Cause> for Refused {
    fn from(cause: Cause) -> Self {
        Self(cause.to_string())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        Json(json!({ "refusal": self.0 })).into_response()
    }
}

impl Console {
    async fn picture(&self) -> Arc<Picture> {
        let observation = self.published().observation.clone();
        self.easel.picture(observation).await
    }

    async fn read(&self, request: Request) -> Result<Reply, Refused> {
        let (answer, answered) = oneshot::channel();
        self.reads.try_send((request, answer)).map_err(|_| "too many look-ups are waiting for the store")?;
        Ok(answered.await.map_err(|_| "the orchestrator is stopping")??)
    }

    fn schema(&self) -> Result<Arc<Schema>, Refused> {
        Ok(self.published().observation.schema.clone().ok_or("there is no world yet")?)
    }
}

/// The last timeline entry and the last frame of history that a page has, if they are of this `run`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Seen {
    run: u32,
    entry: u64,
    unix_ms: u64,
}

fn server(Server { id, address, standing, report }: &Server, picture: &Picture, bytes_per_s: u64) -> Value {
    let cells_of = |zone| picture.cells_of.get(&zone).copied().unwrap_or(0);
    let queues =
        report.queues.iter().map(|at| json!({ "name": at.name, "depth": at.depth, "bound": at.bound }));
    json!({
        "id": id,
        "address": address,
        "standing": match standing {
            Standing::Open => "open",
            Standing::Silent => "silent",
            Standing::Draining => "draining",
        },
        "shedding": report.shedding() != Shedding::Unspecified,
        "cells": id.zone().map_or(report.subscribed_cells, cells_of),
        "entities": id.zone().and_then(|zone| picture.entities_of.get(&zone)).unwrap_or(&0),
        "clients": report.clients,
        "mirrors": report.mirrors,
        "load": report.load,
        "tick_ms_p99": report.tick_ms_p99,
        "bytes_per_s": bytes_per_s,
        "queues": Value::from_iter(queues),
    })
}

pub(super) async fn overview(State(console): State<Arc<Console>>, Json(seen): Json<Seen>) -> Response {
    /// The history can be large, so it is not made into a `Value` first.
    #[derive(Serialize)]
    struct Overview<History> {
        #[serde(flatten)]
        present: Value,
        history: History,
    }

    let (picture, seen) =
        (console.picture().await, if seen.run == console.run { seen } else { Seen::default() });
    let observation = &picture.observation;
    let (frames, rates): (_, Vec<_>) = {
        let history = &console.published().history;
        (
            history.after(seen.unix_ms),
            observation.servers.iter().map(|at| history.bytes_per_s(at.id)).collect(),
        )
    };
    let settings = observation.schema.as_ref().map(|schema| &schema.settings);
    let present = json!({
        "run": console.run,
        "role": observation.role,
        "dev": console.dev.is_some(),
        "world": settings.map(|settings| json!({ "name": settings.name, "cell_size_m": settings.cell_size_m })),
        "tick": observation.tick,
        "handoffs": observation.handoffs,
        "cell_moves": observation.cell_moves,
        "paused": observation.map.paused,
        "spaces": Vec::from_iter(picture.spaces.keys().take(MAX_SPACES)),
        "servers": Value::from_iter(observation.servers.iter().zip(rates).map(|(at, rate)| server(at, &picture, rate))),
        "warnings": picture.warnings,
        "timeline": Vec::from_iter(observation.timeline().filter(|entry| entry.number > seen.entry)),
    });
    Json(Overview { present, history: Vec::from_iter(frames.iter().map(|frame| &**frame)) }).into_response()
}

#[derive(Deserialize)]
pub(super) struct Space {
    space: SpaceId,
}

pub(super) async fn cells(State(console): State<Arc<Console>>, Json(Space { space }): Json<Space>) -> Bytes {
    console.picture().await.spaces.get(&space).cloned().unwrap_or_default()
}

#[derive(Deserialize)]
pub(super) struct Query {
    query: String,
}

pub(super) async fn entity(
    State(console): State<Arc<Console>>,
    Json(Query { query }): Json<Query>,
) -> Result<Json<Value>, Refused> {
    let Reply::World(Some(world)) = console.read(Request::ReadWorld).await? else {
        return Err("there is no world yet".into());
    };
    let mut legend = RowDecoder::of(&world)?;
    for request in legend.reads(&query) {
        if let Reply::Row(Some(stored)) = console.read(request).await? {
            return Ok(Json(legend.entity(&stored)));
        }
    }
    Ok(Json(Value::Null))
}

#[derive(Deserialize)]
pub(super) struct Drain {
    zone: ZoneId,
}

pub(super) async fn drain(
    State(console): State<Arc<Console>>,
    Json(Drain { zone }): Json<Drain>,
) -> Result<Json<()>, Refused> {
    let outcome =
        console.admin.call(move |orchestrator, now, _| orchestrator.drain(now, zone, DRAIN_WITHIN)).await;
    Ok(Json(outcome.map_err(|status| status.message().to_owned())?))
}

pub(super) async fn dev(
    State(console): State<Arc<Console>>,
    Json(order): Json<DevOrder>,
) -> Result<Json<()>, Refused> {
    let orders = console.dev.as_ref().ok_or("only a cluster that `dev` runs can do that")?;
    if let DevOrder::Gather(Some(spot)) = order {
        let edge_m = console.schema()?.settings.grid().edge_m();
        if !spot.iter().all(|metres| metres.abs() <= edge_m) {
            return Err(
                format!("that spot is beyond the world's edge, which is {edge_m} m from its origin").into()
            );
        }
    }
    let (answer, answered) = oneshot::channel();
    orders
        .try_send(DevRequest { order, answer })
        .map_err(|_| "`dev` is busy with other orders, or is stopping")?;
    Ok(Json(answered.await.map_err(|_| "`dev` is stopping")??))
}
