//! A bad network between one client and its gateway, as a UDP relay on loopback.
//!
//! It works on packets, below QUIC, so handshakes and congestion control suffer as they would for real.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use worldmesh_model::Rng;

/// Packets being delayed. Any more are dropped.
const MAX_DELAYED: usize = 8192;

/// Loss and delay, each in both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    /// The share of packets that are dropped, from 0 to 1.
    pub loss: f64,
    /// One way.
    pub delay: Duration,
}

/// One client's relays, one for each gateway.
pub(crate) struct Relays {
    impairment: Impairment,
    rng: Rng,
    /// By gateway, the address that stands in for it.
    open: BTreeMap<SocketAddr, (SocketAddr, AbortOnDropHandle<()>)>,
}

impl Relays {
    pub(crate) fn new(impairment: Impairment, rng: Rng) -> Self {
        Self { impairment, rng, open: BTreeMap::new() }
    }

    /// The address at which the client reaches `gateway`.
    pub(crate) async fn to(&mut self, gateway: SocketAddr) -> io::Result<SocketAddr> {
        if self.impairment != Impairment::default() && !self.open.contains_key(&gateway) {
            let near = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let far = UdpSocket::bind(worldmesh_client::local_address_for(gateway)).await?;
            far.connect(gateway).await?;
            let address = near.local_addr()?;
            let relay = self.impairment.run(near, far, Rng::new(self.rng.bits()));
            self.open.insert(gateway, (address, AbortOnDropHandle::new(tokio::spawn(relay))));
        }
        Ok(self.open.get(&gateway).map_or(gateway, |(address, _)| *address))
    }
}

#[derive(Clone, Copy)]
enum Direction {
    ToGateway,
    ToClient,
}

impl Impairment {
    async fn run(self, near: UdpSocket, far: UdpSocket, mut rng: Rng) {
        let mut up = [0; 2048];
        let mut down = [0; 2048];
        let mut client = None;
        let mut delayed = VecDeque::<(Instant, Direction, Vec<u8>)>::new();
        loop {
            let due = delayed.front().map(|(at, ..)| *at);
            let (direction, packet) = tokio::select! {
                received = near.recv_from(&mut up) => {
                    let Ok((len, from)) = received else { continue };
                    client = Some(from);
                    (Direction::ToGateway, &up[..len])
                }
                received = far.recv(&mut down) => {
                    let Ok(len) = received else { continue };
                    (Direction::ToClient, &down[..len])
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    _ = match (delayed.pop_front(), client) {
                        (Some((_, Direction::ToGateway, packet)), _) => far.send(&packet).await,
                        (Some((_, Direction::ToClient, packet)), Some(client)) => near.send_to(&packet, client).await,
                        _ => Ok(0),
                    };
                    continue;
                }
            };
            if !rng.chance(self.loss) && delayed.len() < MAX_DELAYED {
                delayed.push_back((Instant::now() + self.delay, direction, packet.to_vec()));
            }
        }
    }
}
