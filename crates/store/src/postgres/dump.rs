//! A dump: one snapshot, read a page at a time.

use super::columns::BigInt;
use super::connection::Database;
use super::failure::Failure;
use super::session::Session;
use super::{requests, row_types};
use crate::{DumpItem, HighWaterMarks, MailId};
use postgres_types::{FromSqlOwned, ToSql};
use std::ops::ControlFlow;
use worldmesh_model::Tick;

/// How many items are held at once.
const PAGE: i64 = 1024;

/// A client that vanishes must not keep its snapshot for long.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SELECT worldmesh.configure();
    SET LOCAL idle_in_transaction_session_timeout = '10min'";

// Each gives up to `$2` items from the cursor `$1`, and beside each item the cursor for what follows it.
const ROWS: &str = "SELECT id, entity FROM entity WHERE id > $1 ORDER BY id LIMIT $2";
const MAIL: &str = "SELECT id, mail FROM mail WHERE id > $1 ORDER BY id LIMIT $2";
const DEAD_LETTERS: &str =
    "SELECT id, as_mail(dead_letter) FROM dead_letter WHERE id > $1 ORDER BY id LIMIT $2";
const RECEIPTS: &str =
    r"SELECT key || '\x00'::bytea, receipt FROM receipt WHERE key >= $1 ORDER BY key LIMIT $2";
const JOURNAL: &str = "SELECT id, journal FROM journal WHERE id > $1 ORDER BY id LIMIT $2";

/// A sequence is outside every snapshot, but never behind one.
const COUNTERS: &str = "SELECT newest_zone, world_serial, last_value - (NOT is_called)::integer, newest,
    (read_cluster_state()).tick FROM counters, journal_ends, mail_id";

pub(super) fn dump(
    database: &Database,
    session: &mut Session,
    visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>,
) -> Result<(), Failure> {
    database.wait(session.script(BEGIN))?;
    if let Some(world) = database.wait(requests::read_world(session))? {
        let flow = visit(DumpItem::World(world));
        let mut reader = Reader { database, session, visit, flow };
        reader.visit_table(ROWS, i64::MIN, row_types::Entity::into_item)?;
        reader.visit_table(MAIL, i64::MIN, |mail: row_types::Mail| DumpItem::Mail(mail.into()))?;
        reader
            .visit_table(DEAD_LETTERS, i64::MIN, |mail: row_types::Mail| DumpItem::DeadLetter(mail.into()))?;
        reader.visit_table(RECEIPTS, Vec::<u8>::new(), |receipt: row_types::Receipt| {
            DumpItem::Receipt(receipt.into())
        })?;
        reader.visit_table(JOURNAL, i64::MIN, |entry: row_types::Entry| DumpItem::Entry(entry.into()))?;
        if reader.flow.is_continue() {
            let row = database.wait(session.row(COUNTERS, &[]))?;
            let number = |column| row.try_get::<_, BigInt<u64>>(column).map(|BigInt(number)| number);
            let BigInt(zone) = row.try_get(0)?;
            let mail = MailId(number(2)?);
            let tick = Tick(number(4)?);
            _ = visit(DumpItem::Counters(HighWaterMarks {
                zone,
                world_serial: number(1)?,
                mail,
                position: number(3)?,
                tick,
            }));
        }
    }
    database.wait(session.script("COMMIT"))
}

struct Reader<'a> {
    database: &'a Database,
    session: &'a mut Session,
    visit: &'a mut dyn FnMut(DumpItem) -> ControlFlow<()>,
    flow: ControlFlow<()>,
}

impl Reader<'_> {
    /// Visits a table, unless or until told to stop.
    fn visit_table<C: FromSqlOwned + ToSql + Sync, T: FromSqlOwned>(
        &mut self,
        sql: &'static str,
        mut cursor: C,
        item: fn(T) -> DumpItem,
    ) -> Result<(), Failure> {
        while self.flow.is_continue() {
            let page = self.database.wait(self.session.rows(sql, &[&cursor, &PAGE]))?;
            for row in &page {
                self.flow = (self.visit)(item(row.try_get(1)?));
                if self.flow.is_break() {
                    break;
                }
            }
            let Some(last) = page.get(PAGE as usize - 1) else { break };
            cursor = last.try_get(0)?;
        }
        Ok(())
    }
}
