//! Holds one client to its share of the gateway's queue, and of the runtime's time.

use std::time::{Duration, Instant};
use tokio::time::sleep_until;

const WINDOW: Duration = Duration::from_millis(100);
/// The most datagrams from one client, and the most frames, so that it cannot crowd others out of the state machine's
/// queue. Further datagrams are dropped, and further frames wait.
const MAX_TAKEN: u32 = 32;
/// Dropping a datagram costs time too, so no more than this many are read. It is enough to clear at once what piles up
/// behind a stall of some seconds.
const MAX_READ: u32 = 256;

/// When the present window ends, and how many have come in it.
#[derive(Default)]
pub(crate) struct Ration(Option<(Instant, u32)>);

impl Ration {
    /// Counts one more, and returns whether there is room for it.
    pub(crate) fn take(&mut self) -> bool {
        self.take_at(Instant::now())
    }

    fn take_at(&mut self, now: Instant) -> bool {
        self.0.take_if(|(ends, _)| now >= *ends);
        let (_, count) = self.0.get_or_insert((now + WINDOW, 0));
        *count = count.saturating_add(1);
        *count <= MAX_TAKEN
    }

    /// When the window ends, if `most` have come in it.
    fn end_after(&self, most: u32) -> Option<Instant> {
        self.0.filter(|(_, count)| *count >= most).map(|(ends, _)| ends)
    }

    async fn rest_after(&self, most: u32) {
        if let Some(ends) = self.end_after(most) {
            sleep_until(ends.into()).await;
        }
    }

    /// Counts one more, once there is room for it.
    pub(crate) async fn wait(&mut self) {
        while !self.take() {
            self.rest_after(MAX_TAKEN).await;
        }
    }

    /// Meanwhile TCP holds the sender back, and QUIC drops the oldest.
    pub(crate) async fn rest_if_flooded(&self) {
        self.rest_after(MAX_READ).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_read_only_in_part_and_less_of_it_is_taken() {
        let (mut ration, start) = (Ration::default(), Instant::now());
        let (mut now, mut read, mut taken) = (start, 0, 0);
        while now < start + 10 * WINDOW {
            (read, taken) = (read + 1, taken + u32::from(ration.take_at(now)));
            now = ration.end_after(MAX_READ).unwrap_or(now + Duration::from_micros(1));
        }
        assert_eq!((read, taken), (2560, 320));
    }
}
