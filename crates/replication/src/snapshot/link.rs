//! What snapshots need to know of a client's connection.

/// What a client's connection can take this tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The largest datagram, in bytes. At least [`Self::MIN_DATAGRAM`].
    pub max_datagram: usize,
    /// The bytes that its transport has room for. The network may carry less.
    pub bytes: usize,
}

impl Link {
    /// The least that the encoder can work with.
    pub const MIN_DATAGRAM: usize = 64;
}

/// How a packet must travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// As a datagram.
    Datagram,
    /// On the reliable stream: it holds one record that is too large for a datagram.
    Stream,
}
