//! Events on their way from an avatar to its client.
//!
//! They are acknowledged end to end: the avatar keeps each one, across handoffs, until its client has heard it.
//! So a gateway only passes them on, and any link between the two may lose, repeat or reorder whole frames.
//!
//! ```text
//! events = number, then (number, length, event) for each;  number = generation, ordinal;  all varints
//! ```

use bytes::Bytes;
use worldmesh_model::bytes::{Malformed, Reader, put_prefixed, put_varint};

/// Orders one avatar's events. A claim raises the generation, so numbers rise even after a rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventNumber {
    /// The avatar's generation when the event was sent.
    pub generation: u64,
    /// Counts from 1 within that generation.
    pub ordinal: u64,
}

impl EventNumber {
    pub(super) fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        for part in [self.generation, self.ordinal] {
            put_varint(&mut out, part);
        }
        out
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { generation: reader.varint()?, ordinal: reader.varint()? })
    }
}

/// Consecutive events of one avatar.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Events {
    /// A client that has not heard this number has missed something, and waits for these to be sent again.
    pub after: EventNumber,
    /// Each in its wire form.
    pub events: Vec<(EventNumber, Bytes)>,
}

impl Events {
    /// Its wire form.
    pub fn encode(&self) -> Bytes {
        let mut out = self.after.encode();
        for (number, event) in &self.events {
            out.extend(number.encode());
            put_prefixed(&mut out, event);
        }
        out.into()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &Bytes) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let after = EventNumber::read(&mut reader)?;
        let mut events = Vec::new();
        while !reader.is_empty() {
            events.push((EventNumber::read(&mut reader)?, bytes.slice_ref(reader.prefixed()?)));
        }
        Ok(Self { after, events })
    }
}
