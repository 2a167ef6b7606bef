//! New keyed entities. The store gives them their ids, so two zones never make one key twice.

use super::checks::{refuse, world_age};
use crate::transaction::{Ownership, Route, Transaction};
use crate::{Row, StoreError};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, ZoneId};

/// Inserts the empty row for a key that nobody has.
pub(super) fn insert_empty<T: Transaction>(
    tx: &mut T,
    key: &str,
    seed: u64,
    session: SessionNumber,
) -> Result<(EntityId, Ownership), T::Error> {
    let mut counters = tx.counters()?;
    if counters.world_serial + 1 >= EntityId::OUTSIDE.serial() {
        return refuse("the ids for keyed entities of this world are used up".into());
    }
    counters.world_serial += 1;
    if world_age(tx)?.is_too_soon_for(counters.world_serial) {
        return Err(StoreError::Unavailable(
            "new accounts and keys are using ids faster than the clock allows".into(),
        )
        .into());
    }
    tx.set_counters(counters)?;
    let row = Row {
        id: EntityId::new(ZoneId::WORLD, counters.world_serial),
        kind: KindId(0),
        generation: Generation(0),
        cell: Cell::default(),
        seed,
        session,
        last_input: 0,
        state: Vec::new(),
        client: Vec::new(),
    };
    if !tx.insert(&row, None, Some(key))? {
        return refuse(format!("the next id for a keyed entity, {:?}, is taken", row.id));
    }
    tx.reroute(row.id, Route::Ownerless)?;
    Ok((
        row.id,
        Ownership { owner: None, generation: row.generation, parked: false, login: SessionNumber(0) },
    ))
}
