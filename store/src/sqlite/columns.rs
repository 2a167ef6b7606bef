//! How values become SQLite's signed columns, and come back unchanged.
//!
//! Each reader takes its columns in the order of the tables' definitions.

use crate::transaction::{Custody, Zone};
use crate::{Orphan, Row, StoredRow};
use rusqlite::{Error, Result};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, SpaceId, ZoneId};

/// Flips the top bit, so that signed order is the ids' order. No id sorts below `None`.
pub(super) fn from_id(id: impl Into<Option<EntityId>>) -> i64 {
    id.into().map_or(0, EntityId::to_bits).cast_signed() ^ i64::MIN
}

/// Zone ids count from 1, which leaves 0 for no owner.
pub(super) fn from_owner(owner: Option<ZoneId>) -> u32 {
    owner.map_or(0, |zone| zone.0)
}

pub(super) fn from_ids(ids: &[EntityId]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_bits().to_be_bytes()).collect()
}

pub(super) fn ids(found: &rusqlite::Row) -> Result<Vec<EntityId>> {
    let bytes: Vec<u8> = found.get(0)?;
    Ok(bytes.as_chunks().0.iter().filter_map(|id| EntityId::from_bits(u64::from_be_bytes(*id))).collect())
}

pub(super) fn unsigned(found: &rusqlite::Row, column: usize) -> Result<u64> {
    found.get(column).map(i64::cast_unsigned)
}

pub(super) fn id(found: &rusqlite::Row) -> Result<EntityId> {
    let stored: i64 = found.get(0)?;
    EntityId::from_bits((stored ^ i64::MIN).cast_unsigned()).ok_or(Error::IntegralValueOutOfRange(0, stored))
}

fn cell(found: &rusqlite::Row, first: usize) -> Result<Cell> {
    Ok(Cell { space: SpaceId(found.get(first)?), x: found.get(first + 1)?, z: found.get(first + 2)? })
}

pub(super) fn zone(found: &rusqlite::Row) -> Result<Zone> {
    Ok(Zone {
        id: ZoneId(found.get(0)?),
        commit: unsigned(found, 1)?,
        deaths_seen: unsigned(found, 2)?,
        death: found.get::<_, Option<i64>>(3)?.map(i64::cast_unsigned),
        exited: found.get(4)?,
    })
}

/// From the four columns that follow the id.
pub(super) fn custody(found: &rusqlite::Row) -> Result<Custody> {
    let owner: u32 = found.get(1)?;
    Ok(Custody {
        owner: (owner != 0).then_some(ZoneId(owner)),
        generation: Generation(unsigned(found, 2)?),
        parked: found.get(3)?,
        login: SessionNumber(found.get(4)?),
    })
}

/// From the id, the generation and the cell.
pub(super) fn orphan(found: &rusqlite::Row, owner: Option<ZoneId>) -> Result<Orphan> {
    Ok(Orphan { id: id(found)?, owner, generation: Generation(unsigned(found, 1)?), cell: cell(found, 2)? })
}

/// From every column.
pub(super) fn stored_row(found: &rusqlite::Row) -> Result<StoredRow> {
    let Custody { owner, generation, parked, login } = custody(found)?;
    let row = Row {
        id: id(found)?,
        kind: KindId(found.get(6)?),
        generation,
        cell: cell(found, 7)?,
        seed: unsigned(found, 10)?,
        session: SessionNumber(found.get(11)?),
        last_input: found.get(12)?,
        state: found.get(13)?,
    };
    Ok(StoredRow { row, owner, parked, key: found.get(5)?, login })
}
