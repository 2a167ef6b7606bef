//! Who a message is for, and the keys that stand for names in the store.

use worldmesh_model::{EntityId, Kind, KindId, Schema};
use worldmesh_replication::wire::{MAX_ACCOUNT, is_name};
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Address};

/// Who a message is for. An [`EntityId`] converts to one. Only durable messages can go to a name.
#[derive(Clone, Copy, Debug)]
pub struct Recipient<'a>(pub(super) Name<'a>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name<'a> {
    Id(EntityId),
    Account(&'a str),
    Keyed(KindId, &'a str),
}

impl<'a> Recipient<'a> {
    /// The avatar of an account, online or not. If the account has never logged in, the message comes back.
    pub fn account(name: &'a str) -> Self {
        Self(Name::Account(name))
    }

    /// The one `K` with this name, which [`Game::keyed`](super::Game::keyed) or
    /// [`Game::instance`](super::Game::instance) makes if there is none.
    pub fn keyed<K: Kind>(name: &'a str) -> Self {
        Self(Name::Keyed(K::ID, name))
    }

    /// What the store knows it as.
    #[doc(hidden)]
    pub fn address(self, schema: &Schema) -> Result<Address, String> {
        self.0.address(&schema.keyed)
    }
}

impl From<EntityId> for Recipient<'_> {
    fn from(id: EntityId) -> Self {
        Self(Name::Id(id))
    }
}

impl<'a> Name<'a> {
    /// What a row's key stands for.
    pub(crate) fn of_key(key: &'a str) -> Option<Self> {
        key.strip_prefix(ACCOUNT_KEY_PREFIX).map(Self::Account).or_else(|| {
            let (kind, name) = key.split_once(':')?;
            Some(Self::Keyed(KindId(kind.parse().ok()?), name))
        })
    }

    pub(super) fn address(self, keyed: &[KindId]) -> Result<Address, String> {
        match self {
            Self::Id(id) => Ok(Address::Entity(id)),
            Self::Account(name) | Self::Keyed(_, name) if !is_name(name) => {
                Err(format!("a name must be 1 to {MAX_ACCOUNT} bytes, with no control characters"))
            }
            Self::Account(name) => Ok(Address::account(name)),
            Self::Keyed(kind, _) if !keyed.contains(&kind) => {
                Err(format!("the kind with id {kind} has no keys; add it with Game::keyed or Game::instance"))
            }
            Self::Keyed(kind, name) => Ok(Address::keyed(kind, name)),
        }
    }
}
