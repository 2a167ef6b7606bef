//! A program outside the world, which calls the outside API and waits for each answer.

use crate::cluster::{Server, TestWorld};
use crate::process::{PATIENCE, eventually};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};
use worldmesh_frontier_rules::SWORD;
use worldmesh_proto::outside::v1::follow_request::Start;
use worldmesh_proto::outside::v1::outside_service_client::OutsideServiceClient;
use worldmesh_proto::outside::v1::target::By;
use worldmesh_proto::outside::v1::*;

pub const OLDEST: Start = Start::End(End::Oldest as i32);
pub const NEWEST: Start = Start::End(End::Newest as i32);

/// It runs between calls too, so that connections answer their pings.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[track_caller]
fn wait<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }).expect("gave up waiting")
}

pub fn id(id: u64) -> Option<Target> {
    Some(Target { by: Some(By::Id(id)) })
}

pub fn account(name: &str) -> Option<Target> {
    Some(Target { by: Some(By::Account(name.into())) })
}

pub fn keyed(kind: &str, key: &str) -> Option<Target> {
    Some(Target { by: Some(By::Keyed(Keyed { kind: kind.into(), key: key.into() })) })
}

/// A sword, under a key that the order's number makes.
pub fn grant(target: Option<Target>, order: u64) -> SendRequest {
    let fields_json = json!({ "item": SWORD, "order": order }).to_string();
    SendRequest {
        idempotency_key: format!("order-{order}"),
        target,
        name: "Grant".into(),
        fields_json,
        ..SendRequest::default()
    }
}

impl TestWorld {
    /// The orchestrator at this index, and the address of its API.
    pub fn orchestrator_with_api(&self, index: usize, flags: &str) -> (Server, String) {
        let listen = self.orchestrators[index].address;
        let store = self.store.location();
        let server =
            self.server(&format!("orchestrator --listen {listen} --store {store} --api 127.0.0.1:0 {flags}"));
        let url = server.process.announced("the outside API is at ");
        (server, url.split_once("://").unwrap().1.to_owned())
    }
}

#[derive(Clone)]
pub struct ApiClient {
    client: OutsideServiceClient<Channel>,
    metadata: Vec<(&'static str, String)>,
}

pub struct Follower(Streaming<FollowResponse>);

impl Follower {
    #[track_caller]
    pub fn next(&mut self) -> Result<FollowResponse, Status> {
        wait(self.0.message()).map(|response| response.expect("a stream ends only with an error"))
    }
}

impl ApiClient {
    fn on(channel: impl FnOnce(Endpoint) -> Channel, address: &str) -> Self {
        let _runtime = RUNTIME.enter();
        let channel = channel(Endpoint::from_shared(format!("http://{address}")).unwrap());
        Self { client: OutsideServiceClient::new(channel), metadata: Vec::new() }
    }

    pub fn plain(address: &str) -> Self {
        Self::on(|endpoint| endpoint.connect_lazy(), address)
    }

    /// One that checks the server against `authority`, and has no certificate itself.
    pub fn secure(address: &str, authority: &str) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
        #[allow(deprecated, reason = "ring is the one provider in this build")]
        let mut config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let tls = tokio_rustls::TlsConnector::from(Arc::new(config));
        let to = address.to_owned();
        let connector = tower::service_fn(move |_| {
            let tls = tls.clone();
            let to = to.clone();
            async move {
                tls.connect("localhost".try_into().unwrap(), TcpStream::connect(to).await?)
                    .await
                    .map(TokioIo::new)
            }
        });
        Self::on(|endpoint| endpoint.connect_with_connector_lazy(connector), address)
    }

    /// The same connection, with one more entry in the metadata of each call.
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut api_client = self.clone();
        api_client.metadata.push((name, value.to_owned()));
        api_client
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        for (name, value) in &self.metadata {
            request.metadata_mut().insert(*name, value.parse().unwrap());
        }
        request
    }

    #[track_caller]
    pub fn send(&self, request: SendRequest) -> Result<SendResponse, Status> {
        Ok(wait(self.client.clone().send(self.request(request)))?.into_inner())
    }

    #[track_caller]
    pub fn read(&self, target: Option<Target>) -> Result<ReadResponse, Status> {
        Ok(wait(self.client.clone().read(self.request(ReadRequest { target })))?.into_inner())
    }

    #[track_caller]
    pub fn follow(&self, start: impl Into<Option<Start>>) -> Result<Follower, Status> {
        self.follow_with(FollowRequest { start: start.into(), accept_rollback: false })
    }

    #[track_caller]
    pub fn follow_with(&self, request: FollowRequest) -> Result<Follower, Status> {
        Ok(Follower(wait(self.client.clone().follow(self.request(request)))?.into_inner()))
    }

    /// Waits until the entity exists and `holds`, which is also given its components.
    #[track_caller]
    pub fn read_when(
        &self,
        target: Option<Target>,
        holds: impl Fn(&ReadResponse, &Value) -> bool,
    ) -> ReadResponse {
        eventually("an entity to change", || {
            let read = self.read(target.clone()).map_err(|status| status.to_string())?;
            let is_so = holds(&read, &serde_json::from_str(&read.components_json).unwrap());
            if is_so { Ok(read) } else { Err(format!("{read:?}")) }
        })
    }
}

/// How many are in the bag among a player's components.
pub fn swords(components: &Value) -> usize {
    components["Bag"]["0"].as_array().into_iter().flatten().filter(|item| **item == SWORD).count()
}
