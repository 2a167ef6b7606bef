//! The rules' reads and writes, as one cached SQL statement each.
//!
//! SQLite rewrites an index entry whenever an `UPDATE` names one of its columns, changed or not, so the
//! frequent statements name none.

use super::columns::{self, from_id, from_owner, unsigned};
use super::{Failure, searches};
use crate::transaction::{Counters, Custody, Transaction, Zone};
use crate::{Orphan, Row, StoredRow, World};
use rusqlite::{Connection, OptionalExtension, Params, params};
use std::ops::ControlFlow;
use worldmesh_model::{EntityId, SessionNumber, Tick, ZoneId};

/// A connection with a transaction open.
pub(super) struct Tables<'a>(pub &'a Connection);

type Reader<V> = fn(&rusqlite::Row) -> rusqlite::Result<V>;

impl Tables<'_> {
    fn one<V>(&self, sql: &str, params: impl Params, read: Reader<V>) -> rusqlite::Result<V> {
        self.0.prepare_cached(sql)?.query_row(params, read)
    }

    fn find<V>(&self, sql: &str, params: impl Params, read: Reader<V>) -> Result<Option<V>, Failure> {
        Ok(self.one(sql, params, read).optional()?)
    }

    fn all<V>(&self, sql: &str, params: impl Params, read: Reader<V>) -> Result<Vec<V>, Failure> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Writes a row if the statement's condition holds, and says if it did.
    fn try_write(&self, sql: &str, params: impl Params) -> Result<bool, Failure> {
        Ok(self.0.prepare_cached(sql)?.execute(params)? == 1)
    }

    /// Writes exactly one row. SQL skips a missing one silently, which must not pass for success.
    fn write(&self, sql: &str, params: impl Params) -> Result<(), Failure> {
        match self.0.prepare_cached(sql)?.execute(params)? {
            1 => Ok(()),
            changed => Err(rusqlite::Error::StatementChangedRows(changed).into()),
        }
    }
}

impl Transaction for Tables<'_> {
    type Error = Failure;

    fn world(&self) -> Result<Option<World>, Failure> {
        self.find("SELECT id, epoch, created_unix_us, schema FROM world", [], |found| {
            Ok(World {
                id: unsigned(found, 0)?,
                epoch: found.get(1)?,
                created_unix_us: unsigned(found, 2)?,
                schema: found.get(3)?,
            })
        })
    }

    fn insert_world(&mut self, world: &World) -> Result<(), Failure> {
        self.write(
            "INSERT INTO world (singleton, id, epoch, created_unix_us, schema) VALUES (1, ?1, ?2, ?3, ?4)",
            (world.id.cast_signed(), world.epoch, world.created_unix_us.cast_signed(), &world.schema),
        )
    }

    fn counters(&self) -> Result<Counters, Failure> {
        Ok(self.one("SELECT newest_zone, deaths, tick, world_serial FROM counters", [], |found| {
            Ok(Counters {
                newest_zone: ZoneId(found.get(0)?),
                deaths: unsigned(found, 1)?,
                tick: Tick(unsigned(found, 2)?),
                world_serial: unsigned(found, 3)?,
            })
        })?)
    }

    fn set_counters(&mut self, counters: Counters) -> Result<(), Failure> {
        let Counters { newest_zone, deaths, tick, world_serial } = counters;
        self.write(
            "UPDATE counters SET newest_zone = ?1, deaths = ?2, tick = ?3, world_serial = ?4",
            (newest_zone.0, deaths.cast_signed(), tick.0.cast_signed(), world_serial.cast_signed()),
        )
    }

    fn zone(&self, id: ZoneId) -> Result<Option<Zone>, Failure> {
        let sql = "SELECT id, commit_number, deaths_seen, death, exited FROM zone WHERE id = ?1";
        self.find(sql, [id.0], columns::zone)
    }

    fn live_zones(&self) -> Result<Vec<Zone>, Failure> {
        self.all(searches::LIVE_ZONES, [], columns::zone)
    }

    fn put_zone(&mut self, zone: Zone) -> Result<(), Failure> {
        let Zone { id, commit, deaths_seen, death, exited } = zone;
        self.write(
            "INSERT INTO zone (id, commit_number, deaths_seen, death, exited) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (id) DO UPDATE SET commit_number = ?2, deaths_seen = ?3, death = ?4, exited = ?5",
            (id.0, commit.cast_signed(), deaths_seen.cast_signed(), death.map(u64::cast_signed), exited),
        )
    }

    fn advance(&mut self, zone: ZoneId, from: u64) -> Result<bool, Failure> {
        self.try_write(
            "UPDATE zone SET commit_number = ?2 + 1 WHERE id = ?1 AND commit_number = ?2 AND death IS NULL",
            (zone.0, from.cast_signed()),
        )
    }

    fn claimed(&self, zone: ZoneId) -> Result<Vec<EntityId>, Failure> {
        Ok(self.one("SELECT claimed FROM zone WHERE id = ?1", [zone.0], columns::ids)?)
    }

    fn set_claimed(&mut self, zone: ZoneId, ids: Vec<EntityId>) -> Result<(), Failure> {
        self.write("UPDATE zone SET claimed = ?2 WHERE id = ?1", (zone.0, columns::from_ids(&ids)))
    }

    fn row(&self, id: EntityId) -> Result<Option<StoredRow>, Failure> {
        self.find("SELECT * FROM entity WHERE id = ?1", [from_id(id)], columns::stored_row)
    }

    fn page(&self, after: Option<EntityId>, limit: usize) -> Result<Vec<StoredRow>, Failure> {
        let sql = "SELECT * FROM entity WHERE id > ?1 ORDER BY id LIMIT ?2";
        self.all(sql, [from_id(after), limit.try_into().unwrap_or(i64::MAX)], columns::stored_row)
    }

    fn custody(&self, id: EntityId) -> Result<Option<Custody>, Failure> {
        let sql = "SELECT id, owner, generation, parked, login FROM entity WHERE id = ?1";
        self.find(sql, [from_id(id)], columns::custody)
    }

    fn keyed(&self, key: &str) -> Result<Option<(EntityId, Custody)>, Failure> {
        self.find(searches::KEYED, [key], |found| Ok((columns::id(found)?, columns::custody(found)?)))
    }

    fn insert(
        &mut self,
        row: &Row,
        owner: Option<ZoneId>,
        key: Option<&str>,
        login: SessionNumber,
    ) -> Result<bool, Failure> {
        self.try_write(
            "INSERT INTO entity (id, generation, kind, space, cell_x, cell_z, seed, session, last_input,
                                 state, owner, key, login, parked)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, 0) ON CONFLICT (id) DO NOTHING",
            params![
                from_id(row.id),
                row.generation.0.cast_signed(),
                row.kind.0,
                row.cell.space.0,
                row.cell.x,
                row.cell.z,
                row.seed.cast_signed(),
                row.session.0,
                row.last_input,
                row.state,
                from_owner(owner),
                key,
                login.0,
            ],
        )
    }

    fn replace(&mut self, row: &Row) -> Result<(), Failure> {
        self.write(
            "UPDATE entity SET generation = ?2, kind = ?3, space = ?4, cell_x = ?5, cell_z = ?6, seed = ?7,
                               session = ?8, last_input = ?9, state = ?10
             WHERE id = ?1",
            params![
                from_id(row.id),
                row.generation.0.cast_signed(),
                row.kind.0,
                row.cell.space.0,
                row.cell.x,
                row.cell.z,
                row.seed.cast_signed(),
                row.session.0,
                row.last_input,
                row.state,
            ],
        )
    }

    fn set_custody(&mut self, id: EntityId, custody: Custody) -> Result<(), Failure> {
        let Custody { owner, generation, parked, login } = custody;
        self.write(
            "UPDATE entity SET owner = ?2, generation = ?3, parked = ?4, login = ?5 WHERE id = ?1",
            (from_id(id), from_owner(owner), generation.0.cast_signed(), parked, login.0),
        )
    }

    fn delete(&mut self, id: EntityId) -> Result<(), Failure> {
        self.write("DELETE FROM entity WHERE id = ?1", [from_id(id)])
    }

    fn next_owner(&self, after: ZoneId) -> Result<Option<ZoneId>, Failure> {
        self.find(searches::NEXT_OWNER, [after.0], |found| found.get(0).map(ZoneId))
    }

    fn visit_owned(
        &self,
        owner: Option<ZoneId>,
        after: Option<EntityId>,
        mut visit: impl FnMut(Orphan) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        let mut statement = self.0.prepare_cached(searches::OWNED)?;
        let mut rows = statement.query((from_owner(owner), from_id(after)))?;
        while let Some(found) = rows.next()? {
            if visit(columns::orphan(found, owner)?).is_break() {
                break;
            }
        }
        Ok(())
    }
}
