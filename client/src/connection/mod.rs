//! A [`Client`]'s connection over QUIC. All of the crate's I/O is in this module.

mod raw;
mod tls;

pub use raw::RawConnection;
pub use tls::Trust;

use crate::client::{Client, SILENCE};
use crate::error::Error;
use bytes::{Buf, Bytes, BytesMut};
use quinn::{ConnectionError, Endpoint, RecvStream, SendStream};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_stream::StreamExt;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use worldmesh_replication::snapshot::Change;
use worldmesh_replication::wire::{Close, MAX_GATEWAY_FRAME};
/// How long each gateway gets to answer, in each round of trying them all.
const CONNECT_TIMEOUTS_S: [u64; 4] = [1, 2, 4, 8];
/// The pause after a gateway has sent a client on without letting it in, since the next may do the same.
const TURNED_AWAY_PAUSE: Duration = Duration::from_millis(200);
const QUIT_WITHIN: Duration = Duration::from_secs(3);
const LOOKUP_WITHIN: Duration = Duration::from_secs(5);

/// What a gateway has sent.
#[derive(Debug)]
pub enum Arrival {
    /// For [`Client::handle_frame`].
    Frame(Bytes),
    /// For [`Client::handle_datagram`].
    Datagram(Bytes),
}

/// A QUIC connection to one of some gateways.
pub struct Connection {
    /// The present one comes first.
    gateways: Vec<SocketAddr>,
    trust: Trust,
    /// Where the gateway has sent this client.
    redirect: Option<String>,
    /// Whether that was before its welcome.
    was_turned_away: bool,
    /// When it last began to wait with nothing received since.
    waiting_since: Option<Instant>,
    endpoint: Endpoint,
    connection: quinn::Connection,
    writer: SendStream,
    unwritten: BytesMut,
    frames: FramedRead<RecvStream, LengthDelimitedCodec>,
}

/// Any free port from which `gateway` can be reached, on loopback if that is where it is.
#[doc(hidden)]
pub fn local_address_for(gateway: SocketAddr) -> SocketAddr {
    let local = match gateway.ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(ip) if ip.is_loopback() => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(local, 0)
}

/// The address of a host:port, by IPv4 if it has one.
pub async fn resolve(address: &str) -> Option<SocketAddr> {
    timeout(LOOKUP_WITHIN, tokio::net::lookup_host(address)).await.ok()?.ok()?.min_by_key(SocketAddr::is_ipv6)
}

fn transport_error(error: impl std::fmt::Display) -> Error {
    Error::Transport(error.to_string())
}

/// Not a `From`, which would tie the public API to one version of quinn.
fn connection_error(error: ConnectionError) -> Error {
    match &error {
        ConnectionError::ApplicationClosed(close) => {
            Close::from_code(close.error_code.into()).map_or_else(|| transport_error(&error), Error::Closed)
        }
        // A TLS alert that this end raised.
        ConnectionError::TransportError(cause) if u64::from(cause.code) >> 8 == 1 => {
            Error::Credentials(format!("the gateway is not trusted: {}", cause.reason))
        }
        ConnectionError::TimedOut => transport_error("the gateway does not answer"),
        _ => transport_error(error),
    }
}

impl Connection {
    /// [Opens](Self::open) one with [`Trust::anyone`], for a cluster that runs with `--insecure-dev`.
    pub async fn insecure(gateways: &[SocketAddr]) -> Result<Self, Error> {
        Self::open(gateways, &Trust::anyone()).await
    }

    /// Connects to the first of `gateways` that answers and is trusted, trying each for 15 s in all.
    pub async fn open(gateways: &[SocketAddr], trust: &Trust) -> Result<Self, Error> {
        let mut gateways = gateways.to_vec();
        let mut failure = transport_error("no gateway was named");
        for connect_timeout in CONNECT_TIMEOUTS_S.map(Duration::from_secs) {
            let next_round = Instant::now() + connect_timeout;
            let mut untrusted = 0;
            for _ in 0..gateways.len() {
                match timeout(connect_timeout, Self::open_first(&gateways, trust)).await {
                    Ok(Ok(connection)) => return Ok(connection),
                    Ok(Err(error)) => failure = error,
                    Err(_) => failure = connection_error(ConnectionError::TimedOut),
                }
                if !failure.is_passing() {
                    untrusted += 1;
                }
                gateways.rotate_left(1);
            }
            if untrusted == gateways.len() {
                break;
            }
            // A gateway that refuses does so at once.
            sleep_until(next_round).await;
        }
        Err(failure)
    }

    async fn open_first(gateways: &[SocketAddr], trust: &Trust) -> Result<Self, Error> {
        let endpoint = Endpoint::client(local_address_for(gateways[0])).map_err(transport_error)?;
        let connecting = endpoint.connect_with(trust.config.clone(), gateways[0], &trust.host);
        let connection = connecting.map_err(transport_error)?.await.map_err(connection_error)?;
        let (writer, reader) = connection.open_bi().await.map_err(connection_error)?;
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_GATEWAY_FRAME).new_read(reader);
        Ok(Self {
            gateways: gateways.to_vec(),
            trust: trust.clone(),
            redirect: None,
            was_turned_away: false,
            waiting_since: None,
            endpoint,
            connection,
            writer,
            unwritten: BytesMut::new(),
            frames,
        })
    }

    /// After an error that [is passing](Error::is_passing), connects again, and has `client`
    /// [resume](Client::resume) there. It starts with the gateway that it was sent to, or else with the next. If it
    /// fails or is cancelled, it can be called again.
    pub async fn resume(&mut self, client: &mut Client) -> Result<(), Error> {
        self.reopen().await?;
        client.resume();
        Ok(())
    }

    async fn reopen(&mut self) -> Result<(), Error> {
        self.connection.close((Close::Dropped as u32).into(), &[]);
        self.gateways.rotate_left(1);
        if self.was_turned_away {
            tokio::time::sleep(TURNED_AWAY_PAUSE).await;
        }
        if let Some(address) = self.redirect.take()
            && let Some(gateway) = resolve(&address).await
        {
            self.gateways.retain(|known| *known != gateway);
            self.gateways.insert(0, gateway);
        }
        *self = Self::open(&self.gateways, &self.trust).await?;
        Ok(())
    }

    /// Sends what `client` has to send, then waits for one frame or datagram and hands it over.
    ///
    /// Cancel-safe, so it can be raced against the game's frame timer.
    pub async fn exchange(
        &mut self,
        client: &mut Client,
        report: impl FnMut(Change<'_>),
    ) -> Result<(), Error> {
        while let Some(frame) = client.poll_frame() {
            self.queue_frame(frame);
        }
        self.write_frames().await?;
        if let Some(datagram) = client.poll_datagram() {
            self.send_datagram(datagram);
        }
        let result = match self.receive(client.is_welcomed()).await? {
            Arrival::Frame(frame) => client.handle_frame(&frame, report),
            Arrival::Datagram(datagram) => client.handle_datagram(&datagram, report),
        };
        if let Err(Error::Redirected(address)) = &result {
            self.redirect = Some(address.clone());
            self.was_turned_away = !client.is_welcomed();
        }
        result
    }

    fn queue_frame(&mut self, frame: Bytes) {
        self.unwritten.extend_from_slice(&(frame.len() as u32).to_be_bytes());
        self.unwritten.extend_from_slice(&frame);
    }

    async fn write_frames(&mut self) -> Result<(), Error> {
        while !self.unwritten.is_empty() {
            let written =
                self.writer.write(&self.unwritten).await.map_err(|error| self.stream_error(error))?;
            self.unwritten.advance(written);
        }
        Ok(())
    }

    fn send_datagram(&self, datagram: Bytes) {
        // One that cannot be sent is lost like any other.
        _ = self.connection.send_datagram(datagram);
    }

    /// Silence is an error only for a client that has been `welcomed`, and counts from then.
    async fn receive(&mut self, welcomed: bool) -> Result<Arrival, Error> {
        let since = self.waiting_since.unwrap_or_else(Instant::now);
        self.waiting_since = welcomed.then_some(since);
        let give_up_at = since + SILENCE + 2 * self.connection.rtt();
        let received = tokio::select! {
            // What has arrived counts before silence does, and the rarer frames before datagrams.
            biased;
            frame = self.frames.next() => match frame {
                Some(Ok(frame)) => Ok(Arrival::Frame(frame.freeze())),
                Some(Err(error)) => Err(self.stream_error(error)),
                None => Err(self.stream_error("the gateway ended its stream")),
            },
            datagram = self.connection.read_datagram() => Ok(Arrival::Datagram(datagram.map_err(connection_error)?)),
            () = silence_timeout(give_up_at), if welcomed => Err(transport_error("the gateway fell silent")),
        };
        self.waiting_since = None;
        received
    }

    /// Has the next [`Self::resume`] start with this gateway, wherever the client was sent.
    pub fn prefer(&mut self, gateway: SocketAddr) {
        self.redirect = Some(gateway.to_string());
    }

    /// Why the connection closed, if it did, which says more than a stream's error.
    fn stream_error(&self, error: impl std::fmt::Display) -> Error {
        self.connection.close_reason().map_or_else(|| transport_error(error), connection_error)
    }

    /// Waits up to 3 s for the client's last inputs and RPCs to be applied, and logs out. Returns whether they were.
    pub async fn quit(mut self, client: &mut Client) -> bool {
        let finish =
            async { while client.unapplied_inputs() > 0 && self.exchange(client, |_| {}).await.is_ok() {} };
        _ = timeout(QUIT_WITHIN, finish).await;
        self.close().await;
        client.unapplied_inputs() == 0
    }

    /// Logs out at once, and waits briefly for the gateway to be told. Inputs and RPCs that are still
    /// [unapplied](Client::unapplied_inputs) may be lost.
    pub async fn close(self) {
        self.connection.close((Close::Left as u32).into(), &[]);
        _ = timeout(Duration::from_millis(250), self.endpoint.wait_idle()).await;
    }
}

/// Waits until `deadline`, and then a moment more, in which a process that was itself held up can read what
/// has come meanwhile.
async fn silence_timeout(deadline: Instant) {
    sleep_until(deadline).await;
    if deadline.elapsed() > SILENCE / 10 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
