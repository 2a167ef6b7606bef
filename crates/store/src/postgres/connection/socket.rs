//! The socket under a connection. The client library could open it, but would not say when bytes move.

use super::traffic::Traffic;
use crate::postgres::failure::Failure;
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

const KEEPALIVE: Duration = Duration::from_secs(1);
const KEEPALIVE_PROBES: u32 = 4;

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// A socket that reports its traffic.
pub struct Stream {
    transport: Box<dyn Transport>,
    traffic: Traffic,
}

/// A second handle on a [`Stream`]'s socket, to look at it while the client library has the first.
pub struct Socket(socket2::Socket);

impl Socket {
    /// A server says nothing between requests, except that it is closing the connection.
    pub fn is_quiet(&self) -> bool {
        self.0
            .peek(&mut [MaybeUninit::uninit()])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

pub async fn open_tcp(
    address: SocketAddr,
    limit: Duration,
    traffic: &Traffic,
) -> Result<(Stream, Socket), Failure> {
    let connecting = tokio::time::timeout(limit, TcpStream::connect(address));
    let stream = connecting.await.map_err(|_| Failure::TimedOut(limit))??;
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream).try_clone()?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE).with_retries(KEEPALIVE_PROBES),
    )?;
    #[cfg(target_os = "linux")]
    {
        /// The system gives up on a host that takes nothing for this long, be it a request or a keepalive.
        const TCP_TIMEOUT: Duration = Duration::from_secs(5);
        /// A proxy in front of a slow link takes nothing while its buffer is full.
        const SLOW_TCP_TIMEOUT: Duration = Duration::from_secs(60);
        /// The system would otherwise take megabytes at once, and their slow progress would look like silence.
        const MAX_UNSENT_BYTES: u32 = 16_384;

        socket.set_tcp_user_timeout(Some(if traffic.is_slow() { SLOW_TCP_TIMEOUT } else { TCP_TIMEOUT }))?;
        // Some sandboxes lack the option, and requests work without it.
        _ = socket.set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
    }
    Ok((Stream { transport: Box::new(stream), traffic: traffic.clone() }, Socket(socket)))
}

#[cfg(unix)]
pub async fn open_unix(path: &std::path::Path, traffic: &Traffic) -> Result<(Stream, Socket), Failure> {
    let stream = tokio::net::UnixStream::connect(path).await?;
    let socket = SockRef::from(&stream).try_clone()?;
    Ok((Stream { transport: Box::new(stream), traffic: traffic.clone() }, Socket(socket)))
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.transport).poll_read(cx, buffer))?;
        self.traffic.record_received();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.transport).poll_write(cx, bytes))?;
        self.traffic.record_sent(written);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
