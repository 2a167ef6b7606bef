//! How values become SQLite's signed columns, and come back unchanged.
//!
//! Each reader takes its columns in the order of the tables' definitions.

use crate::transaction::{Counters, Identity, Ownership, Route, Witness, Zone};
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

/// A limit, or a bound on numbers that count up from 1, capped at what a column can hold.
pub(super) fn clamp(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// `None` sorts below every id.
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

pub(super) fn ids(sql_row: &rusqlite::Row) -> Result<Vec<EntityId>> {
    let bytes: Vec<u8> = sql_row.get(0)?;
    Ok(bytes.as_chunks().0.iter().filter_map(|id| EntityId::from_bits(u64::from_be_bytes(*id))).collect())
}

pub(super) fn unsigned(sql_row: &rusqlite::Row, column: usize) -> Result<u64> {
    sql_row.get(column).map(i64::cast_unsigned)
}

pub(super) fn id(sql_row: &rusqlite::Row) -> Result<EntityId> {
    id_at(sql_row, 0)
}

fn id_at(sql_row: &rusqlite::Row, column: usize) -> Result<EntityId> {
    let stored: i64 = sql_row.get(column)?;
    EntityId::from_bits(unflip(stored)).ok_or(Error::IntegralValueOutOfRange(column, stored))
}

fn optional_id_at(sql_row: &rusqlite::Row, column: usize) -> Result<Option<EntityId>> {
    sql_row.get::<_, Option<i64>>(column)?.map(|_| id_at(sql_row, column)).transpose()
}

fn cell(sql_row: &rusqlite::Row, first: usize) -> Result<Cell> {
    Ok(Cell {
        space: SpaceId(unsigned(sql_row, first)?),
        x: sql_row.get(first + 1)?,
        z: sql_row.get(first + 2)?,
    })
}

pub(super) fn counters(sql_row: &rusqlite::Row) -> Result<Counters> {
    Ok(Counters {
        newest_zone: ZoneId(sql_row.get(0)?),
        deaths: unsigned(sql_row, 1)?,
        tick: Tick(unsigned(sql_row, 2)?),
        world_serial: unsigned(sql_row, 3)?,
        newest_mail: unsigned(sql_row, 4)?,
        newest_entry: unsigned(sql_row, 5)?,
        strikes_version: unsigned(sql_row, 6)?,
        build: unsigned(sql_row, 7)?,
    })
}

pub(super) fn zone(sql_row: &rusqlite::Row) -> Result<Zone> {
    Ok(Zone {
        id: ZoneId(sql_row.get(0)?),
        commit: unsigned(sql_row, 1)?,
        deaths_seen: unsigned(sql_row, 2)?,
        spawned: unsigned(sql_row, 3)?,
        death: sql_row.get::<_, Option<i64>>(4)?.map(i64::cast_unsigned),
        exited: sql_row.get(5)?,
    })
}

/// From the four columns that follow the id.
pub(super) fn ownership(sql_row: &rusqlite::Row) -> Result<Ownership> {
    let owner: u32 = sql_row.get(1)?;
    Ok(Ownership {
        owner: (owner != 0).then_some(ZoneId(owner)),
        generation: Generation(unsigned(sql_row, 2)?),
        parked: sql_row.get(3)?,
        login: SessionNumber(sql_row.get(4)?),
    })
}

/// From the id, the generation and the cell.
pub(super) fn orphan(sql_row: &rusqlite::Row, owner: Option<ZoneId>) -> Result<Orphan> {
    Ok(Orphan {
        id: id(sql_row)?,
        owner,
        generation: Generation(unsigned(sql_row, 1)?),
        cell: cell(sql_row, 2)?,
        avatar: sql_row.get(5)?,
    })
}

/// From every column.
pub(super) fn stored_row(sql_row: &rusqlite::Row) -> Result<StoredRow> {
    let Ownership { owner, generation, parked, login } = ownership(sql_row)?;
    let row = Row {
        id: id(sql_row)?,
        kind: KindId(sql_row.get(6)?),
        generation,
        cell: cell(sql_row, 7)?,
        seed: unsigned(sql_row, 10)?,
        session: SessionNumber(sql_row.get(11)?),
        last_input: sql_row.get(12)?,
        state: sql_row.get(18)?,
        client: sql_row.get(19)?,
    };
    Ok(StoredRow {
        row,
        owner,
        parked,
        key: sql_row.get(5)?,
        login,
        since: SessionNumber(sql_row.get(13)?),
        quarantine: sql_row.get(16)?,
        wakes: sql_row.get::<_, Option<i64>>(17)?.map(unflip).map(Tick),
    })
}

/// From every column.
pub(super) fn last_client(sql_row: &rusqlite::Row) -> Result<LastClient> {
    Ok(LastClient { token: unsigned(sql_row, 14)?, attempt: sql_row.get(15)? })
}

/// From every column of `mail`.
pub(super) fn mail(sql_row: &rusqlite::Row) -> Result<Mail> {
    Ok(Mail { waiting: sql_row.get::<_, i64>(1)? == from_route(Route::Waiting), ..mail_columns(sql_row, 2)? })
}

/// From every column of `mail`.
pub(super) fn routed_mail(sql_row: &rusqlite::Row) -> Result<(Mail, Route)> {
    let route = match sql_row.get::<_, i64>(1)? {
        -2 => Route::Waiting,
        -1 => Route::Rowless,
        0 => Route::Ownerless,
        _ => Route::Zone(ZoneId(sql_row.get(1)?)),
    };
    Ok((mail(sql_row)?, route))
}

/// From every column of `dead_letter`.
pub(super) fn dead_letter(sql_row: &rusqlite::Row) -> Result<Mail> {
    mail_columns(sql_row, 1)
}

/// From the id, and the columns that start with the receiver.
fn mail_columns(sql_row: &rusqlite::Row, first: usize) -> Result<Mail> {
    let proven_at = sql_row.get::<_, Option<i64>>(first + 13)?.map(i64::cast_unsigned);
    Ok(Mail {
        id: MailId(unsigned(sql_row, 0)?),
        to: id_at(sql_row, first)?,
        returned: sql_row.get(first + 1)?,
        returned_by: optional_id_at(sql_row, first + 2)?,
        posted: Tick(unsigned(sql_row, first + 3)?),
        letter: Letter {
            sender: id_at(sql_row, first + 4)?,
            seed: unsigned(sql_row, first + 5)?,
            tick: Tick(unsigned(sql_row, first + 6)?),
            ordinal: sql_row.get(first + 7)?,
            message: sql_row.get(first + 8)?,
            body: sql_row.get(first + 9)?,
            order_key: sql_row.get(first + 10)?,
            caller: optional_id_at(sql_row, first + 12)?.map(|avatar| Caller { avatar, proven_at }),
        },
        waiting: false,
        reason: sql_row.get(first + 11)?,
    })
}

/// From every column.
pub(super) fn receipt(sql_row: &rusqlite::Row) -> Result<StoredReceipt> {
    Ok(StoredReceipt {
        key: sql_row.get(0)?,
        fingerprint: unsigned(sql_row, 1)?,
        unix_s: unflip(sql_row.get(2)?),
        receiver: id_at(sql_row, 3)?,
        dead: sql_row.get(4)?,
    })
}

/// From every column.
pub(super) fn entry(sql_row: &rusqlite::Row) -> Result<JournalEntry> {
    let event = EmittedEvent {
        source: id_at(sql_row, 2)?,
        tick: Tick(unsigned(sql_row, 3)?),
        name: sql_row.get(4)?,
        json: sql_row.get(5)?,
    };
    Ok(JournalEntry { position: unsigned(sql_row, 0)?, epoch: unsigned(sql_row, 1)?, event })
}

/// A file has no timelines.
pub(super) fn identity(lineage: u64) -> Identity {
    Identity { lineage, timeline: 0 }
}

/// From every column.
pub(super) fn witness(sql_row: &rusqlite::Row) -> Result<Witness> {
    Ok(Witness {
        id: unsigned(sql_row, 0)?,
        epoch: unsigned(sql_row, 1)?,
        number: unsigned(sql_row, 2)?,
        seen_unix_us: unsigned(sql_row, 3)?,
        zone: sql_row.get::<_, Option<u32>>(4)?.map(ZoneId),
        confirmed_under: identity(unsigned(sql_row, 5)?),
    })
}

/// From every column.
pub(super) fn strike(sql_row: &rusqlite::Row) -> Result<Strike> {
    Ok(Strike {
        build: unsigned(sql_row, 1)?,
        handler: sql_row.get(2)?,
        entity: optional_id_at(sql_row, 3)?,
        hung: sql_row.get(4)?,
        by_client: sql_row.get(5)?,
        second: unsigned(sql_row, 6)?,
        cause: sql_row.get(7)?,
    })
}
