//! The preconditions that several rules share, and how a rule refuses a request.

use crate::StoreError;
use crate::database::Cluster;
use crate::ids::Age;
use worldmesh_model::EntityId;

pub(super) fn refuse<V>(reason: String) -> Result<V, StoreError> {
    Err(StoreError::Refused(reason))
}

pub(super) fn require_usable(id: EntityId) -> Result<(), StoreError> {
    if id == EntityId::OUTSIDE {
        return refuse(format!("no entity may have the id {id:?}, which stands for the outside"));
    }
    Ok(())
}

/// The world's age. Refuses if there is no world.
pub(super) fn require_world(cluster: &Cluster) -> Result<Age, StoreError> {
    match cluster.world {
        Some(world) => Ok(Age::new(world.created_unix_us, cluster.unix_us)),
        None => refuse("no world has been generated yet".into()),
    }
}
