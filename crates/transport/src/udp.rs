//! A UDP socket for QUIC. It is read in batches, and never waited for.

use bytes::BytesMut;
use quinn_proto::{EcnCodepoint, Transmit};
use quinn_udp::{BATCH_SIZE, RecvMeta, UdpSocketState};
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

/// Room for the packets that the system has joined into one. The odd line keeps the slots out of each other's places
/// in the cache.
const SLOT_BYTES: usize = (64 << 10) + 192;
/// A tick's packets can fill the socket faster than the network card empties it. The sender then pauses this long, at
/// most [`FULL_PAUSES`] times for one packet.
const FULL_PAUSE: Duration = Duration::from_micros(100);
const FULL_PAUSES: usize = 4;
/// The most packets that one system call sends.
const MAX_SEGMENTS: usize = 10;

/// One packet that has arrived.
#[derive(Debug)]
pub struct UdpPacket {
    /// Its sender.
    pub from: SocketAddr,
    /// Which of this machine's addresses it was sent to, if the socket has several.
    pub to: Option<IpAddr>,
    /// Whether a router has marked it.
    pub ecn: Option<EcnCodepoint>,
    /// Its payload.
    pub bytes: BytesMut,
}

/// Where a batch is read to. One serves all the sockets of a thread.
pub struct ReceiveBuffer(Vec<u8>);

impl Default for ReceiveBuffer {
    fn default() -> Self {
        Self(vec![0; BATCH_SIZE * SLOT_BYTES])
    }
}

/// A socket that does not block.
#[derive(Debug)]
pub struct UdpSocket {
    socket: std::net::UdpSocket,
    state: UdpSocketState,
    /// Whether it is bound to every address, so that an answer must say which one it is from.
    is_wildcard: bool,
}

impl UdpSocket {
    /// Takes over a socket that is bound.
    pub fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        let is_wildcard = socket.local_addr()?.ip().is_unspecified();
        Ok(Self { state: UdpSocketState::new((&socket).into())?, socket, is_wildcard })
    }

    /// Whether QUIC can find out how large a packet the path takes.
    pub fn allows_mtu_discovery(&self) -> bool {
        !self.state.may_fragment()
    }

    /// Adds one batch to `packets`. Returns whether more may be waiting.
    pub fn receive(&self, buffer: &mut ReceiveBuffer, packets: &mut Vec<UdpPacket>) -> bool {
        let mut chunks = buffer.0.chunks_mut(SLOT_BYTES);
        let mut slots: [_; BATCH_SIZE] =
            std::array::from_fn(|_| IoSliceMut::new(chunks.next().expect("there is a slot for each")));
        let mut metas = [RecvMeta::default(); BATCH_SIZE];
        let count = match self.state.recv((&self.socket).into(), &mut slots, &mut metas) {
            Ok(count) => count,
            // This one is only the echo of a packet that was sent.
            Err(error) => return error.kind() == ErrorKind::ConnectionReset,
        };
        for (meta, slot) in metas.iter().zip(&slots).take(count) {
            let ecn = meta.ecn.and_then(|ecn| EcnCodepoint::from_bits(ecn as u8));
            for bytes in slot[..meta.len].chunks(meta.stride.max(1)) {
                packets.push(UdpPacket {
                    from: meta.addr,
                    to: meta.dst_ip.filter(|_| self.is_wildcard),
                    ecn,
                    bytes: bytes.into(),
                });
            }
        }
        count == BATCH_SIZE
    }

    /// How many packets one [`Transmit`] may have.
    pub fn max_segments(&self) -> usize {
        self.state.max_gso_segments().min(MAX_SEGMENTS)
    }

    /// Sends what QUIC has written in `buffer`, and empties that. What cannot be sent is lost like any other packet.
    pub fn send(&self, transmit: &Transmit, buffer: &mut Vec<u8>) {
        for _ in 0..FULL_PAUSES {
            if !self.try_send(transmit, buffer).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                break;
            }
            std::thread::sleep(FULL_PAUSE);
        }
        buffer.clear();
    }

    fn try_send(&self, transmit: &Transmit, buffer: &[u8]) -> io::Result<()> {
        let &Transmit { destination, size, segment_size, src_ip, .. } = transmit;
        let contents = &buffer[..size];
        if segment_size.is_none() && src_ip.is_none() {
            // The call without options is a tenth quicker.
            return self.socket.send_to(contents, destination).map(drop);
        }
        // An ECN mark would promise routers that QUIC's controller heeds theirs.
        let transmit = quinn_udp::Transmit { destination, ecn: None, contents, segment_size, src_ip };
        self.state.send((&self.socket).into(), &transmit)
    }
}
