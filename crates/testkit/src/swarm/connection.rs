//! A bot's connection on any transport, with its socket, and what one thread's connections share.

use super::quic::{QuicConnection, QuicSettings};
use super::websocket::{WebSocketConnection, WebSocketSettings};
use super::{Meter, Swarm};
use crate::Impairment;
use mio::event::Event;
use mio::{Poll, Token};
use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use worldmesh_client::Error;
use worldmesh_model::Rng;
use worldmesh_transport::{Received, Session, Transport};

/// More than QUIC puts in a packet.
const PACKET_BYTES: usize = 1500;

pub(super) trait Connection: Send {
    /// Its socket may have something. The event may also be for another socket of the same bot.
    fn note(&mut self, event: &Event);

    /// Moves packets along: in from its socket, and through the impairment in both directions.
    fn pump(&mut self, now: Instant, network: &mut Network);

    /// The next thing that has arrived. The connection's end is an error, never [`Received::Closed`].
    fn receive(&mut self, now: Instant) -> Result<Option<Received>, Error>;

    /// `None` while a WebSocket's handshake is under way.
    fn session(&mut self) -> Option<&mut dyn Session>;

    /// Sends what is queued. Returns whether there is then something to receive.
    fn flush(&mut self, now: Instant, network: &mut Network) -> bool;

    /// When the impairment may next let a packet through.
    fn next_arrival(&self, now: Instant) -> Option<Instant>;

    fn round_trip(&self) -> Duration;
}

enum Settings {
    Quic(QuicSettings),
    WebSocket(WebSocketSettings),
}

pub(super) struct Network {
    /// A token is a bot's place in its thread.
    pub(super) poll: Poll,
    pub(super) impairment: Impairment,
    pub(super) meter: Arc<Meter>,
    /// For looking up hosts.
    pub(super) runtime: Handle,
    pub(super) incoming_bytes: Vec<u8>,
    pub(super) outgoing_bytes: Vec<u8>,
    settings: Settings,
}

impl Network {
    pub(super) fn new(swarm: &Swarm, runtime: Handle) -> Self {
        let (mut tls, host) = swarm.trust.tls();
        // Bots stand for separate players, so one's handshake must not be shortened by another's ticket.
        tls.resumption = rustls::client::Resumption::disabled();
        let settings = if swarm.transport == Transport::WebSocket {
            Settings::WebSocket(WebSocketSettings::new((!swarm.trust.is_anyone()).then_some(tls), host))
        } else {
            Settings::Quic(QuicSettings::new(swarm.transport, tls, host))
        };
        Self {
            poll: Poll::new().expect("the system can make a poll"),
            impairment: swarm.impairment,
            meter: swarm.meter.clone(),
            runtime,
            incoming_bytes: vec![0; PACKET_BYTES],
            outgoing_bytes: Vec::new(),
            settings,
        }
    }

    pub(super) fn dial(
        &self,
        now: Instant,
        gateway: SocketAddr,
        token: Token,
        rng: &mut Rng,
    ) -> Result<Box<dyn Connection>, Error> {
        Ok(match &self.settings {
            Settings::Quic(settings) => {
                Box::new(QuicConnection::dial(now, gateway, token, settings, self, rng)?)
            }
            Settings::WebSocket(settings) => {
                Box::new(WebSocketConnection::dial(now, gateway, token, settings, self)?)
            }
        })
    }
}

pub(super) fn transport_error(error: impl Display) -> Error {
    Error::Transport(error.to_string())
}

pub(super) fn no_answer() -> Error {
    transport_error("the gateway does not answer")
}

pub(super) fn untrusted(reason: impl Display) -> Error {
    Error::Credentials(format!("the gateway is not trusted: {reason}"))
}
