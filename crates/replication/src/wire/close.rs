//! The reasons for which a connection ends.

/// Why a connection was closed. The number is its code in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Close {
    /// The peer let go of the connection. The avatar waits a while for its client to resume.
    #[error("the connection was dropped")]
    Dropped = 0,
    /// Another gateway, or this one once it is back, will do.
    #[error("the gateway is shutting down")]
    ShuttingDown = 1,
    /// A retry cannot work.
    #[error("the client and the gateway speak different protocol versions")]
    Version = 2,
    /// A bug in the peer.
    #[error("the peer broke the protocol")]
    Protocol = 3,
    /// A retry needs another name.
    #[error("an account's name must be 1 to 128 bytes, or 127 for a guest, with no control characters")]
    Account = 4,
    /// A retry can work.
    #[error("the world could not be joined in time; it is overloaded, or part of the cluster is not running")]
    Unavailable = 5,
    /// A retry would close the newer session in turn.
    #[error("the account logged in somewhere else")]
    Replaced = 6,
    /// A retry can work.
    #[error("the avatar is no longer in the world")]
    AvatarGone = 7,
    /// A retry can work.
    #[error("the client is too slow")]
    TooSlow = 8,
    /// Another gateway will do.
    #[error("the gateway is full, or overloaded")]
    Full = 9,
    /// A retry needs an operator first.
    #[error("the avatar is quarantined after a fault in the game; an operator must release it")]
    Quarantined = 10,
    /// The client is done, and its avatar is parked at once.
    #[error("the client left")]
    Left = 11,
    /// A new login is for the game to allow. The reason came before this, on the stream.
    #[error("the game ended the session")]
    Kicked = 12,
    /// A retry needs a token from the game's login service.
    #[error("a valid token is needed; this one is missing, forged, or meant for another audience")]
    Unauthorised = 13,
    /// A retry needs a fresh token.
    #[error("the token has expired")]
    Expired = 14,
    /// A retry can work, and is a fresh login.
    #[error("the world went back to an earlier state")]
    RolledBack = 15,
}

impl Close {
    const PASSING: [Self; 7] = [
        Self::Dropped,
        Self::ShuttingDown,
        Self::Unavailable,
        Self::AvatarGone,
        Self::TooSlow,
        Self::Full,
        Self::RolledBack,
    ];

    /// The reason with this code.
    #[doc(hidden)]
    pub fn from_code(code: u64) -> Option<Self> {
        use Close::*;
        let permanent =
            [Left, Version, Protocol, Account, Replaced, Quarantined, Kicked, Unauthorised, Expired];
        Self::PASSING.into_iter().chain(permanent).find(|close| *close as u64 == code)
    }

    /// Whether connecting again can work.
    pub fn is_passing(self) -> bool {
        Self::PASSING.contains(&self)
    }
}
