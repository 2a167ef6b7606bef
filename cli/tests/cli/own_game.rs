//! The stock program's orchestrator and gateway, with a zone of a test's own game in this process.

use crate::api_client::ApiClient;
use crate::cluster::{Server, TestWorld};
use crate::network::{block_on, http_get};
use crate::process::eventually;
use crate::store::Store;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use worldmesh::client::{Client, Connection};
use worldmesh::game::{Game, Rules};
use worldmesh_net::ClusterTls;
use worldmesh_proto::outside::v1::{SendRequest, SendResponse, Target};
use worldmesh_store::Location;
use worldmesh_zone_server::ZoneServer;

pub struct Servers<'a> {
    pub site: &'a TestWorld,
    pub api_client: ApiClient,
    orchestrator: Server,
    gateway: Server,
}

/// Dropping it ends it as a crash would.
pub struct Zone {
    rules: Arc<Rules>,
    stop: CancellationToken,
    task: JoinHandle<Result<(), String>>,
    runtime: Runtime,
}

impl Zone {
    pub fn stop(self) {
        self.stop.cancel();
        self.end().unwrap();
    }

    pub fn end(self) -> Result<(), String> {
        self.runtime.block_on(self.task).unwrap()
    }
}

/// The message `name`, whose one field is `number`.
pub fn order(key: &str, target: Option<Target>, name: &str, number: u32) -> SendRequest {
    let fields_json = json!({ "0": number }).to_string();
    SendRequest {
        idempotency_key: key.into(),
        target,
        name: name.into(),
        fields_json,
        ..SendRequest::default()
    }
}

impl<'a> Servers<'a> {
    pub fn start(site: &'a TestWorld) -> Self {
        let (orchestrator, api) = site.orchestrator_with_api(0, "");
        Self { site, api_client: ApiClient::plain(&api), orchestrator, gateway: site.gateway() }
    }

    pub fn stop(self) {
        self.gateway.terminate();
        self.orchestrator.terminate();
    }

    /// Returns once it runs.
    pub fn zone(&self, build: impl FnOnce(&mut Game)) -> Zone {
        let rules = Rules::new(build).unwrap();
        let runtime = Runtime::new().unwrap();
        let location = match &self.site.store {
            Store::Sqlite(path) => Location::sqlite(path.clone()),
            Store::Postgres(server) => server.url().parse().unwrap(),
        };
        let listener = runtime.block_on(worldmesh_net::bind("--listen", "127.0.0.1:0")).unwrap();
        let server = ZoneServer {
            rules: rules.clone(),
            page: Default::default(),
            store: location.open().unwrap(),
            orchestrators: vec![worldmesh_net::endpoint(&self.site.url()).unwrap()],
            address: listener.address().to_string(),
            listener,
            trust: ClusterTls::OPEN,
            pacing: Default::default(),
            drain_within: Duration::ZERO,
            readiness: Default::default(),
        };
        let readiness = server.readiness.clone();
        let stop = CancellationToken::new();
        let serving = worldmesh_zone_server::serve(server, stop.clone());
        let mut task = runtime.spawn(async { serving.await.map_err(|error| error.to_string()) });
        block_on(async {
            tokio::select! {
                () = readiness.wait() => {}
                ended = &mut task => panic!("the zone did not start: {ended:?}"),
            }
        });
        Zone { rules, stop, task, runtime }
    }

    /// Logs in as `account`, and out again once its avatar is there and `meanwhile` has returned.
    pub fn visit(&self, zone: &Zone, account: &str, meanwhile: impl FnOnce()) {
        self.gateway.wait_until_ready();
        let address = self.gateway.process.announced("the gateway is at ").parse().unwrap();
        let mut client = Client::new(zone.rules.catalog().schema().clone(), account).unwrap();
        let arrival = async {
            let mut connection = Connection::insecure(&[address]).await.unwrap();
            while client.avatar().is_none() {
                connection.exchange(&mut client, |_| {}).await.unwrap();
            }
            connection
        };
        let connection = zone.runtime.block_on(arrival);
        meanwhile();
        zone.runtime.block_on(connection.close());
    }

    /// Waits until the gateway's metrics have counted an update to a client.
    pub fn wait_for_metrics(&self) {
        eventually("the gateway's metrics", || {
            let metrics = http_get(&self.gateway.http, "/metrics");
            let counts = |line: &str| line.starts_with("worldmesh_snapshot_updates") && !line.ends_with(" 0");
            if metrics.lines().any(counts) { Ok(()) } else { Err(metrics) }
        });
    }

    #[track_caller]
    pub fn send(&self, key: &str, target: Option<Target>, name: &str, number: u32) -> SendResponse {
        self.api_client.send(order(key, target, name, number)).unwrap()
    }

    /// What a command that takes the store prints.
    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.site.run(&format!("{words} --json --store {}", self.site.store.location())).exited(0).json()
    }
}
