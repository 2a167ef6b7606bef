//! Ports for servers to use, and the questions that a supervisor asks them: probes, health and reflection.

use crate::process::PATIENCE;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use tokio::net::TcpSocket;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

/// A TCP port where nothing listens until a test starts a server on it.
pub struct ReservedPort {
    pub address: SocketAddr,
    /// Linux lets a server listen beside a socket that is only bound, and gives the port to nobody else.
    _socket: Option<TcpSocket>,
}

impl ReservedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { address: socket.local_addr().unwrap(), _socket: cfg!(target_os = "linux").then_some(socket) }
    }
}

/// An address for a gateway and its replacement. A UDP port cannot be reserved, so this one is below the range
/// that the system hands out, where no bot gets it in between.
pub fn gateway_address() -> String {
    let mut ports = (0..100).map(|_| 30_000 + RandomState::new().hash_one(0) % 2_000);
    let is_free = |address: &String| TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok();
    ports.find_map(|port| Some(format!("127.0.0.1:{port}")).filter(is_free)).expect("a loopback port is free")
}

#[track_caller]
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await }).expect("gave up waiting")
}

/// The whole response to a GET.
pub fn http_get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let mut response = String::new();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// The status code of a GET.
pub fn http_status(address: &str, path: &str) -> u16 {
    let response = http_get(address, path);
    response.split(' ').nth(1).and_then(|code| code.parse().ok()).expect(&response)
}

async fn channel(address: &str) -> Channel {
    Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap()
}

pub fn health(address: &str) -> ServingStatus {
    block_on(async {
        let answer = HealthClient::new(channel(address).await).check(HealthCheckRequest::default()).await;
        answer.unwrap().into_inner().status()
    })
}

pub fn reflected_services(address: &str) -> Vec<String> {
    let message_request = Some(MessageRequest::ListServices(String::new()));
    let request = tokio_stream::once(ServerReflectionRequest { host: String::new(), message_request });
    block_on(async {
        let answers =
            ServerReflectionClient::new(channel(address).await).server_reflection_info(request).await;
        match answers.unwrap().into_inner().message().await.unwrap().unwrap().message_response {
            Some(MessageResponse::ListServicesResponse(list)) => {
                list.service.into_iter().map(|service| service.name).collect()
            }
            other => panic!("reflection answered {other:?}"),
        }
    })
}
