//! `orchestrator`, `zone` and `gateway`: one server in its own process, until a signal.

use crate::arguments::{Gateway, Orchestrator, Server, Zone};
use crate::binary::Title;
use crate::failure::Failure;
use std::net::SocketAddr;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use worldmesh_gateway::{GatewayServer, Port};
use worldmesh_model::clock::Pacing;
use worldmesh_orchestrator::{ConsoleOptions, OrchestratorServer};
use worldmesh_service::{self as service, Readiness};
use worldmesh_store::{Location, Store};
use worldmesh_zone_server::ZoneServer;

pub(crate) fn open_store(location: &Location) -> Result<Box<dyn Store>, Failure> {
    location.open().map_err(Failure::input)
}

/// Where others reach a server that is `bound` here, if that is known.
fn advertised(advertise: Option<String>, bound: SocketAddr) -> Option<String> {
    match advertise {
        Some(address) => {
            Some(address.strip_suffix(":0").map(|host| format!("{host}:{}", bound.port())).unwrap_or(address))
        }
        None => (!bound.ip().is_unspecified()).then(|| bound.to_string()),
    }
}

impl Server {
    /// Ports are taken before the store is opened, so that a refused start leaves no new file behind.
    async fn bind_http(&self) -> Result<Option<TcpListener>, Failure> {
        let Some(address) = &self.http else { return Ok(None) };
        Ok(Some(service::bind("--http", address).await?))
    }
}

/// Comes after every step that can refuse a start, so that a refusal is the only line printed.
fn announce(http: Option<TcpListener>) -> Result<(Readiness, Option<AbortOnDropHandle<()>>), Failure> {
    let readiness = Readiness::default();
    super::warn_insecure();
    let Some(listener) = http else { return Ok((readiness, None)) };
    tracing::info!("/healthz and /readyz are at http://{}", listener.local_addr()?);
    let probes = service::serve_probes(listener, &readiness);
    Ok((readiness, Some(probes)))
}

pub(crate) async fn orchestrator(
    Orchestrator { listen, store, admin_token, server }: Orchestrator,
) -> Result<(), Failure> {
    server.security.require()?;
    let (stop, listener) = (service::stop_on_signal()?, service::bind("--listen", &listen).await?);
    let (http, store) = (server.bind_http().await?, open_store(&store.location)?);
    // The orchestrator serves the probes itself, beside its console.
    let (readiness, _) = announce(None)?;
    if let Some(http) = &http {
        tracing::info!("the console, /healthz and /readyz are at http://{}", http.local_addr()?);
    }
    tracing::info!("the orchestrator is at http://{}", listener.local_addr()?);
    let console =
        ConsoleOptions { http, insecure_dev: server.security.insecure_dev, token: admin_token, dev: None };
    Ok(worldmesh_orchestrator::serve(OrchestratorServer { store, listener, readiness, console }, stop)
        .await?)
}

pub(crate) async fn zone(
    title: Title,
    Zone { orchestrators, store, listen, advertise, draining, server, .. }: Zone,
) -> Result<(), Failure> {
    server.security.require()?;
    let (stop, listener) = (service::stop_on_signal()?, service::bind("--listen", &listen).await?);
    let bound = listener.local_addr()?;
    let address = advertised(advertise, bound).ok_or_else(|| {
        Failure::input(format!(
            "other servers cannot dial {}; say where they can with --advertise",
            bound.ip()
        ))
    })?;
    let (http, store) = (server.bind_http().await?, open_store(&store.location)?);
    let (readiness, _probes) = announce(http)?;
    let zone = ZoneServer {
        rules: title.rules,
        page: title.page,
        store,
        orchestrators: orchestrators.endpoints,
        listener,
        address,
        pacing: Pacing::default(),
        drain_within: draining.within(),
        readiness,
    };
    Ok(worldmesh_zone_server::serve(zone, stop).await?)
}

pub(crate) async fn gateway(
    Gateway { orchestrators, listen, advertise, show_zones, draining, server }: Gateway,
) -> Result<(), Failure> {
    server.security.require()?;
    let (stop, port) = (service::stop_on_signal()?, Port::bind(&listen).await?);
    let (readiness, _probes) = announce(server.bind_http().await?)?;
    tracing::info!("the gateway is at {}", port.address());
    let gateway = GatewayServer {
        orchestrators: orchestrators.endpoints,
        address: advertised(advertise, port.address()).unwrap_or_default(),
        port,
        drain_within: draining.within(),
        pacing: Pacing::default(),
        follow_links: true,
        show_zones,
        readiness,
    };
    Ok(worldmesh_gateway::serve(gateway, stop).await?)
}
