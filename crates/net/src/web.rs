//! HTTP for browsers: files, and a listener that anyone can reach.

use crate::address_limits::AddressLimiter;
use crate::evicting_pool::EvictingPool;
use crate::listen::{Readiness, with_standard_routes};
use crate::listener::Listener;
use crate::tls::{TlsIdentity, server_tls};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tower::Layer;
use worldmesh_telemetry::{Counter, Metrics};

/// Connections that have not been upgraded. A further one ends the oldest.
const MAX_CONNECTIONS: usize = 4096;
/// How long such a connection may last. It takes new requests for the first half.
const LIFETIME: Duration = Duration::from_secs(120);
const HEAD_WITHIN: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 32 << 10;
const MAX_HTTP2_STREAMS: u32 = 32;

/// A file, with the type that its name implies. Browsers ask for it afresh at each load.
pub fn file_response(path: &str, content: Bytes) -> Response {
    let kind = mime_guess::from_path(path).first_or_octet_stream();
    let charset = if kind.type_() == mime_guess::mime::TEXT { "; charset=utf-8" } else { "" };
    let fixed = [(header::CACHE_CONTROL, "no-cache"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    ([(header::CONTENT_TYPE, format!("{kind}{charset}"))], fixed, content).into_response()
}

/// An HTTP server that bounds a request's head, and the TLS in front of it if there is an `identity`.
pub(crate) fn public_http_server(
    identity: Option<TlsIdentity>,
) -> (auto::Builder<TokioExecutor>, Option<TlsAcceptor>) {
    let tls = identity
        .map(|identity| TlsAcceptor::from(Arc::new(server_tls(Arc::new(identity), &[b"h2", b"http/1.1"]))));
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN).max_buf_size(MAX_HEAD);
    (http, tls)
}

type Established = Either<TcpStream, TlsStream<TcpStream>>;

/// A connection of [`serve_public`] that has left HTTP and the runtime behind.
pub struct UpgradedConnection {
    /// It does not block.
    pub socket: std::net::TcpStream,
    /// `None` if the port has no TLS.
    pub tls: Option<rustls::ServerConnection>,
    /// What came after the request, and was read with it.
    pub unread: Bytes,
}

impl UpgradedConnection {
    /// Waits until the response that agrees to an upgrade has been sent.
    pub async fn take(upgrade: OnUpgrade) -> Option<Self> {
        let parts = auto::upgrade::downcast::<TokioIo<Established>>(upgrade.await.ok()?).ok()?;
        let (socket, tls) = match parts.io.into_inner() {
            Either::Left(socket) => (socket, None),
            Either::Right(stream) => {
                let (socket, tls) = stream.into_inner();
                (socket, Some(tls))
            }
        };
        Some(Self { socket: socket.into_std().ok()?, tls, unread: parts.read_buf })
    }
}

/// Waits for a peer to say something, and does the handshake if there is `tls`.
pub(crate) async fn establish(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    failures: Counter,
) -> Option<Established> {
    _ = stream.set_nodelay(true);
    // The system then holds little that it has not sent, so a slow link shows in the sender's own queue.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(8 << 10);
    match tls {
        Some(tls) => {
            let handshake = timeout(HEAD_WITHIN, tls.accept(stream)).await.ok()?;
            // One that only connects and goes is a supervisor's probe.
            failures
                .add(handshake.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidData).into());
            handshake.ok().map(Either::Right)
        }
        None => timeout(HEAD_WITHIN, stream.peek(&mut [0])).await.ok().map(|_| Either::Left(stream)),
    }
}

/// A port that anyone can reach.
pub struct PublicPort {
    /// Its socket.
    pub listener: Listener,
    /// With one it speaks HTTPS alone.
    pub identity: Option<TlsIdentity>,
    /// Each request has an `Arc` of its connection's [`AddressPermit`](crate::AddressPermit) as an extension.
    pub quota: AddressLimiter,
    /// Where its connections and refusals are counted.
    pub metrics: Metrics,
}

impl From<Listener> for PublicPort {
    fn from(listener: Listener) -> Self {
        Self { listener, identity: None, quota: AddressLimiter::default(), metrics: Metrics::default() }
    }
}

/// Serves `site`, gRPC health and reflection, and the probes, until the handle is dropped. A connection can be
/// upgraded, and is then its handler's to bound.
pub fn serve_public(
    PublicPort { listener, identity, quota, metrics }: PublicPort,
    site: Router,
    readiness: &Readiness,
) -> anyhow::Result<AbortOnDropHandle<()>> {
    let (standard, update_health) = with_standard_routes(Routes::default(), &[], readiness)?;
    let site = site.merge(standard.reset_fallback());
    let (mut http, tls) = public_http_server(identity);
    http.http2().max_concurrent_streams(MAX_HTTP2_STREAMS);
    let over_quota = metrics.refusals("address_quota");
    let failures = metrics.refusals("handshake");
    let depth = metrics.queue("http_connections", MAX_CONNECTIONS);
    let mut listener = listener.measured(&metrics);
    let accept = async move {
        let mut connections = JoinSet::new();
        let pool = EvictingPool::new(MAX_CONNECTIONS);
        loop {
            depth.set(pool.taken());
            let (stream, peer) = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let Some(permit) = quota.take(peer.ip()) else {
                over_quota.add(1);
                continue;
            };
            let service = TowerToHyperService::new(Extension(Arc::new(permit)).layer(site.clone()));
            let http = http.clone();
            let established = establish(stream, tls.clone(), failures.clone());
            connections.spawn(pool.enter().run(timeout(LIFETIME, async move {
                let stream = TokioIo::new(established.await?);
                let mut serving = std::pin::pin!(http.serve_connection_with_upgrades(stream, service));
                if timeout(LIFETIME / 2, serving.as_mut()).await.is_err() {
                    serving.as_mut().graceful_shutdown();
                    serving.await.ok()?;
                }
                Some(())
            })));
        }
    };
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! { biased; () = update_health => {}, () = accept => {} }
    })))
}
