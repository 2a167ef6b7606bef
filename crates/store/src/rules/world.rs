//! Generating a world, and patching its schema. Each replies with the world that is then stored.

use super::checks::{refuse, require_usable};
use super::continuity;
use crate::transaction::Transaction;
use crate::{Reply, Row, WorldRecord};
use worldmesh_model::ZoneId;

pub(super) fn create<T: Transaction>(
    tx: &mut T,
    world: &WorldRecord,
    rows: &[Row],
) -> Result<Reply, T::Error> {
    if let Some(winner) = tx.world()? {
        return Ok(Reply::World(Some(winner)));
    }
    tx.put_world(world)?;
    continuity::record_identity(tx)?;
    let mut counters = tx.counters()?;
    for row in rows {
        if row.id.issuer() != ZoneId::WORLD {
            return refuse(format!("generated entity {:?} has an id that belongs to a zone", row.id));
        }
        require_usable(row.id)?;
        if !tx.insert(row, None, None)? {
            return refuse(format!("entity {:?} was generated twice", row.id));
        }
        counters.world_serial = counters.world_serial.max(row.id.serial());
    }
    tx.set_counters(counters)?;
    Ok(Reply::World(Some(world.clone())))
}

pub(super) fn patch<T: Transaction>(
    tx: &mut T,
    from: &str,
    schema: &str,
    history: &str,
) -> Result<Reply, T::Error> {
    let mut stored = tx.world()?;
    if let Some(world) = &mut stored
        && world.schema == from
        && tx.live_zones()?.is_empty()
    {
        world.schema = schema.into();
        world.history = history.into();
        tx.put_world(world)?;
    }
    Ok(Reply::World(stored))
}
