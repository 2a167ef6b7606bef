//! The one port number at which clients reach a gateway: UDP for QUIC and WebTransport, and TCP for HTTP.

use crate::certificates::Certificates;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use tokio::net::TcpListener;

/// How many free UDP ports are tried in the search for one whose TCP twin is free too.
const TRIES: usize = 16;
const SOCKET_BUFFER: usize = 8 << 20;

/// A gateway's sockets.
pub struct Port {
    pub(crate) endpoint: quinn::Endpoint,
    pub(crate) listener: TcpListener,
    pub(crate) certificates: Arc<Certificates>,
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
    pub async fn bind(listen: &str) -> anyhow::Result<Self> {
        let mut tries = if listen.ends_with(":0") { TRIES } else { 1 };
        loop {
            let socket = bind_udp(listen)
                .map_err(|error| worldmesh_service::describe_bind_error("--listen", listen, &error))?;
            let address = socket.local_addr()?;
            tries -= 1;
            let listener = match worldmesh_service::bind("--listen", &address.to_string()).await {
                Err(_) if tries > 0 => continue,
                listener => listener?,
            };
            let certificates = Arc::new(Certificates::default());
            let endpoint = crate::quic::endpoint(socket, certificates.clone())?;
            return Ok(Self { endpoint, listener, certificates, address });
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
