//! The TCP socket under a WebSocket, with or without TLS.

use mio::event::Event;
use mio::{Interest, Registry, Token};
use rustls::{ConnectionCommon, SideData, StreamOwned};
use std::io::{self, ErrorKind, Read, Write};
use std::ops::DerefMut;

/// A socket that does not block, and is read only while a poll has said that there is something.
#[derive(Debug)]
pub struct TcpSocket {
    stream: mio::net::TcpStream,
    is_readable: bool,
    /// Whether the peer has ended its side. No further event will say so.
    is_ending: bool,
    written: usize,
}

impl TcpSocket {
    /// Takes over a socket that is connected, and does not block.
    pub fn new(stream: std::net::TcpStream) -> Self {
        Self {
            stream: mio::net::TcpStream::from_std(stream),
            is_readable: true,
            is_ending: false,
            written: 0,
        }
    }

    /// Has a poll watch it. Give each of its events to [`Self::note`].
    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut self.stream, token, Interest::READABLE | Interest::WRITABLE)
    }

    /// Takes in one of its events.
    pub fn note(&mut self, event: &Event) {
        self.is_ending |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable();
    }

    /// How many bytes the system has taken since this was last asked.
    pub(crate) fn take_written(&mut self) -> usize {
        std::mem::take(&mut self.written)
    }
}

impl Read for TcpSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.is_readable && !self.is_ending {
            return Err(ErrorKind::WouldBlock.into());
        }
        let outcome = self.stream.read(buffer);
        // On Unix a short read has emptied the socket, which saves the call that would find it so.
        self.is_readable = match &outcome {
            Ok(count) => *count == buffer.len() || !cfg!(unix),
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
        outcome
    }
}

impl Write for TcpSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes).inspect(|count| self.written += count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A [`TcpSocket`], or TLS over one.
pub trait Carrier: Read + Write + Send {
    /// The socket itself.
    fn socket(&mut self) -> &mut TcpSocket;
}

impl Carrier for TcpSocket {
    fn socket(&mut self) -> &mut TcpSocket {
        self
    }
}

impl<Tls, Side, Inner> Carrier for StreamOwned<Tls, Inner>
where
    Tls: DerefMut<Target = ConnectionCommon<Side>> + Send,
    Side: SideData + 'static,
    Inner: Carrier,
{
    fn socket(&mut self) -> &mut TcpSocket {
        self.sock.socket()
    }
}
