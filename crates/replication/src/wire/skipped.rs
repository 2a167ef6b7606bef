//! The event by which a zone tells a client that it did not run one of its RPCs.
//!
//! It is numbered and sent as the game's reliable events are, under the id 0, which no game can declare.
//!
//! ```text
//! skipped = 0, action number, RPC's id, cause;  all varints
//! ```

use bytes::Bytes;
use worldmesh_model::Rpc;
use worldmesh_model::bytes::{Malformed, Reader, put_varint};

const EVENT_ID: u8 = 0;

/// Why an RPC was not run. The number is its code in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipCause {
    /// A zone that has since crashed may have run it. All, some or none of its effects may have lasted.
    MayHaveRun = 0,
    /// Its handler is switched off, after faults in the game's code.
    SwitchedOff = 1,
}

/// An RPC that counts as applied, but was not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// Its number among the client's inputs and reliable RPCs, which count from 1.
    pub order: u32,
    /// The id of its type.
    pub rpc: u16,
    /// Why.
    pub cause: SkipCause,
}

impl Skipped {
    /// Whether the RPC was an `R`.
    pub fn is<R: Rpc>(&self) -> bool {
        self.rpc == R::ID
    }

    /// The whole event, with its id.
    #[doc(hidden)]
    pub fn encode(&self) -> Bytes {
        let mut out = vec![EVENT_ID];
        put_varint(&mut out, self.order.into());
        put_varint(&mut out, self.rpc.into());
        put_varint(&mut out, self.cause as u64);
        out.into()
    }

    /// Reads what [`Self::encode`] wrote. Gives `None` for an event with any other id.
    #[doc(hidden)]
    pub fn decode(event: &[u8]) -> Result<Option<Self>, Malformed> {
        let Some((&EVENT_ID, body)) = event.split_first() else { return Ok(None) };
        let mut reader = Reader::new(body);
        let order = reader.varint()?;
        let rpc = reader.varint()?;
        let cause = match reader.varint::<u64>()? {
            0 => SkipCause::MayHaveRun,
            1 => SkipCause::SwitchedOff,
            _ => return Err(Malformed("an RPC was skipped for an unknown cause")),
        };
        if !reader.is_empty() {
            return Err(Malformed("an event is too long"));
        }
        Ok(Some(Self { order, rpc, cause }))
    }
}
