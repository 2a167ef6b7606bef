//! When clients' inputs are read, and passed on to zones.
//!
//! A zone takes inputs once, at the start of its tick. So there is no hurry until that is near, and reading many at once
//! costs far less than being woken for each. Each pause is half of the time that is left: however far away a zone is,
//! some read comes shortly before the last moment at which its inputs could get there.

use std::time::Duration;
use worldmesh_model::Time;

/// It bounds what piles up in a socket, and what a handshake waits for each answer.
const LONGEST_PAUSE: Duration = Duration::from_millis(8);
/// With less than this left, a further read would be too late for the tick.
const LAST_CHANCE: Duration = Duration::from_micros(1600);

/// Inputs that are read earlier than this wait, since passing them on wakes three threads.
const SEND_WITHIN: Duration = Duration::from_millis(12);

/// The rhythm of the cluster's ticks, by this gateway's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadSchedule {
    /// When some tick began.
    pub(super) tick_start: Time,
    pub(super) tick_length: Duration,
}

impl ReadSchedule {
    pub(crate) fn tick_length(self) -> Duration {
        self.tick_length
    }

    fn until_next_tick(self, now: Time) -> Duration {
        let into_tick = now.saturating_sub(self.tick_start).as_nanos() % self.tick_length.as_nanos();
        self.tick_length - Duration::from_nanos(into_tick as u64)
    }

    /// Whether what is read `now` should be passed on at once.
    pub(crate) fn is_time_to_send(self, now: Time) -> bool {
        self.until_next_tick(now) <= SEND_WITHIN
    }

    /// The time of the read that follows one at `now`.
    pub(crate) fn next_after(self, now: Time) -> Time {
        let mut left = self.until_next_tick(now);
        if left < LAST_CHANCE {
            left += self.tick_length;
        }
        now + (left / 2).min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_are_few_reads_in_a_tick_and_the_last_comes_just_before_the_next() {
        for rate in [5, 30, 60, 120] {
            let tick_length = Duration::from_secs(1) / rate;
            let schedule = ReadSchedule { tick_start: Duration::from_millis(5), tick_length };
            let reads = Vec::from_iter(
                std::iter::successors(Some(schedule.tick_start), |now| Some(schedule.next_after(*now)))
                    .take(1000),
            );
            for tick in 1..20 {
                let start = schedule.tick_start + tick_length * tick;
                let before =
                    Vec::from_iter(reads.iter().filter(|at| (start - tick_length..start).contains(*at)));
                assert!(start - **before.last().unwrap() < LAST_CHANCE, "{rate} Hz");
                assert!(before.len() as u128 <= 4 + tick_length.as_millis() / 8, "{rate} Hz");
            }
        }
    }
}
