//! The console's back end: the page, and the calls that it makes.
//!
//! The state machine's thread only publishes an observation twice a second, whether or not anyone looks, and
//! passes on drains and one read of the store at a time. All other work is done elsewhere, once for all viewers.

mod access;
mod api;
mod dev;
mod history;
mod picture;
#[cfg(test)]
mod tests;

pub(crate) use access::refuse_browsers;
pub use dev::{DevOrder, DevRequest};

use crate::driver::Admin;
use crate::{BearerToken, Observation};
use access::Access;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use history::History;
use picture::Easel;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use worldmesh_store::{Reply, Request, StoreError};

/// As often as members report.
pub(crate) const OBSERVE_EVERY: Duration = Duration::from_millis(500);
/// Look-ups that may wait for the store. Any more are refused.
const READ_QUEUE: usize = 16;
const MAX_BODY_BYTES: usize = 4096;

/// Where the console is, and who may use it. By default nobody can.
#[derive(Debug, Default)]
pub struct ConsoleOptions {
    /// Where to serve it, with `/healthz` and `/readyz`.
    pub http: Option<TcpListener>,
    /// Whether it is on the gRPC listener too, and can do without a token.
    pub insecure_dev: bool,
    /// If there is one, every call needs it.
    pub token: Option<BearerToken>,
    /// Where the orders go that only `dev` can carry out. Without it, the page has no buttons for them.
    pub dev: Option<mpsc::Sender<DevRequest>>,
}

/// A request that only reads the store, and where its outcome goes.
pub(crate) type Read = (Request, oneshot::Sender<Result<Reply, StoreError>>);

#[derive(Default)]
struct Published {
    observation: Arc<Observation>,
    history: History,
}

pub(crate) struct Console {
    access: Access,
    /// Tells this process from earlier ones at its address. It fits in a JavaScript number.
    run: u32,
    /// Held only to swap or copy pointers.
    published: Mutex<Published>,
    easel: Easel,
    admin: Admin,
    reads: mpsc::Sender<Read>,
    dev: Option<mpsc::Sender<DevRequest>>,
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

impl Console {
    pub(crate) fn new(
        options: &ConsoleOptions,
        entropy: u64,
        admin: Admin,
    ) -> (Arc<Self>, mpsc::Receiver<Read>) {
        let ((reads, asked), (published, easel)) = (mpsc::channel(READ_QUEUE), Default::default());
        let (access, dev) = (Access::new(options.token.clone(), options.insecure_dev), options.dev.clone());
        (Arc::new(Self { access, run: (entropy as u32).max(1), published, easel, admin, reads, dev }), asked)
    }

    fn published(&self) -> MutexGuard<'_, Published> {
        self.published.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn publish(&self, observation: Observation) {
        let mut published = self.published();
        published.history.record(&observation);
        published.observation = Arc::new(observation);
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        let calls = Router::new()
            .route("/api/overview", post(api::overview))
            .route("/api/cells", post(api::cells))
            .route("/api/entity", post(api::entity))
            .route("/api/drain", post(api::drain))
            .route("/api/dev", post(api::dev))
            .route_layer(from_fn_with_state(self.clone(), access::require_token))
            .route("/api/access", post(access::has_access))
            .route_layer(axum::middleware::from_fn(access::require_same_origin))
            .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        // The page holds nothing of the cluster, and has to load in order to ask for the token.
        calls
            .route("/", get(async || file("index.html")))
            .route("/{name}", get(async |Path(name): Path<String>| file(&name)))
            .route_layer(from_fn_with_state(self.clone(), access::guard))
            .with_state(self.clone())
    }
}
