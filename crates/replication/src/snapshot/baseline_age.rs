//! Keeps the age of a client's baselines steady.
//!
//! Clients share an encoding only if they have the same baseline, and that had the same baseline in its turn. A client
//! whose acknowledgements come now sooner and now later would share with few. So one that comes early waits for a tick.

/// The ticks that are judged together.
const PERIOD_TICKS: u8 = 32;
/// Few acknowledgements are back within one tick, so those would have a set of encodings to themselves.
const YOUNGEST: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct BaselineAge {
    /// From the last period.
    steady: u8,
    youngest_possible: u8,
    oldest_possible: u8,
    ticks: u8,
}

impl BaselineAge {
    /// Takes in the age that baselines could have in this tick, and gives the least that they should have.
    pub(super) fn update(&mut self, possible: u64) -> u64 {
        let possible = u8::try_from(possible).unwrap_or(u8::MAX);
        if self.ticks == 0 {
            self.youngest_possible = possible;
            self.oldest_possible = possible;
        }
        self.youngest_possible = self.youngest_possible.min(possible);
        self.oldest_possible = self.oldest_possible.max(possible);
        self.ticks = (self.ticks + 1) % PERIOD_TICKS;
        if self.ticks == 0 {
            self.steady = self.oldest_possible.min(self.youngest_possible.saturating_add(1)).max(YOUNGEST);
        }
        // After a long stall, the last period says nothing of this one.
        self.steady.min(possible.saturating_add(2)).into()
    }
}
