//! The bytes of what the databases hold without looking into it. They are stored, so no tag or field may change its
//! meaning.

pub(crate) mod delta;
pub(crate) mod difference;
pub(crate) mod events;
pub(crate) mod ids;
pub(crate) mod mail;
pub(crate) mod record;
pub(crate) mod strike;

use crate::StoreError;

fn damaged(what: &str) -> StoreError {
    StoreError::Refused(format!("{what} is damaged; restore the store from a backup"))
}
