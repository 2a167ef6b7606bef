//! What is under a bot's WebSocket: a TCP socket whose bytes are counted and delayed, and perhaps TLS.

use super::Meter;
use super::meter::{DOWN, UP};
use crate::Impairment;
use crate::impairment::DelayLine;
use bytes::{Buf, Bytes};
use rustls::{ClientConnection, StreamOwned};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use worldmesh_transport::{Carrier, TcpSocket};

const CHUNK_BYTES: usize = 2048;

/// Some systems refuse a write while the socket is still connecting.
fn wait_if_connecting(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::NotConnected { ErrorKind::WouldBlock.into() } else { error }
}

/// One direction of a delayed stream.
struct DelayedBytes {
    line: DelayLine<Bytes>,
    /// What has come through the line, and has not been taken.
    arrived: Bytes,
}

impl DelayedBytes {
    fn new(delay: Duration) -> Self {
        Self { line: DelayLine::new(Impairment { loss: 0.0, delay }, 0), arrived: Bytes::new() }
    }

    fn has_arrived(&mut self, now: Instant) -> bool {
        if self.arrived.is_empty() {
            self.arrived = self.line.pop(now).unwrap_or_default();
        }
        !self.arrived.is_empty()
    }
}

/// With a delay, each read moves the bytes of both directions along, so it must be read often.
pub(super) struct Wire {
    socket: TcpSocket,
    meter: Arc<Meter>,
    down: DelayedBytes,
    up: DelayedBytes,
    /// Whether the socket has given its last byte.
    has_ended: bool,
}

impl Wire {
    pub(super) fn new(socket: TcpSocket, delay: Duration, meter: Arc<Meter>) -> Self {
        Self { socket, meter, down: DelayedBytes::new(delay), up: DelayedBytes::new(delay), has_ended: false }
    }

    pub(super) fn with_tls(self, tls: Option<ClientConnection>) -> Box<dyn Carrier> {
        match tls {
            Some(tls) => Box::new(StreamOwned::new(tls, self)),
            None => Box::new(self),
        }
    }

    fn read_delayed(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let now = Instant::now();
        while self.up.has_arrived(now)
            && let Ok(count @ 1..) = self.socket.write(&self.up.arrived)
        {
            self.up.arrived.advance(count);
        }
        let mut chunk = [0; CHUNK_BYTES];
        while !self.has_ended && !self.down.line.is_full() {
            match self.socket.read(&mut chunk) {
                Ok(count @ 1..) => self.down.line.push(now, Bytes::copy_from_slice(&chunk[..count])),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => self.has_ended = true,
            }
        }
        if self.down.has_arrived(now) {
            (&mut self.down.arrived).reader().read(buffer)
        } else if self.has_ended && self.down.line.next_arrival().is_none() {
            Ok(0)
        } else {
            Err(ErrorKind::WouldBlock.into())
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count =
            if self.down.line.is_perfect() { self.socket.read(buffer) } else { self.read_delayed(buffer) }?;
        self.meter.wire_bytes[DOWN].add(count);
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = if self.up.line.is_perfect() {
            self.socket.write(bytes).map_err(wait_if_connecting)?
        } else if self.up.line.is_full() {
            return Err(ErrorKind::WouldBlock.into());
        } else {
            self.up.line.push(Instant::now(), Bytes::copy_from_slice(bytes));
            bytes.len()
        };
        self.meter.wire_bytes[UP].add(count);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Carrier for Wire {
    fn socket(&mut self) -> &mut TcpSocket {
        &mut self.socket
    }
}
