//! What a gateway serves over HTTP: the game's page, the browser client, the certificate's hash, and WebSocket.
//!
//! All of it is public, and nothing here takes a browser's cookies, so pages from any site may use it.

use super::admission::Gate;
use super::certificates::CertificateResolver;
use super::workers::WebSocketInlet;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use std::sync::Arc;
use std::time::SystemTime;
use tokio::sync::watch;
use tungstenite::handshake::server::create_response_with_body;
use worldmesh_net::{AddressPermit, UpgradedConnection, file_response};
use worldmesh_proto::control::v1::Page;
use worldmesh_transport::PLAY_PATH;

const ANY_ORIGIN: [(header::HeaderName, &str); 1] = [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
const NOT_FOUND: (StatusCode, &str) = (StatusCode::NOT_FOUND, "there is no such file\n");

#[derive(Clone)]
struct Site {
    gate: Arc<Gate>,
    websockets: WebSocketInlet,
    certificates: Arc<CertificateResolver>,
    /// `None` until a zone has brought it.
    page: watch::Receiver<Option<Page>>,
}

pub(super) fn router(
    gate: Arc<Gate>,
    websockets: WebSocketInlet,
    certificates: Arc<CertificateResolver>,
    page: watch::Receiver<Option<Page>>,
) -> Router {
    Router::new()
        .route(PLAY_PATH, get(play))
        .route("/certificate", get(certificate))
        .route("/worldmesh/{*path}", get(library))
        .route("/", get(async |State(site): State<Site>| site.page("")))
        .route("/{*path}", get(async |State(site): State<Site>, Path(path): Path<String>| site.page(&path)))
        .with_state(Site { gate, websockets, certificates, page })
}

impl Site {
    fn page(&self, path: &str) -> Response {
        let Some(page) = &*self.page.borrow() else {
            // A browser that came early tries again by itself.
            let retry = [(header::REFRESH, "1"), (header::RETRY_AFTER, "1")];
            return (StatusCode::SERVICE_UNAVAILABLE, retry, "waiting for the first zone\n").into_response();
        };
        let path = if path.is_empty() || path.ends_with('/') { &format!("{path}index.html") } else { path };
        match page.files.iter().find(|file| file.path == path) {
            Some(file) => file_response(path, file.content.clone()),
            None if page.files.is_empty() => {
                (StatusCode::NOT_FOUND, "this game has no page\n").into_response()
            }
            None => NOT_FOUND.into_response(),
        }
    }
}

async fn play(
    State(site): State<Site>,
    Extension(address_permit): Extension<Arc<AddressPermit>>,
    mut request: Request,
) -> Response {
    let Ok(agreement) = create_response_with_body(&request, Body::empty) else {
        return (StatusCode::BAD_REQUEST, "this is for WebSocket connections\n").into_response();
    };
    let Some(seat) = site.gate.reserve(address_permit) else {
        return (StatusCode::SERVICE_UNAVAILABLE, "the gateway is full\n").into_response();
    };
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        if let Some(connection) = UpgradedConnection::take(upgrade).await {
            site.websockets.hand_over(connection, seat);
        }
    });
    agreement
}

async fn certificate(State(site): State<Site>) -> Response {
    match site.certificates.hashes_to_pin(SystemTime::now()) {
        Ok(hashes) => {
            let hashes = Json(serde_json::json!({ "sha256": hashes }));
            (ANY_ORIGIN, [(header::CACHE_CONTROL, "no-store")], hashes).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}

async fn library(Path(path): Path<String>) -> Response {
    match worldmesh_web::file(&path) {
        Some(content) => (ANY_ORIGIN, file_response(&path, content.into_owned().into())).into_response(),
        None => NOT_FOUND.into_response(),
    }
}
