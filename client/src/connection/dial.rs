//! From names to addresses, and from addresses to the first that answers.
//!
//! Nothing says that a UDP address is dead. So each gets a short head start, and then the next is dialled beside it.

use super::link::{Link, transport_error};
use super::tls::Trust;
use crate::error::Error;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How long each address gets to answer, in each round of trying them all.
const CONNECT_TIMEOUTS_S: [u64; 4] = [1, 2, 4, 8];
/// How long an address is dialled alone. With the last timeout, it bounds the dials under way at 33.
const HEAD_START: Duration = Duration::from_millis(250);
const LOOKUP_WITHIN: Duration = Duration::from_secs(5);

/// The address of a host:port, by IPv4 if it has one. A gateway may listen on another of the host's addresses, so
/// prefer [`resolve_all`].
pub async fn resolve(address: &str) -> Option<SocketAddr> {
    resolve_all(address).await.first().copied()
}

/// Every address of a host:port, with those of IPv4 first. It is empty if the host cannot be found within 5 s.
pub async fn resolve_all(address: &str) -> Vec<SocketAddr> {
    let Ok(Ok(found)) = timeout(LOOKUP_WITHIN, tokio::net::lookup_host(address)).await else {
        return Vec::new();
    };
    let mut addresses = Vec::new();
    for address in found {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses
}

struct FailedDial {
    gateway: SocketAddr,
    error: Error,
}

/// Connects to the first of `gateways` that answers and is trusted.
pub(super) async fn dial(gateways: &[SocketAddr], trust: &Trust) -> Result<Link, Error> {
    let mut failure = transport_error("no gateway was named");
    if gateways.is_empty() {
        return Err(failure);
    }
    for within in CONNECT_TIMEOUTS_S.map(Duration::from_secs) {
        let next_round = Instant::now() + within;
        let failures = match dial_each(gateways, trust, within).await {
            Ok(link) => return Ok(link),
            Err(failures) => failures,
        };
        if let Some(error) = lasting_error(&failures) {
            return Err(error.clone());
        }
        // The last to fail says the most: a machine with no IPv6 fails to dial such an address at once.
        if let Some(last) = failures.into_iter().next_back() {
            failure = last.error;
        }
        // A gateway that refuses does so at once.
        sleep_until(next_round).await;
    }
    Err(failure)
}

/// An error that no retry can mend, if every address of one family gave such an error. The other family's addresses
/// are most likely the same hosts, which do not listen there.
fn lasting_error(failures: &[FailedDial]) -> Option<&Error> {
    let can_retry = |is_ipv6| {
        failures.iter().any(|failed| failed.gateway.is_ipv6() == is_ipv6 && failed.error.is_passing())
    };
    failures.iter().find(|failed| !can_retry(failed.gateway.is_ipv6())).map(|failed| &failed.error)
}

/// One round. The dials that are still under way when one succeeds are dropped.
async fn dial_each(
    gateways: &[SocketAddr],
    trust: &Trust,
    within: Duration,
) -> Result<Link, Vec<FailedDial>> {
    let mut undialled = gateways.iter().copied();
    let mut dials = JoinSet::new();
    let mut failures = Vec::new();
    loop {
        if let Some(gateway) = undialled.next() {
            let trust = trust.clone();
            dials.spawn(async move {
                Link::open(gateway, &trust, within).await.map_err(|error| FailedDial { gateway, error })
            });
        }
        let ended = tokio::select! {
            biased;
            ended = dials.join_next() => ended,
            () = sleep(HEAD_START), if undialled.len() > 0 => continue,
        };
        match ended {
            Some(Ok(Ok(link))) => return Ok(link),
            Some(Ok(Err(failed))) => failures.push(failed),
            // The runtime is shutting down.
            Some(Err(_)) => {}
            None => return Err(failures),
        }
    }
}
