//! A TCP port, on every address that its host name has.

use crate::process::open_file_limit;
use crate::warning::RareWarning;
use anyhow::anyhow;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::task::Poll;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use worldmesh_telemetry::{Counter, Metrics};

/// Accepting fails for want of file descriptors, which takes a while to pass.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How many free ports are tried, in the search for one that is free wherever it is needed.
pub const FREE_PORT_TRIES: usize = 16;

/// One line on why `address`, which came from `flag`, cannot be listened on.
pub fn describe_bind_error(flag: &str, address: &str, error: &io::Error) -> anyhow::Error {
    let (cause, remedy) = match error.kind() {
        ErrorKind::AddrInUse => ("the port is in use".to_owned(), "stop what is using it, or choose another"),
        ErrorKind::AddrNotAvailable => {
            ("this machine has no such address".to_owned(), "choose one that it has")
        }
        ErrorKind::PermissionDenied => ("permission denied".to_owned(), "choose a port above 1023"),
        _ => (error.to_string(), "give a host:port of this machine"),
    };
    anyhow!("cannot listen on {address}: {cause}; {remedy} with {flag}")
}

/// Listens for TCP on `address`, which came from `flag`. Port 0 is any free one.
pub async fn bind(flag: &str, address: &str) -> anyhow::Result<Listener> {
    let describe = |error| describe_bind_error(flag, address, &error);
    let addresses = resolve(address).await.map_err(describe)?;
    let mut tries = if address.ends_with(":0") { FREE_PORT_TRIES } else { 1 };
    loop {
        tries -= 1;
        match bind_all(&addresses).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse && tries > 0 => {}
            bound => return bound.map_err(describe),
        }
    }
}

/// Those of IPv4 come first.
async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<_> = tokio::net::lookup_host(address).await?.collect();
    // Browsers give this name both addresses, whatever the system says.
    if let Some(port) = address.strip_prefix("localhost:").and_then(|port| port.parse::<u16>().ok()) {
        addresses.push((Ipv4Addr::LOCALHOST, port).into());
        addresses.push((Ipv6Addr::LOCALHOST, port).into());
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

/// An address that this machine lacks is left out. One that is in use fails them all, since the clients that chose it
/// would reach another program.
async fn bind_all(addresses: &[SocketAddr]) -> io::Result<Listener> {
    let mut sockets = Vec::new();
    let mut bound: Vec<SocketAddr> = Vec::new();
    let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
    for &(mut address) in addresses {
        if let Some(first) = bound.first() {
            address.set_port(first.port());
        }
        match TcpListener::bind(address).await {
            Ok(socket) => {
                bound.push(socket.local_addr()?);
                sockets.push(socket);
            }
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            Err(error) => failure = error,
        }
    }
    if sockets.is_empty() {
        return Err(failure);
    }
    Ok(Listener {
        sockets,
        addresses: bound,
        next: 0,
        failures: Counter::default(),
        warning: RareWarning::default(),
    })
}

/// The sockets of one port. There is at least one.
#[derive(Debug)]
pub struct Listener {
    sockets: Vec<TcpListener>,
    addresses: Vec<SocketAddr>,
    /// Which socket is asked first. They take turns, so that a flood on one cannot starve another.
    next: usize,
    failures: Counter,
    warning: RareWarning,
}

impl Listener {
    /// Where it listens, by IPv4 if it has that.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// Everywhere that it listens.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Counts its failures to accept in `metrics`.
    pub(crate) fn measured(self, metrics: &Metrics) -> Self {
        Self { failures: metrics.refusals("open_files"), ..self }
    }

    /// The next connection, and its peer. It is cancel-safe.
    pub(crate) async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            self.next = (self.next + 1) % self.sockets.len();
            let (before, after) = self.sockets.split_at(self.next);
            let accepted = poll_fn(|context| {
                let mut polls = after.iter().chain(before).map(|socket| socket.poll_accept(context));
                polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            match accepted.await {
                Ok(connection) => return connection,
                // Its peer gave up first.
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    self.report(&error);
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn report(&self, error: &io::Error) {
        self.failures.add(1);
        if self.warning.is_due() {
            let limit = open_file_limit().map_or("any number of".to_owned(), |limit| limit.to_string());
            tracing::warn!(
                "cannot accept connections on {}: {error}; this process may have {limit} open files, so raise that \
                 limit (ulimit -n) or run more servers",
                self.address()
            );
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        Listener::accept(self).await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn localhost_is_served_on_every_loopback_address_that_the_machine_has() {
        let mut listener = bind("--listen", "localhost:0").await.unwrap();
        let port = listener.address().port();
        let mut expected = vec![SocketAddr::from((Ipv4Addr::LOCALHOST, port))];
        if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).await.is_ok() {
            expected.push((Ipv6Addr::LOCALHOST, port).into());
        }
        assert_eq!(listener.addresses(), expected);
        for address in expected {
            let client = TcpStream::connect(address).await.unwrap();
            assert_eq!(listener.accept().await.1, client.local_addr().unwrap());
        }
    }

    #[tokio::test]
    async fn a_missing_address_is_left_out_and_one_in_use_fails_them_all() {
        let address = |text: String| text.parse::<SocketAddr>().unwrap();
        let [missing, present] = ["192.0.2.1:0", "127.0.0.1:0"].map(|text| address(text.to_owned()));
        let taken = bind_all(&[missing, present]).await.unwrap();
        assert_eq!(taken.addresses().len(), 1);
        let free = address(format!("127.0.0.2:{}", taken.address().port()));
        assert_eq!(bind_all(&[free, taken.address()]).await.unwrap_err().kind(), ErrorKind::AddrInUse);
    }
}
