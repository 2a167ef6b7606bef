//! Why a schema, a value or some bytes are refused.

use crate::bytes::Malformed;

/// A mistake in a game's declarations. It displays as the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid schema: {0}")]
pub struct SchemaError(#[doc(hidden)] pub String);

/// A value that its field does not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {reason}")]
#[non_exhaustive]
pub struct Invalid {
    /// The field, such as `Health.current`.
    pub field: String,
    /// What is wrong, such as `is NaN`.
    pub reason: String,
}

/// Why some bytes are not a value of their type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// They break the format.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// They hold a value that its field does not allow.
    #[error(transparent)]
    Invalid(#[from] Invalid),
}
