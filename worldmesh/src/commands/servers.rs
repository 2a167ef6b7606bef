//! `orchestrator`, `zone` and `gateway`: one server in its own process, until a signal.

use crate::arguments::{Gateway, Orchestrator, Server, Zone};
use crate::binary::LoadedGame;
use crate::failure::Failure;
use crate::security::{bearer_token, warn_insecure};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;
use tonic::transport::Endpoint;
use worldmesh_admin::{ConsoleOptions, OrchestratorServer};
use worldmesh_gateway::{GatewayServer, Port};
use worldmesh_model::clock::Pacing;
use worldmesh_net::Listener;
use worldmesh_net::{ClusterTls, Readiness};
use worldmesh_store::{Location, Store};
use worldmesh_zone_server::ZoneServer;

const LOOK_UP_EVERY: Duration = Duration::from_millis(500);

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
    async fn bind_http(&self) -> Result<Option<Listener>, Failure> {
        let Some(address) = &self.http else { return Ok(None) };
        Ok(Some(worldmesh_net::bind("--http", address).await?))
    }
}

/// Comes after every step that can refuse a start, so that a refusal is the only line printed.
fn announce(trust: &ClusterTls, http: Option<&Listener>) -> Result<Readiness, Failure> {
    if trust.is_open() {
        warn_insecure();
    }
    if let Some(listener) = http {
        tracing::info!("/metrics, /healthz and /readyz are at http://{}", listener.address());
    }
    Ok(Readiness::default())
}

fn scheme(is_secure: bool) -> &'static str {
    if is_secure { "https" } else { "http" }
}

pub(crate) async fn orchestrator(
    Orchestrator { listen, store, admin_token, admin_token_file, server, outside }: Orchestrator,
) -> Result<(), Failure> {
    let trust = server.security.trust(&[])?;
    let token = bearer_token(admin_token, "--admin-token-file", admin_token_file)?;
    let api = outside.bind(&server.security, token.as_ref()).await?;
    let stop = worldmesh_net::stop_on_signal()?;
    let listener = worldmesh_net::bind("--listen", &listen).await?;
    let http = server.bind_http().await?;
    let api = api.map(|api| api.open(&store.location)).transpose()?;
    let (store, login_store) = (open_store(&store.location)?, open_store(&store.location)?);
    let readiness = announce(&trust, http.as_ref())?;
    if let Some(api) = &api {
        tracing::info!("the outside API is at {}://{}", scheme(!trust.is_open()), api.listener.address());
    }
    if let Some(http) = &http {
        tracing::info!("the console is at http://{}", http.address());
    }
    tracing::info!("the orchestrator is at {}://{}", scheme(!trust.is_open()), listener.address());
    let console = ConsoleOptions { http, insecure_dev: trust.is_open(), token, dev: None };
    let orchestrator = OrchestratorServer { store, login_store, listener, trust, readiness, console, api };
    Ok(worldmesh_admin::serve(orchestrator, stop).await?)
}

/// Where others reach a zone that listens on every address: at the one from which it reaches an orchestrator.
async fn address_on_the_network(orchestrators: &[Endpoint], port: u16) -> Result<String, Failure> {
    // In a container, the orchestrator's name may not exist until it has started.
    for (endpoint, tries) in orchestrators.iter().cycle().zip(0u64..) {
        match worldmesh_net::own_address_towards(endpoint).await {
            Ok(ip) if ip.is_loopback() => break,
            Ok(ip) => return Ok(SocketAddr::new(ip, port).to_string()),
            Err(error) if tries % 40 == 4 => tracing::warn!("still looking for {}: {error}", endpoint.uri()),
            Err(_) => {}
        }
        tokio::time::sleep(LOOK_UP_EVERY).await;
    }
    Err(Failure::input(
        "other machines cannot dial a zone at 0.0.0.0 or [::]; say where they can with --advertise",
    ))
}

pub(crate) async fn zone(
    loaded_game: LoadedGame,
    Zone { orchestrators, store, listen, advertise, draining, server, .. }: Zone,
) -> Result<(), Failure> {
    let trust = server.security.trust(&orchestrators.endpoints)?;
    let stop = worldmesh_net::stop_on_signal()?;
    let listener = worldmesh_net::bind("--listen", &listen).await?;
    let bound = listener.address();
    let address = match advertised(advertise, bound) {
        Some(address) => address,
        None => match stop
            .run_until_cancelled(address_on_the_network(&orchestrators.endpoints, bound.port()))
            .await
        {
            Some(address) => address?,
            None => return Ok(()),
        },
    };
    let http = server.bind_http().await?;
    let store = open_store(&store.location)?;
    let readiness = announce(&trust, http.as_ref())?;
    let _probes = http.map(|listener| worldmesh_net::serve_probes(listener, &readiness));
    let zone = ZoneServer {
        rules: loaded_game.rules,
        page: loaded_game.page,
        store,
        orchestrators: orchestrators.endpoints,
        listener,
        trust,
        address,
        pacing: Pacing::default(),
        drain_within: draining.within(),
        readiness,
    };
    Ok(worldmesh_zone_server::serve(zone, stop).await?)
}

pub(crate) async fn gateway(
    Gateway { orchestrators, listen, advertise, show_zones, threads, draining, server, access }: Gateway,
) -> Result<(), Failure> {
    let trust = server.security.trust(&orchestrators.endpoints)?;
    let authenticator = access.authenticator(&server.security)?;
    let port_security = access.port_security(&server.security)?;
    let is_https = port_security.public.is_some();
    let stop = worldmesh_net::stop_on_signal()?;
    let port = Port::bind(&listen, port_security).await?;
    let http = server.bind_http().await?;
    let readiness = announce(&trust, http.as_ref())?;
    let _probes = http.map(|listener| worldmesh_net::serve_probes(listener, &readiness));
    tracing::info!("the gateway is at {}", port.address());
    tracing::info!("the game's page is at {}://{}", scheme(is_https), port.address());
    if !trust.is_open() && !is_https && !port.address().ip().is_loopback() {
        tracing::warn!(
            "the page and WebSocket are in plain text; before others use them, pass --public-cert"
        );
    }
    let gateway = GatewayServer {
        orchestrators: orchestrators.endpoints,
        trust,
        address: advertised(advertise, port.address()).unwrap_or_default(),
        port,
        drain_within: draining.within(),
        pacing: Pacing::default(),
        follow_links: true,
        show_zones,
        threads: threads.and_then(|threads| NonZeroUsize::new(threads.into())),
        readiness,
    };
    Ok(worldmesh_gateway::serve(gateway, authenticator, stop).await?)
}
