//! The contract's rules, written once for every store that can run a [`Transaction`].
//!
//! A rule may refuse after it has written, since the transaction is then undone. What is written depends only
//! on the request and the tables, so all stores give the same replies.

mod commit;
mod orphans;

use crate::transaction::{Counters, Custody, Transaction, Zone};
use crate::{Reply, Request, Roster, Row, StoreError, Survey, World};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, ZoneId};

/// Whether `request` can write, so that a store need not lock others out for one that cannot.
pub(crate) fn writes(request: &Request) -> bool {
    match request {
        Request::ReadWorld | Request::Survey | Request::Census | Request::ReadRows { .. } => false,
        Request::CreateWorld(..)
        | Request::Register
        | Request::Commit(_)
        | Request::Bury { .. }
        | Request::Login { .. } => true,
    }
}

/// Runs `request`. The caller keeps the writes only if there is a reply.
pub(crate) fn execute<T: Transaction>(tx: &mut T, request: &Request) -> Result<Reply, T::Error> {
    match request {
        Request::ReadWorld => tx.world().map(Reply::World),
        Request::CreateWorld(world, rows) => create_world(tx, world, rows),
        Request::Register => register(tx),
        Request::Commit(commit) => commit::execute(tx, commit).map(Reply::Committed),
        Request::Survey => survey(tx),
        Request::Bury { zone, commit } => bury(tx, *zone, *commit),
        Request::Census => orphans::census(tx).map(Reply::Census),
        Request::Login { key, seed } => login(tx, key, *seed),
        Request::ReadRows { after, limit } => tx.page(*after, *limit).map(Reply::Rows),
    }
}

fn create_world<T: Transaction>(tx: &mut T, world: &World, rows: &[Row]) -> Result<Reply, T::Error> {
    if let Some(winner) = tx.world()? {
        return Ok(Reply::World(Some(winner)));
    }
    tx.insert_world(world)?;
    let mut counters = tx.counters()?;
    for row in rows {
        if row.id.issuer() != ZoneId::WORLD {
            return refuse(format!("generated entity {:?} has an id that belongs to a zone", row.id));
        }
        if !tx.insert(row, None, None, SessionNumber(0))? {
            return refuse(format!("entity {:?} was generated twice", row.id));
        }
        counters.world_serial = counters.world_serial.max(row.id.serial());
    }
    tx.set_counters(counters)?;
    Ok(Reply::World(Some(world.clone())))
}

fn register<T: Transaction>(tx: &mut T) -> Result<Reply, T::Error> {
    require_world(tx)?;
    let mut counters = tx.counters()?;
    if counters.newest_zone >= ZoneId::MAX {
        return refuse(format!("all {} zone ids of this world are used up", ZoneId::MAX));
    }
    let id = ZoneId(counters.newest_zone.0 + 1);
    counters.newest_zone = id;
    tx.set_counters(counters)?;
    tx.put_zone(Zone { id, commit: 0, deaths_seen: counters.deaths, death: None, exited: false })?;
    Ok(Reply::Registered(id, roster(&tx.live_zones()?, counters)))
}

fn survey<T: Transaction>(tx: &T) -> Result<Reply, T::Error> {
    let (live, counters) = (tx.live_zones()?, tx.counters()?);
    let commits = live.iter().map(|zone| zone.commit).collect();
    Ok(Reply::Survey(Survey { roster: roster(&live, counters), commits, tick: counters.tick }))
}

fn bury<T: Transaction>(tx: &mut T, zone: ZoneId, commit: u64) -> Result<Reply, T::Error> {
    if let Some(zone) = tx.zone(zone)?.filter(|zone| zone.death.is_none() && zone.commit == commit) {
        mark_dead(tx, zone)?;
    }
    survey(tx)
}

fn mark_dead<T: Transaction>(tx: &mut T, zone: Zone) -> Result<(), T::Error> {
    let mut counters = tx.counters()?;
    counters.deaths += 1;
    tx.set_counters(counters)?;
    tx.put_zone(Zone { death: Some(counters.deaths), ..zone })
}

fn login<T: Transaction>(tx: &mut T, key: &str, seed: u64) -> Result<Reply, T::Error> {
    if let Some((id, custody)) = tx.keyed(key)? {
        let Some(login) = custody.login.0.checked_add(1).map(SessionNumber) else {
            return refuse(format!("the session numbers of avatar {id:?} are used up"));
        };
        tx.set_custody(id, Custody { login, parked: false, ..custody })?;
        return Ok(Reply::LoggedIn(id, login));
    }

    require_world(tx)?;
    let mut counters = tx.counters()?;
    if counters.world_serial >= EntityId::MAX_SERIAL {
        return refuse("the avatar ids of this world are used up".into());
    }
    counters.world_serial += 1;
    tx.set_counters(counters)?;
    let row = Row {
        id: EntityId::new(ZoneId::WORLD, counters.world_serial),
        kind: KindId(0),
        generation: Generation(0),
        cell: Cell::default(),
        seed,
        session: SessionNumber(1),
        last_input: 0,
        state: Vec::new(),
    };
    if !tx.insert(&row, None, Some(key), row.session)? {
        return refuse(format!("the next avatar id, {:?}, is taken", row.id));
    }
    Ok(Reply::LoggedIn(row.id, row.session))
}

fn require_world<T: Transaction>(tx: &T) -> Result<(), T::Error> {
    match tx.world()? {
        Some(_) => Ok(()),
        None => refuse("no world has been generated yet".into()),
    }
}

fn roster(live: &[Zone], counters: Counters) -> Roster {
    let live = live.iter().map(|zone| zone.id).collect();
    Roster { live, newest: counters.newest_zone, deaths: counters.deaths }
}

fn refuse<V, E: From<StoreError>>(reason: String) -> Result<V, E> {
    Err(StoreError::Refused(reason).into())
}
