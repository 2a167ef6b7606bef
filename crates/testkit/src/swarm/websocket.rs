//! A bot's connection by WebSocket, from its HTTP handshake on.

use super::connection::{Connection, Network, no_answer, transport_error, untrusted};
use super::tcp::Wire;
use mio::Token;
use mio::event::Event;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::MidHandshake;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{ClientHandshake, HandshakeError};
use worldmesh_client::Error;
use worldmesh_transport::{Carrier, End, PLAY_PATH, Received, Session, TcpSocket, WebSocketSession};

pub(super) struct WebSocketSettings {
    tls: Option<Arc<ClientConfig>>,
    host: String,
}

impl WebSocketSettings {
    pub(super) fn new(tls: Option<ClientConfig>, host: &str) -> Self {
        Self { tls: tls.map(Arc::new), host: host.to_owned() }
    }

    fn start_tls(&self) -> Result<Option<ClientConnection>, Error> {
        let Some(config) = &self.tls else { return Ok(None) };
        let name = ServerName::try_from(self.host.clone()).map_err(transport_error)?;
        ClientConnection::new(config.clone(), name).map(Some).map_err(transport_error)
    }
}

enum Stage {
    Handshake(Box<MidHandshake<ClientHandshake<Box<dyn Carrier>>>>),
    Open(Box<WebSocketSession>),
    Failed,
}

pub(super) struct WebSocketConnection {
    stage: Stage,
    is_delayed: bool,
    dialled_at: Instant,
    /// TCP does not tell, so this is half of what the handshake took.
    round_trip: Duration,
}

fn connect(gateway: SocketAddr, token: Token, network: &Network) -> io::Result<TcpSocket> {
    let stream = mio::net::TcpStream::connect(gateway)?;
    stream.set_nodelay(true)?;
    let mut socket = TcpSocket::new(stream.into());
    socket.register(network.poll.registry(), token)?;
    Ok(socket)
}

fn describe(error: tungstenite::Error) -> Error {
    match error {
        tungstenite::Error::Io(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidMessage(_)) => untrusted("it has no HTTPS, so give it --public-cert"),
            Some(cause @ rustls::Error::InvalidCertificate(_)) => untrusted(cause),
            _ if error.kind() == ErrorKind::ConnectionRefused => no_answer(),
            _ => transport_error(error),
        },
        tungstenite::Error::Protocol(tungstenite::error::ProtocolError::HttparseError(_)) => {
            Error::Credentials(
                "the gateway does not speak plain HTTP, and bots that trust anyone do not use HTTPS"
                    .to_owned(),
            )
        }
        error => transport_error(error),
    }
}

impl WebSocketConnection {
    pub(super) fn dial(
        now: Instant,
        gateway: SocketAddr,
        token: Token,
        settings: &WebSocketSettings,
        network: &Network,
    ) -> Result<Self, Error> {
        let delay = network.impairment.delay;
        let socket = connect(gateway, token, network).map_err(|error| describe(error.into()))?;
        let carrier = Wire::new(socket, delay, network.meter.clone()).with_tls(settings.start_tls()?);
        let request = format!("ws://{gateway}{PLAY_PATH}").into_client_request().map_err(describe)?;
        // The socket that the handshake makes is never read from.
        let config = WebSocketConfig::default().read_buffer_size(0);
        let handshake = ClientHandshake::start(carrier, request, Some(config)).map_err(describe)?;
        Ok(Self {
            stage: Stage::Handshake(Box::new(handshake)),
            is_delayed: !delay.is_zero(),
            dialled_at: now,
            round_trip: Duration::ZERO,
        })
    }

    fn advance_handshake(&mut self, now: Instant) -> Result<(), Error> {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Failed) {
            Stage::Handshake(handshake) => match handshake.handshake() {
                Ok((socket, _)) => {
                    self.round_trip = (now - self.dialled_at) / 2;
                    // The client speaks first, so nothing that matters was read with the response.
                    Stage::Open(Box::new(WebSocketSession::new(
                        now,
                        socket.into_inner(),
                        End::Client,
                        Vec::new(),
                    )))
                }
                Err(HandshakeError::Interrupted(handshake)) => Stage::Handshake(Box::new(handshake)),
                Err(HandshakeError::Failure(error)) => return Err(describe(error)),
            },
            stage => stage,
        };
        Ok(())
    }
}

impl Connection for WebSocketConnection {
    fn note(&mut self, event: &Event) {
        match &mut self.stage {
            Stage::Handshake(handshake) => handshake.get_mut().get_mut().socket().note(event),
            Stage::Open(session) => session.socket().note(event),
            Stage::Failed => {}
        }
    }

    /// Receiving does it.
    fn pump(&mut self, _: Instant, _: &mut Network) {}

    fn receive(&mut self, now: Instant) -> Result<Option<Received>, Error> {
        self.advance_handshake(now)?;
        match self.session().and_then(|session| session.receive(now)) {
            Some(Received::Closed(Some(reason))) => Err(Error::Closed(reason)),
            Some(Received::Closed(None)) => Err(transport_error("the gateway ended the connection")),
            received => Ok(received),
        }
    }

    fn session(&mut self) -> Option<&mut dyn Session> {
        match &mut self.stage {
            Stage::Open(session) => Some(&mut **session),
            Stage::Handshake(_) | Stage::Failed => None,
        }
    }

    fn flush(&mut self, now: Instant, _: &mut Network) -> bool {
        match &mut self.stage {
            Stage::Open(session) => session.flush(now),
            Stage::Handshake(_) | Stage::Failed => false,
        }
    }

    fn next_arrival(&self, now: Instant) -> Option<Instant> {
        self.is_delayed.then_some(now)
    }

    fn round_trip(&self) -> Duration {
        self.round_trip
    }
}
