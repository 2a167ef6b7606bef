//! The console's back end: it serves the page, which is in the crate's `console/` folder, and answers its calls.
//!
//! The state machine's thread only publishes an observation twice a second, whether or not anyone looks, and
//! passes on drains and one read of the store at a time. All other work is done elsewhere, once for all viewers.

mod access;
mod api;
mod dev;
mod history;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use access::refuse_browsers;
pub use dev::{DevOperation, DevRequest};

use crate::bearer::BearerToken;
use access::Access;
use api::Backend;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use std::sync::Arc;
use tokio::sync::mpsc;
use worldmesh_net::Listener;
use worldmesh_orchestrator::{Observation, OrchestratorHandle};

const MAX_BODY_BYTES: usize = 4096;

/// Where the console is, and who may use it. By default nobody can.
#[derive(Debug, Default)]
pub struct ConsoleOptions {
    /// Where to serve it, with `/healthz` and `/readyz`.
    pub http: Option<Listener>,
    /// Whether it is on the gRPC listener too, and can do without a token.
    pub insecure_dev: bool,
    /// If there is one, every call needs it.
    pub token: Option<BearerToken>,
    /// Where requests go that only `dev` can carry out. Without it, the page has no buttons for them.
    pub dev: Option<mpsc::Sender<DevRequest>>,
}

impl ConsoleOptions {
    /// Whether it is on some port, and lets somebody in.
    pub(crate) fn is_usable(&self) -> bool {
        self.insecure_dev || (self.http.is_some() && self.token.is_some())
    }
}

pub(crate) struct Console {
    access: Arc<Access>,
    backend: Arc<Backend>,
}

impl Console {
    pub(crate) fn new(options: &ConsoleOptions, entropy: u64, orchestrator: OrchestratorHandle) -> Self {
        Self {
            access: Arc::new(Access::new(options.token.clone(), options.insecure_dev)),
            backend: Arc::new(Backend::new(entropy, orchestrator, options.dev.clone())),
        }
    }

    pub(crate) fn publish(&self, observation: Observation) {
        self.backend.publish(observation);
    }

    /// Each layer guards the routes above it.
    pub(crate) fn routes(&self) -> Router {
        let calls = Router::new()
            .route("/api/overview", post(api::overview))
            .route("/api/cells", post(api::cells))
            .route("/api/entity", post(api::entity))
            .route("/api/drain", post(api::drain))
            .route("/api/dev", post(api::dev))
            .route_layer(from_fn_with_state(self.access.clone(), access::require_token))
            .route("/api/access", post(access::has_access).with_state(self.access.clone()))
            .route_layer(from_fn(access::require_same_origin))
            .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        // The page holds nothing of the cluster, and has to load in order to ask for the token.
        calls
            .route("/", get(async || file("index.html")))
            .route("/{name}", get(async |Path(name): Path<String>| file(&name)))
            .route_layer(from_fn_with_state(self.access.clone(), access::guard))
            .with_state(self.backend.clone())
    }
}

#[derive(rust_embed::Embed)]
#[folder = "console"]
struct Page;

fn file(name: &str) -> Response {
    match Page::get(name) {
        Some(file) => worldmesh_net::file_response(name, file.data.into_owned().into()),
        None => (StatusCode::NOT_FOUND, "the console has no such file\n").into_response(),
    }
}
