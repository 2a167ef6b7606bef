//! The UDP socket under QUIC. While it is busy it is read in batches, after short pauses.
//!
//! Being woken for a datagram costs more than reading it, and a socket that the runtime watches wakes a thread for each
//! one that comes or goes. So a busy socket is not watched at all.

use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use quinn::{AsyncUdpSocket, UdpPoller};
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::Interest;
use tokio::time::{Instant, Sleep, sleep};

/// The runtime's timers make it up to twice as long.
const PAUSE: Duration = Duration::from_millis(1);
/// The socket is busy from when this many datagrams come within [`BUSY_WITHIN`]...
const BUSY_DATAGRAMS: usize = 64;
const BUSY_WITHIN: Duration = Duration::from_millis(32);
/// ...until a pause brings fewer than this.
const MIN_DATAGRAMS_PER_PAUSE: usize = 2;

#[derive(Debug)]
enum ReadMode {
    /// The runtime watches the socket. Datagrams are counted from this time.
    Watching(tokio::net::UdpSocket, Instant),
    Pausing(Pin<Box<Sleep>>),
}

#[derive(Debug)]
struct Reader {
    mode: ReadMode,
    /// The datagrams since this mode began.
    count: usize,
}

#[derive(Debug)]
pub(super) struct BatchingSocket {
    socket: UdpSocket,
    state: UdpSocketState,
    reader: Mutex<Reader>,
    /// Whether a send has found no room.
    is_full: AtomicBool,
}

fn watch(socket: &UdpSocket) -> io::Result<ReadMode> {
    Ok(ReadMode::Watching(tokio::net::UdpSocket::from_std(socket.try_clone()?)?, Instant::now()))
}

impl BatchingSocket {
    pub(super) fn new(socket: UdpSocket) -> io::Result<Self> {
        let state = UdpSocketState::new((&socket).into())?;
        let reader = Mutex::new(Reader { mode: watch(&socket)?, count: 0 });
        Ok(Self { socket, state, reader, is_full: AtomicBool::new(false) })
    }
}

impl AsyncUdpSocket for BatchingSocket {
    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let Reader { mode, count } = &mut *self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut receive = || self.state.recv((&self.socket).into(), buffers, meta);
        loop {
            let received = match mode {
                ReadMode::Watching(watched, _) => {
                    ready!(watched.poll_recv_ready(cx))?;
                    watched.try_io(Interest::READABLE, &mut receive)
                }
                ReadMode::Pausing(pause) => {
                    ready!(pause.as_mut().poll(cx));
                    receive()
                }
            };
            // As in quinn's own socket, no error is fatal: it may only be the echo of a datagram that was sent.
            if let Ok(datagrams) = received {
                *count += datagrams;
                return Poll::Ready(Ok(datagrams));
            }
            match mode {
                ReadMode::Watching(..) if *count < BUSY_DATAGRAMS => continue,
                ReadMode::Watching(_, since) if since.elapsed() > BUSY_WITHIN => *since = Instant::now(),
                ReadMode::Watching(..) => *mode = ReadMode::Pausing(Box::pin(sleep(PAUSE))),
                // With no file descriptor to spare for watching, it goes on pausing.
                ReadMode::Pausing(pause) => {
                    match (*count < MIN_DATAGRAMS_PER_PAUSE).then(|| watch(&self.socket)) {
                        Some(Ok(watching)) => *mode = watching,
                        _ => pause.as_mut().reset(Instant::now() + PAUSE),
                    }
                }
            }
            *count = 0;
        }
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let sent = self.state.send((&self.socket).into(), transmit);
        if sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.is_full.store(true, Ordering::Relaxed);
        }
        sent
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(WritePoller { socket: self, pause: None })
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.state.max_gso_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.state.gro_segments()
    }

    fn may_fragment(&self) -> bool {
        self.state.may_fragment()
    }
}

/// Has a connection pause before it tries a full socket again.
#[derive(Debug)]
struct WritePoller {
    socket: Arc<BatchingSocket>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl UdpPoller for WritePoller {
    fn poll_writable(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let is_full = &self.socket.is_full;
        if self.pause.is_none() && is_full.load(Ordering::Relaxed) && is_full.swap(false, Ordering::Relaxed) {
            self.pause = Some(Box::pin(sleep(PAUSE)));
        }
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(cx));
        }
        self.pause = None;
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::poll_fn;

    struct Pair {
        socket: BatchingSocket,
        peer: UdpSocket,
    }

    impl Pair {
        fn new() -> Self {
            let [near, peer] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
            peer.connect(near.local_addr().unwrap()).unwrap();
            Self { socket: BatchingSocket::new(near).unwrap(), peer }
        }

        fn poll(&self, cx: &mut Context) -> Poll<u8> {
            let mut buffer = [0; 8];
            let polled =
                self.socket.poll_recv(cx, &mut [IoSliceMut::new(&mut buffer)], &mut [RecvMeta::default()]);
            polled.map(|received| received.map(|_| buffer[0]).unwrap())
        }

        /// Sends this many at once, and reads them. Returns whether the socket then pauses.
        async fn send_and_read(&self, count: u8) -> bool {
            for number in 0..count {
                self.peer.send(&[number]).unwrap();
            }
            for number in 0..count {
                assert_eq!(poll_fn(|cx| self.poll(cx)).await, number);
            }
            assert_eq!(poll_fn(|cx| Poll::Ready(self.poll(cx))).await, Poll::Pending);
            matches!(self.socket.reader.lock().unwrap().mode, ReadMode::Pausing(_))
        }

        fn counted_since(&self, time: Instant) {
            let ReadMode::Watching(_, since) = &mut self.socket.reader.lock().unwrap().mode else {
                panic!("it pauses")
            };
            *since = time;
        }
    }

    #[tokio::test]
    async fn it_pauses_only_while_it_is_busy_and_loses_nothing_in_between() {
        let pair = Pair::new();
        pair.counted_since(Instant::now() - 2 * BUSY_WITHIN);
        assert!(!pair.send_and_read(70).await, "those took too long");
        pair.counted_since(Instant::now() + Duration::from_secs(3600));
        assert_eq!([pair.send_and_read(60).await, pair.send_and_read(10).await], [false, true]);
        assert_eq!(
            [pair.send_and_read(2).await, pair.send_and_read(1).await, pair.send_and_read(5).await],
            [true, false, false]
        );
    }

    #[tokio::test]
    async fn a_sender_waits_after_the_socket_was_full() {
        let socket = Arc::new(Pair::new().socket);
        let mut sender = socket.clone().create_io_poller();
        assert!(poll_fn(|cx| Poll::Ready(sender.as_mut().poll_writable(cx).is_ready())).await);
        socket.is_full.store(true, Ordering::Relaxed);
        let began = Instant::now();
        poll_fn(|cx| sender.as_mut().poll_writable(cx)).await.unwrap();
        assert!(began.elapsed() >= PAUSE && !socket.is_full.load(Ordering::Relaxed));
    }
}
