//! The floor under a gateway's cost: `quinn-proto` with its default settings, exchanging datagrams of zeros.
//!
//! One thread is the server. Once a tick it reads all that has come, and then sends to each client, so that
//! acknowledgements ride on data. Another thread runs the clients in the same way, each on its own socket. Only the
//! server's thread is timed, and none of the gateway's code is used.

use anyhow::{Context, ensure};
use bytes::{Bytes, BytesMut};
use cpu_time::ThreadTime;
use quinn_proto::{ClientConfig, Connection, ConnectionHandle, DatagramEvent, Endpoint, ServerConfig};
use rustls::RootCertStore;
use rustls::pki_types::PrivatePkcs8KeyDer;
use socket2::SockRef;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const HOST: &str = "localhost";
/// The same as a gateway's.
const SOCKET_BUFFER: usize = 8 << 20;
/// What a small packet takes of a socket's buffer, with some to spare.
const BUFFER_PER_PACKET: usize = 2048;
const DIALS_PER_TICK: usize = 16;
const CONNECT_WITHIN: Duration = Duration::from_secs(60);
const WARM_UP: Duration = Duration::from_secs(1);

/// One direction of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    /// On average.
    pub datagrams_per_tick: f64,
    /// The size of each. It must fit in a datagram.
    pub bytes: usize,
}

impl Flow {
    /// The datagrams of one tick. They are a whole number, so the ticks differ.
    fn datagrams(self, tick: u32) -> Vec<Bytes> {
        let before = |tick: u32| (f64::from(tick) * self.datagrams_per_tick) as usize;
        vec![Bytes::from_static(&[0; 1500]).slice(..self.bytes); before(tick + 1) - before(tick)]
    }
}

/// What to run.
#[derive(Clone, Copy, Debug)]
pub struct BareRun {
    pub clients: usize,
    pub tick_rate: u32,
    /// To the clients, and from them.
    pub flows: [Flow; 2],
    /// How long to measure.
    pub length: Duration,
}

/// What a run measured.
pub struct BareUsage {
    pub us_per_client_tick: f64,
    /// What reached the clients, and what reached the server.
    pub datagrams_per_s: [f64; 2],
}

/// The server, or one client.
struct Peer {
    socket: UdpSocket,
    endpoint: Endpoint,
    /// By handle. None is ever dropped.
    connections: Vec<Connection>,
}

/// Room for one packet, for all the peers of a thread.
struct Buffers {
    incoming: [u8; 1500],
    outgoing: Vec<u8>,
}

impl Buffers {
    fn new() -> Self {
        Self { incoming: [0; 1500], outgoing: Vec::new() }
    }
}

impl Peer {
    fn bind(server: Option<ServerConfig>) -> anyhow::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let endpoint = Endpoint::new(Arc::default(), server.map(Arc::new), true, None);
        Ok(Self { socket, endpoint, connections: Vec::with_capacity(1) })
    }

    fn read(&mut self, Buffers { incoming, outgoing }: &mut Buffers) -> anyhow::Result<()> {
        let now = Instant::now();
        while let Ok((length, from)) = self.socket.recv_from(incoming) {
            match self.endpoint.handle(now, from, None, None, BytesMut::from(&incoming[..length]), outgoing) {
                Some(DatagramEvent::ConnectionEvent(handle, event)) => {
                    self.connections[handle.0].handle_event(event)
                }
                Some(DatagramEvent::NewConnection(incoming)) => {
                    let (_, connection) =
                        self.endpoint.accept(incoming, now, outgoing, None).map_err(|it| it.cause)?;
                    self.connections.push(connection);
                }
                Some(DatagramEvent::Response(_)) | None => {}
            }
            outgoing.clear();
        }
        Ok(())
    }

    /// Sends `datagrams` on each connection. Returns how many the connections had received.
    fn exchange(
        &mut self,
        datagrams: &[Bytes],
        Buffers { outgoing, .. }: &mut Buffers,
    ) -> anyhow::Result<u64> {
        let now = Instant::now();
        let mut received = 0;
        for (index, connection) in self.connections.iter_mut().enumerate() {
            ensure!(!connection.is_closed(), "a connection was lost");
            while connection.datagrams().recv().is_some() {
                received += 1;
            }
            while connection.poll().is_some() {}
            while let Some(event) = connection.poll_endpoint_events() {
                if let Some(answer) = self.endpoint.handle_event(ConnectionHandle(index), event) {
                    connection.handle_event(answer);
                }
            }
            if !connection.is_handshaking() {
                for datagram in datagrams {
                    // It is too large until the path's size has been found.
                    _ = connection.datagrams().send(datagram.clone(), true);
                }
            }
            if connection.poll_timeout().is_some_and(|due| due <= now) {
                connection.handle_timeout(now);
            }
            while let Some(transmit) = connection.poll_transmit(now, 1, outgoing) {
                _ = self.socket.send_to(&outgoing[..transmit.size], transmit.destination);
                outgoing.clear();
            }
        }
        Ok(received)
    }
}

/// What the two threads share.
struct Exchange {
    run: BareRun,
    start: Instant,
    /// Into how many parts a tick is cut. The server reads in each, and a share of the clients sends in each. It is 1
    /// unless the system allows too small a buffer for a whole tick's packets.
    parts: u32,
    reached_clients: AtomicU64,
    stop: CancellationToken,
}

impl Exchange {
    fn ticks_in(&self, length: Duration) -> u32 {
        (length.as_secs_f64() * f64::from(self.run.tick_rate)).ceil() as u32
    }

    /// Sleeps until this many parts into a tick.
    fn wait_for(&self, tick: u32, parts: f64) {
        let ticks = f64::from(tick) + parts / f64::from(self.parts);
        let at = self.start + Duration::from_secs_f64(ticks / f64::from(self.run.tick_rate));
        std::thread::sleep(at.saturating_duration_since(Instant::now()));
    }

    fn run_clients(&self, server: SocketAddr, trust: &ClientConfig) -> anyhow::Result<()> {
        let mut clients = Vec::new();
        let mut buffers = Buffers::new();
        for tick in (0..).take_while(|_| !self.stop.is_cancelled()) {
            for _ in 0..DIALS_PER_TICK.min(self.run.clients - clients.len()) {
                let mut client = Peer::bind(None)?;
                let (_, connection) = client.endpoint.connect(Instant::now(), trust.clone(), server, HOST)?;
                client.connections.push(connection);
                clients.push(client);
            }
            let datagrams = self.run.flows[1].datagrams(tick);
            for part in 0..self.parts {
                self.wait_for(tick, f64::from(part) + 0.5);
                for client in clients.iter_mut().skip(part as usize).step_by(self.parts as usize) {
                    client.read(&mut buffers)?;
                    self.reached_clients
                        .fetch_add(client.exchange(&datagrams, &mut buffers)?, Ordering::Relaxed);
                }
            }
        }
        Ok(())
    }

    fn run_server(&self, mut server: Peer) -> anyhow::Result<BareUsage> {
        let mut buffers = Buffers::new();
        let mut tick = 0;
        let mut run_ticks = |server: &mut Peer, count: u32| {
            let mut received = 0;
            for _ in 0..count {
                ensure!(!self.stop.is_cancelled(), "it was stopped");
                for part in 0..self.parts {
                    self.wait_for(tick, f64::from(part + 1));
                    server.read(&mut buffers)?;
                }
                received += server.exchange(&self.run.flows[0].datagrams(tick), &mut buffers)?;
                tick += 1;
            }
            Ok(received)
        };
        while server.connections.iter().filter(|it| !it.is_handshaking()).count() < self.run.clients {
            ensure!(self.start.elapsed() < CONNECT_WITHIN, "its clients did not connect in time");
            run_ticks(&mut server, 1)?;
        }
        run_ticks(&mut server, self.ticks_in(WARM_UP))?;

        let ticks = self.ticks_in(self.run.length);
        let began = Instant::now();
        let cpu = ThreadTime::now();
        let down_before = self.reached_clients.load(Ordering::Relaxed);
        let up = run_ticks(&mut server, ticks)?;
        let down = self.reached_clients.load(Ordering::Relaxed) - down_before;
        Ok(BareUsage {
            us_per_client_tick: cpu.elapsed().as_secs_f64() * 1e6
                / f64::from(ticks)
                / self.run.clients as f64,
            datagrams_per_s: [down, up].map(|count| count as f64 / began.elapsed().as_secs_f64()),
        })
    }
}

impl BareRun {
    /// Runs the server on this thread. It fails soon after `interrupt`.
    pub fn measure(self, interrupt: &CancellationToken) -> anyhow::Result<BareUsage> {
        let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
        let certificate = identity.cert.der();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let server =
            Peer::bind(Some(ServerConfig::with_single_cert(vec![certificate.clone()], key.into())?))?;
        let address = server.socket.local_addr()?;
        let options = SockRef::from(&server.socket);
        _ = options.set_recv_buffer_size(SOCKET_BUFFER);
        _ = options.set_send_buffer_size(SOCKET_BUFFER);
        let parts = (self.clients * BUFFER_PER_PACKET).div_ceil(options.recv_buffer_size()?) as u32;

        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let trust = ClientConfig::with_root_certificates(roots.into())?;
        let exchange = Exchange {
            run: self,
            start: Instant::now(),
            parts,
            reached_clients: AtomicU64::new(0),
            stop: interrupt.child_token(),
        };
        std::thread::scope(|scope| {
            let clients = scope.spawn(|| {
                let _stop = exchange.stop.drop_guard_ref();
                exchange.run_clients(address, &trust)
            });
            let usage = {
                let _stop = exchange.stop.drop_guard_ref();
                exchange.run_server(server)
            };
            clients.join().ok().context("its clients panicked")??;
            usage
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_that_is_no_whole_number_of_datagrams_is_kept_on_average() {
        let flow = Flow { datagrams_per_tick: 2.25, bytes: 180 };
        let sent = Vec::from_iter((0..100).flat_map(|tick| flow.datagrams(tick)));
        assert_eq!(sent.len(), 225);
        assert!(sent.iter().all(|datagram| datagram.len() == 180));
    }
}
