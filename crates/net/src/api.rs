//! A gRPC port for programs that have no certificate, and prove themselves in each call.
//!
//! A connection is a stranger's until one of its calls is admitted. Strangers have a pool of their own, so no number of
//! them ends a caller's stream.

use crate::listen::with_standard_routes;
use crate::web::{ACCEPT_RETRY, for_strangers, open};
use crate::{EvictingPool, Readiness, TlsIdentity};
use axum::Extension;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::time::Duration;
use tokio::net::TcpListener;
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

/// An extension of each request, through which its service vouches for the connection.
#[derive(Clone, Debug, Default)]
pub struct CallerTrust(CancellationToken);

impl CallerTrust {
    /// Moves the connection out of the strangers' pool.
    pub fn grant(&self) {
        self.0.cancel();
    }
}

/// Serves `routes`, which has the `services` named, gRPC health and reflection, and the probes, until the handle is
/// dropped. It is ready for as long as it listens.
pub fn serve_api(
    (listener, identity): (TcpListener, Option<TlsIdentity>),
    routes: Routes,
    services: &[&str],
    metrics: &Metrics,
) -> anyhow::Result<AbortOnDropHandle<()>> {
    let readiness = Readiness::default();
    readiness.set(true);
    let (site, report) = with_standard_routes(routes, services, &readiness)?;
    let (mut http, tls) = for_strangers(identity);
    http.http2().timer(TokioTimer::new()).keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_send_buf_size(MAX_UNSENT);
    let failures = metrics.refusals("api_handshake");
    let depths = ["api_strangers", "api_connections"].map(|name| metrics.queue(name, MAX_CONNECTIONS));
    let accept = async move {
        let (mut connections, [strangers, callers]) =
            (JoinSet::new(), [MAX_CONNECTIONS; 2].map(EvictingPool::new));
        let mut samples = tokio::time::interval(worldmesh_telemetry::SAMPLE_EVERY);
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                _ = samples.tick() => {
                    depths.iter().zip([&strangers, &callers]).for_each(|(depth, pool)| depth.set(pool.taken()));
                    continue;
                }
            };
            let Ok((stream, _)) = accepted else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (admission, seat, callers) = (CallerTrust::default(), strangers.enter(), callers.clone());
            let service = TowerToHyperService::new(Extension(admission.clone()).layer(site.clone()));
            let (http, tls, failures) = (http.clone(), tls.clone(), failures.clone());
            connections.spawn(async move {
                let mut serving = std::pin::pin!(async {
                    http.serve_connection(TokioIo::new(open(stream, tls, failures).await?), service)
                        .await
                        .ok()
                });
                // `None` within means that it was admitted before it ended.
                if seat.hold(admission.0.run_until_cancelled(&mut serving)).await == Some(None) {
                    callers.enter().hold(serving).await;
                }
            });
        }
    };
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! { biased; () = report => {}, () = accept => {} }
    })))
}
