//! A player's network, as a UDP relay on loopback whose faults a test turns on and off.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

const LARGEST_PACKET: usize = 1 << 16;

/// What the relay does, and what it has seen.
#[derive(Default)]
pub struct Path {
    /// Whether it drops every packet.
    pub is_down: bool,
    /// It drops packets that are larger.
    pub max_packet: Option<usize>,
    /// How many packets it has dropped for their size.
    pub oversize_drops: usize,
    /// The size of the largest packet that it has passed to a client.
    pub largest_to_client: usize,
    /// How many sockets it has opened towards the gateway.
    pub far_sockets_opened: usize,
    /// By the client's address.
    far_sockets: HashMap<SocketAddr, FarSocket>,
}

/// The socket from which the gateway sees one client.
struct FarSocket {
    socket: Arc<UdpSocket>,
    _replies: AbortOnDropHandle<()>,
}

impl Path {
    /// Gives each client another address, as a NAT may. What is sent to the old one is lost.
    pub fn change_addresses(&mut self) {
        self.far_sockets.clear();
    }

    fn carries(&mut self, bytes: usize) -> bool {
        let is_oversize = self.max_packet.is_some_and(|max| bytes > max);
        self.oversize_drops += usize::from(is_oversize);
        !self.is_down && !is_oversize
    }
}

/// It runs on the runtime that it was started on.
pub struct UdpRelay {
    pub address: SocketAddr,
    path: Arc<Mutex<Path>>,
    _task: AbortOnDropHandle<()>,
}

impl UdpRelay {
    /// Listens on `ip`, and passes packets to a gateway on IPv4 loopback.
    pub async fn start(ip: impl Into<IpAddr>, gateway: SocketAddr) -> Self {
        let near = Arc::new(UdpSocket::bind((ip.into(), 0)).await.unwrap());
        let address = near.local_addr().unwrap();
        let path = Arc::<Mutex<Path>>::default();
        let task = tokio::spawn(pass_to_gateway(near, gateway, path.clone()));
        Self { address, path, _task: AbortOnDropHandle::new(task) }
    }

    pub fn path(&self) -> MutexGuard<'_, Path> {
        self.path.lock().unwrap()
    }
}

async fn pass_to_gateway(near: Arc<UdpSocket>, gateway: SocketAddr, path: Arc<Mutex<Path>>) {
    let mut packet = vec![0; LARGEST_PACKET];
    while let Ok((bytes, client)) = near.recv_from(&mut packet).await {
        if !path.lock().unwrap().carries(bytes) {
            continue;
        }
        let known = path.lock().unwrap().far_sockets.get(&client).map(|far| far.socket.clone());
        let far = match known {
            Some(far) => far,
            None => open_far_socket(&near, client, &path).await,
        };
        _ = far.send_to(&packet[..bytes], gateway).await;
    }
}

async fn open_far_socket(
    near: &Arc<UdpSocket>,
    client: SocketAddr,
    path: &Arc<Mutex<Path>>,
) -> Arc<UdpSocket> {
    let socket = Arc::new(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap());
    let replies = tokio::spawn(pass_to_client(socket.clone(), near.clone(), client, path.clone()));
    let mut path = path.lock().unwrap();
    path.far_sockets_opened += 1;
    path.far_sockets
        .insert(client, FarSocket { socket: socket.clone(), _replies: AbortOnDropHandle::new(replies) });
    socket
}

async fn pass_to_client(
    far: Arc<UdpSocket>,
    near: Arc<UdpSocket>,
    client: SocketAddr,
    path: Arc<Mutex<Path>>,
) {
    let mut packet = vec![0; LARGEST_PACKET];
    while let Ok((bytes, _)) = far.recv_from(&mut packet).await {
        {
            let mut path = path.lock().unwrap();
            if !path.carries(bytes) {
                continue;
            }
            path.largest_to_client = path.largest_to_client.max(bytes);
        }
        _ = near.send_to(&packet[..bytes], client).await;
    }
}
