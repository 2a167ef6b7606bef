//! A link between two servers, as their state machines see it.

/// What happened on a link.
#[derive(Clone, Debug, PartialEq)]
pub enum LinkEvent<Frame> {
    /// A stream opened.
    Up,
    /// The peer sent this.
    Frame(Frame),
    /// The stream ended. Frames that were sent on it may not have arrived.
    Down,
}
