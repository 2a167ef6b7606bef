//! Mail as a Protocol Buffers message, for backups, for the log, and between zones.

use crate::{self as contract, Letter, MailId};
use prost::Message;
use worldmesh_model::{EntityId, Tick};

#[derive(Message)]
pub(crate) struct Mail {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    receiver: u64,
    #[prost(bool, tag = "3")]
    returned: bool,
    #[prost(uint64, optional, tag = "4")]
    returned_by: Option<u64>,
    #[prost(uint64, tag = "5")]
    posted: u64,
    #[prost(uint64, tag = "6")]
    sender: u64,
    #[prost(fixed64, tag = "7")]
    seed: u64,
    #[prost(uint64, tag = "8")]
    tick: u64,
    #[prost(uint32, tag = "9")]
    ordinal: u32,
    #[prost(uint32, tag = "10")]
    message: u32,
    #[prost(bytes, tag = "11")]
    body: Vec<u8>,
    #[prost(string, optional, tag = "12")]
    order_key: Option<String>,
    #[prost(string, optional, tag = "13")]
    reason: Option<String>,
    #[prost(uint64, tag = "14")]
    caller: u64,
    #[prost(uint64, optional, tag = "15")]
    caller_proven_at: Option<u64>,
}

impl Mail {
    pub fn new(
        contract::Mail { id, to, returned, returned_by, posted, letter, reason, waiting: _ }: contract::Mail,
    ) -> Self {
        let Letter { sender, seed, tick, ordinal, message, body, order_key, caller } = letter;
        Self {
            id: id.0,
            receiver: to.to_bits(),
            returned,
            returned_by: returned_by.map(EntityId::to_bits),
            posted: posted.0,
            sender: sender.to_bits(),
            seed,
            tick: tick.0,
            ordinal,
            message: message.into(),
            body,
            order_key,
            reason,
            caller: caller.map_or(0, |caller| caller.avatar.to_bits()),
            caller_proven_at: caller.and_then(|caller| caller.proven_at),
        }
    }

    /// `None` if a value is out of range.
    pub fn into_mail(self) -> Option<contract::Mail> {
        Some(contract::Mail {
            id: MailId(self.id),
            to: EntityId::from_bits(self.receiver)?,
            returned: self.returned,
            returned_by: match self.returned_by {
                Some(bits) => Some(EntityId::from_bits(bits)?),
                None => None,
            },
            posted: Tick(self.posted),
            letter: Letter {
                sender: EntityId::from_bits(self.sender)?,
                seed: self.seed,
                tick: Tick(self.tick),
                ordinal: self.ordinal,
                message: self.message.try_into().ok()?,
                body: self.body,
                order_key: self.order_key,
                caller: EntityId::from_bits(self.caller)
                    .map(|avatar| contract::Caller { avatar, proven_at: self.caller_proven_at }),
            },
            // Deferred mail is tried again after an import.
            waiting: false,
            reason: self.reason,
        })
    }
}
