//! What a swarm has counted so far. It can be read while the bots play.

use std::ops::Sub;
use std::sync::atomic::{AtomicU64, Ordering};

/// The index of each direction in a pair of counts.
pub(super) const DOWN: usize = 0;
pub(super) const UP: usize = 1;

#[derive(Debug, Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub(super) fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The running counts behind [`Totals`].
#[derive(Debug, Default)]
pub struct Meter {
    pub(super) joined: Counter,
    pub(super) missed_snapshots: Counter,
    pub(super) datagrams: [Counter; 2],
    pub(super) datagram_bytes: [Counter; 2],
    pub(super) wire_bytes: [Counter; 2],
}

/// Sums over a swarm's bots. A pair is for traffic to them, and then from them.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// The bots that have had their avatars.
    pub joined: u64,
    /// The ticks between a joined bot's snapshots. They count when the later snapshot comes.
    pub missed_snapshots: u64,
    /// The protocol's own datagrams.
    pub datagrams: [u64; 2],
    /// The bytes of those.
    pub datagram_bytes: [u64; 2],
    /// The payload of UDP or TCP, with what an [`Impairment`](crate::Impairment) then dropped.
    pub wire_bytes: [u64; 2],
}

impl Meter {
    /// The counts as they are now.
    pub fn read(&self) -> Totals {
        Totals {
            joined: self.joined.get(),
            missed_snapshots: self.missed_snapshots.get(),
            datagrams: self.datagrams.each_ref().map(Counter::get),
            datagram_bytes: self.datagram_bytes.each_ref().map(Counter::get),
            wire_bytes: self.wire_bytes.each_ref().map(Counter::get),
        }
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        let both = |now: [u64; 2], earlier: [u64; 2]| [now[DOWN] - earlier[DOWN], now[UP] - earlier[UP]];
        Self {
            joined: self.joined - earlier.joined,
            missed_snapshots: self.missed_snapshots - earlier.missed_snapshots,
            datagrams: both(self.datagrams, earlier.datagrams),
            datagram_bytes: both(self.datagram_bytes, earlier.datagram_bytes),
            wire_bytes: both(self.wire_bytes, earlier.wire_bytes),
        }
    }
}
