//! The zones of a local cluster, which can be added and killed while it runs.

use crate::commands::open_store;
use crate::failure::Failure;
use crate::game::Rules;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;
use worldmesh_model::clock::Pacing;
use worldmesh_net::{ClusterTls, Readiness};
use worldmesh_proto::control::v1::Page;
use worldmesh_store::Location;
use worldmesh_zone_server::ZoneServer;

/// The most zones that one process runs.
pub const MAX_LOCAL_ZONES: usize = 64;

pub(super) struct Zones {
    pub(super) rules: Arc<Rules>,
    pub(super) page: Page,
    pub(super) location: Location,
    pub(super) orchestrator: Endpoint,
    pub(super) pacing: Pacing,
    pub(super) stop: CancellationToken,
    /// A host:port. Each later zone takes the next port, unless it is 0.
    pub(super) first_address: String,
    /// How many have ever been started.
    pub(super) started: u16,
    pub(super) tasks: JoinSet<anyhow::Result<()>>,
    /// By the address that each listens on.
    pub(super) running: BTreeMap<String, AbortHandle>,
}

impl Zones {
    fn next_address(&mut self) -> Result<String, Failure> {
        let (host, port) = self.first_address.rsplit_once(':').expect("the flag is a host:port");
        let first: u16 = port.parse()?;
        if first == 0 {
            return Ok(self.first_address.clone());
        }
        let port = first.checked_add(self.started).ok_or_else(|| {
            Failure::input("--zone-listen leaves too few ports for the zones; choose a lower one")
        })?;
        self.started += 1;
        Ok(format!("{host}:{port}"))
    }

    pub(super) async fn add(&mut self) -> Result<Readiness, Failure> {
        self.running.retain(|_, task| !task.is_finished());
        if self.running.len() >= MAX_LOCAL_ZONES {
            return Err(Failure::run(format!("one process runs at most {MAX_LOCAL_ZONES} zones")));
        }
        let listener = worldmesh_net::bind("--zone-listen", &self.next_address()?).await?;
        let store = open_store(&self.location)?;
        let address = super::reachable(listener.address()).to_string();
        let readiness = Readiness::default();
        let zone = ZoneServer {
            rules: self.rules.clone(),
            page: self.page.clone(),
            store,
            orchestrators: vec![self.orchestrator.clone()],
            listener,
            trust: ClusterTls::OPEN,
            address: address.clone(),
            pacing: self.pacing,
            // They all stop together, so none has another to give its work to.
            drain_within: Duration::ZERO,
            readiness: readiness.clone(),
        };
        self.running.insert(address, self.tasks.spawn(worldmesh_zone_server::serve(zone, self.stop.clone())));
        Ok(readiness)
    }

    /// Ends the zone at this address with no last commit and no goodbye.
    pub(super) fn kill(&mut self, address: &str) -> Result<(), Failure> {
        self.running.retain(|_, task| !task.is_finished());
        if !self.running.contains_key(address) {
            return Err(Failure::run("that zone has ended, or runs in another process"));
        }
        if self.running.len() == 1 {
            return Err(Failure::run("that is the last zone; add another first"));
        }
        if let Some(task) = self.running.remove(address) {
            task.abort();
        }
        Ok(())
    }

    /// Waits for a zone to end, and says whether that was a failure. `None` if there are no zones.
    pub(super) async fn next_end(&mut self) -> Option<Result<(), Failure>> {
        Some(match self.tasks.join_next().await? {
            Ok(outcome) => outcome.map_err(Failure::from),
            Err(error) if error.is_cancelled() => Ok(()),
            Err(error) => Err(error.into()),
        })
    }
}
