//! The one port number at which clients reach a gateway: UDP for QUIC and WebTransport, and TCP for HTTP.

use super::admission::Gate;
use super::certificates::CertificateResolver;
use super::workers::Workers;
use super::{http, quic};
use crate::authenticator::Authenticator;
use crate::machine::SharedShard;
use socket2::SockRef;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use worldmesh_net::{AddressLimiter, Clock, FREE_PORT_TRIES, Listener, PublicPort, Readiness, TlsIdentity};
use worldmesh_proto::control::v1::Page;
use worldmesh_telemetry::Metrics;

const SOCKET_BUFFER: usize = 8 << 20;

/// A port's certificates and limits. By default it signs its own certificates, and has no limit for an address.
#[derive(Debug, Default)]
pub struct PortSecurity {
    /// The certificate that it shows to everyone, on TCP too.
    pub public: Option<TlsIdentity>,
    /// Without that, the one that it shows on raw QUIC.
    pub cluster: Option<TlsIdentity>,
    /// How many connections one address may have.
    pub quota: AddressLimiter,
}

/// A gateway's sockets.
pub struct Port {
    listener: Listener,
    /// One for each of the listener's addresses.
    udp: Vec<UdpSocket>,
    certificates: Arc<CertificateResolver>,
    quota: AddressLimiter,
}

/// Another socket on the same address. Linux spreads senders over such sockets, and keeps each sender to one.
///
/// `first` was bound alone, so it is known that no other program has the port.
#[cfg(target_os = "linux")]
fn another_socket(first: &UdpSocket) -> io::Result<UdpSocket> {
    let address = first.local_addr()?;
    SockRef::from(first).set_reuse_port(true)?;
    let socket = socket2::Socket::new(socket2::Domain::for_address(address), socket2::Type::DGRAM, None)?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Other systems do not spread senders, so the workers share one socket, and pass on what is another's.
#[cfg(not(target_os = "linux"))]
fn another_socket(first: &UdpSocket) -> io::Result<UdpSocket> {
    first.try_clone()
}

fn for_quic(socket: UdpSocket) -> io::Result<worldmesh_transport::UdpSocket> {
    // The system may allow less, which only means more loss in a burst.
    let options = SockRef::from(&socket);
    _ = options.set_recv_buffer_size(SOCKET_BUFFER);
    _ = options.set_send_buffer_size(SOCKET_BUFFER);
    worldmesh_transport::UdpSocket::new(socket)
}

impl Port {
    /// Binds this host:port, which came from `--listen`, on every address that the host has. Port 0 is any free one.
    pub async fn bind(listen: &str, security: PortSecurity) -> anyhow::Result<Self> {
        let mut tries = if listen.ends_with(":0") { FREE_PORT_TRIES } else { 1 };
        loop {
            let listener = worldmesh_net::bind("--listen", listen).await?;
            tries -= 1;
            let udp = match listener.addresses().iter().map(UdpSocket::bind).collect() {
                Ok(udp) => udp,
                Err(_) if tries > 0 => continue,
                Err(error) => return Err(worldmesh_net::describe_bind_error("--listen", listen, &error)),
            };
            let certificates = Arc::new(CertificateResolver::new(security.public, security.cluster));
            return Ok(Self { listener, udp, certificates, quota: security.quota });
        }
    }

    /// Where it listens, by IPv4 if it has that.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Starts a worker for each shard, and serves HTTP until the handle is dropped. `page` is the game's web page, once
    /// a zone has brought it.
    pub(crate) fn serve(
        self,
        shards: &[SharedShard],
        authenticator: Authenticator,
        clock: Clock,
        page: watch::Receiver<Option<Page>>,
        readiness: &Readiness,
        metrics: &Metrics,
    ) -> anyhow::Result<(Workers, AbortOnDropHandle<()>)> {
        let mut sockets = Vec::new();
        for _ in 1..shards.len() {
            sockets.push(
                self.udp.iter().map(|first| for_quic(another_socket(first)?)).collect::<io::Result<_>>()?,
            );
        }
        sockets.push(self.udp.into_iter().map(for_quic).collect::<io::Result<_>>()?);
        let endpoints = quic::endpoints(sockets, self.certificates.clone())?;
        let gate = Arc::new(Gate::new(authenticator, self.quota.clone(), metrics));
        let workers = Workers::start(shards, endpoints, &gate, clock)?;
        let tcp = PublicPort {
            listener: self.listener,
            identity: self.certificates.public().cloned(),
            quota: self.quota,
            metrics: metrics.clone(),
        };
        let router = http::router(gate, workers.websocket_inlet(), self.certificates, page);
        Ok((workers, worldmesh_net::serve_public(tcp, router, readiness)?))
    }
}
