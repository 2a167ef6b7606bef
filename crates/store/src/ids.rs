//! How ids stay unique when a store goes back in time, and so forgets what it has issued.
//!
//! Ids stay below ceilings that rise with the world's age, by the store's clock. Whenever the store may have gone back,
//! they *jump* to those ceilings.
//!
//! | Part of an id | Bits | Its ceiling rises by | For |
//! |---|---|---|---|
//! | The serial of an account or a key | 40 | [`KEYS_PER_S`], from [`FIRST_KEY_CEILING`] | [`LIFETIME_S`] |
//! | A zone | 24 | One in [`SECONDS_PER_ZONE`] | The same |
//! | The serial of a spawn | 40 | [`SPAWNS_PER_US`] | 3 days, and then it starts again |
//!
//! Zones must be able to start in bursts, so their ids may pass their ceiling, and a rollback can give such an id out
//! again. Its entities' ids still differ, because after a jump each zone starts its serials at their ceiling, which
//! rises faster than a zone can spawn.

use worldmesh_model::ZoneId;

/// 30 years. The ceilings stop rising then, a little short of the last ids.
pub const LIFETIME_S: u64 = 30 * 365 * 24 * 60 * 60;
/// A world's creation time is by the clock of the zone that generated it, which may be this far ahead of the store's.
/// Its age counts from that much earlier, or the ceilings would stand still at first.
pub const CLOCK_LEAD_S: u64 = 24 * 60 * 60;
/// The key ceiling at age 0. It is above any serial that a world is generated with.
pub const FIRST_KEY_CEILING: u64 = 1 << 32;
/// How many accounts and keyed entities can be made in a second, on average since the last jump.
pub const KEYS_PER_S: u64 = 1024;
/// How often a zone can start, on average, without outrunning the ceiling.
pub const SECONDS_PER_ZONE: u64 = 64;
/// How fast the ceiling of a zone's serials rises.
pub const SPAWNS_PER_US: u64 = 2;
/// A zone's first serial is below this, which leaves each zone at least the upper half of the serials.
pub(crate) const FIRST_SERIALS: u64 = 1 << 39;
/// The longest that a new key waits for its ceiling. Keys that are further ahead show that the clock was set back,
/// and waiting for it would stop the world.
pub(crate) const MAX_WAIT_S: u64 = 64;

/// The time since a world was generated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Age {
    us: u64,
}

impl Age {
    pub fn new(created_unix_us: u64, now_unix_us: u64) -> Self {
        let us = (now_unix_us + CLOCK_LEAD_S * 1_000_000).saturating_sub(created_unix_us);
        Self { us: us.min(LIFETIME_S * 1_000_000) }
    }

    pub fn key_ceiling(self) -> u64 {
        FIRST_KEY_CEILING + self.us * KEYS_PER_S / 1_000_000
    }

    /// The highest serial that a key may have now, in a world that has used those up to `used`. It may be a second
    /// early, since no restore is that quick.
    pub fn highest_key(self, used: u64) -> u64 {
        if used >= self.key_ceiling() + KEYS_PER_S * MAX_WAIT_S {
            return u64::MAX;
        }
        self.key_ceiling() + KEYS_PER_S
    }

    pub fn zone_ceiling(self) -> ZoneId {
        // A young world keeps its small zone ids, which need not be unique.
        ZoneId(((self.us / 1_000_000).saturating_sub(CLOCK_LEAD_S) / SECONDS_PER_ZONE) as u32)
    }

    pub fn spawn_ceiling(self) -> u64 {
        self.us * SPAWNS_PER_US % FIRST_SERIALS
    }
}

/// The system's clock, in microseconds since 1970.
pub(crate) fn unix_us() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
