//! Keeps a stall from turning into lasting delay.
//!
//! A zone takes one input a tick, and makes up for only 16 ticks that had none. A client that went on sending
//! through a longer stall would leave a queue that never shortens.

/// How many more inputs may be unapplied than when all is well.
const SLACK: usize = 12;
/// What is normal is judged over one to two times this many acknowledgements, so it follows the round trip.
const WINDOW: u32 = 150;

#[derive(Debug, Default)]
pub(crate) struct Pace {
    /// The fewest inputs that were unapplied at an acknowledgement, in this window and in the last.
    fewest: [Option<usize>; 2],
    count: u32,
}

impl Pace {
    /// An acknowledgement came while this many inputs were unapplied.
    pub(crate) fn acknowledged(&mut self, unapplied: usize) {
        self.fewest[0] = Some(self.fewest[0].map_or(unapplied, |fewest| fewest.min(unapplied)));
        self.count += 1;
        if self.count == WINDOW {
            (self.fewest, self.count) = ([None, self.fewest[0]], 0);
        }
    }

    pub(crate) fn is_behind(&self, unapplied: usize) -> bool {
        self.fewest.into_iter().flatten().min().is_some_and(|fewest| unapplied >= fewest + SLACK)
    }
}
