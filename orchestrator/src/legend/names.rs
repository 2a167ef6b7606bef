//! From the names that people and programs give an entity to its row.

use super::RowDecoder;
use worldmesh_model::{EntityId, KindId, ZoneId};
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Address, Request};

/// As a number, or in the form that logs have: the issuer and the serial, as in e3.17.
fn id(query: &str) -> Option<EntityId> {
    let logged = || {
        let (issuer, serial) = query.strip_prefix('e')?.split_once('.')?;
        let (issuer, serial) = (ZoneId(issuer.parse().ok()?), serial.parse().ok()?);
        (issuer <= ZoneId::MAX && (1..=EntityId::MAX_SERIAL).contains(&serial))
            .then(|| EntityId::new(issuer, serial))
    };
    query.parse().ok().and_then(EntityId::from_bits).or_else(logged)
}

impl RowDecoder {
    /// The kind with this name, if it has keys.
    pub(crate) fn keyed_kind(&self, name: &str) -> Option<KindId> {
        let schema = self.present.schema();
        schema
            .kinds
            .iter()
            .find(|kind| kind.name == name)
            .map(|kind| kind.id)
            .filter(|id| schema.keyed.contains(id))
    }

    /// The read of the row at `address`. It makes none.
    pub(crate) fn read_of(address: Address) -> Request {
        match address {
            Address::Entity(id) => Request::ReadRow(id),
            Address::Key(key) | Address::KeyOrNew(key, _) => Request::ReadKeyed(key),
        }
    }

    /// The reads that could find what `query` names, to be tried in order: as an id, as `KIND:KEY`, and as an account.
    /// An account's name may look like either, so `account:` before it rules them out.
    pub fn reads(&self, query: &str) -> Vec<Request> {
        let addresses = match query.strip_prefix(ACCOUNT_KEY_PREFIX) {
            Some(account) => [None, None, Some(Address::account(account))],
            None => [
                id(query).map(Address::Entity),
                query
                    .split_once(':')
                    .and_then(|(kind, key)| Some(Address::keyed(self.keyed_kind(kind)?, key))),
                Some(Address::account(query)),
            ],
        };
        addresses.into_iter().flatten().map(Self::read_of).collect()
    }
}
