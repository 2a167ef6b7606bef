//! The calling side of gRPC. Each link has a connection of its own, so that an unread stream stalls no other.

use crate::links::Links;
use crate::listen::{KEEPALIVE, KEEPALIVE_TIMEOUT, WINDOW_BYTES};
use crate::tls::ClusterTls;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tokio::net::UdpSocket;
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status, Streaming};
use tower::Service;
use worldmesh_proto::control::v1::cluster_service_client::ClusterServiceClient;
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame};
use worldmesh_proto::zone::v1::zone_service_client::ZoneServiceClient;
use worldmesh_proto::{MAX_MESSAGE_BYTES, PROTOCOL};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const TO_HEADER: &str = "worldmesh-to";
const FROM_HEADER: &str = "worldmesh-from";

/// The endpoint at `url`, or what is wrong with it.
pub fn endpoint(url: &str) -> Result<Endpoint, String> {
    let is_complete = |endpoint: &Endpoint| {
        matches!(endpoint.uri().scheme_str(), Some("http" | "https")) && endpoint.uri().port().is_some()
    };
    let endpoint = Endpoint::from_shared(url.to_owned()).ok().filter(is_complete);
    Ok(endpoint
        .ok_or("expected http://host:port or https://host:port, such as http://127.0.0.1:7000")?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES))
}

fn host_and_port(endpoint: &Endpoint) -> String {
    format!("{}:{}", endpoint.uri().host().unwrap_or_default(), endpoint.uri().port_u16().unwrap_or_default())
}

/// The address from which this machine would reach `endpoint`. Nothing is sent to it.
pub async fn own_address_towards(endpoint: &Endpoint) -> std::io::Result<IpAddr> {
    let mut peers: Vec<_> = tokio::net::lookup_host(host_and_port(endpoint)).await?.collect();
    peers.sort_by_key(SocketAddr::is_ipv6);
    let mut failure = std::io::ErrorKind::NotFound.into();
    for peer in peers {
        match own_address_on_route_to(peer).await {
            Ok(own) => return Ok(own),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn own_address_on_route_to(peer: SocketAddr) -> std::io::Result<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(peer).await?;
    Ok(socket.local_addr()?.ip())
}

/// Connects, or gives the root cause of the failure. Whether it uses TLS depends on `trust`, never on the scheme.
pub async fn connect(endpoint: &Endpoint, trust: &ClusterTls) -> Result<Channel, Status> {
    // It shares the timeout among a name's addresses, and tries both families at once, as tonic does without TLS.
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let tls = trust.clone();
    let with_tls = tower::service_fn(move |uri| {
        let connecting = tcp.call(uri);
        let trust = tls.clone();
        async move {
            let stream = connecting.await.map_err(std::io::Error::other)?.into_inner();
            trust.connect(stream).await.map(TokioIo::new)
        }
    });
    let connected = if trust.is_open() {
        endpoint.connect().await
    } else {
        endpoint.connect_with_connector(with_tls).await
    };
    connected.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Status::unavailable(causes.last().map(ToString::to_string).unwrap_or_default())
    })
}

/// A member's one link to the orchestrator.
pub type OrchestratorLink = Links<(), OrchestratorFrame, MemberFrame>;

impl OrchestratorLink {
    /// Keeps a link to whichever of these orchestrators leads, by trying each in turn.
    pub fn join(endpoints: Vec<Endpoint>, trust: ClusterTls) -> Self {
        let mut link = Self::default();
        let attempts = AtomicUsize::new(0);
        let names: Vec<_> = endpoints.iter().map(|endpoint| endpoint.uri().to_string()).collect();
        link.dial((), format!("the orchestrator at {}", names.join(" or ")), move |outgoing| {
            let endpoint = endpoints[attempts.fetch_add(1, Ordering::Relaxed) % endpoints.len()].clone();
            let trust = trust.clone();
            async move {
                let client = ClusterServiceClient::new(connect(&endpoint, &trust).await?);
                client.max_decoding_message_size(MAX_MESSAGE_BYTES).join(outgoing).await
            }
        });
        link
    }
}

/// Names one incarnation of a zone, of one world, at this protocol version.
pub fn zone_call_key(world: u64, zone: u32) -> String {
    format!("{PROTOCOL}/{world:016x}/{zone}")
}

/// The zone that made a call, or 0 for a gateway, if the call is meant for `key`.
pub fn zone_call_origin(metadata: &MetadataMap, key: Option<&String>) -> Result<u32, Status> {
    let text = |name| metadata.get(name).and_then(|value| value.to_str().ok());
    match (key, text(FROM_HEADER).and_then(|from| from.parse().ok())) {
        (Some(key), Some(from)) if text(TO_HEADER) == Some(key) => Ok(from),
        _ => Err(Status::failed_precondition("another zone is at this address")),
    }
}

/// Keeps a link, by calling `method`, from zone `from` (0 for a gateway) to the zone that `to` names.
pub fn dial_zone<K, In, Out, Call>(
    links: &mut Links<K, In, Out>,
    key: K,
    address: &str,
    trust: &ClusterTls,
    from: u32,
    to: String,
    method: fn(ZoneServiceClient<Channel>, Request<ReceiverStream<Out>>) -> Call,
) where
    K: Ord + Copy + std::fmt::Debug + Send + Sync + 'static,
    In: Send + 'static,
    Out: Send + 'static,
    Call: Future<Output = Result<Response<Streaming<In>>, Status>> + Send + 'static,
{
    let endpoint = endpoint(&format!("http://{address}"));
    let trust = trust.clone();
    links.dial(key, format!("the zone at {}", address.escape_debug()), move |outgoing| {
        let endpoint = endpoint.clone();
        let trust = trust.clone();
        let to = to.parse();
        async move {
            let channel = connect(&endpoint.map_err(Status::invalid_argument)?, &trust).await?;
            let mut request = Request::new(outgoing);
            request.metadata_mut().insert(FROM_HEADER, from.into());
            request.metadata_mut().insert(TO_HEADER, to.expect("a call key is plain ASCII"));
            method(ZoneServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES), request)
                .await
        }
    });
}
