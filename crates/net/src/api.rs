//! A gRPC port for programs that have no certificate, and authenticate in each call.
//!
//! A connection is unauthenticated until one of its calls is accepted. Those have a pool of their own, so no number of
//! them ends an authenticated caller's stream.

use crate::evicting_pool::EvictingPool;
use crate::listen::{Readiness, with_standard_routes};
use crate::listener::Listener;
use crate::tls::TlsIdentity;
use crate::web::{establish, public_http_server};
use axum::Extension;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tower::Layer;
use worldmesh_telemetry::Metrics;

/// Connections in each of the two pools. A further one ends the oldest there.
const MAX_CONNECTIONS: usize = 256;
/// Calls on one connection. Further ones wait at the caller.
const MAX_STREAMS: u32 = 128;
/// What a stream holds that its caller has not taken, beyond its last message.
const MAX_UNSENT: usize = 64 << 10;
/// Slower than between servers, since a caller's library may answer only now and then.
const KEEPALIVE: Duration = Duration::from_secs(20);

/// An extension of each request, through which its service marks the connection as authenticated.
#[derive(Clone, Debug, Default)]
pub struct CallerTrust(CancellationToken);

impl CallerTrust {
    /// Moves the connection to the pool of authenticated ones.
    pub fn grant(&self) {
        self.0.cancel();
    }
}

/// Serves `routes`, which has the `services` named, gRPC health and reflection, and the probes, until the handle is
/// dropped. It is ready for as long as it listens.
pub fn serve_api(
    listener: Listener,
    identity: Option<TlsIdentity>,
    routes: Routes,
    services: &[&str],
    metrics: &Metrics,
) -> anyhow::Result<AbortOnDropHandle<()>> {
    let readiness = Readiness::default();
    readiness.set(true);
    let (router, update_health) = with_standard_routes(routes, services, &readiness)?;
    let (mut http, tls) = public_http_server(identity);
    http.http2().timer(TokioTimer::new()).keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_send_buf_size(MAX_UNSENT);
    let failures = metrics.refusals("api_handshake");
    let unauthenticated_gauge = metrics.queue("api_strangers", MAX_CONNECTIONS);
    let authenticated_gauge = metrics.queue("api_connections", MAX_CONNECTIONS);
    let mut listener = listener.measured(metrics);
    let accept = async move {
        let mut connections = JoinSet::new();
        let unauthenticated = EvictingPool::new(MAX_CONNECTIONS);
        let authenticated = EvictingPool::new(MAX_CONNECTIONS);
        let mut samples = tokio::time::interval(worldmesh_telemetry::SAMPLE_EVERY);
        loop {
            let (stream, _) = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                _ = samples.tick() => {
                    unauthenticated_gauge.set(unauthenticated.taken());
                    authenticated_gauge.set(authenticated.taken());
                    continue;
                }
            };
            let trust = CallerTrust::default();
            let slot = unauthenticated.enter();
            let authenticated = authenticated.clone();
            let service = TowerToHyperService::new(Extension(trust.clone()).layer(router.clone()));
            let http = http.clone();
            let tls = tls.clone();
            let failures = failures.clone();
            connections.spawn(async move {
                let mut serving = std::pin::pin!(async {
                    http.serve_connection(TokioIo::new(establish(stream, tls, failures).await?), service)
                        .await
                        .ok()
                });
                let outcome = slot.run(trust.0.run_until_cancelled(&mut serving)).await;
                // The outer `None` is an eviction, and the inner one is the grant.
                let was_authenticated = outcome == Some(None);
                if was_authenticated {
                    authenticated.enter().run(serving).await;
                }
            });
        }
    };
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! { biased; () = update_health => {}, () = accept => {} }
    })))
}
