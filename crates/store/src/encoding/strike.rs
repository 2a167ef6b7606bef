//! A strike, as a Protocol Buffers message.

use super::damaged;
use crate::{StoreError, Strike};
use prost::Message;
use worldmesh_model::EntityId;

#[derive(Message)]
struct Stored {
    #[prost(fixed64, tag = "1")]
    build: u64,
    #[prost(string, tag = "2")]
    handler: String,
    #[prost(uint64, tag = "3")]
    entity: u64,
    #[prost(bool, tag = "4")]
    hung: bool,
    #[prost(bool, tag = "5")]
    by_client: bool,
    #[prost(uint64, tag = "6")]
    second: u64,
    #[prost(string, tag = "7")]
    cause: String,
}

pub(crate) fn encode(strike: &Strike) -> Vec<u8> {
    let Strike { build, handler, entity, hung, by_client, second, cause } = strike.clone();
    let entity = entity.map_or(0, EntityId::to_bits);
    Stored { build, handler, entity, hung, by_client, second, cause }.encode_to_vec()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Strike, StoreError> {
    let Stored { build, handler, entity, hung, by_client, second, cause } =
        Stored::decode(bytes).map_err(|_| damaged("a strike"))?;
    Ok(Strike { build, handler, entity: EntityId::from_bits(entity), hung, by_client, second, cause })
}
