//! Each request as one statement. Those that write are the procedures of `requests.sql` and `outside.sql`.

use super::columns::{Big, Flipped, clamp};
use super::failure::FENCED;
use super::types::{self, Action, CommitReply, CommitRequest, Posting, RowWrite};
use super::{Failure, Session};
use crate::{
    Commit, Denial, Inspection, Letter, Login, MAX_EXPIRED, MAX_ORDER_KEY_BYTES, MAX_PAGE, MAX_QUARANTINED,
    Order, Page, RECEIPT_KEPT_S, Receipt, Reply, Request, Roster, StoreError, StoredMap, Undeliverable,
    World,
};
use tokio_postgres::Row;
use worldmesh_model::{Cell, EntityId, SessionNumber, SpaceId, Tick};

pub(super) async fn execute(session: &mut Session, request: &Request) -> Result<Reply, Failure> {
    match request {
        Request::ReadWorld => read_world(session).await.map(Reply::World),
        Request::CreateWorld(world, rows) => {
            let rows: Vec<_> = rows.iter().map(|row| RowWrite::of(Action::Insert, row)).collect();
            let found =
                session.row("CALL create_world($1, $2, NULL)", &[&types::World::from(world), &rows]).await?;
            Ok(Reply::World(Some(found.try_get::<_, types::World>(0)?.into())))
        }
        Request::Register => {
            let found = session.row("CALL register(NULL)", &[]).await?;
            let roster = Roster::from(found.try_get::<_, types::Roster>(0)?);
            Ok(Reply::Registered(roster.newest, roster))
        }
        Request::Commit(commit) => run_commit(session, commit).await,
        Request::Survey => survey(session.row("SELECT read_survey()", &[]).await?),
        Request::Lead { holder, seen } => {
            let [holder, seen_holder, term, beat] = [*holder, seen.holder, seen.term, seen.beat].map(Big);
            let sql = "CALL take_lease($1, $2, $3, $4, NULL)";
            survey(session.row(sql, &[&holder, &seen_holder, &term, &beat]).await?)
        }
        Request::Bury { zone, commit } => {
            survey(session.row("CALL bury($1, $2, NULL)", &[&Big(*zone), &Big(*commit)]).await?)
        }
        Request::ReadMap => {
            let found = session.row("SELECT version, bytes FROM cell_map", &[]).await?;
            let Big(version) = found.try_get(0)?;
            Ok(Reply::Map(StoredMap { version, bytes: found.try_get(1)? }))
        }
        Request::SaveMap { holder, map } => {
            let sql = "CALL save_map($1, $2, $3, NULL)";
            let found = session.row(sql, &[&Big(*holder), &Big(map.version), &map.bytes]).await?;
            Ok(Reply::Saved(found.try_get(0)?))
        }
        Request::Census => {
            let cells = session.rows("SELECT * FROM read_census()", &[]).await?;
            cells.iter().map(cell_count).collect::<Result<_, _>>().map(Reply::Census)
        }
        Request::Inspect => inspect(session).await.map(Reply::Inspection),
        Request::ReadRow(id) => {
            stored_row(session.row("SELECT (SELECT entity FROM entity WHERE id = $1)", &[&Big(*id)]).await?)
        }
        Request::ReadKeyed(key) => {
            let sql = "SELECT (SELECT entity FROM entity WHERE id = (SELECT keyed($1)))";
            stored_row(session.row(sql, &[&key.as_bytes()]).await?)
        }
        Request::Login(login) => log_in(session, login).await,
        Request::Release(id) => {
            let Big(released) =
                session.row("CALL release_rows($1, NULL)", &[&id.map(Big)]).await?.try_get(0)?;
            Ok(Reply::Released(released))
        }
        Request::Patch { from, schema, history } => {
            let [from, schema, history] = [from, schema, history].map(String::as_bytes);
            world(session.row("CALL patch($1, $2, $3, NULL)", &[&from, &schema, &history]).await?)
                .map(Reply::World)
        }
        Request::Post(order) => post(session, order).await.map(Reply::Posted),
        Request::ReadJournal { from, limit } => {
            let sql = "SELECT ARRAY(SELECT journal FROM journal WHERE id >= $1 ORDER BY id LIMIT $2), newest
                FROM journal_ends";
            let found = session.row(sql, &[&clamp(*from), &page(*limit)]).await?;
            let Big(newest) = found.try_get(1)?;
            Ok(Reply::Journal(Page { entries: types::convert::<types::Entry, _>(found.try_get(0)?), newest }))
        }
        Request::ReadQuarantined { after, limit } => {
            let sql = "SELECT read_quarantined(coalesce($1, nobody()), $2)";
            let found = session.row(sql, &[&after.map(Big), &page(*limit)]).await?;
            Ok(Reply::Rows(types::convert::<types::Entity, _>(found.try_get(0)?)))
        }
        Request::ReadDeadLetters { after, limit } => {
            let sql = "SELECT ARRAY(SELECT as_mail(dead_letter) FROM dead_letter WHERE id > $1 ORDER BY id LIMIT $2)";
            letters(session.row(sql, &[&after.map_or(0, |id| clamp(id.0)), &page(*limit)]).await?)
        }
        Request::ReadMailbox { of, limit } => {
            letters(session.row("SELECT read_mailbox($1, $2)", &[&Big(*of), &page(*limit)]).await?)
        }
        Request::DeleteQuarantined(id) => Ok(Reply::Deleted(
            session.row("CALL delete_quarantined($1, NULL)", &[&Big(*id)]).await?.try_get(0)?,
        )),
        Request::DeleteDeadLetter(id) => Ok(Reply::Deleted(
            session.row("CALL delete_dead_letter($1, NULL)", &[&Big(id.0)]).await?.try_get(0)?,
        )),
        Request::Redeliver { id, to } => {
            let found =
                session.row("CALL redeliver($1, $2, NULL, NULL)", &[&Big(id.0), &to.map(Big)]).await?;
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

pub(super) async fn read_world(session: &mut Session) -> Result<Option<World>, Failure> {
    world(session.row("SELECT (SELECT world FROM world)", &[]).await?)
}

fn world(found: Row) -> Result<Option<World>, Failure> {
    Ok(found.try_get::<_, Option<types::World>>(0)?.map(Into::into))
}

async fn run_commit(session: &mut Session, commit: &Commit) -> Result<Reply, Failure> {
    match session.row("CALL run_commit($1, NULL)", &[&CommitRequest::from(commit)]).await {
        Err(failure) if failure.state().is_some_and(|state| state.code() == FENCED) => {
            Err(Failure::Verdict(StoreError::Fenced(commit.zone)))
        }
        found => Ok(Reply::Committed(found?.try_get::<_, CommitReply>(0)?.into())),
    }
}

async fn log_in(session: &mut Session, login: &Login) -> Result<Reply, Failure> {
    let Login { ref key, seed, token, attempt, resume } = *login;
    let sql = "CALL log_in($1, $2, $3, $4, $5, NULL, NULL, NULL, NULL)";
    let found = session.row(sql, &[&key.as_bytes(), &Big(seed), &Big(token), &Big(attempt), &resume]).await?;
    let number = |column| found.try_get(column).map(|Big(number)| SessionNumber(number));
    Ok(Reply::LoggedIn(match found.try_get("avatar")? {
        Some(Big(avatar)) => {
            Ok(crate::Session { avatar, number: number("number")?, since: number("first_number")? })
        }
        None if found.try_get("quarantined")? => Err(Denial::Quarantined),
        None => Err(Denial::Replaced),
    }))
}

async fn post(session: &mut Session, order: &Order) -> Result<Receipt, Failure> {
    let Order { ref key, fingerprint, unix_s, ref to, message, ref body } = *order;
    // The procedure fills in the tick.
    let letter =
        Letter { sender: EntityId::OUTSIDE, seed: 0, tick: Tick(0), ordinal: 0, message, body: body.clone() };
    let [now, expiry] = [unix_s, unix_s.saturating_sub(RECEIPT_KEPT_S)].map(|time| Big(Flipped(time)));
    let [max_key, max_expired] = [MAX_ORDER_KEY_BYTES, MAX_EXPIRED].map(|bound| bound as i64);
    let found = session
        .row(
            "CALL post_order($1, $2, $3, $4, $5, $6, $7, NULL, NULL)",
            &[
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
        (Some(Big(to)), true) => Receipt::Repeat(to),
        (None, true) => Receipt::Conflict,
        (None, false) => Receipt::NoReceiver,
    })
}

async fn inspect(session: &mut Session) -> Result<Inspection, Failure> {
    let sql = "SELECT ARRAY(SELECT id FROM entity WHERE quarantine IS NOT NULL ORDER BY id LIMIT $1),
        ARRAY(SELECT absent FROM absent_owners() WHERE absent <> 0 ORDER BY absent)";
    let found = session.row(sql, &[&(MAX_QUARANTINED as i64)]).await?;
    Ok(Inspection {
        quarantined: types::plain(found.try_get(0)?),
        unclaimed: types::plain(found.try_get(1)?),
    })
}

fn stored_row(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::Row(found.try_get::<_, Option<types::Entity>>(0)?.map(Into::into)))
}

fn letters(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::Letters(types::convert::<types::Mail, _>(found.try_get(0)?)))
}

fn survey(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::Survey(found.try_get::<_, types::Survey>(0)?.into()))
}

fn cell_count(found: &Row) -> Result<(Cell, u32), Failure> {
    let (Big(space), Big(count)) = (found.try_get("space")?, found.try_get("count")?);
    Ok((Cell { space: SpaceId(space), x: found.try_get("cell_x")?, z: found.try_get("cell_z")? }, count))
}
