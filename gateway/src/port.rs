//! The one port number at which clients reach a gateway: UDP for QUIC and WebTransport, and TCP for HTTP.

use crate::certificates::Certificates;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use tokio::net::TcpListener;
use worldmesh_net::{AddressLimiter, TlsIdentity};
use worldmesh_replication::wire::ALPN;

/// How many free UDP ports are tried in the search for one whose TCP twin is free too.
const TRIES: usize = 16;
const SOCKET_BUFFER: usize = 8 << 20;

/// How a gateway meets the public. By default it signs its own certificates, and has no limit for an address.
#[derive(Debug, Default)]
pub struct Front {
    /// The certificate that it shows to everyone, on TCP too.
    pub public: Option<TlsIdentity>,
    /// Without that, what it shows on raw QUIC.
    pub cluster: Option<TlsIdentity>,
    /// What one address may take.
    pub quota: AddressLimiter,
}

/// Chooses each client's certificate.
#[derive(Debug)]
pub(crate) struct Face {
    pub(crate) front: Front,
    pub(crate) self_signed: Certificates,
}

impl ResolvesServerCert for Face {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_raw = hello.alpn().is_some_and(|mut offered| offered.any(|name| name == ALPN));
        match self.front.public.as_ref().or(self.front.cluster.as_ref().filter(|_| is_raw)) {
            Some(identity) => identity.resolve(hello),
            None => self.self_signed.resolve(hello),
        }
    }
}

/// A gateway's sockets.
pub struct Port {
    pub(crate) endpoint: quinn::Endpoint,
    pub(crate) listener: TcpListener,
    pub(crate) face: Arc<Face>,
    address: SocketAddr,
}

fn bind_udp(address: &str) -> std::io::Result<UdpSocket> {
    let socket = UdpSocket::bind(&address.to_socket_addrs()?.collect::<Vec<_>>()[..])?;
    // The system may allow less, which only means more loss in a burst.
    let buffers = socket2::SockRef::from(&socket);
    _ = (buffers.set_recv_buffer_size(SOCKET_BUFFER), buffers.set_send_buffer_size(SOCKET_BUFFER));
    Ok(socket)
}

impl Port {
    /// Listens on this host:port, which came from `--listen`. Port 0 is any free one.
    pub async fn bind(listen: &str, front: Front) -> anyhow::Result<Self> {
        let mut tries = if listen.ends_with(":0") { TRIES } else { 1 };
        loop {
            let socket = bind_udp(listen)
                .map_err(|error| worldmesh_net::describe_bind_error("--listen", listen, &error))?;
            let address = socket.local_addr()?;
            tries -= 1;
            let listener = match worldmesh_net::bind("--listen", &address.to_string()).await {
                Err(_) if tries > 0 => continue,
                listener => listener?,
            };
            let face = Arc::new(Face { front, self_signed: Certificates::default() });
            let endpoint = crate::quic::endpoint(socket, face.clone())?;
            return Ok(Self { endpoint, listener, face, address });
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
