//! A session on WebSocket. A message that begins with a zero byte is a datagram, and any other is one frame.
//!
//! TCP loses nothing, so a link that has stalled would queue stale snapshots. Instead, while the system has yet to take
//! what was sent before, there is no room for datagrams.

use crate::tcp::{Carrier, TcpSocket};
use crate::{CLOSE_WITHIN, End, IDLE_TIMEOUT, KEEPALIVE, Received, Session, Transport};
use bytes::Bytes;
use std::io::ErrorKind;
use std::time::Instant;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::Close;

const DATAGRAM_TAG: u8 = 0;
/// Close codes from here on are an application's own.
const FIRST_CLOSE_CODE: u16 = 4000;
/// As on QUIC, so that a client needs no more room for one transport than for another.
const MAX_DATAGRAM: usize = 1200;
/// The room for datagrams, for a peer that keeps up.
const BYTES_PER_TICK: usize = 64 << 10;
/// Each read first clears this much, so it is no more than a tick usually brings.
const READ_BYTES: usize = 2048;
/// The most messages that one call reads and discards, once the session is closed.
const MAX_DISCARDED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    New,
    Open,
    /// Dropping a socket with bytes unread resets it, and the peer may then never read the reason. So it is kept until
    /// the peer has answered, or until this time.
    Closing(Instant),
    Finished,
}

/// One end of a WebSocket whose HTTP handshake is done.
pub struct WebSocketSession {
    socket: WebSocket<Box<dyn Carrier>>,
    phase: Phase,
    heard_at: Instant,
    /// `None` for a client, which only answers pings.
    ping_at: Option<Instant>,
    unsent_bytes: usize,
    /// Whether the last flush left something unsent.
    is_blocked: bool,
    /// After an error the library has lost its place in the stream, and must not read again.
    is_garbled: bool,
}

fn would_block(error: &Error) -> bool {
    matches!(error, Error::Io(error) if error.kind() == ErrorKind::WouldBlock)
}

impl WebSocketSession {
    /// `unread` is what came after the handshake, and was read with it.
    pub fn new(now: Instant, carrier: Box<dyn Carrier>, end: End, unread: Vec<u8>) -> Self {
        let config = WebSocketConfig::default()
            .max_message_size(Some(end.max_frame()))
            .max_frame_size(Some(end.max_frame()))
            .read_buffer_size(READ_BYTES);
        let role = if end == End::Gateway { Role::Server } else { Role::Client };
        Self {
            socket: WebSocket::from_partially_read(carrier, unread, role, Some(config)),
            phase: Phase::New,
            heard_at: now,
            ping_at: (end == End::Gateway).then_some(now + KEEPALIVE),
            unsent_bytes: 0,
            is_blocked: false,
            is_garbled: false,
        }
    }

    /// The socket, for a poll to watch.
    pub fn socket(&mut self) -> &mut TcpSocket {
        self.socket.get_mut().socket()
    }

    /// Sends all that the system takes. Returns whether there is something to receive.
    pub fn flush(&mut self, now: Instant) -> bool {
        // A browser answers pings even for a page that it has put to sleep.
        if self.ping_at.is_some_and(|at| now >= at) {
            self.ping_at = Some(now + KEEPALIVE);
            self.queue(Message::Ping(Bytes::new()));
        }
        let outcome = self.socket.flush();
        let written = self.socket().take_written();
        self.is_blocked = outcome.is_err();
        self.unsent_bytes = if self.is_blocked { self.unsent_bytes.saturating_sub(written) } else { 0 };
        if matches!((outcome, self.phase), (Err(Error::ConnectionClosed), Phase::Closing(_))) {
            self.phase = Phase::Finished;
        }
        // After any other error a close may be on its way in, so only reading says how the connection ended.
        self.phase == Phase::Open && now >= self.heard_at + IDLE_TIMEOUT
    }

    fn queue(&mut self, message: Message) {
        self.unsent_bytes += message.len();
        _ = self.socket.write(message);
    }

    fn close_for(&mut self, now: Instant, reason: Close) -> Received {
        self.close(now, reason);
        Received::Closed(Some(reason))
    }

    /// `None` once the stream is garbled.
    fn read(&mut self) -> Option<Result<Message, Error>> {
        if self.is_garbled {
            return None;
        }
        let outcome = self.socket.read();
        self.is_garbled = outcome.as_ref().is_err_and(|error| !would_block(error));
        Some(outcome)
    }

    fn read_open_session(&mut self, now: Instant) -> Option<Received> {
        let message = match self.read()? {
            Ok(message) => message,
            Err(error) if would_block(&error) => {
                return (now >= self.heard_at + IDLE_TIMEOUT).then(|| self.close_for(now, Close::Dropped));
            }
            Err(
                Error::Io(_)
                | Error::Protocol(tungstenite::error::ProtocolError::ResetWithoutClosingHandshake),
            ) => {
                self.phase = Phase::Finished;
                return Some(Received::Closed(None));
            }
            Err(_) => return Some(self.close_for(now, Close::Protocol)),
        };
        self.heard_at = now;
        Some(match message {
            Message::Binary(bytes) if bytes.first() == Some(&DATAGRAM_TAG) => {
                Received::Datagram(bytes.slice(1..))
            }
            Message::Binary(bytes) => Received::Frame(bytes),
            Message::Ping(_) | Message::Pong(_) => Received::Ping,
            Message::Close(close) => {
                self.phase = Phase::Closing(now + CLOSE_WITHIN);
                let code = close.and_then(|close| u16::from(close.code).checked_sub(FIRST_CLOSE_CODE));
                Received::Closed(code.and_then(|code| Close::from_code(code.into())))
            }
            Message::Text(_) | Message::Frame(_) => self.close_for(now, Close::Protocol),
        })
    }

    fn discard_until_answered(&mut self) {
        for _ in 0..MAX_DISCARDED {
            match self.read() {
                Some(Ok(_)) => continue,
                Some(Err(Error::ConnectionClosed | Error::AlreadyClosed)) => self.phase = Phase::Finished,
                Some(Err(_)) | None => {}
            }
            return;
        }
    }
}

impl Session for WebSocketSession {
    fn transport(&self) -> Transport {
        Transport::WebSocket
    }

    fn receive(&mut self, now: Instant) -> Option<Received> {
        match self.phase {
            Phase::New => {
                self.phase = Phase::Open;
                return Some(Received::Opened);
            }
            Phase::Open => return self.read_open_session(now),
            Phase::Closing(_) => self.discard_until_answered(),
            Phase::Finished => {}
        }
        None
    }

    fn send_frame(&mut self, frame: Bytes) {
        self.queue(Message::Binary(frame));
    }

    fn send_datagram(&mut self, datagram: &[u8]) {
        if !self.is_blocked {
            self.queue(Message::binary([&[DATAGRAM_TAG], datagram].concat()));
        }
    }

    fn link(&mut self) -> Link {
        Link { max_datagram: MAX_DATAGRAM, bytes: if self.is_blocked { 0 } else { BYTES_PER_TICK } }
    }

    fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    fn close(&mut self, now: Instant, reason: Close) {
        if matches!(self.phase, Phase::New | Phase::Open) {
            let code = (FIRST_CLOSE_CODE + reason as u16).into();
            _ = self.socket.close(Some(CloseFrame { code, reason: reason.to_string().into() }));
            self.phase = Phase::Closing(now + CLOSE_WITHIN);
        }
    }

    fn next_timeout(&mut self) -> Option<Instant> {
        match self.phase {
            Phase::New | Phase::Open => {
                let idle_at = self.heard_at + IDLE_TIMEOUT;
                Some(self.ping_at.map_or(idle_at, |at| at.min(idle_at)))
            }
            Phase::Closing(until) => Some(until),
            Phase::Finished => None,
        }
    }

    fn is_finished(&self, now: Instant) -> bool {
        match self.phase {
            Phase::New | Phase::Open => false,
            Phase::Closing(until) => now >= until,
            Phase::Finished => true,
        }
    }
}
