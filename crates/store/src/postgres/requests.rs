//! Each request as one statement, which relies on no setting of its session. Those that write are procedures, and those
//! that read name `configure()` in their FROM, which therefore runs first.

use super::columns::{BigInt, Flipped, Utf8, clamp};
use super::failure::{FENCED, Failure, ROLLED_BACK};
use super::request_types::{self, CommitReply, CommitRequest};
use super::row_types::{self, OutgoingLetter, RowWrite, WriteKind};
use super::session::Session;
use crate::{
    Commit, Denial, HealthReport, JournalPage, Lease, Letter, Login, MAX_EXPIRED, MAX_ORDER_KEY_BYTES,
    MAX_PAGE, MAX_QUARANTINED, MailId, Membership, OutsideOrder, RECEIPT_KEPT_S, Receipt, Reply, Request,
    StoreError, StoredMap, Undeliverable, WorldRecord, WriteStamp,
};
use tokio_postgres::Row;
use worldmesh_model::{Cell, EntityId, SessionNumber, SpaceId, Tick};

/// The first argument of every procedure.
type Stamp = Option<request_types::WriteStamp>;

pub(super) async fn execute(
    session: &mut Session,
    stamp: Option<WriteStamp>,
    request: &Request,
) -> Result<Reply, Failure> {
    match run(session, &stamp.map(Into::into), request).await {
        Err(failure) if failure.has_code(ROLLED_BACK) => Err(Failure::Rejected(StoreError::RolledBack)),
        outcome => outcome,
    }
}

#[allow(clippy::too_many_lines, reason = "one flat table, with a statement for each request")]
async fn run(session: &mut Session, stamp: &Stamp, request: &Request) -> Result<Reply, Failure> {
    match request {
        Request::ReadWorld => read_world(session).await.map(Reply::World),
        Request::CreateWorld(world, rows) => create_world(session, stamp, world, rows).await,
        Request::Register => register(session, stamp).await,
        Request::KeepAlive => {
            session.rows("CALL worldmesh.keep_alive($1)", &[stamp]).await?;
            Ok(Reply::Done)
        }
        Request::Strike(strike) => {
            let sql = "CALL worldmesh.add_strike($1, $2)";
            session.rows(sql, &[stamp, &row_types::Strike::from(strike)]).await?;
            Ok(Reply::Done)
        }
        Request::AnnounceBuild(build) => {
            let sql = "CALL worldmesh.announce_build($1, $2, NULL)";
            released(session.row(sql, &[stamp, &BigInt(*build)]).await?)
        }
        Request::Commit(commit) => run_commit(session, stamp, commit).await,
        Request::ReadClusterState => {
            let sql = "SELECT worldmesh.read_cluster_state() FROM worldmesh.configure()";
            cluster_state(session.row(sql, &[]).await?)
        }
        Request::RenewLease { holder, seen } => renew_lease(session, stamp, *holder, *seen).await,
        Request::MarkDead { zone, commit } => {
            let sql = "CALL worldmesh.mark_dead($1, $2, $3, NULL)";
            cluster_state(session.row(sql, &[stamp, &BigInt(*zone), &BigInt(*commit)]).await?)
        }
        Request::ReadMap => read_map(session).await.map(Reply::Map),
        Request::SaveMap { holder, map } => {
            let sql = "CALL worldmesh.save_map($1, $2, $3, $4, NULL)";
            let row = session.row(sql, &[stamp, &BigInt(*holder), &BigInt(map.version), &map.bytes]).await?;
            Ok(Reply::Saved(row.try_get(0)?))
        }
        Request::CountUnowned => count_unowned(session).await.map(Reply::Unowned),
        Request::ReadHealth => read_health(session).await.map(Reply::Health),
        Request::ReadRow(id) => {
            let sql = "SELECT (SELECT entity FROM worldmesh.entity WHERE id = $1)";
            stored_row(session.row(sql, &[&BigInt(*id)]).await?)
        }
        Request::ReadKeyed(key) => {
            let sql = "SELECT (SELECT entity FROM worldmesh.entity
                               WHERE id = (SELECT worldmesh.keyed($1) FROM worldmesh.configure()))";
            stored_row(session.row(sql, &[&key.as_bytes()]).await?)
        }
        Request::Login(logins) => log_in_each(session, stamp, logins).await,
        Request::Release(id) => {
            let sql = "CALL worldmesh.release_rows($1, $2, NULL)";
            released(session.row(sql, &[stamp, &id.map(BigInt)]).await?)
        }
        Request::Patch { from, schema, history } => {
            let sql = "CALL worldmesh.patch($1, $2, $3, $4, NULL)";
            let row =
                session.row(sql, &[stamp, &from.as_bytes(), &schema.as_bytes(), &history.as_bytes()]).await?;
            world(row).map(Reply::World)
        }
        Request::PostOrder(order) => post_order(session, stamp, order).await.map(Reply::Posted),
        Request::ReadJournal { from, limit } => {
            read_journal(session, *from, *limit).await.map(Reply::Journal)
        }
        Request::ReadQuarantined { after, limit } => {
            let sql = "SELECT worldmesh.read_quarantined(coalesce($1, worldmesh.nobody()), $2)
                       FROM worldmesh.configure()";
            let row = session.row(sql, &[&after.map(BigInt), &page_size(*limit)]).await?;
            Ok(Reply::Rows(row_types::convert_all::<row_types::Entity, _>(row.try_get(0)?)))
        }
        Request::ReadDeadLetters { after, limit } => {
            let sql = "SELECT ARRAY(SELECT worldmesh.as_mail(dead_letter) FROM worldmesh.dead_letter
                                    WHERE id > $1 ORDER BY id LIMIT $2)";
            letters(session.row(sql, &[&after.map_or(0, |id| clamp(id.0)), &page_size(*limit)]).await?)
        }
        Request::ReadMailbox { of, limit } => {
            let sql = "SELECT worldmesh.read_mailbox($1, $2) FROM worldmesh.configure()";
            letters(session.row(sql, &[&BigInt(*of), &page_size(*limit)]).await?)
        }
        Request::DeleteQuarantined(id) => {
            let sql = "CALL worldmesh.delete_quarantined($1, $2, NULL)";
            Ok(Reply::Deleted(session.row(sql, &[stamp, &BigInt(*id)]).await?.try_get(0)?))
        }
        Request::DeleteDeadLetter(id) => {
            let sql = "CALL worldmesh.delete_dead_letter($1, $2, NULL)";
            Ok(Reply::Deleted(session.row(sql, &[stamp, &BigInt(id.0)]).await?.try_get(0)?))
        }
        Request::Redeliver { id, to } => redeliver(session, stamp, *id, *to).await,
    }
}

pub(super) async fn read_world(session: &mut Session) -> Result<Option<WorldRecord>, Failure> {
    world(session.row("SELECT (SELECT world FROM worldmesh.world)", &[]).await?)
}

async fn create_world(
    session: &mut Session,
    stamp: &Stamp,
    world: &WorldRecord,
    rows: &[crate::Row],
) -> Result<Reply, Failure> {
    let inserts: Vec<_> = rows.iter().map(|row| RowWrite::of(WriteKind::Insert, row)).collect();
    let sql = "CALL worldmesh.create_world($1, $2, $3, NULL)";
    let row = session.row(sql, &[stamp, &row_types::World::from(world), &inserts]).await?;
    Ok(Reply::World(Some(row.try_get::<_, row_types::World>(0)?.into())))
}

async fn register(session: &mut Session, stamp: &Stamp) -> Result<Reply, Failure> {
    let row = session.row("CALL worldmesh.register($1, NULL, NULL)", &[stamp]).await?;
    let membership = Membership::from(row.try_get::<_, request_types::Membership>(0)?);
    let BigInt(first_serial) = row.try_get(1)?;
    Ok(Reply::Registered(membership.newest, membership, first_serial))
}

async fn run_commit(session: &mut Session, stamp: &Stamp, commit: &Commit) -> Result<Reply, Failure> {
    let sql = "CALL worldmesh.run_commit($1, $2, NULL)";
    match session.row(sql, &[stamp, &CommitRequest::from(commit)]).await {
        Ok(row) => Ok(Reply::Committed(row.try_get::<_, CommitReply>(0)?.into())),
        Err(failure) if failure.has_code(FENCED) => Err(Failure::Rejected(StoreError::Fenced(commit.zone))),
        Err(failure) => Err(failure),
    }
}

async fn renew_lease(
    session: &mut Session,
    stamp: &Stamp,
    holder: u64,
    seen: Lease,
) -> Result<Reply, Failure> {
    let sql = "CALL worldmesh.take_lease($1, $2, $3, $4, $5, NULL)";
    let row = session
        .row(sql, &[stamp, &BigInt(holder), &BigInt(seen.holder), &BigInt(seen.term), &BigInt(seen.beat)])
        .await?;
    cluster_state(row)
}

async fn read_map(session: &mut Session) -> Result<StoredMap, Failure> {
    let row = session.row("SELECT version, bytes FROM worldmesh.cell_map", &[]).await?;
    let BigInt(version) = row.try_get(0)?;
    Ok(StoredMap { version, bytes: row.try_get(1)? })
}

async fn count_unowned(session: &mut Session) -> Result<Vec<(Cell, u32)>, Failure> {
    let sql =
        "SELECT (cell).* FROM (SELECT worldmesh.count_unowned() AS cell FROM worldmesh.configure()) cells";
    session.rows(sql, &[]).await?.iter().map(cell_count).collect()
}

async fn log_in_each(session: &mut Session, stamp: &Stamp, logins: &[Login]) -> Result<Reply, Failure> {
    if logins.len() > crate::MAX_LOGINS {
        let reason = format!("a request has more than {} logins", crate::MAX_LOGINS);
        return Err(Failure::Rejected(StoreError::Refused(reason)));
    }
    let mut outcomes = Vec::new();
    for login in logins {
        outcomes.push(log_in(session, stamp, login).await?);
    }
    Ok(Reply::LoggedIn(outcomes))
}

async fn log_in(
    session: &mut Session,
    stamp: &Stamp,
    login: &Login,
) -> Result<Result<crate::Session, Denial>, Failure> {
    let Login { ref key, ref preferred_keys, seed, token, attempt, resume } = *login;
    let preferred_keys: Vec<_> = preferred_keys.iter().map(String::as_bytes).collect();
    let sql = "CALL worldmesh.log_in($1, $2, $3, $4, $5, $6, $7, NULL, NULL, NULL, NULL, NULL)";
    let row = session
        .row(
            sql,
            &[
                stamp,
                &key.as_bytes(),
                &preferred_keys,
                &BigInt(seed),
                &BigInt(token),
                &BigInt(attempt),
                &resume,
            ],
        )
        .await?;
    let number = |column| row.try_get(column).map(|BigInt(number)| SessionNumber(number));
    Ok(match row.try_get("avatar")? {
        Some(BigInt(avatar)) => {
            Ok(crate::Session { avatar, number: number("number")?, since: number("first_number")? })
        }
        None if row.try_get("locked")? => Err(Denial::Locked),
        None if row.try_get("quarantined")? => Err(Denial::Quarantined),
        None => Err(Denial::Replaced),
    })
}

async fn post_order(session: &mut Session, stamp: &Stamp, order: &OutsideOrder) -> Result<Receipt, Failure> {
    let OutsideOrder { ref key, fingerprint, unix_s, ref to, ordering_key, message, ref body } = *order;
    // The procedure fills in the tick.
    let letter = Letter {
        sender: EntityId::OUTSIDE,
        seed: ordering_key,
        tick: Tick(0),
        ordinal: 0,
        message,
        body: body.clone(),
        order_key: Some(key.clone()),
        caller: None,
    };
    let now = BigInt(Flipped(unix_s));
    let expiry = BigInt(Flipped(unix_s.saturating_sub(RECEIPT_KEPT_S)));
    let max_key = MAX_ORDER_KEY_BYTES as i64;
    let max_expired = MAX_EXPIRED as i64;
    let row = session
        .row(
            "CALL worldmesh.post_order($1, $2, $3, $4, $5, $6, $7, $8, NULL, NULL, NULL)",
            &[
                stamp,
                &key.as_bytes(),
                &BigInt(fingerprint),
                &now,
                &OutgoingLetter::new(to, &letter),
                &expiry,
                &max_key,
                &max_expired,
            ],
        )
        .await?;
    Ok(match (row.try_get("posted_to")?, row.try_get("known")?) {
        (Some(BigInt(to)), false) => Receipt::New(to),
        (Some(BigInt(to)), true) => match row.try_get("why_dead")? {
            Some(Utf8(reason)) => Receipt::Dead(to, reason),
            None => Receipt::Repeat(to),
        },
        (None, true) => Receipt::Conflict,
        (None, false) => Receipt::NoReceiver,
    })
}

async fn read_health(session: &mut Session) -> Result<HealthReport, Failure> {
    let sql = "SELECT (found).* FROM (SELECT worldmesh.inspect($1) AS found FROM worldmesh.configure() OFFSET 0) once";
    let row = session.row(sql, &[&(MAX_QUARANTINED as i64)]).await?;
    Ok(HealthReport {
        quarantined: row_types::unwrap_numbers(row.try_get(0)?),
        unclaimed: row_types::unwrap_numbers(row.try_get(1)?),
        dead_letters: row.try_get::<_, BigInt<u64>>(2)?.0,
        strikes: row_types::convert_all::<row_types::Strike, _>(row.try_get(3)?),
    })
}

async fn read_journal(session: &mut Session, from: u64, limit: u32) -> Result<JournalPage, Failure> {
    let sql =
        "SELECT ARRAY(SELECT journal FROM worldmesh.journal WHERE id >= $1 ORDER BY id LIMIT $2), newest
               FROM worldmesh.journal_ends";
    let row = session.row(sql, &[&clamp(from), &page_size(limit)]).await?;
    let BigInt(newest) = row.try_get(1)?;
    Ok(JournalPage { entries: row_types::convert_all::<row_types::Entry, _>(row.try_get(0)?), newest })
}

async fn redeliver(
    session: &mut Session,
    stamp: &Stamp,
    id: MailId,
    to: Option<EntityId>,
) -> Result<Reply, Failure> {
    let sql = "CALL worldmesh.redeliver($1, $2, $3, NULL, NULL)";
    let row = session.row(sql, &[stamp, &BigInt(id.0), &to.map(BigInt)]).await?;
    Ok(Reply::Redelivered(match row.try_get("delivered_to")? {
        Some(BigInt(to)) => Ok(to),
        None if row.try_get("existed")? => Err(Undeliverable::NoReceiver),
        None => Err(Undeliverable::NoLetter),
    }))
}

fn page_size(limit: u32) -> BigInt<u32> {
    BigInt(limit.min(MAX_PAGE))
}

fn world(row: Row) -> Result<Option<WorldRecord>, Failure> {
    Ok(row.try_get::<_, Option<row_types::World>>(0)?.map(Into::into))
}

fn released(row: Row) -> Result<Reply, Failure> {
    let BigInt(count) = row.try_get(0)?;
    Ok(Reply::Released(count))
}

fn stored_row(row: Row) -> Result<Reply, Failure> {
    Ok(Reply::Row(row.try_get::<_, Option<row_types::Entity>>(0)?.map(Into::into)))
}

fn letters(row: Row) -> Result<Reply, Failure> {
    Ok(Reply::Letters(row_types::convert_all::<row_types::Mail, _>(row.try_get(0)?)))
}

fn cluster_state(row: Row) -> Result<Reply, Failure> {
    Ok(Reply::ClusterState(row.try_get::<_, request_types::ClusterState>(0)?.into()))
}

fn cell_count(row: &Row) -> Result<(Cell, u32), Failure> {
    let BigInt(space) = row.try_get("space")?;
    let BigInt(count) = row.try_get("count")?;
    Ok((Cell { space: SpaceId(space), x: row.try_get("cell_x")?, z: row.try_get("cell_z")? }, count))
}
