//! Conversions between the game crate's plain data and the types of the store and of protobuf. Buffers are moved, and
//! never copied.

pub(crate) mod store;
pub(crate) mod wire;
