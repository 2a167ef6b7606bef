//! HTTP for browsers: files, and a listener that strangers can reach.

use crate::Readiness;
use crate::listen::with_standard_routes;
use axum::Router;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;

/// Connections that have not been upgraded. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 4096;
/// How long such a connection may last, and how long it may take over the head of a request.
const LIFETIME: Duration = Duration::from_secs(120);
const HEAD_WITHIN: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 32 << 10;
const MAX_HTTP2_STREAMS: u32 = 32;
/// Accepting fails for want of file descriptors, which takes a while to pass.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A file, with the type that its name implies. Browsers ask for it afresh at each load.
pub fn file_response(path: &str, content: Bytes) -> Response {
    let kind = mime_guess::from_path(path).first_or_octet_stream();
    let charset = if kind.type_() == mime_guess::mime::TEXT { "; charset=utf-8" } else { "" };
    let fixed = [(header::CACHE_CONTROL, "no-cache"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    ([(header::CONTENT_TYPE, format!("{kind}{charset}"))], fixed, content).into_response()
}

/// Has the system hold little that it has not sent, so that a slow link shows in the sender's own queue.
fn tune_for_latency(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(stream).set_tcp_notsent_lowat(8 << 10);
}

/// Serves `site`, gRPC health and reflection, and the probes, until the handle is dropped. A connection can be
/// upgraded, and is then its handler's to bound.
pub fn serve_public(
    listener: TcpListener,
    site: Router,
    readiness: &Readiness,
) -> anyhow::Result<AbortOnDropHandle<()>> {
    let (standard, report) = with_standard_routes(Routes::default(), &[], readiness)?;
    let service = TowerToHyperService::new(site.merge(standard.reset_fallback()));
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN).max_buf_size(MAX_HEAD);
    http.http2().max_concurrent_streams(MAX_HTTP2_STREAMS);
    let accept = async move {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let Ok((stream, _)) = accepted else {
                        tokio::time::sleep(ACCEPT_RETRY).await;
                        continue;
                    };
                    tune_for_latency(&stream);
                    let serving = http.serve_connection_with_upgrades(TokioIo::new(stream), service.clone());
                    connections.spawn(tokio::time::timeout(LIFETIME, serving.into_owned()));
                }
                Some(_) = connections.join_next() => {}
            }
        }
    };
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! { biased; () = report => {}, () = accept => {} }
    })))
}
