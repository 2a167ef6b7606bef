//! Gets a bot a connection: it tries the gateways in turn, one at a time, until a handshake is done.

use super::connection::{Connection, Network, no_answer};
use mio::Token;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use tokio::sync::oneshot::{self, error::TryRecvError};
use worldmesh_client::Error;
use worldmesh_model::Rng;
use worldmesh_transport::Received;

/// How long each gateway gets to answer, in each round of trying them all. Later rounds are like the last.
const CONNECT_TIMEOUTS_S: [u64; 4] = [1, 2, 4, 8];
/// So that a gateway which turns everyone away is not hammered.
const RETRY: Duration = Duration::from_millis(200);

enum Stage {
    Waiting {
        until: Instant,
    },
    LookingUp(oneshot::Receiver<Vec<SocketAddr>>),
    /// Until it is given up or, once it is open, handed over.
    Handshake {
        connection: Box<dyn Connection>,
        until: Instant,
        is_open: bool,
    },
}

pub(super) struct Dialler {
    stage: Stage,
    /// The first is being tried, or is next.
    gateways: Vec<SocketAddr>,
    token: Token,
    rng: Rng,
    /// Since the bot last had a connection that worked.
    failures: usize,
    /// How many of the last of those no retry can mend.
    refusals: usize,
    last_failure: Option<Error>,
}

impl Dialler {
    pub(super) fn new(gateways: Vec<SocketAddr>, start_at: Instant, token: Token, rng: Rng) -> Self {
        let stage = Stage::Waiting { until: start_at };
        Self { stage, gateways, token, rng, failures: 0, refusals: 0, last_failure: None }
    }

    /// The connection whose handshake is under way.
    pub(super) fn connection(&mut self) -> Option<&mut Box<dyn Connection>> {
        match &mut self.stage {
            Stage::Handshake { connection, .. } => Some(connection),
            Stage::Waiting { .. } | Stage::LookingUp(_) => None,
        }
    }

    pub(super) fn last_failure(&self) -> Error {
        self.last_failure.clone().unwrap_or_else(no_answer)
    }

    /// Whether no gateway is trusted.
    pub(super) fn is_hopeless(&self) -> bool {
        self.refusals >= self.gateways.len()
    }

    pub(super) fn wake_at(&self, now: Instant) -> Instant {
        match &self.stage {
            Stage::Waiting { until } | Stage::Handshake { until, .. } => *until,
            Stage::LookingUp(_) => now,
        }
    }

    /// Gives up trying, and returns the connection whose handshake was under way.
    pub(super) fn cancel(&mut self, now: Instant) -> Option<Box<dyn Connection>> {
        // The failures have each moved the list on by one.
        let moved = std::mem::take(&mut self.failures) % self.gateways.len();
        self.gateways.rotate_right(moved);
        self.take_connection(now)
    }

    /// Keeps bots that lost their gateway together from all dialling at once.
    pub(super) fn pause(&mut self, now: Instant) {
        if let Stage::Waiting { until } = &mut self.stage {
            *until = now + RETRY.mul_f64(self.rng.unit());
        }
    }

    /// Has it start with this host:port, if that can be found. Call [`Self::cancel`] first.
    pub(super) fn redirect(&mut self, address: String, is_turned_away: bool, network: &Network) {
        let (found, lookup) = oneshot::channel();
        network.runtime.spawn(async move {
            if is_turned_away {
                tokio::time::sleep(RETRY).await;
            }
            _ = found.send(worldmesh_client::resolve_all(&address).await);
        });
        self.stage = Stage::LookingUp(lookup);
    }

    /// Goes on trying. Returns a connection once its session has been open for `last_look`.
    pub(super) fn advance(
        &mut self,
        now: Instant,
        last_look: Duration,
        network: &mut Network,
    ) -> Option<Box<dyn Connection>> {
        match self.try_first(now, last_look, network) {
            Ok(false) => None,
            Ok(true) => {
                self.gateways.rotate_left(1);
                self.failures = 0;
                self.refusals = 0;
                self.take_connection(now)
            }
            Err(error) => {
                self.gateways.rotate_left(1);
                self.failures += 1;
                self.refusals = if error.is_passing() { 0 } else { self.refusals + 1 };
                self.last_failure = Some(error);
                if let Some(mut connection) = self.take_connection(now + RETRY) {
                    // It may have a TLS alert to send.
                    connection.flush(now, network);
                }
                None
            }
        }
    }

    fn take_connection(&mut self, next_try: Instant) -> Option<Box<dyn Connection>> {
        match std::mem::replace(&mut self.stage, Stage::Waiting { until: next_try }) {
            Stage::Handshake { connection, .. } => Some(connection),
            Stage::Waiting { .. } | Stage::LookingUp(_) => None,
        }
    }

    /// Returns whether the first gateway's session is open.
    fn try_first(&mut self, now: Instant, last_look: Duration, network: &mut Network) -> Result<bool, Error> {
        if let Stage::LookingUp(lookup) = &mut self.stage {
            match lookup.try_recv() {
                Err(TryRecvError::Empty) => return Ok(false),
                Ok(addresses) => {
                    self.gateways.retain(|known| !addresses.contains(known));
                    self.gateways.splice(..0, addresses);
                }
                Err(TryRecvError::Closed) => {}
            }
            self.stage = Stage::Waiting { until: now };
        }
        if matches!(self.stage, Stage::Waiting { until } if now >= until) {
            let round = (self.failures / self.gateways.len()).min(CONNECT_TIMEOUTS_S.len() - 1);
            // The longest handshake, WebTransport's after a retry, takes four round trips.
            let until = now + Duration::from_secs(CONNECT_TIMEOUTS_S[round]) + 8 * network.impairment.delay;
            let connection = network.dial(now, self.gateways[0], self.token, &mut self.rng)?;
            self.stage = Stage::Handshake { connection, until, is_open: false };
        }
        let Stage::Handshake { connection, until, is_open } = &mut self.stage else { return Ok(false) };
        connection.pump(now, network);

        if connection.receive(now)? == Some(Received::Opened) {
            *is_open = true;
            *until = now + last_look;
        }
        if now >= *until {
            return if *is_open { Ok(true) } else { Err(no_answer()) };
        }
        connection.flush(now, network);
        Ok(false)
    }
}
