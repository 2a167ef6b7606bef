//! Holds one client to its share of the state machine's queue, and of its worker's time.
//!
//! Each limit is a burst that refills evenly over [`WINDOW`]. A client that has used one up is left unread for a whole
//! window, and not only until there is room for one more, so that a flood is seldom visited.

use governor::clock::{Clock, MonotonicClock};
use governor::middleware::StateInformationMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use std::num::NonZeroU32;
use std::time::Duration;

pub(super) const WINDOW: Duration = Duration::from_millis(100);
/// The most datagrams from one client, and the most frames, so that it cannot crowd others out of the state machine's
/// queue. Further datagrams are dropped, and further frames wait.
const MAX_TAKEN: u32 = 32;
/// Dropping a datagram costs time too, so no more than this many are read. It is enough to clear at once what piles up
/// behind a stall of some seconds.
const MAX_READ: u32 = 256;

type Bucket<C> = RateLimiter<NotKeyed, InMemoryState, C, StateInformationMiddleware>;

fn per_window<C: Clock>(count: u32, clock: C) -> Bucket<C> {
    let burst = NonZeroU32::new(count).expect("no limit is 0");
    let quota = Quota::with_period(WINDOW / count).expect("the period is not 0").allow_burst(burst);
    RateLimiter::new(quota, InMemoryState::default(), clock)
}

/// Limits what one client sends.
pub(super) struct Limiter<C: Clock = MonotonicClock> {
    frames: Bucket<C>,
    taken: Bucket<C>,
    read: Bucket<C>,
}

/// Counts one more. Returns whether there is room for another.
fn has_room_after_one<C: Clock>(bucket: &Bucket<C>) -> bool {
    bucket.check().is_ok_and(|state| state.remaining_burst_capacity() > 0)
}

/// What to do about a datagram that was read.
pub(super) struct DatagramVerdict {
    /// If not, it is dropped.
    pub(super) is_taken: bool,
    /// If so, read no more for a [`WINDOW`].
    pub(super) is_flood: bool,
}

impl Limiter {
    pub(super) fn new() -> Self {
        Self::with_clock(MonotonicClock)
    }
}

impl<C: Clock + Clone> Limiter<C> {
    fn with_clock(clock: C) -> Self {
        Self {
            frames: per_window(MAX_TAKEN, clock.clone()),
            taken: per_window(MAX_TAKEN, clock.clone()),
            read: per_window(MAX_READ, clock),
        }
    }

    /// Counts a frame that was read. Returns whether to read no more for a [`WINDOW`].
    pub(super) fn is_frame_flood(&self) -> bool {
        !has_room_after_one(&self.frames)
    }

    pub(super) fn check_datagram(&self) -> DatagramVerdict {
        DatagramVerdict { is_taken: self.taken.check().is_ok(), is_flood: !has_room_after_one(&self.read) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use governor::clock::FakeRelativeClock;

    #[test]
    fn a_flood_is_read_only_in_part_and_less_of_it_is_taken() {
        let clock = FakeRelativeClock::default();
        let limiter = Limiter::with_clock(clock.clone());
        let mut read = 0;
        let mut taken = 0;
        while Duration::from(clock.now()) < 10 * WINDOW {
            let verdict = limiter.check_datagram();
            read += 1;
            taken += u32::from(verdict.is_taken);
            clock.advance(if verdict.is_flood { WINDOW } else { Duration::from_micros(1) });
        }
        assert_eq!((read, taken), (2560, 320));
    }
}
