//! Each request as one statement. Those that write are the procedures of `requests.sql`.

use super::columns::Big;
use super::failure::FENCED;
use super::types::{self, Action, CommitReply, CommitRequest, RowWrite};
use super::{Failure, Session};
use crate::{
    Commit, Denial, Inspection, Login, MAX_QUARANTINED, Reply, Request, Roster, StoreError, StoredMap, World,
};
use tokio_postgres::Row;
use worldmesh_model::{Cell, SessionNumber, SpaceId};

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
    }
}

pub(super) async fn read_world(session: &mut Session) -> Result<Option<World>, Failure> {
    let found = session.row("SELECT (SELECT world FROM world)", &[]).await?;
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

fn survey(found: Row) -> Result<Reply, Failure> {
    Ok(Reply::Survey(found.try_get::<_, types::Survey>(0)?.into()))
}

fn cell_count(found: &Row) -> Result<(Cell, u32), Failure> {
    let (Big(space), Big(count)) = (found.try_get("space")?, found.try_get("count")?);
    Ok((Cell { space: SpaceId(space), x: found.try_get("cell_x")?, z: found.try_get("cell_z")? }, count))
}
