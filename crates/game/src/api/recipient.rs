//! The receiver of a message, as a game names it.

use crate::stored::Address;
use worldmesh_model::{EntityId, Kind, KindId, Schema};
use worldmesh_replication::wire::{MAX_ACCOUNT, is_name};

/// Who a message is for. An [`EntityId`] converts to one. Only durable messages can go to a name.
#[derive(Clone, Copy, Debug)]
pub struct Recipient<'a>(Target<'a>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target<'a> {
    Id(EntityId),
    Account(&'a str),
    Keyed(KindId, &'a str),
}

impl<'a> Recipient<'a> {
    /// The avatar of an account, online or not. If the account has never logged in, the message comes back.
    pub fn account(name: &'a str) -> Self {
        Self(Target::Account(name))
    }

    /// The one `K` with this name, which [`Game::keyed`](super::Game::keyed) or
    /// [`Game::instance`](super::Game::instance) makes if there is none.
    pub fn keyed<K: Kind>(name: &'a str) -> Self {
        Self(Target::Keyed(K::ID, name))
    }

    /// Checks it as the address of a durable message.
    #[doc(hidden)]
    pub fn address(self, schema: &Schema) -> Result<Address, String> {
        match self.0 {
            Target::Id(id) => Ok(Address::Entity(id)),
            Target::Account(name) | Target::Keyed(_, name) if !is_name(name) => {
                Err(format!("a name must be 1 to {MAX_ACCOUNT} bytes, with no control characters"))
            }
            Target::Account(name) => Ok(Address::Account(name.to_owned())),
            Target::Keyed(kind, _) if !schema.keyed.contains(&kind) => {
                Err(format!("the kind with id {kind} has no keys; add it with Game::keyed or Game::instance"))
            }
            Target::Keyed(kind, name) => Ok(Address::Keyed(kind, name.to_owned())),
        }
    }

    #[inline]
    pub(super) fn id(self) -> Option<EntityId> {
        match self.0 {
            Target::Id(id) => Some(id),
            Target::Account(_) | Target::Keyed(..) => None,
        }
    }
}

impl From<EntityId> for Recipient<'_> {
    fn from(id: EntityId) -> Self {
        Self(Target::Id(id))
    }
}
