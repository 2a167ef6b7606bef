//! A dump: one snapshot, read a page at a time.

use super::connection::Server;
use super::failure::Failure;
use super::session::Session;
use super::{read_types, row_types};
use crate::database::TableItem;
use postgres_types::FromSqlOwned;
use std::ops::ControlFlow;

/// How many items are held at once.
const PAGE: usize = 1024;

/// A client that vanishes must not keep its snapshot for long. Each table is read in the order of its primary key.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL search_path = worldmesh;
    SET LOCAL enable_sort = off;
    SET LOCAL jit = off;
    SET LOCAL idle_in_transaction_session_timeout = '10min'";

/// Follows `SELECT`, and gives them as mail.
pub(super) const DEAD_LETTERS: &str =
    "(id, 0, receiver, true, returned_by, posted, letter, reason)::worldmesh.mail FROM worldmesh.dead_letter";

pub(super) fn dump(
    server: &Server,
    session: &mut Session,
    visit: &mut dyn FnMut(TableItem) -> ControlFlow<()>,
) -> Result<(), Failure> {
    server.wait(session.script(BEGIN))?;
    if let Some(world) = server.wait(session.value::<Option<row_types::World>>(super::WORLD, &[]))? {
        let flow = visit(TableItem::World(world.into()));
        let mut reader = Reader { server, session, visit, flow };
        reader.read::<row_types::Zone, _>("zone FROM zone WHERE NOT cleared ORDER BY id", TableItem::Zone)?;
        reader.read::<row_types::LogRecord, _>("log FROM log ORDER BY zone, number", TableItem::LogRecord)?;
        reader.read::<row_types::Entity, _>("entity FROM entity ORDER BY id", TableItem::Row)?;
        reader.read::<row_types::Mail, _>("mail FROM mail ORDER BY id", TableItem::Mail)?;
        reader.read::<row_types::Mail, _>(&format!("{DEAD_LETTERS} ORDER BY id"), TableItem::DeadLetter)?;
        reader.read::<row_types::Receipt, _>("receipt FROM receipt ORDER BY key", TableItem::Receipt)?;
        reader.read::<row_types::JournalBlock, _>(
            "journal FROM journal ORDER BY last",
            TableItem::JournalBlock,
        )?;
        reader.read::<read_types::HighWaterMarks, _>("read_high_water_marks()", TableItem::Counters)?;
        reader.read::<row_types::EventBatch, _>(
            "event_batch FROM event_batch ORDER BY id",
            TableItem::EventBatch,
        )?;
    }
    server.wait(session.script("COMMIT"))
}

struct Reader<'a> {
    server: &'a Server,
    session: &'a mut Session,
    visit: &'a mut dyn FnMut(TableItem) -> ControlFlow<()>,
    flow: ControlFlow<()>,
}

impl Reader<'_> {
    /// Visits what follows a `SELECT`, unless or until told to stop.
    fn read<R: FromSqlOwned + Send, V: From<R>>(
        &mut self,
        query: &str,
        item: fn(V) -> TableItem,
    ) -> Result<(), Failure> {
        if self.flow.is_break() {
            return Ok(());
        }
        let declare = format!(
            "CLOSE ALL; DECLARE items NO SCROLL CURSOR FOR SELECT record_send(item) FROM (SELECT {query}) found (item)"
        );
        self.server.wait(self.session.script(&declare))?;
        let fetch = format!("FETCH {PAGE} FROM items");
        loop {
            let page = self.server.wait(self.session.values::<R>(&fetch, &[]))?;
            let is_last = page.len() < PAGE;
            if page.into_iter().any(|row| (self.visit)(item(row.into())).is_break()) {
                self.flow = ControlFlow::Break(());
            }
            if is_last || self.flow.is_break() {
                return Ok(());
            }
        }
    }
}
