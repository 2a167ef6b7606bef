//! Each request as one statement, which relies on no setting of its session. Those that write are procedures, and those
//! that read name `configure()` in their FROM, which therefore runs first.

use super::columns::{Big, Flipped, Utf8, clamp};
use super::exchange::{self, CommitReply, CommitRequest};
use super::failure::FENCED;
use super::types::{self, Action, Posting, RowWrite};
use super::{Failure, Session};
use crate::{
    Commit, Denial, HealthReport, JournalPage, Letter, Login, MAX_EXPIRED, MAX_ORDER_KEY_BYTES, MAX_PAGE,
    MAX_QUARANTINED, Membership, OutsideOrder, RECEIPT_KEPT_S, Receipt, Reply, Request, StoreError,
    StoredMap, Undeliverable, WorldRecord,
};
use tokio_postgres::Row;
use worldmesh_model::{Cell, EntityId, SessionNumber, SpaceId, Tick};

/// What a routine raises for a stamp of an earlier epoch.
const ROLLED_BACK: &str = "WM004";

const CENSUS: &str =
    "SELECT (cell).* FROM (SELECT worldmesh.read_census() AS cell FROM worldmesh.configure()) cells";

type Stamp = Option<exchange::Stamp>;

pub(super) async fn execute(
    session: &mut Session,
    stamp: Option<crate::WriteStamp>,
    request: &Request,
) -> Result<Reply, Failure> {
    match run(session, &stamp.map(Into::into), request).await {
        Err(failure) if failure.state().is_some_and(|state| state.code() == ROLLED_BACK) => {
            Err(Failure::Verdict(StoreError::RolledBack))
        }
        outcome => outcome,
    }
}

async fn run(session: &mut Session, stamp: &Stamp, request: &Request) -> Result<Reply, Failure> {
    match request {
        Request::ReadWorld => read_world(session).await.map(Reply::World),
        Request::CreateWorld(world, rows) => {
            let rows: Vec<_> = rows.iter().map(|row| RowWrite::of(Action::Insert, row)).collect();
            let found = session
                .row(
                    "CALL worldmesh.create_world($1, $2, $3, NULL)",
                    &[stamp, &types::World::from(world), &rows],
                )
                .await?;
            Ok(Reply::World(Some(found.try_get::<_, types::World>(0)?.into())))
        }
        Request::Register => {
            let found = session.row("CALL worldmesh.register($1, NULL, NULL)", &[stamp]).await?;
            let membership = Membership::from(found.try_get::<_, exchange::Membership>(0)?);
            let Big(first_serial) = found.try_get(1)?;
            Ok(Reply::Registered(membership.newest, membership, first_serial))
        }
        Request::KeepAlive => session.rows("CALL worldmesh.vouch($1)", &[stamp]).await.map(|_| Reply::Done),
        Request::Strike(strike) => {
            session.rows("CALL worldmesh.add_strike($1, $2)", &[stamp, &types::Strike::from(strike)]).await?;
            Ok(Reply::Done)
        }
        Request::AnnounceBuild(build) => released(
            session.row("CALL worldmesh.announce_build($1, $2, NULL)", &[stamp, &Big(*build)]).await?,
        ),
        Request::Commit(commit) => run_commit(session, stamp, commit).await,
        Request::ReadClusterState => {
            survey(session.row("SELECT worldmesh.read_survey() FROM worldmesh.configure()", &[]).await?)
        }
        Request::RenewLease { holder, seen } => {
            let [holder, seen_holder, term, beat] = [*holder, seen.holder, seen.term, seen.beat].map(Big);
            let sql = "CALL worldmesh.take_lease($1, $2, $3, $4, $5, NULL)";
            survey(session.row(sql, &[stamp, &holder, &seen_holder, &term, &beat]).await?)
        }
        Request::MarkDead { zone, commit } => survey(
            session
                .row("CALL worldmesh.bury($1, $2, $3, NULL)", &[stamp, &Big(*zone), &Big(*commit)])
                .await?,
        ),
        Request::ReadMap => {
            let found = session.row("SELECT version, bytes FROM worldmesh.cell_map", &[]).await?;
            let Big(version) = found.try_get(0)?;
            Ok(Reply::Map(StoredMap { version, bytes: found.try_get(1)? }))
        }
        Request::SaveMap { holder, map } => {
            let sql = "CALL worldmesh.save_map($1, $2, $3, $4, NULL)";
            let found = session.row(sql, &[stamp, &Big(*holder), &Big(map.version), &map.bytes]).await?;
            Ok(Reply::Saved(found.try_get(0)?))
        }
        Request::CountUnowned => {
            let cells = session.rows(CENSUS, &[]).await?;
            cells.iter().map(cell_count).collect::<Result<_, _>>().map(Reply::Unowned)
        }
        Request::ReadHealth => inspect(session).await.map(Reply::Health),
        Request::ReadRow(id) => stored_row(
            session.row("SELECT (SELECT entity FROM worldmesh.entity WHERE id = $1)", &[&Big(*id)]).await?,
        ),
        Request::ReadKeyed(key) => {
            let sql = "SELECT (SELECT entity FROM worldmesh.entity
                               WHERE id = (SELECT worldmesh.keyed($1) FROM worldmesh.configure()))";
            stored_row(session.row(sql, &[&key.as_bytes()]).await?)
        }
        Request::Login(login) => log_in(session, stamp, login).await,
        Request::Release(id) => {
            released(session.row("CALL worldmesh.release_rows($1, $2, NULL)", &[stamp, &id.map(Big)]).await?)
        }
        Request::Patch { from, schema, history } => {
            let [from, schema, history] = [from, schema, history].map(String::as_bytes);
            world(
                session
                    .row("CALL worldmesh.patch($1, $2, $3, $4, NULL)", &[stamp, &from, &schema, &history])
                    .await?,
            )
            .map(Reply::World)
        }
        Request::PostOrder(order) => post(session, stamp, order).await.map(Reply::Posted),
        Request::ReadJournal { from, limit } => {
            let sql = "SELECT ARRAY(SELECT journal FROM worldmesh.journal WHERE id >= $1 ORDER BY id LIMIT $2), newest
                FROM worldmesh.journal_ends";
            let found = session.row(sql, &[&clamp(*from), &page(*limit)]).await?;
            let Big(newest) = found.try_get(1)?;
            Ok(Reply::Journal(JournalPage {
                entries: types::convert::<types::Entry, _>(found.try_get(0)?),
                newest,
            }))
        }
        Request::ReadQuarantined { after, limit } => {
            let sql = "SELECT worldmesh.read_quarantined(coalesce($1, worldmesh.nobody()), $2)
                       FROM worldmesh.configure()";
            let found = session.row(sql, &[&after.map(Big), &page(*limit)]).await?;
            Ok(Reply::Rows(types::convert::<types::Entity, _>(found.try_get(0)?)))
        }
        Request::ReadDeadLetters { after, limit } => {
            let sql = "SELECT ARRAY(SELECT worldmesh.as_mail(dead_letter) FROM worldmesh.dead_letter
                                    WHERE id > $1 ORDER BY id LIMIT $2)";
            letters(session.row(sql, &[&after.map_or(0, |id| clamp(id.0)), &page(*limit)]).await?)
        }
        Request::ReadMailbox { of, limit } => letters(
            session
                .row(
                    "SELECT worldmesh.read_mailbox($1, $2) FROM worldmesh.configure()",
                    &[&Big(*of), &page(*limit)],
                )
                .await?,
        ),
        Request::DeleteQuarantined(id) => Ok(Reply::Deleted(
            session
                .row("CALL worldmesh.delete_quarantined($1, $2, NULL)", &[stamp, &Big(*id)])
                .await?
                .try_get(0)?,
        )),
        Request::DeleteDeadLetter(id) => Ok(Reply::Deleted(
            session
                .row("CALL worldmesh.delete_dead_letter($1, $2, NULL)", &[stamp, &Big(id.0)])
                .await?
                .try_get(0)?,
        )),
        Request::Redeliver { id, to } => {
            let found = session
                .row("CALL worldmesh.redeliver($1, $2, $3, NULL, NULL)", &[stamp, &Big(id.0), &to.map(Big)])
                .await?;
            Ok(Reply::Redelivered(match found.try_get("delivered_to")? {
                Some(Big(to)) => Ok(to),
                None if found.try_get("existed")? => Err(Undeliverable::NoReceiver),
                None => Err(Undeliverable::NoLetter),
            }))
        }
    }
}

fn page(limit: u32) -> Big<u32> {
    Big(limit.min(MAX_PAGE))
}

pub(super) async fn read_world(session: &mut Session) -> Result<Option<WorldRecord>, Failure> {
    world(session.row("SELECT (SELECT world FROM worldmesh.world)", &[]).await?)
}

fn world(found: Row) -> Result<Option<WorldRecord>, Failure> {
    Ok(found.try_get::<_, Option<types::World>>(0)?.map(Into::into))
}

async fn run_commit(session: &mut Session, stamp: &Stamp, commit: &Commit) -> Result<Reply, Failure> {
    match session.row("CALL worldmesh.run_commit($1, $2, NULL)", &[stamp, &CommitRequest::from(commit)]).await
    {
        Err(failure) if failure.state().is_some_and(|state| state.code() == FENCED) => {
            Err(Failure::Verdict(StoreError::Fenced(commit.zone)))
        }
        found => Ok(Reply::Committed(found?.try_get::<_, CommitReply>(0)?.into())),
    }
}

async fn log_in(session: &mut Session, stamp: &Stamp, login: &Login) -> Result<Reply, Failure> {
    let Login { ref key, seed, token, attempt, resume } = *login;
    let sql = "CALL worldmesh.log_in($1, $2, $3, $4, $5, $6, NULL, NULL, NULL, NULL, NULL)";
    let found =
        session.row(sql, &[stamp, &key.as_bytes(), &Big(seed), &Big(token), &Big(attempt), &resume]).await?;
    let number = |column| found.try_get(column).map(|Big(number)| SessionNumber(number));
    Ok(Reply::LoggedIn(match found.try_get("avatar")? {
        Some(Big(avatar)) => {
            Ok(crate::Session { avatar, number: number("number")?, since: number("first_number")? })
        }
        None if found.try_get("locked")? => Err(Denial::Locked),
        None if found.try_get("quarantined")? => Err(Denial::Quarantined),
        None => Err(Denial::Replaced),
    }))
}

async fn post(session: &mut Session, stamp: &Stamp, order: &OutsideOrder) -> Result<Receipt, Failure> {
    let OutsideOrder { ref key, fingerprint, unix_s, ref to, lane, message, ref body } = *order;
    // The procedure fills in the tick.
    let letter = Letter {
        sender: EntityId::OUTSIDE,
        seed: lane,
        tick: Tick(0),
        ordinal: 0,
        message,
        body: body.clone(),
        order_key: Some(key.clone()),
        caller: None,
    };
    let [now, expiry] = [unix_s, unix_s.saturating_sub(RECEIPT_KEPT_S)].map(|time| Big(Flipped(time)));
    let [max_key, max_expired] = [MAX_ORDER_KEY_BYTES, MAX_EXPIRED].map(|bound| bound as i64);
    let found = session
        .row(
            "CALL worldmesh.post_order($1, $2, $3, $4, $5, $6, $7, $8, NULL, NULL, NULL)",
            &[
                stamp,
                &key.as_bytes(),
                &Big(fingerprint),
                &now,
                &Posting::new(to, &letter),
                &expiry,
                &max_key,
                &max_expired,
            ],
        )
        .await?;
    Ok(match (found.try_get("posted_to")?, found.try_get("known")?) {
        (Some(Big(to)), false) => Receipt::New(to),
        (Some(Big(to)), true) => match found.try_get("why_dead")? {
            Some(Utf8(reason)) => Receipt::Dead(to, reason),
            None => Receipt::Repeat(to),
        },
        (None, true) => Receipt::Conflict,
        (None, false) => Receipt::NoReceiver,
    })
}

async fn inspect(session: &mut Session) -> Result<HealthReport, Failure> {
    let sql = "SELECT (found).* FROM (SELECT worldmesh.inspect($1) AS found FROM worldmesh.configure() OFFSET 0) once";
    let found = session.row(sql, &[&(MAX_QUARANTINED as i64)]).await?;
    Ok(HealthReport {
        quarantined: types::plain(found.try_get(0)?),
        unclaimed: types::plain(found.try_get(1)?),
        dead_letters: found.try_get::<_, Big<u64>>(2)?.0,
        strikes: types::convert::<types::Strike, _>(found.try_get(3)?),
    })
}

fn released(found: Row) -> Result<Reply, Failure> {
    let Big(count) = found.try_get(0)?;
    Ok(Reply::Released(count))
}

fn stored_row(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::Row(found.try_get::<_, Option<types::Entity>>(0)?.map(Into::into)))
}

fn letters(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::Letters(types::convert::<types::Mail, _>(found.try_get(0)?)))
}

fn survey(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::ClusterState(found.try_get::<_, exchange::Survey>(0)?.into()))
}

fn cell_count(found: &Row) -> Result<(Cell, u32), Failure> {
    let (Big(space), Big(count)) = (found.try_get("space")?, found.try_get("count")?);
    Ok((Cell { space: SpaceId(space), x: found.try_get("cell_x")?, z: found.try_get("cell_z")? }, count))
}
