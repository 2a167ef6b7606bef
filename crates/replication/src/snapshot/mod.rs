//! Snapshots: what entered, changed and left a client's view, as bit-packed deltas in datagrams.
//!
//! ```text
//! packet = sequence (2 bytes), tick (its low 3 bytes), events, records, zero bits up to a whole byte
//! event  = code(1) 3 length bytes               an unreliable event
//! record = code(0) delta                        the next alias, with the same age as the last delta
//!        | code(gap) delta                      an alias `gap` ≥ 2 further on, with the same age
//!        | code(1) 0 code(gap − 1) age delta    with a new age
//!        | code(1) 1 code(gap − 1) entry        a delta from nothing, with the entity's id
//!        | code(1) 2 code(gap − 1)              it left
//! ```
//!
//! An *alias* is a small number for an entity in one client's view; they rise through a packet. A delta's
//! *age* names its baseline: what the packet that many ticks earlier said about that alias. Bits fill each
//! byte from the lowest; `code` is exponential Golomb, and the choice after `code(1)` takes two bits.
//!
//! What makes this safe under loss:
//! - A baseline is only ever a sample that the client acknowledged, so each datagram decodes alone.
//! - The client discards a datagram older than one it has decoded. Reordering is then just loss, and no
//!   old packet can affect an entity's new entry into view.
//! - An alias is reused only once its leave is acknowledged.
//! - A lost record is not repeated: the entity is due again, and its newest state is sent.

mod ack;
mod baselines;
mod bits;
mod choice;
mod decoder;
mod delta;
mod encoder;
mod interest;
mod lens;
mod packet;
mod pool;
mod priority;
mod seen;
mod shard;
mod viewer;

pub use ack::Ack;
pub use decoder::{Change, Decoder};
pub use encoder::{Encoder, Link, Route, Stats};
pub use seen::{Controlled, Seen};
pub use viewer::Viewer;

/// The most ticks whose records may be unacknowledged, and so the most samples that a client keeps of an
/// entity besides its baseline. Past it, a client gets only empty packets until it answers.
pub const WINDOW: usize = 32;

/// The length of a packet's header.
pub const HEADER_BYTES: usize = packet::HEADER_BITS / 8;

/// The most entities in one client's view. Any more wait for a free alias.
pub const MAX_VIEW: usize = 1 << 16;
