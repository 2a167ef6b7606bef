//! Runs an orchestrator with its console and its outside API, and decides what is on which port.

use crate::console::{self, Console, ConsoleOptions};
use crate::outside::{self, OutsideApi};
use tokio_util::sync::CancellationToken;
use worldmesh_net::Listener;
use worldmesh_net::{ClusterTls, Readiness};
use worldmesh_orchestrator::Driver;
use worldmesh_store::Store;

/// What [`serve`] needs.
pub struct OrchestratorServer {
    /// A connection to the store, for the lease, the cell map and marking zones dead.
    pub store: Box<dyn Store>,
    /// A second connection, for logins and the console's look-ups.
    pub login_store: Box<dyn Store>,
    /// Where to serve gRPC to members and operators.
    pub listener: Listener,
    /// Who may call it there.
    pub trust: ClusterTls,
    /// Set while it leads.
    pub readiness: Readiness,
    /// Where the console is, and who may use it.
    pub console: ConsoleOptions,
    /// The outside API, if it is to be served.
    pub api: Option<OutsideApi>,
}

/// Runs an orchestrator, its console and its outside API until `stop`.
pub async fn serve(server: OrchestratorServer, stop: CancellationToken) -> anyhow::Result<()> {
    let OrchestratorServer { store, login_store, listener, trust, readiness, console: options, api } = server;
    let mut driver = Driver::new(store, login_store, readiness.clone())?;
    let console = Console::new(&options, worldmesh_net::entropy()?, driver.handle());
    let site = console.routes().merge(worldmesh_telemetry::metrics_route());
    if options.is_usable() {
        driver.set_observer(move |observation| console.publish(observation));
    }

    let refuse_browsers = axum::middleware::from_fn(console::refuse_browsers);
    let mut grpc_routes = driver.grpc_routes().into_axum_router().route_layer(refuse_browsers);
    if options.insecure_dev {
        grpc_routes = grpc_routes.merge(site.clone());
    }

    // Each port is served until its guard is dropped.
    let _http =
        options.http.map(|http| worldmesh_net::serve_public(http.into(), site, &readiness)).transpose()?;
    let _grpc = worldmesh_net::serve_grpc(
        listener,
        &trust,
        grpc_routes.into(),
        &Driver::GRPC_SERVICES,
        &readiness,
        driver.metrics(),
    )?;
    let _api = api.map(|api| outside::serve(api, driver.metrics())).transpose()?;
    driver.run(stop).await
}
