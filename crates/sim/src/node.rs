//! The ids of simulated processes.

/// Names a process in a [`Cluster`](crate::Cluster), or the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(pub(crate) usize);

impl Node {
    /// The store. It cannot crash or pause, but it can be cut off.
    pub const STORE: Self = Self(0);

    /// The address that a server here gives to others.
    pub(crate) fn address(self) -> String {
        self.0.to_string()
    }

    pub(crate) fn from_address(address: &str) -> Self {
        Self(address.parse().expect("a simulated server's address is its node's number"))
    }
}

/// Names a bot in a [`Cluster`](crate::Cluster).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BotId(pub(crate) Node);
