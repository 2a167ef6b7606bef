//! What an encoder counts, for metrics and benchmarks.

/// Totals since the encoder was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Deltas and entries sent.
    pub updates: u64,
    /// How many of those had to be encoded, and were not copied from another client's.
    pub encodings: u64,
    /// Bytes sent, headers included.
    pub bytes: u64,
    /// Datagrams with records that clients acknowledged.
    pub delivered: u64,
    /// Those that they did not, or got out of order.
    pub lost: u64,
    /// Samples held now as baselines or in flight.
    pub samples: usize,
}

impl std::iter::Sum for Stats {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, stats| Self {
            updates: sum.updates + stats.updates,
            encodings: sum.encodings + stats.encodings,
            bytes: sum.bytes + stats.bytes,
            delivered: sum.delivered + stats.delivered,
            lost: sum.lost + stats.lost,
            samples: sum.samples + stats.samples,
        })
    }
}
