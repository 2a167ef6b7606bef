//! The outside API: how shops and tools send to the world, read it and follow it.
//!
//! It needs only the store, and shares no thread, queue or connection with the state machine. So it cannot delay the
//! orchestrator's own work, and a standby serves it as the leader does.
//!
//! | Module | Job |
//! |---|---|
//! | `order` | A request to an order for the store, with no I/O |
//! | `cursor` | A follower's position, and whether the journal still agrees with it, with no I/O |
//! | `session` | One connection to the store, and the calls' work on it |
//! | `admission` | Who is let in, and how many at once |
//! | `grpc` | The service, and the followers' streams |

mod admission;
mod cursor;
mod grpc;
mod order;
mod session;
#[cfg(test)]
mod tests;

use crate::bearer::BearerToken;
use admission::Admission;
use axum::middleware::from_fn_with_state;
use session::SharedSession;
use std::sync::Arc;
use tokio_util::task::AbortOnDropHandle;
use worldmesh_net::Listener;
use worldmesh_net::TlsIdentity;
use worldmesh_proto::outside::v1::outside_service_server::SERVICE_NAME;
use worldmesh_store::Store;
use worldmesh_telemetry::Metrics;

/// Where the outside API is, and who may use it.
pub struct OutsideApi {
    /// Its socket.
    pub listener: Listener,
    /// With one it speaks TLS alone, and asks for no certificate.
    pub identity: Option<TlsIdentity>,
    /// Without one, anyone but a web page may call.
    pub token: Option<BearerToken>,
    /// A connection of its own, for `Send` and `Read`.
    pub call_store: Box<dyn Store>,
    /// Another, for `Follow`.
    pub follow_store: Box<dyn Store>,
}

/// The API is served until this is dropped.
pub(crate) struct Serving {
    _server: AbortOnDropHandle<()>,
    _keep_alive: AbortOnDropHandle<()>,
}

pub(crate) fn serve(api: OutsideApi, metrics: &Metrics) -> anyhow::Result<Serving> {
    let entropy = worldmesh_net::entropy()?;
    let call_session = SharedSession::new(api.call_store, entropy);
    let follow_session = SharedSession::new(api.follow_store, entropy);
    let keep_alive = AbortOnDropHandle::new(tokio::spawn(call_session.clone().keep_alive_forever()));
    let admission = Arc::new(Admission::new(api.token, metrics));
    let routes = grpc::routes(call_session, follow_session, metrics)
        .into_axum_router()
        .route_layer(from_fn_with_state(admission, admission::admit));
    let server =
        worldmesh_net::serve_api(api.listener, api.identity, routes.into(), &[SERVICE_NAME], metrics)?;
    Ok(Serving { _server: server, _keep_alive: keep_alive })
}
