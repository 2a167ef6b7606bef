//! The rules' reads and writes, as one cached SQL statement each.
//!
//! SQLite rewrites an index entry whenever an `UPDATE` names one of its columns, changed or not, so the
//! frequent statements name none.

use super::columns::{self, clamp, flip, from_id, from_owner, from_route, unsigned};
use super::failure::Failure;
use super::searches;
use crate::transaction::{
    Continuity, Counters, Identity, LatestLogin, Ownership, Route, Transaction, Witness, WorldHeader, Zone,
};
use crate::{
    DumpItem, JournalEntry, LastClient, Lease, Mail, MailId, Orphan, Row, StoredMap, StoredReceipt,
    StoredRow, Strike, WorldRecord,
};
use rusqlite::{Connection, OptionalExtension, Params, ToSql, params, params_from_iter};
use std::ops::ControlFlow;
use worldmesh_model::{EntityId, SessionNumber, SpaceId, Tick, ZoneId};

/// A connection with a transaction open.
pub(super) struct Tables<'a> {
    pub connection: &'a Connection,
    pub lineage: u64,
}

type Reader<V> = fn(&rusqlite::Row) -> rusqlite::Result<V>;

impl Tables<'_> {
    fn one<V>(&self, sql: &str, params: impl Params, read: Reader<V>) -> rusqlite::Result<V> {
        self.connection.prepare_cached(sql)?.query_row(params, read)
    }

    fn find<V>(&self, sql: &str, params: impl Params, read: Reader<V>) -> Result<Option<V>, Failure> {
        Ok(self.one(sql, params, read).optional()?)
    }

    fn all<V>(&self, sql: &str, params: impl Params, read: Reader<V>) -> Result<Vec<V>, Failure> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Writes a row if the statement's condition holds, and says if it did.
    fn try_write(&self, sql: &str, params: impl Params) -> Result<bool, Failure> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)? == 1)
    }

    /// Writes exactly one row. SQL skips a missing one silently, which must not pass for success.
    fn write(&self, sql: &str, params: impl Params) -> Result<(), Failure> {
        match self.connection.prepare_cached(sql)?.execute(params)? {
            1 => Ok(()),
            changed => Err(rusqlite::Error::StatementChangedRows(changed).into()),
        }
    }

    /// Runs an `INSERT` of the mail's columns, in the tables' order, and then the route if there is one.
    fn write_mail(&self, sql: &str, mail: &Mail, route: Option<i64>) -> Result<(), Failure> {
        let Mail { id, to, returned, returned_by, posted, letter, reason, waiting: _ } = mail;
        let values = params![
            id.0.cast_signed(),
            from_id(*to),
            returned,
            returned_by.map(from_id),
            posted.0.cast_signed(),
            from_id(letter.sender),
            letter.seed.cast_signed(),
            letter.tick.0.cast_signed(),
            letter.ordinal,
            letter.message,
            letter.body,
            letter.order_key,
            reason,
            letter.caller.map(|caller| from_id(caller.avatar)),
            letter.caller.and_then(|caller| caller.proven_at).map(u64::cast_signed),
        ];
        let route = route.as_ref().map(|route| route as &dyn ToSql);
        self.write(sql, params_from_iter(values.iter().copied().chain(route)))
    }

    pub fn dump(&self, visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>) -> Result<(), Failure> {
        let tables: [(&str, Reader<DumpItem>); _] = [
            ("entity ORDER BY id", |sql_row| {
                Ok(DumpItem::Row(columns::stored_row(sql_row)?, columns::last_client(sql_row)?))
            }),
            ("mail ORDER BY id", |sql_row| columns::mail(sql_row).map(DumpItem::Mail)),
            ("dead_letter ORDER BY id", |sql_row| columns::dead_letter(sql_row).map(DumpItem::DeadLetter)),
            ("receipt ORDER BY key", |sql_row| columns::receipt(sql_row).map(DumpItem::Receipt)),
            ("journal ORDER BY position", |sql_row| columns::entry(sql_row).map(DumpItem::Entry)),
        ];
        if self.world()?.is_none_or(|world| visit(DumpItem::World(world)).is_break()) {
            return Ok(());
        }
        for (table, read) in tables {
            for item in self.connection.prepare(&format!("SELECT * FROM {table}"))?.query_map([], read)? {
                if visit(item?).is_break() {
                    return Ok(());
                }
            }
        }
        _ = visit(DumpItem::Counters(self.counters()?.into()));
        Ok(())
    }
}

impl Transaction for Tables<'_> {
    type Error = Failure;

    fn world(&self) -> Result<Option<WorldRecord>, Failure> {
        self.find("SELECT id, epoch, created_unix_us, schema, history FROM world", [], |sql_row| {
            Ok(WorldRecord {
                id: unsigned(sql_row, 0)?,
                epoch: unsigned(sql_row, 1)?,
                created_unix_us: unsigned(sql_row, 2)?,
                schema: sql_row.get(3)?,
                history: sql_row.get(4)?,
            })
        })
    }

    fn put_world(&mut self, world: &WorldRecord) -> Result<(), Failure> {
        self.write(
            "INSERT OR REPLACE INTO world VALUES (1, ?1, ?2, ?3, ?4, ?5)",
            (
                world.id.cast_signed(),
                world.epoch.cast_signed(),
                world.created_unix_us.cast_signed(),
                &world.schema,
                &world.history,
            ),
        )
    }

    fn header(&self) -> Result<Option<WorldHeader>, Failure> {
        self.find("SELECT id, epoch, created_unix_us FROM world", [], |sql_row| {
            Ok(WorldHeader {
                id: unsigned(sql_row, 0)?,
                epoch: unsigned(sql_row, 1)?,
                created_unix_us: unsigned(sql_row, 2)?,
            })
        })
    }

    fn now(&self) -> u64 {
        crate::ids::unix_us()
    }

    fn identity(&self) -> Identity {
        columns::identity(self.lineage)
    }

    fn continuity(&self) -> Result<Continuity, Failure> {
        Ok(self.one("SELECT lineage, doubted_unix_us FROM continuity", [], |sql_row| {
            Ok(Continuity {
                identity: columns::identity(unsigned(sql_row, 0)?),
                waiting_since_unix_us: unsigned(sql_row, 1)?,
            })
        })?)
    }

    fn set_continuity(&mut self, continuity: Continuity) -> Result<(), Failure> {
        let values = [continuity.identity.lineage, continuity.waiting_since_unix_us].map(u64::cast_signed);
        self.write("UPDATE continuity SET lineage = ?1, doubted_unix_us = ?2", values)
    }

    fn witness(&self, id: u64) -> Result<Option<Witness>, Failure> {
        self.find("SELECT * FROM witness WHERE id = ?1", [id.cast_signed()], columns::witness)
    }

    fn witnesses(&self, epoch: u64) -> Result<Vec<Witness>, Failure> {
        self.all("SELECT * FROM witness WHERE epoch = ?1", [epoch.cast_signed()], columns::witness)
    }

    fn put_witness(&mut self, witness: Witness) -> Result<(), Failure> {
        self.write(
            "INSERT OR REPLACE INTO witness VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            (
                witness.id.cast_signed(),
                witness.epoch.cast_signed(),
                witness.number.cast_signed(),
                witness.seen_unix_us.cast_signed(),
                witness.zone.map(|zone| zone.0),
                witness.confirmed_under.lineage.cast_signed(),
            ),
        )
    }

    fn strikes(&self) -> Result<Vec<Strike>, Failure> {
        self.all("SELECT * FROM strike ORDER BY place", [], columns::strike)
    }

    fn set_strikes(&mut self, strikes: Vec<Strike>) -> Result<(), Failure> {
        self.connection.execute("DELETE FROM strike", [])?;
        for Strike { build, handler, entity, hung, by_client, second, cause } in strikes {
            self.write(
                "INSERT INTO strike VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)",
                (
                    build.cast_signed(),
                    handler,
                    entity.map(from_id),
                    hung,
                    by_client,
                    second.cast_signed(),
                    cause,
                ),
            )?;
        }
        Ok(())
    }

    fn counters(&self) -> Result<Counters, Failure> {
        let sql = "SELECT newest_zone, deaths, tick, world_serial, newest_mail, newest_entry,
                          strikes_version, build
                   FROM counters";
        Ok(self.one(sql, [], columns::counters)?)
    }

    fn set_counters(&mut self, counters: Counters) -> Result<(), Failure> {
        let sql = "UPDATE counters
                   SET newest_zone = ?1, deaths = ?2, tick = ?3, world_serial = ?4, newest_mail = ?5,
                       newest_entry = ?6, strikes_version = ?7, build = ?8";
        let values = [
            counters.newest_zone.0.into(),
            counters.deaths,
            counters.tick.0,
            counters.world_serial,
            counters.newest_mail,
            counters.newest_entry,
            counters.strikes_version,
            counters.build,
        ];
        self.write(sql, values.map(u64::cast_signed))
    }

    fn lease(&self) -> Result<Lease, Failure> {
        Ok(self.one("SELECT holder, term, beat FROM lease", [], |sql_row| {
            Ok(Lease {
                holder: unsigned(sql_row, 0)?,
                term: unsigned(sql_row, 1)?,
                beat: unsigned(sql_row, 2)?,
            })
        })?)
    }

    fn set_lease(&mut self, Lease { holder, term, beat }: Lease) -> Result<(), Failure> {
        self.write(
            "UPDATE lease SET holder = ?1, term = ?2, beat = ?3",
            [holder, term, beat].map(u64::cast_signed),
        )
    }

    fn map(&self) -> Result<StoredMap, Failure> {
        Ok(self.one("SELECT version, bytes FROM cell_map", [], |sql_row| {
            Ok(StoredMap { version: unsigned(sql_row, 0)?, bytes: sql_row.get(1)? })
        })?)
    }

    fn advance_map(&mut self, StoredMap { version, bytes }: &StoredMap) -> Result<bool, Failure> {
        let sql = "UPDATE cell_map SET version = ?1, bytes = ?2 WHERE version + 1 = ?1";
        self.try_write(sql, (version.cast_signed(), bytes))
    }

    fn zone(&self, id: ZoneId) -> Result<Option<Zone>, Failure> {
        let sql = "SELECT id, commit_number, deaths_seen, spawned, death, exited FROM zone WHERE id = ?1";
        self.find(sql, [id.0], columns::zone)
    }

    fn live_zones(&self) -> Result<Vec<Zone>, Failure> {
        self.all(searches::LIVE_ZONES, [], columns::zone)
    }

    fn put_zone(&mut self, zone: Zone) -> Result<(), Failure> {
        let Zone { id, commit, deaths_seen, spawned, death, exited } = zone;
        let [commit, deaths_seen, spawned] = [commit, deaths_seen, spawned].map(u64::cast_signed);
        self.write(
            "INSERT INTO zone (id, commit_number, deaths_seen, spawned, death, exited)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id)
             DO UPDATE SET commit_number = ?2, deaths_seen = ?3, spawned = ?4, death = ?5, exited = ?6",
            (id.0, commit, deaths_seen, spawned, death.map(u64::cast_signed), exited),
        )
    }

    fn advance_commit(&mut self, zone: ZoneId, from: u64) -> Result<bool, Failure> {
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

    fn ownership(&self, id: EntityId) -> Result<Option<Ownership>, Failure> {
        let sql = "SELECT id, owner, generation, parked, login FROM entity WHERE id = ?1";
        self.find(sql, [from_id(id)], columns::ownership)
    }

    fn keyed(&self, key: &str) -> Result<Option<(EntityId, Ownership)>, Failure> {
        self.find(searches::KEYED, [key], |sql_row| Ok((columns::id(sql_row)?, columns::ownership(sql_row)?)))
    }

    fn insert(&mut self, row: &Row, owner: Option<ZoneId>, key: Option<&str>) -> Result<bool, Failure> {
        self.try_write(
            "INSERT INTO entity (id, generation, kind, space, cell_x, cell_z, seed, session, last_input,
                                 state, owner, key, client, login, parked)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, 0, 0) ON CONFLICT (id) DO NOTHING",
            params![
                from_id(row.id),
                row.generation.0.cast_signed(),
                row.kind.0,
                row.cell.space.0.cast_signed(),
                row.cell.x,
                row.cell.z,
                row.seed.cast_signed(),
                row.session.0,
                row.last_input,
                row.state,
                from_owner(owner),
                key,
                row.client,
            ],
        )
    }

    fn insert_restored(&mut self, stored: StoredRow, client: LastClient) -> Result<bool, Failure> {
        let StoredRow { row, owner: _, parked, key, login, since, quarantine, wakes } = stored;
        self.try_write(
            "INSERT INTO entity
             VALUES (?1, 0, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19)
             ON CONFLICT DO NOTHING",
            params![
                from_id(row.id),
                row.generation.0.cast_signed(),
                parked,
                login.0,
                key,
                row.kind.0,
                row.cell.space.0.cast_signed(),
                row.cell.x,
                row.cell.z,
                row.seed.cast_signed(),
                row.session.0,
                row.last_input,
                since.0,
                client.token.cast_signed(),
                client.attempt,
                quarantine,
                wakes.map(|tick| flip(tick.0)),
                row.state,
                row.client,
            ],
        )
    }

    fn replace(&mut self, row: &Row) -> Result<(), Failure> {
        self.write(
            "UPDATE entity SET generation = ?2, kind = ?3, space = ?4, cell_x = ?5, cell_z = ?6, seed = ?7,
                               session = ?8, last_input = ?9, state = ?10, client = ?11
             WHERE id = ?1",
            params![
                from_id(row.id),
                row.generation.0.cast_signed(),
                row.kind.0,
                row.cell.space.0.cast_signed(),
                row.cell.x,
                row.cell.z,
                row.seed.cast_signed(),
                row.session.0,
                row.last_input,
                row.state,
                row.client,
            ],
        )
    }

    fn set_ownership(&mut self, id: EntityId, ownership: Ownership) -> Result<(), Failure> {
        let Ownership { owner, generation, parked, login } = ownership;
        self.write(
            "UPDATE entity SET owner = ?2, generation = ?3, parked = ?4, login = ?5, wakes = NULL WHERE id = ?1",
            (from_id(id), from_owner(owner), generation.0.cast_signed(), parked, login.0),
        )
    }

    fn delete(&mut self, id: EntityId) -> Result<(), Failure> {
        self.write("DELETE FROM entity WHERE id = ?1", [from_id(id)])
    }

    fn latest_login(&self, id: EntityId) -> Result<LatestLogin, Failure> {
        Ok(self.one("SELECT token, attempt, since FROM entity WHERE id = ?1", [from_id(id)], |sql_row| {
            Ok(LatestLogin {
                token: unsigned(sql_row, 0)?,
                attempt: sql_row.get(1)?,
                since: SessionNumber(sql_row.get(2)?),
            })
        })?)
    }

    fn set_latest_login(&mut self, id: EntityId, client: LatestLogin) -> Result<(), Failure> {
        self.write(
            "UPDATE entity SET token = ?2, attempt = ?3, since = ?4 WHERE id = ?1",
            (from_id(id), client.token.cast_signed(), client.attempt, client.since.0),
        )
    }

    fn is_quarantined(&self, id: EntityId) -> Result<bool, Failure> {
        let sql = "SELECT 1 FROM entity WHERE id = ?1 AND quarantine IS NOT NULL";
        Ok(self.find(sql, [from_id(id)], |_| Ok(()))?.is_some())
    }

    fn quarantined(&self, after: Option<EntityId>, limit: usize) -> Result<Vec<EntityId>, Failure> {
        self.all(searches::QUARANTINED, [from_id(after), clamp(limit)], columns::id)
    }

    fn set_quarantine(&mut self, id: EntityId, cause: Option<&str>) -> Result<(), Failure> {
        self.write("UPDATE entity SET quarantine = ?2 WHERE id = ?1", (from_id(id), cause))
    }

    fn set_wakes(&mut self, id: EntityId, tick: Tick) -> Result<(), Failure> {
        self.write("UPDATE entity SET wakes = ?2 WHERE id = ?1", [from_id(id), flip(tick.0)])
    }

    fn waking(&self, tick: Tick, limit: usize) -> Result<Vec<EntityId>, Failure> {
        self.all(searches::WAKING, [flip(tick.0), clamp(limit)], columns::id)
    }

    fn is_occupied(&self, space: SpaceId) -> Result<bool, Failure> {
        Ok(self.find(searches::OCCUPIED, [space.0.cast_signed()], |_| Ok(()))?.is_some())
    }

    fn next_owner(&self, after: ZoneId) -> Result<Option<ZoneId>, Failure> {
        self.find(searches::NEXT_OWNER, [after.0], |sql_row| sql_row.get(0).map(ZoneId))
    }

    fn visit_owned(
        &self,
        owner: Option<ZoneId>,
        after: Option<EntityId>,
        mut visit: impl FnMut(Orphan) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        let mut statement = self.connection.prepare_cached(searches::OWNED)?;
        let mut rows = statement.query((from_owner(owner), from_id(after)))?;
        while let Some(sql_row) = rows.next()? {
            if visit(columns::orphan(sql_row, owner)?).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn insert_mail(&mut self, mail: Mail, route: Route) -> Result<(), Failure> {
        let sql =
            "INSERT INTO mail VALUES (?1, ?16, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)";
        self.write_mail(sql, &mail, Some(from_route(route)))
    }

    fn take_mail(&mut self, id: MailId) -> Result<Option<(Mail, Route)>, Failure> {
        self.find("DELETE FROM mail WHERE id = ?1 RETURNING *", [id.0.cast_signed()], columns::routed_mail)
    }

    fn reroute(&mut self, to: EntityId, route: Route) -> Result<bool, Failure> {
        Ok(self.connection.prepare_cached(searches::REROUTE)?.execute([from_id(to), from_route(route)])? > 0)
    }

    fn waiting_mail(&self, to: Option<EntityId>) -> Result<Vec<Mail>, Failure> {
        self.all(searches::WAITING, [from_id(to), to.map_or(i64::MAX, from_id)], columns::mail)
    }

    fn inbox(&self, zone: ZoneId, limit: usize) -> Result<Vec<Mail>, Failure> {
        self.all(searches::INBOX, (zone.0, clamp(limit)), columns::mail)
    }

    fn next_rowless(&self, after: Option<EntityId>) -> Result<Option<(EntityId, MailId)>, Failure> {
        self.find(searches::NEXT_ROWLESS, [from_id(after)], |sql_row| {
            Ok((columns::id(sql_row)?, MailId(unsigned(sql_row, 1)?)))
        })
    }

    fn mailbox(&self, to: EntityId, limit: usize) -> Result<Vec<Mail>, Failure> {
        self.all(searches::MAILBOX, [from_id(to), clamp(limit)], columns::mail)
    }

    fn insert_dead_letter(&mut self, mail: Mail) -> Result<(), Failure> {
        self.write_mail(
            "INSERT INTO dead_letter VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)",
            &mail,
            None,
        )
    }

    fn dead_letter(&self, id: MailId) -> Result<Option<Mail>, Failure> {
        self.find("SELECT * FROM dead_letter WHERE id = ?1", [id.0.cast_signed()], columns::dead_letter)
    }

    fn dead_letters(&self, after: Option<MailId>, limit: usize) -> Result<Vec<Mail>, Failure> {
        let sql = "SELECT * FROM dead_letter WHERE id > ?1 ORDER BY id LIMIT ?2";
        self.all(sql, [after.map_or(0, |id| clamp(id.0)), clamp(limit)], columns::dead_letter)
    }

    fn delete_dead_letter(&mut self, id: MailId) -> Result<bool, Failure> {
        self.try_write("DELETE FROM dead_letter WHERE id = ?1", [id.0.cast_signed()])
    }

    fn receipt(&self, key: &str) -> Result<Option<StoredReceipt>, Failure> {
        self.find("SELECT * FROM receipt WHERE key = ?1", [key], columns::receipt)
    }

    fn put_receipt(&mut self, receipt: StoredReceipt) -> Result<(), Failure> {
        let StoredReceipt { key, fingerprint, unix_s, receiver, dead } = receipt;
        self.write(
            "INSERT OR REPLACE INTO receipt VALUES (?1, ?2, ?3, ?4, ?5)",
            (key, fingerprint.cast_signed(), flip(unix_s), from_id(receiver), dead),
        )
    }

    fn receipts_before(&self, unix_s: u64, limit: usize) -> Result<Vec<StoredReceipt>, Failure> {
        self.all(searches::EXPIRED, [flip(unix_s), clamp(limit)], columns::receipt)
    }

    fn delete_receipt(&mut self, key: &str) -> Result<(), Failure> {
        self.write("DELETE FROM receipt WHERE key = ?1", [key])
    }

    fn insert_entry(&mut self, JournalEntry { position, epoch, event }: JournalEntry) -> Result<(), Failure> {
        let source = from_id(event.source);
        let tick = event.tick.0.cast_signed();
        self.write(
            "INSERT INTO journal VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            (position.cast_signed(), epoch.cast_signed(), source, tick, event.name, event.json),
        )
    }

    fn entries(&self, from: u64, limit: usize) -> Result<Vec<JournalEntry>, Failure> {
        let sql = "SELECT * FROM journal WHERE position >= ?1 ORDER BY position LIMIT ?2";
        self.all(sql, [clamp(from), clamp(limit)], columns::entry)
    }

    fn trim_journal(&mut self, position: u64, limit: usize) -> Result<(), Failure> {
        let sql = "DELETE FROM journal WHERE position < min(?1, (SELECT min(position) FROM journal) + ?2)";
        self.connection.prepare_cached(sql)?.execute([clamp(position), clamp(limit)])?;
        Ok(())
    }
}
