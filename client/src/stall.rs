//! Keeps a stall from turning into lasting delay.
//!
//! A zone takes one input a tick, and makes up for only 16 ticks that had none. A client that went on sending
//! through a longer stall would leave a queue that never shortens.

/// How many more inputs may be unapplied than when all is well.
const SLACK: usize = 12;
/// What is normal is judged over one to two times this many acknowledgements, so it follows the round trip.
const WINDOW: u32 = 150;

#[derive(Debug, Default)]
pub(crate) struct StallDetector {
    /// The fewest inputs that were unapplied at an acknowledgement in this window.
    fewest: Option<usize>,
    fewest_in_last_window: Option<usize>,
    acks_in_window: u32,
}

impl StallDetector {
    /// An acknowledgement came while this many inputs were unapplied.
    pub(crate) fn record_ack(&mut self, unapplied: usize) {
        self.fewest = Some(self.fewest.map_or(unapplied, |fewest| fewest.min(unapplied)));
        self.acks_in_window += 1;
        if self.acks_in_window == WINDOW {
            self.fewest_in_last_window = self.fewest.take();
            self.acks_in_window = 0;
        }
    }

    pub(crate) fn is_stalled(&self, unapplied: usize) -> bool {
        let normal = self.fewest.into_iter().chain(self.fewest_in_last_window).min();
        normal.is_some_and(|normal| unapplied >= normal + SLACK)
    }
}
