//! Limits on what one address can take of a public port.
//!
//! An address is not a client: a whole campus or mobile network can be behind one. So the limits are generous, and
//! nothing but they depends on an address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// An address can open as many connections as it may hold, and as many again in each such time.
const REFILL: Duration = Duration::from_secs(10);
/// Addresses that are remembered. While there are this many, further ones are refused.
const MAX_ADDRESSES: usize = 1 << 18;

#[derive(Debug)]
struct Usage {
    open: u32,
    /// When it will again be able to open as many as it may hold.
    rested_at: Instant,
}

#[derive(Debug)]
struct Ledger {
    addresses: HashMap<IpAddr, Usage>,
    swept: Instant,
}

#[derive(Debug)]
struct Limits {
    most: u32,
    ledger: Mutex<Ledger>,
}

impl Limits {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How many connections each address may hold, and how fast it may open them. The default has no limit.
#[derive(Clone, Debug, Default)]
pub struct AddressLimiter(Option<Arc<Limits>>);

/// One connection's part of its address's quota, until it is dropped.
#[derive(Debug)]
pub struct AddressPermit(AddressLimiter, IpAddr);

/// One IPv6 subscriber has a whole /64.
fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl AddressLimiter {
    /// At most this many connections for each address. 0 is no limit.
    pub fn new(most: u32) -> Self {
        let ledger = Ledger { addresses: HashMap::new(), swept: Instant::now() };
        Self((most > 0).then(|| Limits { most, ledger: ledger.into() }.into()))
    }

    /// Whether `address` holds fewer than `few` connections, and has lately opened fewer than that.
    pub fn is_quiet(&self, address: IpAddr, few: u32) -> bool {
        let Some(limits) = &self.0 else { return true };
        let lately = Instant::now() + REFILL / limits.most * few.min(limits.most - 1);
        let ledger = limits.ledger();
        ledger
            .addresses
            .get(&subscriber(address))
            .is_none_or(|usage| usage.open < few && usage.rested_at < lately)
    }

    /// `None` if `address` has had its share.
    pub fn take(&self, address: IpAddr) -> Option<AddressPermit> {
        self.take_at(address, Instant::now())
    }

    fn take_at(&self, address: IpAddr, now: Instant) -> Option<AddressPermit> {
        let address = subscriber(address);
        if let Some(limits) = &self.0 {
            let Ledger { addresses, swept } = &mut *limits.ledger();
            if now >= *swept + REFILL {
                *swept = now;
                addresses.retain(|_, usage| usage.open > 0 || usage.rested_at > now);
            }
            if addresses.len() >= MAX_ADDRESSES && !addresses.contains_key(&address) {
                return None;
            }
            let usage = addresses.entry(address).or_insert(Usage { open: 0, rested_at: now });
            let rested_at = usage.rested_at.max(now) + REFILL / limits.most;
            if usage.open >= limits.most || rested_at > now + REFILL {
                return None;
            }
            *usage = Usage { open: usage.open + 1, rested_at };
        }
        Some(AddressPermit(self.clone(), address))
    }
}

impl Drop for AddressPermit {
    fn drop(&mut self) {
        if let AddressLimiter(Some(limits)) = &self.0 {
            limits.ledger().addresses.entry(self.1).and_modify(|usage| usage.open -= 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn an_address_holds_only_so_many_and_costs_others_nothing() {
        let (quota, start) = (AddressLimiter::new(3), Instant::now());
        let mut held: Vec<_> =
            (0..9).filter_map(|at| quota.take_at(ip("192.0.2.1"), start + at * REFILL)).collect();
        assert_eq!(
            (held.len(), quota.is_quiet(ip("::ffff:192.0.2.1"), 3), quota.is_quiet(ip("::2"), 3)),
            (3, false, true)
        );
        assert!(quota.take_at(ip("192.0.2.2"), start + 9 * REFILL).is_some());
        held.pop();
        assert!(quota.take_at(ip("192.0.2.1"), start + 9 * REFILL).is_some());
    }

    #[test]
    fn a_subnet_that_connects_in_a_loop_is_slowed_and_then_forgotten() {
        let (quota, start) = (AddressLimiter::new(100), Instant::now());
        let attempt = |at: u32| quota.take_at(ip(&format!("2001:db8::{at:x}")), start + at * REFILL / 10_000);
        assert_eq!((0..=20_000).filter_map(attempt).count(), 300);
        drop(quota.take_at(ip("192.0.2.1"), start + 4 * REFILL));
        assert_eq!(quota.0.unwrap().ledger().addresses.len(), 1);
    }
}
