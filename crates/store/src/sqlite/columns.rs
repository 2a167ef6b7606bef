//! How values become SQLite's signed columns, and come back unchanged.
//!
//! Each reader takes its columns in the order of the tables' definitions.

use crate::transaction::{Custody, Identity, Route, Witness, Zone};
use crate::{
    Caller, EmittedEvent, JournalEntry, LastClient, Letter, Mail, MailId, Orphan, Row, StoredReceipt,
    StoredRow, Strike,
};
use rusqlite::{Error, Result};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, SpaceId, Tick, ZoneId};

/// Flips the top bit, so that signed order is the numbers' order.
pub(super) fn flip(number: u64) -> i64 {
    number.cast_signed() ^ i64::MIN
}

fn unflip(stored: i64) -> u64 {
    (stored ^ i64::MIN).cast_unsigned()
}

/// A limit, or a bound on numbers that count up from 1.
pub(super) fn clamp(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// No id sorts below `None`.
pub(super) fn from_id(id: impl Into<Option<EntityId>>) -> i64 {
    flip(id.into().map_or(0, EntityId::to_bits))
}

/// Zone ids count from 1, which leaves 0 for no owner.
pub(super) fn from_owner(owner: Option<ZoneId>) -> u32 {
    owner.map_or(0, |zone| zone.0)
}

pub(super) fn from_route(route: Route) -> i64 {
    match route {
        Route::Zone(zone) => zone.0.into(),
        Route::Ownerless => 0,
        Route::Rowless => -1,
        Route::Waiting => -2,
    }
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
    id_at(found, 0)
}

fn id_at(found: &rusqlite::Row, column: usize) -> Result<EntityId> {
    let stored: i64 = found.get(column)?;
    EntityId::from_bits(unflip(stored)).ok_or(Error::IntegralValueOutOfRange(column, stored))
}

fn optional_id_at(found: &rusqlite::Row, column: usize) -> Result<Option<EntityId>> {
    found.get::<_, Option<i64>>(column)?.map(|_| id_at(found, column)).transpose()
}

fn cell(found: &rusqlite::Row, first: usize) -> Result<Cell> {
    Ok(Cell { space: SpaceId(unsigned(found, first)?), x: found.get(first + 1)?, z: found.get(first + 2)? })
}

pub(super) fn zone(found: &rusqlite::Row) -> Result<Zone> {
    Ok(Zone {
        id: ZoneId(found.get(0)?),
        commit: unsigned(found, 1)?,
        deaths_seen: unsigned(found, 2)?,
        spawned: unsigned(found, 3)?,
        death: found.get::<_, Option<i64>>(4)?.map(i64::cast_unsigned),
        exited: found.get(5)?,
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
    Ok(Orphan {
        id: id(found)?,
        owner,
        generation: Generation(unsigned(found, 1)?),
        cell: cell(found, 2)?,
        avatar: found.get(5)?,
    })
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
        state: found.get(18)?,
        client: found.get(19)?,
    };
    Ok(StoredRow {
        row,
        owner,
        parked,
        key: found.get(5)?,
        login,
        since: SessionNumber(found.get(13)?),
        quarantine: found.get(16)?,
        wakes: found.get::<_, Option<i64>>(17)?.map(unflip).map(Tick),
    })
}

/// From every column.
pub(super) fn client(found: &rusqlite::Row) -> Result<LastClient> {
    Ok(LastClient { token: unsigned(found, 14)?, attempt: found.get(15)? })
}

/// From every column of `mail`.
pub(super) fn mail(found: &rusqlite::Row) -> Result<Mail> {
    Ok(Mail { waiting: found.get::<_, i64>(1)? == from_route(Route::Waiting), ..addressed(found, 2)? })
}

/// From every column of `mail`.
pub(super) fn routed_mail(found: &rusqlite::Row) -> Result<(Mail, Route)> {
    let route = match found.get::<_, i64>(1)? {
        -2 => Route::Waiting,
        -1 => Route::Rowless,
        0 => Route::Ownerless,
        _ => Route::Zone(ZoneId(found.get(1)?)),
    };
    Ok((mail(found)?, route))
}

/// From every column of `dead_letter`.
pub(super) fn dead_letter(found: &rusqlite::Row) -> Result<Mail> {
    addressed(found, 1)
}

/// From the id, and the columns that start with the receiver.
fn addressed(found: &rusqlite::Row, first: usize) -> Result<Mail> {
    let proven_at = found.get::<_, Option<i64>>(first + 13)?.map(i64::cast_unsigned);
    Ok(Mail {
        id: MailId(unsigned(found, 0)?),
        to: id_at(found, first)?,
        returned: found.get(first + 1)?,
        returned_by: optional_id_at(found, first + 2)?,
        posted: Tick(unsigned(found, first + 3)?),
        letter: Letter {
            sender: id_at(found, first + 4)?,
            seed: unsigned(found, first + 5)?,
            tick: Tick(unsigned(found, first + 6)?),
            ordinal: found.get(first + 7)?,
            message: found.get(first + 8)?,
            body: found.get(first + 9)?,
            order_key: found.get(first + 10)?,
            caller: optional_id_at(found, first + 12)?.map(|avatar| Caller { avatar, proven_at }),
        },
        waiting: false,
        reason: found.get(first + 11)?,
    })
}

/// From every column.
pub(super) fn receipt(found: &rusqlite::Row) -> Result<StoredReceipt> {
    Ok(StoredReceipt {
        key: found.get(0)?,
        fingerprint: unsigned(found, 1)?,
        unix_s: unflip(found.get(2)?),
        receiver: id_at(found, 3)?,
        dead: found.get(4)?,
    })
}

/// From every column.
pub(super) fn entry(found: &rusqlite::Row) -> Result<JournalEntry> {
    let emission = EmittedEvent {
        source: id_at(found, 2)?,
        tick: Tick(unsigned(found, 3)?),
        name: found.get(4)?,
        json: found.get(5)?,
    };
    Ok(JournalEntry { position: unsigned(found, 0)?, epoch: unsigned(found, 1)?, emission })
}

/// A file has no timelines.
pub(super) fn identity(lineage: u64) -> Identity {
    Identity { lineage, timeline: 0 }
}

/// From every column.
pub(super) fn witness(found: &rusqlite::Row) -> Result<Witness> {
    Ok(Witness {
        id: unsigned(found, 0)?,
        epoch: unsigned(found, 1)?,
        number: unsigned(found, 2)?,
        seen_unix_us: unsigned(found, 3)?,
        zone: found.get::<_, Option<u32>>(4)?.map(ZoneId),
        vouched: identity(unsigned(found, 5)?),
    })
}

/// From every column.
pub(super) fn strike(found: &rusqlite::Row) -> Result<Strike> {
    Ok(Strike {
        build: unsigned(found, 1)?,
        handler: found.get(2)?,
        entity: optional_id_at(found, 3)?,
        hung: found.get(4)?,
        by_client: found.get(5)?,
        second: unsigned(found, 6)?,
        cause: found.get(7)?,
    })
}
