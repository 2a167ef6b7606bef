//! A restore: one transaction, sent a batch at a time.
//!
//! It begins by inserting the world record, so a zone that generates a world either wins before anything is written or
//! waits for the outcome. Nothing else writes to these tables while no world record is visible.

use super::columns::BigInt;
use super::connection::Database;
use super::failure::Failure;
use super::row_types;
use super::session::Session;
use crate::{DumpItem, DumpItems, HighWaterMarks, StoreError, WorldRecord};
use postgres_types::ToSql;
use tokio_postgres::error::SqlState;

/// A batch is sent once it has this many items or bytes.
const BATCH_ITEMS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;

/// It may have to wait for a world that is being generated.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT worldmesh.configure();
    SET LOCAL lock_timeout = '5min';
    SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = '10min'";
const WORLD: &str = "INSERT INTO world SELECT ($1::world).* ON CONFLICT DO NOTHING RETURNING true";
const ROWS: &str = "INSERT INTO entity SELECT * FROM unnest($1::entity[])";
/// A dump can hold mail that had yet to be sorted, and so to wake its receiver.
const MAIL: &str = "
    WITH posted AS (
        INSERT INTO mail
        SELECT id, coalesce((SELECT 0 FROM entity WHERE entity.id = receiver), -1), receiver, returned,
               returned_by, posted, letter, reason FROM unnest($1::mail[]) RETURNING receiver
    )
    UPDATE entity SET parked = false, wakes = NULL
    WHERE id = ANY (ARRAY(SELECT receiver FROM posted)) AND parked AND login = 0 AND quarantine IS NULL";
const DEAD_LETTERS: &str = "INSERT INTO dead_letter SELECT id, receiver, returned_by, posted, letter, reason FROM unnest($1::mail[])";
const RECEIPTS: &str = "INSERT INTO receipt SELECT * FROM unnest($1::receipt[])";
const JOURNAL: &str = "INSERT INTO journal SELECT * FROM unnest($1::journal[])";
/// A rollback does not undo `setval`, but gaps in mail ids do no harm.
const COUNTERS: &str = "
    WITH counted AS (UPDATE counters SET newest_zone = $1, deaths = $1, world_serial = $2, dead_tick = $3),
         ends AS (UPDATE journal_ends
                  SET newest = $4, oldest = coalesce((SELECT min(id) FROM journal), $4::bigint + 1))
    SELECT setval('mail_id', $5::bigint + 1, false)";

pub(super) fn restore(
    database: &Database,
    session: &mut Session,
    world: &WorldRecord,
    items: &mut DumpItems<'_>,
) -> Result<bool, Failure> {
    database.wait(session.script(BEGIN))?;
    let outcome = fill(database, session, world, items).map_err(|failure| match failure.state() {
        Some(&SqlState::UNIQUE_VIOLATION) => refusal("the backup has two entities with one id or key"),
        _ => failure,
    });
    match &outcome {
        Ok(_) => database.wait_long(session.script("COMMIT"))?,
        // After any other failure the connection is closed.
        Err(failure) if failure.is_rejection() => database.wait(session.script("ROLLBACK"))?,
        Err(_) => {}
    }
    outcome
}

fn fill(
    database: &Database,
    session: &mut Session,
    world: &WorldRecord,
    items: &mut DumpItems<'_>,
) -> Result<bool, Failure> {
    if database.wait(session.rows(WORLD, &[&row_types::World::from(world)]))?.is_empty() {
        return Ok(false);
    }
    database.wait(session.script("SELECT record_identity()"))?;
    let mut batch = Batch::default();
    for item in items {
        let item = item.map_err(Failure::Rejected)?;
        batch.items += 1;
        batch.bytes += size(&item);
        match item {
            DumpItem::World(_) => return Err(refusal("the backup has two worlds")),
            DumpItem::Row(stored, client) => batch.rows.push(row_types::Entity::ownerless(stored, client)),
            DumpItem::Mail(mail) => batch.mail.push(mail.into()),
            DumpItem::DeadLetter(mail) => batch.dead_letters.push(mail.into()),
            DumpItem::Receipt(receipt) => batch.receipts.push(receipt.into()),
            DumpItem::Entry(entry) => batch.journal.push(entry.into()),
            DumpItem::Counters(highest) => batch.counters = Some(highest),
        }
        if batch.items >= BATCH_ITEMS || batch.bytes >= BATCH_BYTES {
            database.wait(std::mem::take(&mut batch).send(session))?;
        }
    }
    database.wait(batch.send(session))?;
    Ok(true)
}

fn refusal(reason: &str) -> Failure {
    Failure::Rejected(StoreError::Refused(reason.into()))
}

/// The bytes in an item's fields of variable length.
fn size(item: &DumpItem) -> usize {
    match item {
        DumpItem::Row(stored, _) => {
            stored.row.state.len()
                + stored.key.iter().chain(&stored.quarantine).map(String::len).sum::<usize>()
        }
        DumpItem::Mail(mail) | DumpItem::DeadLetter(mail) => mail.letter.body.len(),
        DumpItem::Receipt(receipt) => receipt.key.len(),
        DumpItem::Entry(entry) => entry.event.name.len() + entry.event.json.len(),
        DumpItem::World(_) | DumpItem::Counters(_) => 0,
    }
}

#[derive(Default)]
struct Batch {
    rows: Vec<row_types::Entity>,
    mail: Vec<row_types::Mail>,
    dead_letters: Vec<row_types::Mail>,
    receipts: Vec<row_types::Receipt>,
    journal: Vec<row_types::Entry>,
    counters: Option<HighWaterMarks>,
    items: usize,
    bytes: usize,
}

impl Batch {
    async fn send(self, session: &mut Session) -> Result<(), Failure> {
        insert(session, ROWS, &self.rows).await?;
        insert(session, MAIL, &self.mail).await?;
        insert(session, DEAD_LETTERS, &self.dead_letters).await?;
        insert(session, RECEIPTS, &self.receipts).await?;
        insert(session, JOURNAL, &self.journal).await?;
        if let Some(HighWaterMarks { zone, world_serial, mail, position, tick }) = self.counters {
            session
                .row(
                    COUNTERS,
                    &[
                        &BigInt(zone),
                        &BigInt(world_serial),
                        &BigInt(tick.0),
                        &BigInt(position),
                        &BigInt(mail.0),
                    ],
                )
                .await?;
        }
        Ok(())
    }
}

async fn insert<T: ToSql + Sync>(
    session: &mut Session,
    sql: &'static str,
    values: &[T],
) -> Result<(), Failure> {
    if !values.is_empty() {
        session.rows(sql, &[&values]).await?;
    }
    Ok(())
}
