//! What a client sends in datagrams.
//!
//! ```text
//! upstream = acknowledgement, first input, count of unreliable RPCs, [first of those], (length, action) for each
//!            unreliable RPC and then for each input or reliable RPC
//! action   = seen (2 bytes), target (0 for the avatar), command;   the other numbers are varints
//! ```

use crate::snapshot::Ack;
use bytes::Bytes;
use worldmesh_model::bytes::{Malformed, Reader, put_prefixed, put_varint};
use worldmesh_model::{ActionId, EntityId};

/// The most inputs in one datagram, and the most that a zone queues for one avatar.
pub const MAX_INPUTS: usize = 64;
/// The same for unreliable RPCs.
pub const MAX_UNRELIABLE: usize = 16;
/// The longest encoded action.
pub const MAX_INPUT_BYTES: usize = 528;

/// An input or an RPC, with its target and the moment that its sender was showing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action<'a> {
    /// The short form of the moment that the client was showing.
    pub seen: u16,
    /// `None` for the avatar.
    pub target: Option<EntityId>,
    /// As the catalog writes it.
    pub command: &'a [u8],
}

impl<'a> Action<'a> {
    /// Its wire form.
    pub fn encode(&self) -> Bytes {
        let mut out = self.seen.to_le_bytes().to_vec();
        put_varint(&mut out, self.target.map_or(0, EntityId::to_bits));
        out.extend(self.command);
        out.into()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let seen = u16::from_le_bytes(reader.array()?);
        let target = EntityId::from_bits(reader.varint()?);
        Ok(Self { seen, target, command: reader.rest() })
    }

    /// Whether these bytes are an RPC. All else, however garbled, is held to the rate of inputs.
    pub fn is_rpc(bytes: &'a [u8]) -> bool {
        Self::decode(bytes).is_ok_and(|action| ActionId::is_rpc(action.command))
    }
}

/// A client's datagram: an acknowledgement, and the oldest inputs and RPCs that it has not seen applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    /// What it has decoded.
    pub ack: Ack,
    /// The number of the oldest input that it holds. They count from 1, and on through a resume.
    pub first_input: u32,
    /// That input and those after it.
    pub inputs: Vec<Bytes>,
    /// How many unreliable RPCs it sent before these, by which a gateway knows a repeated datagram.
    pub unreliable_before: u32,
    /// Its new unreliable RPCs.
    pub unreliable: Vec<Bytes>,
}

impl Upstream {
    /// One that only acknowledges.
    pub fn of(ack: &Ack) -> Self {
        Self {
            ack: ack.clone(),
            first_input: 1,
            inputs: Vec::new(),
            unreliable_before: 0,
            unreliable: Vec::new(),
        }
    }

    /// Its wire form.
    pub fn encode(&self) -> Bytes {
        let mut out = Vec::new();
        self.ack.write(&mut out);
        put_varint(&mut out, self.first_input.into());
        put_varint(&mut out, self.unreliable.len() as u64);
        if !self.unreliable.is_empty() {
            put_varint(&mut out, self.unreliable_before.into());
        }
        for action in self.unreliable.iter().chain(&self.inputs) {
            put_prefixed(&mut out, action);
        }
        out.into()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &Bytes) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let ack = Ack::read(&mut reader)?;
        let first_input = reader.varint()?;
        let count = reader.varint::<usize>()?;
        if !(1..u32::MAX - MAX_INPUTS as u32).contains(&first_input) {
            return Err(Malformed("an input's number is out of range"));
        }
        let unreliable_before = if count > 0 { reader.varint()? } else { 0 };
        // The unreliable RPCs come first.
        let mut actions = Vec::new();
        while !reader.is_empty() || actions.len() < count {
            let action = reader.prefixed()?;
            if action.len() > MAX_INPUT_BYTES || count > MAX_UNRELIABLE || actions.len() == count + MAX_INPUTS
            {
                return Err(Malformed("an input is too long, or there are too many"));
            }
            actions.push(bytes.slice_ref(action));
        }
        let unreliable = actions.drain(..count).collect();
        Ok(Self { ack, first_input, inputs: actions, unreliable_before, unreliable })
    }
}
