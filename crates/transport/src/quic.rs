//! A session on QUIC: raw, or as WebTransport. The TLS handshake says which, by ALPN.

use crate::frame_stream::{Broken, FrameReader, FrameWriter, StreamReader};
use crate::udp::UdpSocket;
use crate::webtransport::{self, Progress, WebTransport};
use crate::{CLOSE_WITHIN, End, Received, Session, Transport, WEBTRANSPORT_ALPN};
use bytes::Bytes;
use quinn_proto::crypto::rustls::HandshakeData;
use quinn_proto::{
    Connection, ConnectionError, ConnectionEvent, ConnectionHandle, Dir, Endpoint, EndpointEvent, Event,
    Transmit, VarInt,
};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use web_transport_proto::{ConnectRequest, error_from_http3, error_to_http3};
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::Close;

/// The least time for which a WebTransport session's reason is sent, before QUIC's close makes it unreadable.
const MIN_CLOSE_LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    QuicHandshake,
    Http3Handshake,
    Open,
    /// HTTP/3's last words are on their way. QUIC is closed at this time.
    Lingering {
        until: Instant,
        reason: Close,
    },
    /// QUIC answers what still comes with the reason, until this time.
    Closed {
        until: Instant,
    },
}

/// The stream that carries frames. The client opens it.
enum Stream {
    NotOpened,
    /// WebTransport's header has yet to come on it.
    Unnamed(StreamReader),
    Ready(FrameReader),
}

/// One end of a QUIC connection.
pub struct QuicSession {
    phase: Phase,
    /// Whether a stream may have something that has not been read.
    is_readable: bool,
    handle: ConnectionHandle,
    /// `None` on raw QUIC.
    web: Option<Box<WebTransport>>,
    stream: Stream,
    writer: FrameWriter,
    error: Option<Box<ConnectionError>>,
    connection: Connection,
}

impl QuicSession {
    /// For a connection that an endpoint has just accepted or dialled. A client that dialled WebTransport gives its
    /// `request`.
    pub fn new(handle: ConnectionHandle, connection: Connection, request: Option<ConnectRequest>) -> Self {
        Self {
            phase: Phase::QuicHandshake,
            is_readable: false,
            handle,
            web: request.map(|request| Box::new(WebTransport::new(Some(request)))),
            stream: Stream::NotOpened,
            writer: FrameWriter::default(),
            error: None,
            connection,
        }
    }

    /// Where its peer is now.
    pub fn remote_address(&self) -> SocketAddr {
        self.connection.remote_address()
    }

    /// QUIC's estimate of the round-trip time.
    pub fn round_trip(&self) -> Duration {
        self.connection.rtt()
    }

    /// Why QUIC ended, unless this end closed it.
    pub fn error(&self) -> Option<&ConnectionError> {
        self.error.as_deref()
    }

    /// Takes in a packet that its endpoint has found to be for it.
    pub fn handle_packet(&mut self, packet: ConnectionEvent) {
        self.connection.handle_event(packet);
    }

    /// Runs the timers that are due, and sends all that can be sent. `buffer` is an empty one to write packets in.
    /// Returns whether there is something to receive.
    pub fn flush(
        &mut self,
        now: Instant,
        endpoint: &mut Endpoint,
        socket: &UdpSocket,
        buffer: &mut Vec<u8>,
    ) -> bool {
        self.flush_with(now, endpoint, socket.max_segments(), buffer, |transmit, bytes| {
            socket.send(&transmit, bytes)
        })
    }

    /// The same, but the packets go to `send`, up to `max_segments` at a time.
    pub fn flush_with(
        &mut self,
        now: Instant,
        endpoint: &mut Endpoint,
        max_segments: usize,
        buffer: &mut Vec<u8>,
        mut send: impl FnMut(Transmit, &mut Vec<u8>),
    ) -> bool {
        match (self.phase, &self.stream) {
            (Phase::Open, Stream::Ready(reader)) => self.writer.write(&mut self.connection, reader.stream()),
            (Phase::Lingering { until, reason }, _) if now >= until => self.close_quic(now, reason),
            _ => {}
        }
        // Timers go first, so that an acknowledgement which is due rides on the data.
        self.connection.handle_timeout(now);
        while let Some(event) = self.connection.poll_endpoint_events() {
            if let Some(answer) = endpoint.handle_event(self.handle, event) {
                self.connection.handle_event(answer);
            }
        }
        while let Some(transmit) = self.connection.poll_transmit(now, max_segments, buffer) {
            send(transmit, buffer);
            buffer.clear();
        }
        self.connection.is_closed() && !matches!(self.phase, Phase::Closed { .. })
    }

    /// Has its endpoint forget it, whatever state it is in. Call this, or drop the endpoint too.
    pub fn discard(mut self, endpoint: &mut Endpoint) {
        let mut is_forgotten = self.connection.is_drained();
        while let Some(event) = self.connection.poll_endpoint_events() {
            is_forgotten &= !event.is_drained();
        }
        if !is_forgotten {
            endpoint.handle_event(self.handle, EndpointEvent::drained());
        }
    }

    fn end(&self) -> End {
        if self.connection.side().is_server() { End::Gateway } else { End::Client }
    }

    fn close_quic(&mut self, now: Instant, reason: Close) {
        let code = if self.web.is_some() { error_to_http3(reason as u32) } else { reason as u64 };
        let code = VarInt::from_u64(code).expect("the codes are small");
        self.connection.close(now, code, reason.to_string().into());
        self.phase = Phase::Closed { until: now + CLOSE_WITHIN };
    }

    fn linger(&mut self, now: Instant, reason: Close) {
        let until = now + (3 * self.connection.rtt()).clamp(MIN_CLOSE_LINGER, CLOSE_WITHIN);
        self.phase = Phase::Lingering { until, reason };
    }

    fn take_quic_events(&mut self) -> Result<(), Broken> {
        while let Some(event) = self.connection.poll() {
            match event {
                Event::Connected if self.phase == Phase::QuicHandshake => {
                    self.phase = Phase::Http3Handshake;
                    if self.negotiated_http3() {
                        self.web.get_or_insert_with(|| Box::new(WebTransport::new(None)));
                        WebTransport::send_settings(&mut self.connection)?;
                    }
                }
                Event::Stream(_) => self.is_readable = true,
                Event::ConnectionLost { reason } => self.error = Some(Box::new(reason)),
                _ => {}
            }
        }
        Ok(())
    }

    fn negotiated_http3(&self) -> bool {
        let data = self.connection.crypto_session().handshake_data();
        let data = data.and_then(|data| data.downcast::<HandshakeData>().ok());
        data.is_some_and(|data| data.protocol.as_deref() == Some(WEBTRANSPORT_ALPN))
    }

    /// Raw QUIC has no such handshake, and opens at once.
    fn advance_http3_handshake(&mut self, now: Instant) -> Result<Option<Received>, Broken> {
        let progress = match &mut self.web {
            Some(web) => web.advance(&mut self.connection)?,
            None => Progress::Open,
        };
        match progress {
            Progress::Waiting => Ok(None),
            Progress::Refused => {
                self.linger(now, Close::Protocol);
                Ok(Some(Received::Closed(None)))
            }
            Progress::Open => {
                if self.end() == End::Client {
                    self.open_stream()?;
                }
                self.phase = Phase::Open;
                Ok(Some(Received::Opened))
            }
        }
    }

    fn open_stream(&mut self) -> Result<(), Broken> {
        let id = self.connection.streams().open(Dir::Bi).ok_or(Broken)?;
        if self.web.is_some() {
            webtransport::write_stream_header(&mut self.connection, id)?;
        }
        self.stream = Stream::Ready(FrameReader::new(StreamReader::new(id), End::Client.max_frame()));
        Ok(())
    }

    fn next_datagram(&mut self) -> Option<Bytes> {
        loop {
            let datagram = self.connection.datagrams().recv()?;
            if self.web.is_none() {
                return Some(datagram);
            }
            if let Some(payload) = webtransport::datagram_payload(datagram) {
                return Some(payload);
            }
        }
    }

    fn next_frame(&mut self) -> Result<Option<Bytes>, Broken> {
        if let Stream::NotOpened = self.stream
            && let Some(id) = self.connection.streams().accept(Dir::Bi)
        {
            self.stream = Stream::Unnamed(StreamReader::new(id));
        }
        if let Stream::Unnamed(reader) = &mut self.stream
            && (self.web.is_none() || webtransport::read_stream_header(reader, &mut self.connection)?)
        {
            let reader = std::mem::replace(reader, StreamReader::new(reader.id));
            self.stream = Stream::Ready(FrameReader::new(reader, End::Gateway.max_frame()));
        }
        match &mut self.stream {
            Stream::Ready(reader) => reader.next(&mut self.connection),
            _ => Ok(None),
        }
    }

    fn read_open_session(&mut self, now: Instant) -> Result<Option<Received>, Broken> {
        if let Some(datagram) = self.next_datagram() {
            return Ok(Some(Received::Datagram(datagram)));
        }
        if !self.is_readable {
            return Ok(None);
        }
        // A browser that closes a session also resets its streams, so the reason is looked for first.
        if let Some(web) = &mut self.web
            && let Some(code) = web.read_close(&mut self.connection)?
        {
            let reason = Close::from_code(code.into());
            self.close_quic(now, reason.unwrap_or(Close::Dropped));
            return Ok(Some(Received::Closed(reason)));
        }
        let frame = self.next_frame()?;
        self.is_readable = frame.is_some();
        Ok(frame.map(Received::Frame))
    }

    fn read(&mut self, now: Instant) -> Result<Option<Received>, Broken> {
        self.take_quic_events()?;
        match self.phase {
            Phase::Http3Handshake if self.error.is_none() => self.advance_http3_handshake(now),
            Phase::Open => self.read_open_session(now),
            _ => Ok(None),
        }
    }

    /// The reason that the peer gave QUIC.
    fn peers_reason(&self) -> Option<Close> {
        let ConnectionError::ApplicationClosed(close) = self.error()? else { return None };
        let code = close.error_code.into_inner();
        Close::from_code(if self.web.is_some() { error_from_http3(code)?.into() } else { code })
    }
}

impl Session for QuicSession {
    fn transport(&self) -> Transport {
        if self.web.is_some() { Transport::WebTransport } else { Transport::Quic }
    }

    fn receive(&mut self, now: Instant) -> Option<Received> {
        let was_closed = matches!(self.phase, Phase::Lingering { .. } | Phase::Closed { .. });
        match self.read(now) {
            Ok(Some(received)) => Some(received),
            _ if self.error.is_some() && !matches!(self.phase, Phase::Closed { .. }) => {
                self.phase = Phase::Closed { until: now + CLOSE_WITHIN };
                (!was_closed).then(|| Received::Closed(self.peers_reason()))
            }
            Ok(None) => None,
            Err(Broken) => {
                self.close(now, Close::Protocol);
                Some(Received::Closed(Some(Close::Protocol)))
            }
        }
    }

    fn send_frame(&mut self, frame: Bytes) {
        self.writer.push(frame);
    }

    fn send_datagram(&mut self, datagram: &[u8]) {
        if self.phase == Phase::Open {
            let prefix = if self.web.is_some() { webtransport::DATAGRAM_PREFIX } else { &[] };
            _ = self.connection.datagrams().send([prefix, datagram].concat().into(), true);
        }
    }

    fn link(&mut self) -> Link {
        let prefix = if self.web.is_some() { webtransport::DATAGRAM_PREFIX.len() } else { 0 };
        let datagrams = self.connection.datagrams();
        let max_datagram = datagrams.max_size().unwrap_or(0).saturating_sub(prefix);
        Link { max_datagram: max_datagram.max(Link::MIN_DATAGRAM), bytes: datagrams.send_buffer_space() }
    }

    fn unsent_bytes(&self) -> usize {
        self.writer.unsent_bytes()
    }

    fn close(&mut self, now: Instant, reason: Close) {
        match (self.phase, &self.web) {
            (Phase::Lingering { .. } | Phase::Closed { .. }, _) => {}
            (Phase::Open, Some(web)) if web.send_close(&mut self.connection, reason).is_ok() => {
                self.linger(now, reason);
            }
            _ => self.close_quic(now, reason),
        }
    }

    fn next_timeout(&mut self) -> Option<Instant> {
        let timeout = self.connection.poll_timeout();
        match self.phase {
            Phase::Lingering { until, .. } | Phase::Closed { until } => {
                Some(timeout.map_or(until, |timeout| timeout.min(until)))
            }
            _ => timeout,
        }
    }

    fn is_finished(&self, now: Instant) -> bool {
        matches!(self.phase, Phase::Closed { until } if now >= until || self.connection.is_drained())
    }
}
