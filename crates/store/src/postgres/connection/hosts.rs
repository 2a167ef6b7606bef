//! Finding the wanted server among a URL's hosts, and among each host's addresses.
//!
//! Attempts overlap, so one that hangs delays the next only by a short head start.

use super::handshake::{Connection, Credentials};
use super::socket;
use super::traffic::Traffic;
use crate::postgres::failure::Failure;
use crate::postgres::url::{Target, Url};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_postgres::config::Host;

/// How long an attempt runs alone before the next begins.
const HEAD_START: Duration = Duration::from_millis(250);
/// While one attempt hangs, those that failed are made again this often, since a standby may be promoted.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Returns the connection and its host's index in the URL. It tries the host at `first` before the others.
pub async fn find(
    url: &Url,
    target: Target,
    first: usize,
    traffic: &Traffic,
) -> Result<(usize, Connection), Failure> {
    let search = Search { url, credentials: Credentials::read(url)?, traffic };
    let failures = match search.any_host(target, first).await {
        Ok(found) => return Ok(found),
        Err(failures) => failures,
    };
    if target == Target::PreferWritable
        && let Some(standby) = failures.iter().position(Failure::is_read_only)
    {
        return Ok((standby, search.one_host(Target::Any, standby).await?));
    }
    Err(Failure::of_each(url.hosts.iter().map(|(host, port)| name_of(host, *port)).zip(failures)))
}

struct Search<'a> {
    url: &'a Url,
    credentials: Credentials,
    traffic: &'a Traffic,
}

impl Search<'_> {
    async fn any_host(&self, target: Target, first: usize) -> Result<(usize, Connection), Vec<Failure>> {
        race(self.url.hosts.len(), first, |index| self.one_host(target, index)).await
    }

    /// The deadline covers the name's lookup and the whole handshake.
    async fn one_host(&self, target: Target, index: usize) -> Result<Connection, Failure> {
        let (host, port) = &self.url.hosts[index];
        let attempt = async {
            match host {
                Host::Tcp(name) => self.any_address(target, name, *port).await,
                #[cfg(unix)]
                Host::Unix(folder) => {
                    let path = folder.join(format!(".s.PGSQL.{port}"));
                    self.credentials
                        .log_in("localhost", target, || socket::open_unix(&path, self.traffic))
                        .await
                }
            }
        };
        let limit = self.url.request_timeout;
        timeout(limit, attempt).await.map_err(|_| Failure::TimedOut(limit))?
    }

    async fn any_address(&self, target: Target, name: &str, port: u16) -> Result<Connection, Failure> {
        let addresses: Vec<_> = tokio::net::lookup_host((name, port)).await?.collect();
        if addresses.is_empty() {
            return Err(io::Error::other("the name has no address").into());
        }
        let attempt = |index: usize| {
            let address = addresses[index];
            let open = move || socket::open_tcp(address, self.url.connect_timeout, self.traffic);
            self.credentials.log_in(name, target, open)
        };
        match race(addresses.len(), 0, attempt).await {
            Ok((_, connection)) => Ok(connection),
            Err(failures) => {
                Err(Failure::of_each(addresses.iter().map(|address| address.ip().to_string()).zip(failures)))
            }
        }
    }
}

/// Makes attempts `0..count`, beginning at `first`. Gives the first to succeed, or every failure in order.
async fn race<F: Future<Output = Result<Connection, Failure>>>(
    count: usize,
    first: usize,
    attempt: impl Fn(usize) -> F,
) -> Result<(usize, Connection), Vec<Failure>> {
    let start = |index: usize, pause: Option<Duration>| {
        let attempt = attempt(index);
        async move {
            if let Some(pause) = pause {
                sleep(pause).await;
            }
            (index, attempt.await)
        }
    };
    let mut untried = (first..count).chain(0..first);
    let mut running = FuturesUnordered::new();
    let mut failures = BTreeMap::new();
    loop {
        if let Some(index) = untried.next() {
            running.push(start(index, None));
        }
        match timeout(HEAD_START, running.next()).await {
            Ok(Some((index, Ok(connection)))) => return Ok((index, connection)),
            Ok(Some((index, Err(failure)))) => {
                failures.insert(index, failure);
                running.push(start(index, Some(RETRY_AFTER)));
            }
            Ok(None) | Err(_) => {}
        }
        if failures.len() == count {
            return Err(failures.into_values().collect());
        }
    }
}

fn name_of(host: &Host, port: u16) -> String {
    match host {
        Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
        Host::Tcp(name) => format!("{name}:{port}"),
        #[cfg(unix)]
        Host::Unix(folder) => format!("{}:{port}", folder.display()),
    }
}
