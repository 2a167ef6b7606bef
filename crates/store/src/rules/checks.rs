//! The preconditions that several rules share, and how a rule refuses a request.

use crate::StoreError;
use crate::ids::Age;
use crate::transaction::Transaction;
use worldmesh_model::EntityId;

pub(super) fn refuse<V, E: From<StoreError>>(reason: String) -> Result<V, E> {
    Err(StoreError::Refused(reason).into())
}

pub(super) fn require_usable(id: EntityId) -> Result<(), StoreError> {
    if id == EntityId::OUTSIDE {
        return refuse(format!("no entity may have the id {id:?}, which stands for the outside"));
    }
    Ok(())
}

pub(super) fn require_world<T: Transaction>(tx: &T) -> Result<(), T::Error> {
    world_age(tx)?;
    Ok(())
}

/// Refuses if there is no world.
pub(super) fn world_age<T: Transaction>(tx: &T) -> Result<Age, T::Error> {
    match tx.header()? {
        Some(world) => Ok(Age::new(world.created_unix_us, tx.now())),
        None => refuse("no world has been generated yet".into()),
    }
}
