//! How the commands that read a store say that they could not.

use crate::failure::Failure;
use worldmesh_store::{Location, StoreError};

pub(super) fn failure(error: StoreError) -> Failure {
    if let StoreError::Unavailable(_) = error { Failure::run(error) } else { Failure::input(error) }
}

/// `flag` is the one that named it.
pub(super) fn no_world(location: &Location, flag: &str) -> Failure {
    Failure::input(format!("{location} has no world yet; check {flag}"))
}
