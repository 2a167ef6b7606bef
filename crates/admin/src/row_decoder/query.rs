//! From the names that people and programs give an entity to its row.

use worldmesh_model::{EntityId, KindId, Schema, ZoneId};
use worldmesh_replication::wire::spellings;
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Address, Request};

/// All that `query` could name, in the order in which to try them.
pub(super) fn addresses(schema: &Schema, query: &str) -> Vec<Address> {
    if let Some(account) = query.strip_prefix(ACCOUNT_KEY_PREFIX) {
        return accounts(account);
    }
    let mut addresses = Vec::new();
    if let Some(id) = parse_id(query) {
        addresses.push(Address::Entity(id));
    }
    if let Some((kind, key)) = query.split_once(':')
        && let Some(kind) = keyed_kind(schema, kind)
    {
        addresses.push(Address::keyed(kind, key));
    }
    addresses.extend(accounts(query));
    addresses
}

/// The name as it is, and then in the Unicode forms that another keyboard would have typed.
pub(crate) fn accounts(name: &str) -> Vec<Address> {
    spellings(name).iter().map(|spelling| Address::account(spelling)).collect()
}

/// An id as a number, or in the form that logs have: the issuer and the serial, as in e3.17.
fn parse_id(query: &str) -> Option<EntityId> {
    let Some(logged) = query.strip_prefix('e') else { return EntityId::from_bits(query.parse().ok()?) };
    let (issuer, serial) = logged.split_once('.')?;
    let issuer = ZoneId(issuer.parse().ok()?);
    let serial = serial.parse().ok()?;
    let is_in_range = issuer <= ZoneId::MAX && (1..=EntityId::MAX_SERIAL).contains(&serial);
    is_in_range.then(|| EntityId::new(issuer, serial))
}

/// The kind with this name, if it has keys.
pub(crate) fn keyed_kind(schema: &Schema, name: &str) -> Option<KindId> {
    let kind = schema.kinds.iter().find(|kind| kind.name == name)?;
    schema.keyed.contains(&kind.id).then_some(kind.id)
}

/// The request that reads the row at `address`. It never makes one.
pub(crate) fn read_request(address: Address) -> Request {
    match address {
        Address::Entity(id) => Request::ReadRow(id),
        Address::Key(key) | Address::KeyOrNew(key, _) => Request::ReadKeyed(key),
    }
}
