//! A whole cluster in this process: the real servers, on loopback sockets and one SQLite file.

mod zones;

pub use zones::MAX_LOCAL_ZONES;

use crate::commands::{BoundApi, fetch_status, open_store};
use crate::failure::Failure;
use crate::game::Rules;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use worldmesh_admin::{ConsoleOptions, DevOperation, DevRequest, OrchestratorServer};
use worldmesh_gateway::{Authenticator, GatewayServer, Port};
use worldmesh_model::clock::Pacing;
use worldmesh_net::Listener;
use worldmesh_net::{ClusterTls, Readiness};
use worldmesh_proto::control::v1::{Page, StatusResponse};
use worldmesh_store::Location;
use worldmesh_testkit::GatherPoint;
use zones::Zones;

/// A free port on loopback.
pub const ANY_PORT: &str = "127.0.0.1:0";
/// A little longer than the time between a zone's reports.
const LAST_REPORTS: Duration = Duration::from_millis(600);
/// The console's commands that may wait. Any more are refused.
const COMMAND_QUEUE: usize = 8;

/// What a [`LocalCluster`] is made of.
pub struct LocalOptions<'a> {
    /// The game.
    pub rules: Arc<Rules>,
    /// Its page for browsers.
    pub page: Page,
    /// The gateway's port.
    pub port: Port,
    /// Where that was bound, and where the gateway does its I/O.
    pub gateway_runtime: Handle,
    /// How many threads serve its clients. `None` is one for each core.
    pub gateway_threads: Option<NonZeroUsize>,
    /// The orchestrator's port, which also has the console.
    pub listener: Listener,
    /// The outside API's port.
    pub api: Option<BoundApi>,
    /// How many zones to start with.
    pub zones: u32,
    /// Where the first zone listens. Later ones take the ports after it, unless that is 0.
    pub zone_listen: &'a str,
    /// The folder for the store. `None` for a temporary one.
    pub data: Option<&'a Path>,
    /// How the servers keep their ticks.
    pub pacing: Pacing,
    /// Whether clients' byte budgets follow their connections.
    pub follow_links: bool,
}

/// An orchestrator, a gateway and some zones, running in this process.
pub struct LocalCluster {
    /// Where the orchestrator listens.
    pub orchestrator: SocketAddr,
    /// Where clients connect.
    pub gateway: SocketAddr,
    /// A connection to the orchestrator.
    pub admin: Channel,
    /// Where the console has sent the bots.
    pub gather_point: GatherPoint,
    commands: mpsc::Receiver<DevRequest>,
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

/// A folder that is deleted when this is dropped.
pub fn temporary_folder() -> Result<TempDir, Failure> {
    let folder = tempfile::Builder::new().prefix("worldmesh-").tempdir();
    folder.map_err(|error| Failure::run(format!("cannot make a temporary folder: {error}; set TMPDIR")))
}

impl LocalCluster {
    /// Starts the servers, without waiting for them to be ready.
    pub async fn start(options: LocalOptions<'_>) -> Result<Self, Failure> {
        let LocalOptions {
            rules,
            page,
            port,
            gateway_runtime,
            gateway_threads,
            listener,
            api,
            zones: count,
            zone_listen,
            data,
            pacing,
            follow_links,
        } = options;
        let temporary = if data.is_none() { Some(temporary_folder()?) } else { None };
        let folder = data.or(temporary.as_ref().map(TempDir::path)).expect("there is one or the other");
        let location = Location::sqlite(folder.join("world.db"));
        let mut servers = JoinSet::new();
        let stop = CancellationToken::new();
        let mut readiness = vec![Readiness::default(), Readiness::default()];

        let store = open_store(&location)?;
        let address = listener.address();
        let orchestrator = worldmesh_net::endpoint(&format!("http://{address}")).map_err(Failure::run)?;
        let (dev, commands) = mpsc::channel(COMMAND_QUEUE);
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
        servers.spawn(worldmesh_admin::serve(server, stop.clone()));
        let mut zones = Zones {
            rules,
            page,
            location,
            orchestrator: orchestrator.clone(),
            pacing,
            stop: stop.clone(),
            first_address: zone_listen.to_owned(),
            started: 0,
            tasks: JoinSet::new(),
            running: BTreeMap::new(),
        };
        for _ in 0..count {
            readiness.push(zones.add().await?);
        }
        let gateway = reachable(port.address());
        let admin = orchestrator.connect_lazy();
        let server = GatewayServer {
            orchestrators: vec![orchestrator],
            trust: ClusterTls::OPEN,
            port,
            address: gateway.to_string(),
            drain_within: Duration::ZERO,
            pacing,
            follow_links,
            show_zones: true,
            threads: gateway_threads,
            readiness: readiness[1].clone(),
        };
        servers
            .spawn_on(worldmesh_gateway::serve(server, Authenticator::OPEN, stop.clone()), &gateway_runtime);
        Ok(Self {
            orchestrator: address,
            gateway,
            admin,
            gather_point: GatherPoint::default(),
            commands,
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
                Some(DevRequest { operation, answer }) = self.commands.recv() => {
                    drop(answer.send(self.run_console_command(operation).await.map_err(|failure| failure.message)));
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

    async fn run_console_command(&mut self, operation: DevOperation) -> Result<(), Failure> {
        match operation {
            DevOperation::AddZone => _ = self.zones.add().await?,
            DevOperation::KillZone(id) => {
                let status = fetch_status(self.admin.clone()).await?;
                let zone = status.zones.iter().find(|zone| zone.id == id.0);
                self.zones.kill(
                    &zone.ok_or_else(|| Failure::run(format!("there is no live zone {id}")))?.address,
                )?;
            }
            DevOperation::Gather(spot) => self.gather_point.set(spot),
        }
        Ok(())
    }
}
