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
