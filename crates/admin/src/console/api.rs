//! The page's calls. `console/api.js` has the shapes of their answers.
//!
//! A refusal is an ordinary answer, `{"refusal": cause}`. An error status means that the call itself was wrong.

use super::dev::{DevOperation, DevRequest};
use super::history::History;
use super::summary::{Summary, SummaryCache};
use crate::row_decoder::RowDecoder;
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use worldmesh_model::{Schema, SpaceId, ZoneId};
use worldmesh_orchestrator::{Observation, OrchestratorHandle, ServerInfo};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_store::{Reply, Request};

/// As long as the `drain` command allows by default.
const DRAIN_WITHIN: Duration = Duration::from_secs(60);
/// The most spaces that are offered. A look-up or a warning leads to any other.
const MAX_SPACES: usize = 1000;

/// Why a call that was well formed had no effect.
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

#[derive(Default)]
struct Published {
    observation: Arc<Observation>,
    history: History,
}

/// What the calls share.
pub(super) struct Backend {
    /// Tells this process from earlier ones at its address. It fits in a JavaScript number.
    run: u32,
    /// The state machine's thread takes this lock too, so it is held only to swap or copy pointers.
    published: Mutex<Published>,
    summaries: SummaryCache,
    orchestrator: OrchestratorHandle,
    dev: Option<mpsc::Sender<DevRequest>>,
}

impl Backend {
    pub(super) fn new(
        entropy: u64,
        orchestrator: OrchestratorHandle,
        dev: Option<mpsc::Sender<DevRequest>>,
    ) -> Self {
        Self {
            run: (entropy as u32).max(1),
            published: Mutex::default(),
            summaries: SummaryCache::default(),
            orchestrator,
            dev,
        }
    }

    pub(super) fn publish(&self, observation: Observation) {
        let mut published = self.published();
        published.history.record(&observation);
        published.observation = Arc::new(observation);
    }

    fn published(&self) -> MutexGuard<'_, Published> {
        self.published.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn summary(&self) -> Arc<Summary> {
        let observation = self.published().observation.clone();
        self.summaries.get(observation).await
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

fn server_json(server: &ServerInfo, summary: &Summary, bytes_per_s: u64) -> Value {
    let ServerInfo { id, address, availability, report } = server;
    let cells_of = |zone| summary.cells_of.get(&zone).copied().unwrap_or(0);
    let queues = report
        .queues
        .iter()
        .map(|queue| json!({ "name": queue.name, "depth": queue.depth, "bound": queue.bound }));
    json!({
        "id": id,
        "address": address,
        "standing": availability.label(),
        "shedding": report.shedding() != Shedding::Unspecified,
        "cells": id.zone().map_or(report.subscribed_cells, cells_of),
        "entities": id.zone().and_then(|zone| summary.entities_of.get(&zone)).unwrap_or(&0),
        "clients": report.clients,
        "mirrors": report.mirrors,
        "load": report.load,
        "tick_ms_p99": report.tick_ms_p99,
        "bytes_per_s": bytes_per_s,
        "queues": Value::from_iter(queues),
    })
}

pub(super) async fn overview(State(backend): State<Arc<Backend>>, Json(seen): Json<Seen>) -> Response {
    /// The history can be large, so it is not made into a `Value` first.
    #[derive(Serialize)]
    struct Overview<Frames> {
        #[serde(flatten)]
        present: Value,
        history: Frames,
    }

    let seen = if seen.run == backend.run { seen } else { Seen::default() };
    let summary = backend.summary().await;
    let observation = &summary.observation;
    let published = backend.published();
    let frames = published.history.after(seen.unix_ms);
    let rates: Vec<_> =
        observation.servers.iter().map(|server| published.history.bytes_per_s(server.id)).collect();
    drop(published);

    let servers =
        observation.servers.iter().zip(rates).map(|(server, rate)| server_json(server, &summary, rate));
    let settings = observation.schema.as_ref().map(|schema| &schema.settings);
    let present = json!({
        "run": backend.run,
        "role": observation.role,
        "dev": backend.dev.is_some(),
        "world": settings.map(|settings| json!({ "name": settings.name, "cell_size_m": settings.cell_size_m })),
        "tick": observation.tick,
        "handoffs": observation.handoffs,
        "cell_moves": observation.cell_moves,
        "paused": observation.map.paused,
        "spaces": Vec::from_iter(summary.spaces.keys().take(MAX_SPACES)),
        "servers": Value::from_iter(servers),
        "warnings": summary.warnings,
        "timeline": Vec::from_iter(observation.timeline().filter(|entry| entry.number > seen.entry)),
    });
    Json(Overview { present, history: Vec::from_iter(frames.iter().map(|frame| &**frame)) }).into_response()
}

#[derive(Deserialize)]
pub(super) struct Space {
    space: SpaceId,
}

pub(super) async fn cells(State(backend): State<Arc<Backend>>, Json(Space { space }): Json<Space>) -> Bytes {
    backend.summary().await.spaces.get(&space).cloned().unwrap_or_default()
}

#[derive(Deserialize)]
pub(super) struct Query {
    query: String,
}

pub(super) async fn entity(
    State(backend): State<Arc<Backend>>,
    Json(Query { query }): Json<Query>,
) -> Result<Json<Value>, Refused> {
    let Reply::World(Some(world)) = backend.orchestrator.read_store(Request::ReadWorld).await? else {
        return Err("there is no world yet".into());
    };
    let mut decoder = RowDecoder::of(&world)?;
    for request in decoder.reads(&query) {
        if let Reply::Row(Some(stored)) = backend.orchestrator.read_store(request).await? {
            return Ok(Json(decoder.entity(&stored)));
        }
    }
    Ok(Json(Value::Null))
}

#[derive(Deserialize)]
pub(super) struct Drain {
    zone: ZoneId,
}

pub(super) async fn drain(
    State(backend): State<Arc<Backend>>,
    Json(Drain { zone }): Json<Drain>,
) -> Result<Json<()>, Refused> {
    backend.orchestrator.drain(zone, DRAIN_WITHIN).await?;
    Ok(Json(()))
}

pub(super) async fn dev(
    State(backend): State<Arc<Backend>>,
    Json(operation): Json<DevOperation>,
) -> Result<Json<()>, Refused> {
    let requests = backend.dev.as_ref().ok_or("only a cluster that `dev` runs can do that")?;
    if let DevOperation::Gather(Some(spot)) = operation {
        let edge_m = backend.schema()?.settings.grid().edge_m();
        if !spot.iter().all(|metres| metres.abs() <= edge_m) {
            return Err(
                format!("that spot is beyond the world's edge, which is {edge_m} m from its origin").into()
            );
        }
    }
    let (answer, answered) = oneshot::channel();
    requests
        .try_send(DevRequest { operation, answer })
        .map_err(|_| "`dev` is busy with other requests, or is stopping")?;
    let outcome = answered.await.map_err(|_| "`dev` is stopping")?;
    Ok(Json(outcome?))
}
