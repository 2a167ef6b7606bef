//! The one port number at which clients reach a gateway: UDP for QUIC and WebTransport, and TCP for HTTP.

use super::certificates::CertificateResolver;
use super::connections::Connections;
use super::{http, quic};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use worldmesh_net::{AddressLimiter, PublicPort, Readiness, TlsIdentity};
use worldmesh_proto::control::v1::Page;
use worldmesh_telemetry::Metrics;

/// How many free UDP ports are tried in the search for one whose number is free for TCP too.
const FREE_PORT_TRIES: usize = 16;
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
    address: SocketAddr,
    endpoint: quinn::Endpoint,
    listener: TcpListener,
    certificates: Arc<CertificateResolver>,
    quota: AddressLimiter,
}

/// The tasks that accept clients, until this is dropped.
pub(crate) struct Listeners {
    _quic: AbortOnDropHandle<()>,
    _http: AbortOnDropHandle<()>,
}

fn bind_udp(address: &str) -> std::io::Result<UdpSocket> {
    let socket = UdpSocket::bind(&address.to_socket_addrs()?.collect::<Vec<_>>()[..])?;
    // The system may allow less, which only means more loss in a burst.
    let options = socket2::SockRef::from(&socket);
    _ = options.set_recv_buffer_size(SOCKET_BUFFER);
    _ = options.set_send_buffer_size(SOCKET_BUFFER);
    Ok(socket)
}

impl Port {
    /// Binds this host:port, which came from `--listen`. Port 0 is any free one.
    pub async fn bind(listen: &str, security: PortSecurity) -> anyhow::Result<Self> {
        let mut tries = if listen.ends_with(":0") { FREE_PORT_TRIES } else { 1 };
        loop {
            let socket = bind_udp(listen)
                .map_err(|error| worldmesh_net::describe_bind_error("--listen", listen, &error))?;
            let address = socket.local_addr()?;
            tries -= 1;
            let listener = match worldmesh_net::bind("--listen", &address.to_string()).await {
                Err(_) if tries > 0 => continue,
                listener => listener?,
            };
            let certificates = Arc::new(CertificateResolver::new(security.public, security.cluster));
            let endpoint = quic::endpoint(socket, certificates.clone())?;
            return Ok(Self { address, endpoint, listener, certificates, quota: security.quota });
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn quic_endpoint(&self) -> quinn::Endpoint {
        self.endpoint.clone()
    }

    /// Starts to accept clients on every transport. `page` is the game's web page, once a zone has brought it.
    pub(crate) fn listen(
        self,
        connections: &Arc<Connections>,
        page: watch::Receiver<Option<Page>>,
        readiness: &Readiness,
        metrics: &Metrics,
    ) -> anyhow::Result<Listeners> {
        let tcp = PublicPort {
            listener: self.listener,
            identity: self.certificates.public().cloned(),
            quota: self.quota.clone(),
            metrics: metrics.clone(),
        };
        let router = http::router(connections.clone(), self.certificates, page);
        let http = worldmesh_net::serve_public(tcp, router, readiness)?;
        let quic = tokio::spawn(quic::accept(self.endpoint, self.quota, connections.clone()));
        Ok(Listeners { _quic: AbortOnDropHandle::new(quic), _http: http })
    }
}
