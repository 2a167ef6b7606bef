//! Generating a world, and patching its schema. Each gives the world that is then stored.

use super::checks::{refuse, require_usable};
use super::session::Session;
use crate::database::{Change, Changes, EntityRow, Reads};
use crate::{Row, StoreError, WorldRecord};
use rustc_hash::FxHashSet;
use worldmesh_model::ZoneId;

pub(super) fn create(
    session: &mut Session,
    world: &WorldRecord,
    rows: &[Row],
) -> Result<Option<WorldRecord>, StoreError> {
    if let Some(winner) = session.database.world()? {
        return Ok(Some(winner));
    }
    let mut ids = FxHashSet::default();
    for row in rows {
        if row.id.issuer() != ZoneId::WORLD {
            return refuse(format!("generated entity {:?} has an id that belongs to a zone", row.id));
        }
        require_usable(row.id)?;
        if !ids.insert(row.id) {
            return refuse(format!("entity {:?} was generated twice", row.id));
        }
    }
    let world_serial = rows.iter().map(|row| row.id.serial()).max().unwrap_or(0);
    let changes = Changes {
        new_world: Some(world),
        inserts: rows.iter().map(|row| EntityRow::new(row.clone(), None, 0)).collect(),
        ..Changes::only([Change::RaiseIds { world_serial, newest_zone: ZoneId::WORLD }])
    };
    match session.try_write(&changes, &Reads::default())? {
        Some(_) => Ok(Some(world.clone())),
        None => session.database.world(),
    }
}

pub(super) fn patch(
    session: &mut Session,
    from: &str,
    schema: &str,
    history: &str,
) -> Result<Option<WorldRecord>, StoreError> {
    session.try_write(&Changes::only([Change::Patch { from, schema, history }]), &Reads::default())?;
    session.database.world()
}
