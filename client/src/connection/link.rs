//! One QUIC connection to one gateway, with its socket and its stream of frames.

use super::tls::Trust;
use crate::error::Error;
use bytes::{Buf, Bytes, BytesMut};
use quinn::{ConnectionError, Endpoint, RecvStream, SendStream};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use worldmesh_replication::wire::{Close, MAX_GATEWAY_FRAME};

/// How long a client that leaves waits for its gateway to be told.
const TOLD_WITHIN: Duration = Duration::from_millis(250);

/// What a gateway has sent.
#[derive(Debug)]
pub enum Arrival {
    /// For [`Client::handle_frame`](crate::Client::handle_frame).
    Frame(Bytes),
    /// For [`Client::handle_datagram`](crate::Client::handle_datagram).
    Datagram(Bytes),
}

pub(super) struct Link {
    gateway: SocketAddr,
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

pub(super) fn transport_error(error: impl std::fmt::Display) -> Error {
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

impl Link {
    /// Fails unless the handshake is done `within` this long.
    pub(super) async fn open(gateway: SocketAddr, trust: &Trust, within: Duration) -> Result<Self, Error> {
        let endpoint = Endpoint::client(local_address_for(gateway)).map_err(transport_error)?;
        let connecting =
            endpoint.connect_with(trust.config.clone(), gateway, &trust.host).map_err(transport_error)?;
        let handshake = async {
            let connection = connecting.await?;
            let stream = connection.open_bi().await?;
            Ok((connection, stream))
        };
        let opened = timeout(within, handshake).await.unwrap_or(Err(ConnectionError::TimedOut));
        let (connection, (writer, reader)) = opened.map_err(connection_error)?;
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_GATEWAY_FRAME).new_read(reader);
        Ok(Self { gateway, endpoint, connection, writer, unwritten: BytesMut::new(), frames })
    }

    pub(super) fn gateway(&self) -> SocketAddr {
        self.gateway
    }

    pub(super) fn is_open(&self) -> bool {
        self.connection.close_reason().is_none()
    }

    pub(super) fn round_trip(&self) -> Duration {
        self.connection.rtt()
    }

    pub(super) fn queue_frame(&mut self, frame: Bytes) {
        self.unwritten.extend_from_slice(&(frame.len() as u32).to_be_bytes());
        self.unwritten.extend_from_slice(&frame);
    }

    /// Cancel-safe.
    pub(super) async fn write_frames(&mut self) -> Result<(), Error> {
        while !self.unwritten.is_empty() {
            let written =
                self.writer.write(&self.unwritten).await.map_err(|error| self.stream_error(error))?;
            self.unwritten.advance(written);
        }
        Ok(())
    }

    pub(super) fn send_datagram(&self, datagram: Bytes) {
        // One that cannot be sent is lost like any other.
        _ = self.connection.send_datagram(datagram);
    }

    /// Cancel-safe.
    pub(super) async fn receive(&mut self) -> Result<Arrival, Error> {
        tokio::select! {
            // The rarer frames count before datagrams.
            biased;
            frame = self.frames.next() => match frame {
                Some(Ok(frame)) => Ok(Arrival::Frame(frame.freeze())),
                Some(Err(error)) => Err(self.stream_error(error)),
                None => Err(self.stream_error("the gateway ended its stream")),
            },
            datagram = self.connection.read_datagram() => datagram.map(Arrival::Datagram).map_err(connection_error),
        }
    }

    /// Why the connection closed, if it did, which says more than a stream's error.
    fn stream_error(&self, error: impl std::fmt::Display) -> Error {
        self.connection.close_reason().map_or_else(|| transport_error(error), connection_error)
    }

    /// Closes it, and leaves the session to be resumed.
    pub(super) fn give_up(&self) {
        self.connection.close((Close::Dropped as u32).into(), &[]);
    }

    /// Closes it, which ends the session, and waits briefly for the gateway to be told.
    pub(super) async fn log_out(self) {
        self.connection.close((Close::Left as u32).into(), &[]);
        _ = timeout(TOLD_WITHIN, self.endpoint.wait_idle()).await;
    }
}
