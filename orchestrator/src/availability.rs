//! Whether a member of the cluster can be given work.

/// Whether a live zone can be given cells, or a gateway clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// It can give and take.
    Open,
    /// It has not reported lately. It cannot be told of a change, so it keeps what it has.
    Silent,
    /// It must give up all that it has.
    Draining,
}

impl Availability {
    /// Its name in metrics and in the console.
    pub fn label(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Silent => "silent",
            Self::Draining => "draining",
        }
    }
}
