//! Takes the place of the `postgres` module in a build without that feature, and refuses every URL.

use crate::if_missing::IfMissing;
use crate::{Store, StoreError};
use std::fmt;

/// It has no values, so a [`Location`](crate::Location) never holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Url {}

impl Url {
    /// The error does not repeat the URL, which may have a password.
    pub fn parse(_text: &str) -> Result<Self, String> {
        Err("this program was built without PostgreSQL; build it with worldmesh's `postgres` feature, \
             or use sqlite:PATH"
            .into())
    }

    pub fn open(&self, _: IfMissing) -> Result<Box<dyn Store>, StoreError> {
        match *self {}
    }
}

impl fmt::Display for Url {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}
