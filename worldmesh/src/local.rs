//! A whole cluster in this process: the real servers, on loopback sockets and one SQLite file.

mod zones;

pub use zones::MAX_LOCAL_ZONES;

use crate::commands::{BoundApi, fetch_status, open_store};
use crate::failure::Failure;
use crate::game::Rules;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use worldmesh_gateway::{Authenticator, GatewayServer, Port};
use worldmesh_model::clock::Pacing;
use worldmesh_net::{ClusterTls, Readiness};
use worldmesh_orchestrator::{ConsoleOptions, DevOrder, DevRequest, OrchestratorServer};
use worldmesh_proto::control::v1::{Page, StatusResponse};
use worldmesh_store::Location;
use worldmesh_testkit::GatherPoint;
use zones::Zones;

pub const ANY_PORT: &str = "127.0.0.1:0";
/// A little longer than the time between a zone's reports.
const LAST_REPORTS: Duration = Duration::from_millis(600);
/// The console's orders that may wait. Any more are refused.
const ORDER_QUEUE: usize = 8;

pub struct LocalOptions<'a> {
    pub rules: Arc<Rules>,
    pub page: Page,
    /// The gateway's.
    pub port: Port,
    /// Where that was bound, and where the gateway does its I/O.
    pub gateway_runtime: Handle,
    /// The orchestrator's.
    pub listener: TcpListener,
    pub api: Option<BoundApi>,
    pub zones: u32,
    /// `None` for a temporary folder.
    pub data: Option<&'a Path>,
    pub pacing: Pacing,
    pub follow_links: bool,
}

pub struct LocalCluster {
    pub orchestrator: SocketAddr,
    pub gateway: SocketAddr,
    pub admin: Channel,
    /// Where the console has sent the bots.
    pub rally: GatherPoint,
    orders: mpsc::Receiver<DevRequest>,
    zones: Zones,
    readiness: Vec<Readiness>,
    /// All but the zones.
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
    pub async fn start(
        LocalOptions { rules, page, port, gateway_runtime, listener, api, zones, data, pacing, follow_links }: LocalOptions<
            '_,
        >,
    ) -> Result<Self, Failure> {
        let temporary =
            data.is_none().then(|| tempfile::Builder::new().prefix("worldmesh-").tempdir()).transpose();
        let temporary = temporary
            .map_err(|error| Failure::run(format!("cannot make a temporary folder: {error}; set TMPDIR")))?;
        let folder = data.or(temporary.as_ref().map(TempDir::path)).expect("there is one or the other");
        let location = Location::sqlite(folder.join("world.db"));
        let (mut servers, stop) = (JoinSet::new(), CancellationToken::new());
        let mut readiness = vec![Readiness::default(), Readiness::default()];

        let (store, address) = (open_store(&location)?, listener.local_addr()?);
        let orchestrator = worldmesh_net::endpoint(&format!("http://{address}")).map_err(Failure::run)?;
        let (dev, orders) = mpsc::channel(ORDER_QUEUE);
        let console = ConsoleOptions { insecure_dev: true, dev: Some(dev), ..ConsoleOptions::default() };
        let server = OrchestratorServer {
            store,
            login_store: open_store(&location)?,
            listener,
            trust: ClusterTls::OPEN,
            readiness: readiness[0].clone(),
            console,
            api: api.map(|api| api.open(&location)).transpose()?,
        };
        servers.spawn(worldmesh_orchestrator::serve(server, stop.clone()));
        let (count, (tasks, running, rally)) = (zones, Default::default());
        let mut zones = Zones {
            rules,
            page,
            location,
            orchestrator: orchestrator.clone(),
            pacing,
            stop: stop.clone(),
            tasks,
            running,
        };
        for _ in 0..count {
            readiness.push(zones.add().await?);
        }
        let (gateway, admin) = (reachable(port.address()), orchestrator.connect_lazy());
        let server = GatewayServer {
            orchestrators: vec![orchestrator],
            trust: ClusterTls::OPEN,
            port,
            address: gateway.to_string(),
            drain_within: Duration::ZERO,
            pacing,
            follow_links,
            show_zones: true,
            readiness: readiness[1].clone(),
        };
        servers
            .spawn_on(worldmesh_gateway::serve(server, Authenticator::OPEN, stop.clone()), &gateway_runtime);
        Ok(Self {
            orchestrator: address,
            gateway,
            admin,
            rally,
            orders,
            zones,
            readiness,
            servers,
            stop,
            _temporary: temporary,
        })
    }

    /// Completes once every server is ready.
    pub fn ready(&self) -> impl Future<Output = ()> + use<> {
        let all = self.readiness.clone();
        async move {
            for readiness in all {
                readiness.wait().await;
            }
        }
    }

    /// Runs `work`, then stops every server cleanly. Gives its result, and the cluster's last status. If a
    /// server fails first, so does this.
    pub async fn run<T>(mut self, work: impl Future<Output = T>) -> Result<(T, StatusResponse), Failure> {
        let admin = self.admin.clone();
        let work = async {
            let result = work.await;
            tokio::time::sleep(LAST_REPORTS).await;
            Ok((result, fetch_status(admin).await))
        };
        let mut work = std::pin::pin!(work);
        let mut outcome = loop {
            tokio::select! {
                outcome = &mut work => break outcome,
                Some(ended) = self.servers.join_next() => {
                    break Err(ended?.err().map_or_else(|| Failure::run("a server stopped"), Failure::from));
                }
                Some(ended) = self.zones.next_end() => if let Err(failure) = ended {
                    break Err(failure);
                },
                Some(DevRequest { order, answer }) = self.orders.recv() => {
                    drop(answer.send(self.obey(order).await.map_err(|failure| failure.message)));
                }
            }
        };
        self.stop.cancel();
        while let Some(ended) = self.zones.next_end().await {
            outcome = outcome.and_then(|result| ended.map(|()| result));
        }
        while let Some(ended) = self.servers.join_next().await {
            outcome = outcome.and_then(|result| Ok(ended?.map(|()| result)?));
        }
        // There is no status while the store is down, and a zone says better what that has cost.
        let (result, status) = outcome?;
        Ok((result, status?))
    }

    async fn obey(&mut self, order: DevOrder) -> Result<(), Failure> {
        match order {
            DevOrder::AddZone => _ = self.zones.add().await?,
            DevOrder::KillZone(id) => {
                let status = fetch_status(self.admin.clone()).await?;
                let zone = status.zones.iter().find(|zone| zone.id == id.0);
                self.zones.kill(
                    &zone.ok_or_else(|| Failure::run(format!("there is no live zone {id}")))?.address,
                )?;
            }
            DevOrder::Gather(spot) => self.rally.set(spot),
        }
        Ok(())
    }
}
