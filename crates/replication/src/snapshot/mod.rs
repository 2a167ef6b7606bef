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
//!
//! The gateway's side reads from top to bottom, and no file imports one above it:
//!
//! | File | Job |
//! |---|---|
//! | `encoder` | Finds what a client is due, selects what fits, and writes its packets. Start here |
//! | `interest`, `relevancy` | Updates the client's view, and lists what is due |
//! | `selection`, `priority` | Encodes what is due, and keeps what fits the budget |
//! | `viewer` | What is remembered about one client: its aliases, and what is in flight |
//! | `budget`, `round_trip` | How much a client's network carries, going by its acknowledgements |
//! | `baselines`, `baseline_age` | The samples that clients share, and each tick's encodings from them |
//! | `packet` | A packet's header and limits, and each record's framing |
//! | `record`, `delta`, `ack`, `bits`, `pool`, `link`, `stats` | Formats and containers |
//!
//! The client's side is `decoder`, which gives out the entities of `seen`.

mod ack;
mod baseline_age;
mod baselines;
mod bits;
mod budget;
mod decoder;
mod delta;
mod encoder;
mod history;
mod interest;
mod link;
mod packet;
mod pool;
mod priority;
mod record;
mod relevancy;
mod round_trip;
mod seen;
mod selection;
mod stats;
mod viewer;

pub use ack::Ack;
pub use decoder::{Change, Decoder};
pub use encoder::Encoder;
pub use link::{Link, Route};
pub use packet::{HEADER_BYTES, MAX_VIEW, WINDOW};
pub use seen::{Controlled, Seen};
pub use stats::Stats;
pub use viewer::Viewer;
