//! Limits on what one address can take of a public port.
//!
//! An address is not a client: a whole campus or mobile network can be behind one. So the limits are generous, and
//! nothing but they depends on an address.

use crate::warning::RareWarning;
use governor::clock::{Clock, MonotonicClock};
use governor::middleware::StateInformationMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// An address can open as many connections as it may hold, and as many again in each such time.
const REFILL: Duration = Duration::from_secs(10);
/// Addresses that are remembered. While there are this many, further ones are refused.
const MAX_ADDRESSES: usize = 1 << 18;

#[derive(Debug)]
struct Usage<C: Clock> {
    open: u32,
    new_connections: RateLimiter<NotKeyed, InMemoryState, C, StateInformationMiddleware>,
    /// By when that will allow a whole burst again. It is noted here because asking a limiter uses some of it up.
    refilled_at: C::Instant,
}

#[derive(Debug)]
struct Addresses<C: Clock> {
    usage: HashMap<IpAddr, Usage<C>>,
    next_sweep_at: C::Instant,
}

#[derive(Debug)]
struct Limits<C: Clock> {
    /// Its burst is also the most connections that an address may hold.
    quota: Quota,
    clock: C,
    addresses: Mutex<Addresses<C>>,
    warning: RareWarning,
}

impl<C: Clock> Limits<C> {
    fn addresses(&self) -> MutexGuard<'_, Addresses<C>> {
        self.addresses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn max_open(&self) -> u32 {
        self.quota.burst_size().get()
    }

    /// When this many connections will have been refilled.
    fn after_refilling(&self, now: C::Instant, connections: u32) -> C::Instant {
        now + (self.quota.replenish_interval() * connections).into()
    }
}

impl<C: Clock + Clone> Limits<C> {
    /// Counts one more connection from `address`, if it may have one.
    fn try_open(&self, address: IpAddr) -> bool {
        let mut addresses = self.addresses();
        let now = self.clock.now();
        if now >= addresses.next_sweep_at {
            addresses.next_sweep_at = now + REFILL.into();
            addresses.usage.retain(|_, usage| usage.open > 0 || usage.refilled_at > now);
        }
        if addresses.usage.len() >= MAX_ADDRESSES && !addresses.usage.contains_key(&address) {
            return false;
        }
        let usage = addresses.usage.entry(address).or_insert_with(|| Usage {
            open: 0,
            new_connections: RateLimiter::new(self.quota, InMemoryState::default(), self.clock.clone()),
            refilled_at: now,
        });
        if usage.open >= self.max_open() {
            return false;
        }
        let Ok(state) = usage.new_connections.check() else { return false };
        usage.open += 1;
        usage.refilled_at = self.after_refilling(now, self.max_open() - state.remaining_burst_capacity());
        true
    }
}

/// How many connections each address may hold, and how fast it may open them. The default has no limit.
#[derive(Clone, Debug, Default)]
pub struct AddressLimiter<C: Clock = MonotonicClock>(Option<Arc<Limits<C>>>);

/// One connection's part of its address's quota, until it is dropped.
#[derive(Debug)]
pub struct AddressPermit<C: Clock = MonotonicClock> {
    limiter: AddressLimiter<C>,
    address: IpAddr,
}

/// The address that a peer is counted under. One IPv6 customer has a whole /64.
fn counted_address(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl AddressLimiter {
    /// At most this many connections for each address. 0 is no limit.
    pub fn new(max_open: u32) -> Self {
        Self::with_clock(max_open, MonotonicClock)
    }
}

impl<C: Clock + Clone> AddressLimiter<C> {
    fn with_clock(max_open: u32, clock: C) -> Self {
        let Some(burst) = NonZeroU32::new(max_open) else { return Self(None) };
        let quota =
            Quota::with_period(REFILL / max_open).expect("the period is at least 2 ns").allow_burst(burst);
        let addresses = Addresses { usage: HashMap::new(), next_sweep_at: clock.now() + REFILL.into() };
        Self(Some(Arc::new(Limits {
            quota,
            clock,
            addresses: Mutex::new(addresses),
            warning: RareWarning::default(),
        })))
    }

    /// Whether `address` holds fewer than `threshold` connections, and has lately opened fewer than that.
    pub fn is_quiet(&self, address: IpAddr, threshold: u32) -> bool {
        let Some(limits) = &self.0 else { return true };
        let soon = limits.after_refilling(limits.clock.now(), threshold.min(limits.max_open() - 1));
        let addresses = limits.addresses();
        let usage = addresses.usage.get(&counted_address(address));
        usage.is_none_or(|usage| usage.open < threshold && usage.refilled_at < soon)
    }

    /// `None` if `address` is over its quota.
    pub fn take(&self, address: IpAddr) -> Option<AddressPermit<C>> {
        let address = counted_address(address);
        if let Some(limits) = &self.0
            && !limits.try_open(address)
        {
            if limits.warning.is_due() {
                tracing::warn!(
                    %address,
                    "a connection is refused: one address may hold {}, and open as many in {REFILL:?}; if many players \
                     share it, as they do behind a proxy, raise --connections-per-address",
                    limits.max_open()
                );
            }
            return None;
        }
        Some(AddressPermit { limiter: self.clone(), address })
    }
}

impl<C: Clock> Drop for AddressPermit<C> {
    fn drop(&mut self) {
        if let Some(limits) = &self.limiter.0
            && let Some(usage) = limits.addresses().usage.get_mut(&self.address)
        {
            usage.open -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use governor::clock::FakeRelativeClock;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn an_address_holds_only_so_many_and_costs_others_nothing() {
        let clock = FakeRelativeClock::default();
        let quota = AddressLimiter::with_clock(3, clock.clone());
        let mut held = Vec::new();
        for _ in 0..9 {
            if let Some(permit) = quota.take(ip("192.0.2.1")) {
                held.push(permit);
            }
            clock.advance(REFILL);
        }
        assert_eq!(held.len(), 3);
        assert!(!quota.is_quiet(ip("::ffff:192.0.2.1"), 3));
        assert!(quota.is_quiet(ip("::2"), 3));
        assert!(quota.take(ip("192.0.2.2")).is_some());
        held.pop();
        assert!(quota.take(ip("192.0.2.1")).is_some());
    }

    #[test]
    fn a_subnet_that_connects_in_a_loop_is_slowed_and_then_forgotten() {
        let clock = FakeRelativeClock::default();
        let quota = AddressLimiter::with_clock(100, clock.clone());
        let mut accepted = 0;
        for host in 0..=20_000 {
            accepted += usize::from(quota.take(ip(&format!("2001:db8::{host:x}"))).is_some());
            clock.advance(REFILL / 10_000);
        }
        assert_eq!(accepted, 300);
        assert!(!quota.is_quiet(ip("2001:db8::1"), 8));
        clock.advance(2 * REFILL);
        drop(quota.take(ip("192.0.2.1")));
        assert_eq!(quota.0.unwrap().addresses().usage.len(), 1);
    }
}
