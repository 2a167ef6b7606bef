//! A whole cluster in this process: the real servers, on loopback sockets and one SQLite file.

use crate::commands::{fetch_status, open_store};
use crate::failure::Failure;
use crate::game::Rules;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use worldmesh_gateway::{GatewayServer, Port};
use worldmesh_model::clock::Pacing;
use worldmesh_orchestrator::OrchestratorServer;
use worldmesh_proto::control::v1::{Page, StatusResponse};
use worldmesh_service::{self as service, Readiness};
use worldmesh_store::Location;
use worldmesh_zone_server::ZoneServer;

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";
/// A little longer than the time between a zone's reports.
const LAST_REPORTS: Duration = Duration::from_millis(600);

pub(crate) struct Plan<'a> {
    pub(crate) rules: Arc<Rules>,
    pub(crate) page: Page,
    pub(crate) port: Port,
    pub(crate) zones: u32,
    /// `None` for a temporary folder.
    pub(crate) data: Option<&'a Path>,
    pub(crate) pacing: Pacing,
    pub(crate) follow_links: bool,
}

pub(crate) struct LocalCluster {
    pub(crate) orchestrator: SocketAddr,
    pub(crate) gateway: SocketAddr,
    pub(crate) admin: Channel,
    readiness: Vec<Readiness>,
    servers: JoinSet<anyhow::Result<()>>,
    stop: CancellationToken,
    _temporary: Option<TempDir>,
}

/// Where this machine reaches what listens on `address`.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

impl LocalCluster {
    pub(crate) async fn start(
        Plan { rules, page, port, zones, data, pacing, follow_links }: Plan<'_>,
    ) -> Result<Self, Failure> {
        let temporary =
            data.is_none().then(|| tempfile::Builder::new().prefix("worldmesh-").tempdir()).transpose();
        let temporary = temporary
            .map_err(|error| Failure::run(format!("cannot make a temporary folder: {error}; set TMPDIR")))?;
        let folder = data.or(temporary.as_ref().map(TempDir::path)).expect("there is one or the other");
        let location = Location::sqlite(folder.join("world.db"));
        let (mut servers, stop) = (JoinSet::new(), CancellationToken::new());
        // They all stop together, so none has another to give its work to.
        let (mut readiness, drain_within) = (Vec::new(), Duration::ZERO);
        let mut ready = || readiness.push_mut(Readiness::default()).clone();

        let (store, listener) = (open_store(&location)?, service::bind("--listen", ANY_PORT).await?);
        let address = listener.local_addr()?;
        let orchestrator = service::endpoint(&format!("http://{address}")).map_err(Failure::run)?;
        servers.spawn(worldmesh_orchestrator::serve(
            OrchestratorServer { store, listener, readiness: ready() },
            stop.clone(),
        ));
        for _ in 0..zones {
            let (store, listener) = (open_store(&location)?, service::bind("--listen", ANY_PORT).await?);
            let (rules, orchestrators, address) =
                (rules.clone(), vec![orchestrator.clone()], listener.local_addr()?.to_string());
            let zone = ZoneServer {
                rules,
                page: page.clone(),
                store,
                orchestrators,
                listener,
                address,
                pacing,
                drain_within,
                readiness: ready(),
            };
            servers.spawn(worldmesh_zone_server::serve(zone, stop.clone()));
        }
        let (gateway, admin) = (reachable(port.address()), orchestrator.connect_lazy());
        let server = GatewayServer {
            orchestrators: vec![orchestrator],
            port,
            address: gateway.to_string(),
            drain_within,
            pacing,
            follow_links,
            show_zones: true,
            readiness: ready(),
        };
        servers.spawn(worldmesh_gateway::serve(server, stop.clone()));
        Ok(Self { orchestrator: address, gateway, admin, readiness, servers, stop, _temporary: temporary })
    }

    /// Completes once every server is ready.
    pub(crate) fn ready(&self) -> impl Future<Output = ()> + use<> {
        let all = self.readiness.clone();
        async move {
            for readiness in all {
                readiness.wait().await;
            }
        }
    }

    /// Runs `work`, then stops every server cleanly. Gives its result, and the cluster's last status. If a
    /// server fails first, so does this.
    pub(crate) async fn run<T>(
        mut self,
        work: impl Future<Output = T>,
    ) -> Result<(T, StatusResponse), Failure> {
        let admin = self.admin.clone();
        let work = async {
            let result = work.await;
            tokio::time::sleep(LAST_REPORTS).await;
            Ok((result, fetch_status(admin).await?))
        };
        let mut outcome = tokio::select! {
            outcome = work => outcome,
            Some(ended) = self.servers.join_next() => Err(ended?.err().map_or_else(|| Failure::run("a server stopped"), Failure::from)),
        };
        self.stop.cancel();
        while let Some(ended) = self.servers.join_next().await {
            if let (Ok(_), Err(error)) = (&outcome, ended?) {
                outcome = Err(error.into());
            }
        }
        outcome
    }
}
