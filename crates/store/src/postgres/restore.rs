//! A restore: one transaction, sent a batch at a time.
//!
//! It begins by inserting the world record, so a zone that generates a world either wins before anything is written or
//! waits for the outcome. Nothing else writes to these tables while no world record is visible.

use super::change_types::Stamp;
use super::columns::BigInt;
use super::connection::Server;
use super::failure::Failure;
use super::row_types;
use super::session::Session;
use super::types::Value;
use crate::database::{DUPLICATE_ROW, TableItem, TableItems};
use crate::{HighWaterMarks, StoreError, WorldRecord};
use postgres_types::ToSql;
use tokio_postgres::error::SqlState;

/// A batch is sent once it has this many items or bytes.
const BATCH_ITEMS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL search_path = worldmesh;
    SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = '10min';
    SELECT make_durable()";
const WORLD: &str = "SELECT boolsend(insert_world($1, $2, $3))";
const ROWS: &str = "INSERT INTO entity SELECT * FROM unnest($1)";
const MAIL: &str = "INSERT INTO mail SELECT * FROM unnest($1)";
const DEAD_LETTERS: &str =
    "INSERT INTO dead_letter SELECT id, receiver, returned_by, posted, letter, reason FROM unnest($1)";
const RECEIPTS: &str = "INSERT INTO receipt SELECT * FROM unnest($1)";
const JOURNAL: &str = "INSERT INTO journal SELECT * FROM unnest($1)";
/// A rollback does not undo `setval`, but gaps in mail ids do no harm.
const COUNTERS: &str = "
    WITH counted AS (UPDATE counters SET newest_zone = $1, deaths = $1, world_serial = $2, dead_tick = $3),
         ends AS (UPDATE journal_ends SET newest = $4)
    SELECT int8send(setval('mail_id', $5 + 1, false))";

pub(super) fn restore(
    server: &Server,
    session: &mut Session,
    host: &Stamp,
    world: &WorldRecord,
    items: &mut TableItems<'_>,
) -> Result<bool, Failure> {
    server.wait(session.script(BEGIN))?;
    let outcome = fill(server, session, host, world, items).map_err(|failure| match failure.state() {
        Some(&SqlState::UNIQUE_VIOLATION) => Failure::Rejected(StoreError::Refused(DUPLICATE_ROW.into())),
        _ => failure,
    });
    match &outcome {
        Ok(_) => server.wait_long(session.script("COMMIT"))?,
        // After any other failure the connection is closed.
        Err(failure) if failure.is_rejection() => server.wait(session.script("ROLLBACK"))?,
        Err(_) => {}
    }
    outcome
}

fn fill(
    server: &Server,
    session: &mut Session,
    host: &Stamp,
    world: &WorldRecord,
    items: &mut TableItems<'_>,
) -> Result<bool, Failure> {
    if !server.wait(
        session.value::<bool>(WORLD, &[&row_types::World::from(world), &host.lineage, &host.timeline]),
    )? {
        return Ok(false);
    }
    let mut batch = Batch::default();
    for item in items {
        let item = item.map_err(Failure::Rejected)?;
        batch.add(item);
        if batch.items >= BATCH_ITEMS || batch.bytes >= BATCH_BYTES {
            server.wait(std::mem::take(&mut batch).send(session))?;
        }
    }
    server.wait(batch.send(session))?;
    Ok(true)
}

#[derive(Default)]
struct Batch {
    rows: Vec<row_types::Entity>,
    mail: Vec<row_types::Mail>,
    dead_letters: Vec<row_types::Mail>,
    receipts: Vec<row_types::Receipt>,
    journal: Vec<row_types::JournalBlock>,
    counters: Option<HighWaterMarks>,
    items: usize,
    bytes: usize,
}

impl Batch {
    fn add(&mut self, item: TableItem) {
        self.items += 1;
        match item {
            TableItem::Row(row) => {
                let stored = &row.stored;
                let texts = stored.key.iter().chain(&stored.quarantine).map(String::len);
                self.bytes += stored.row.state.len() + texts.sum::<usize>();
                self.rows.push(row.into());
            }
            TableItem::Mail(mail) => {
                self.bytes += mail.letter.body.len();
                self.mail.push(mail.into());
            }
            TableItem::DeadLetter(mail) => {
                self.bytes += mail.letter.body.len();
                self.dead_letters.push(mail.into());
            }
            TableItem::Receipt(receipt) => self.receipts.push(receipt.into()),
            TableItem::JournalBlock(block) => {
                self.bytes += block.bytes.len();
                self.journal.push(block.into());
            }
            TableItem::Counters(highest) => self.counters = Some(highest),
            TableItem::World(_) | TableItem::Zone(_) | TableItem::LogRecord(_) | TableItem::EventBatch(_) => {
                unreachable!("no restore has {item:?}")
            }
        }
    }

    async fn send(self, session: &mut Session) -> Result<(), Failure> {
        insert(session, ROWS, &self.rows).await?;
        insert(session, MAIL, &self.mail).await?;
        insert(session, DEAD_LETTERS, &self.dead_letters).await?;
        insert(session, RECEIPTS, &self.receipts).await?;
        insert(session, JOURNAL, &self.journal).await?;
        if let Some(HighWaterMarks { zone, world_serial, mail, position, tick }) = self.counters {
            let values: [&dyn Value; _] =
                [&BigInt(zone), &BigInt(world_serial), &BigInt(tick.0), &BigInt(position), &BigInt(mail.0)];
            session.value::<i64>(COUNTERS, &values).await?;
        }
        Ok(())
    }
}

async fn insert<T: ToSql + Sync>(session: &mut Session, sql: &str, values: &[T]) -> Result<(), Failure> {
    if !values.is_empty() {
        session.execute(sql, &[&values]).await?;
    }
    Ok(())
}
