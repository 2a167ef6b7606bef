//! A bot's connection by raw QUIC or by WebTransport. Like a real client's, it has its own socket and endpoint.

use super::connection::{Connection, Network, no_answer, transport_error, untrusted};
use super::meter::{DOWN, UP};
use crate::impairment::DelayLine;
use bytes::BytesMut;
use mio::event::Event;
use mio::net::UdpSocket;
use mio::{Interest, Token};
use quinn_proto::crypto::rustls::QuicClientConfig;
use quinn_proto::{
    ClientConfig, ConnectionError, DatagramEvent, Endpoint, EndpointConfig, NoneTokenStore, Transmit,
};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Url;
use web_transport_proto::ConnectRequest;
use worldmesh_client::{Error, local_address_for};
use worldmesh_model::Rng;
use worldmesh_replication::wire::ALPN;
use worldmesh_transport::{
    End, PLAY_PATH, QuicSession, Received, Session, Transport, WEBTRANSPORT_ALPN, transport_config,
};

/// The most packets that one pump reads. The rest wait for the thread's next pass.
const PACKETS_PER_PUMP: usize = 256;

pub(super) struct QuicSettings {
    endpoint: Arc<EndpointConfig>,
    client: ClientConfig,
    host: String,
    is_web: bool,
}

impl QuicSettings {
    pub(super) fn new(transport: Transport, mut tls: rustls::ClientConfig, host: &str) -> Self {
        let is_web = transport == Transport::WebTransport;
        tls.alpn_protocols = vec![if is_web { WEBTRANSPORT_ALPN } else { ALPN }.to_vec()];
        let crypto = QuicClientConfig::try_from(tls).expect("ring has QUIC's ciphers");
        let mut client = ClientConfig::new(Arc::new(crypto));
        client.transport_config(transport_config(End::Client).into()).token_store(Arc::new(NoneTokenStore));
        Self { endpoint: Arc::default(), client, host: host.to_owned(), is_web }
    }
}

pub(super) struct QuicConnection {
    is_readable: bool,
    gateway: SocketAddr,
    /// It is connected, which spares each packet the search for a route.
    socket: UdpSocket,
    down: DelayLine<BytesMut>,
    up: DelayLine<Vec<u8>>,
    endpoint: Endpoint,
    session: QuicSession,
}

fn bind(gateway: SocketAddr, token: Token, network: &Network) -> io::Result<UdpSocket> {
    let mut socket = UdpSocket::bind(local_address_for(gateway))?;
    socket.connect(gateway)?;
    network.poll.registry().register(&mut socket, token, Interest::READABLE)?;
    Ok(socket)
}

fn describe(error: Option<&ConnectionError>) -> Error {
    match error {
        // A TLS alert that this end raised.
        Some(ConnectionError::TransportError(cause)) if u64::from(cause.code) >> 8 == 1 => {
            untrusted(&cause.reason)
        }
        Some(ConnectionError::TimedOut) => no_answer(),
        Some(error) => transport_error(error),
        None => transport_error("the gateway ended the session"),
    }
}

impl QuicConnection {
    pub(super) fn dial(
        now: Instant,
        gateway: SocketAddr,
        token: Token,
        settings: &QuicSettings,
        network: &Network,
        rng: &mut Rng,
    ) -> Result<Self, Error> {
        let socket = bind(gateway, token, network).map_err(transport_error)?;
        // A client sends only small packets, so it need not find out how large they may be.
        let mut endpoint = Endpoint::new(settings.endpoint.clone(), None, false, None);
        let (handle, connection) = endpoint
            .connect(now, settings.client.clone(), gateway, &settings.host)
            .map_err(transport_error)?;
        let url = settings.is_web.then(|| Url::parse(&format!("https://{gateway}{PLAY_PATH}")));
        let request = url.transpose().map_err(transport_error)?.map(ConnectRequest::new);
        Ok(Self {
            is_readable: false,
            gateway,
            socket,
            down: DelayLine::new(network.impairment, rng.bits()),
            up: DelayLine::new(network.impairment, rng.bits()),
            endpoint,
            session: QuicSession::new(handle, connection, request),
        })
    }

    fn handle(&mut self, now: Instant, packet: BytesMut) {
        let event = self.endpoint.handle(now, self.gateway, None, None, packet, &mut Vec::new());
        if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
            self.session.handle_packet(event);
        }
    }

    fn send_delayed(&mut self, now: Instant) {
        while let Some(packet) = self.up.pop(now) {
            _ = self.socket.send(&packet);
        }
    }
}

impl Connection for QuicConnection {
    fn note(&mut self, _: &Event) {
        self.is_readable = true;
    }

    fn pump(&mut self, now: Instant, network: &mut Network) {
        for _ in 0..PACKETS_PER_PUMP {
            if !self.is_readable {
                break;
            }
            let length = match self.socket.recv(&mut network.incoming_bytes) {
                Ok(length) => length,
                // Any other error is the echo of a packet that was sent.
                Err(error) => {
                    self.is_readable = error.kind() != io::ErrorKind::WouldBlock;
                    continue;
                }
            };
            network.meter.wire_bytes[DOWN].add(length);
            let packet = BytesMut::from(&network.incoming_bytes[..length]);
            if self.down.is_perfect() {
                self.handle(now, packet);
            } else {
                self.down.push(now, packet);
            }
        }
        while let Some(packet) = self.down.pop(now) {
            self.handle(now, packet);
        }
        self.send_delayed(now);
    }

    fn receive(&mut self, now: Instant) -> Result<Option<Received>, Error> {
        match self.session.receive(now) {
            Some(Received::Closed(Some(reason))) => Err(Error::Closed(reason)),
            Some(Received::Closed(None)) => Err(describe(self.session.error())),
            received => Ok(received),
        }
    }

    fn session(&mut self) -> Option<&mut dyn Session> {
        Some(&mut self.session)
    }

    fn flush(&mut self, now: Instant, network: &mut Network) -> bool {
        let send = |transmit: Transmit, bytes: &mut Vec<u8>| {
            network.meter.wire_bytes[UP].add(transmit.size);
            if self.up.is_perfect() {
                _ = self.socket.send(bytes);
            } else {
                self.up.push(now, bytes.clone());
            }
        };
        // One packet at a time, so that each is lost on its own.
        let has_ended =
            self.session.flush_with(now, &mut self.endpoint, 1, &mut network.outgoing_bytes, send);
        self.send_delayed(now);
        has_ended
    }

    fn next_arrival(&self, now: Instant) -> Option<Instant> {
        if self.is_readable {
            return Some(now);
        }
        self.down.next_arrival().into_iter().chain(self.up.next_arrival()).min()
    }

    fn round_trip(&self) -> Duration {
        self.session.round_trip()
    }
}
