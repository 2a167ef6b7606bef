//! The ways in which a client fails.

use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Invalid, SchemaError};
use worldmesh_replication::wire::Close;

/// Why a session could not start, or has ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The client's own schema is invalid. No retry can work.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// The token or the authority that it was given cannot be used, or the gateway is not one that it trusts.
    #[error("{0}")]
    Credentials(String),
    /// The server runs another game, or another version of it. No retry can work.
    #[error("this client does not match the server's game: {0}")]
    Mismatch(String),
    /// The gateway closed the connection.
    #[error("the gateway closed the connection: {0}")]
    Closed(Close),
    /// The game ended the session, for this reason. Treat it as any other text from a server.
    #[error("kicked: {}", .0.escape_debug())]
    Kicked(String),
    /// The gateway is draining or overloaded. Resume at this host:port, or at any other gateway if it is empty.
    #[error("the gateway sent this client to another")]
    Redirected(String),
    /// The gateway could not be reached, or fell silent. A retry can work.
    #[error("{0}")]
    Transport(String),
    /// The gateway broke the protocol.
    #[error("the gateway sent {0}")]
    Protocol(#[from] Malformed),
}

impl Error {
    /// Whether [`Client::resume`](crate::Client::resume) on a new connection can work.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::Redirected(_))
            || matches!(self, Self::Closed(reason) if reason.is_passing())
    }
}

/// Why an input was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// It holds a value that its field does not allow, or it is not declared.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// Too many earlier inputs are not yet applied. It can be sent once some are.
    #[error("too many inputs are waiting to be applied")]
    Backlog,
    /// The avatar has stalled. Skip this tick's input: queueing it would delay every later one.
    #[error("the avatar is behind with its inputs")]
    Behind,
}
