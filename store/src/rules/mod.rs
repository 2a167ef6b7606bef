//! The contract's rules, written once for every store that can run a [`Transaction`].
//!
//! A rule may refuse after it has written, since the transaction is then undone. What is written depends only
//! on the request and the tables, so all stores give the same replies.

mod commit;
mod journal;
mod login;
mod mail;
mod orders;
mod orphans;
mod repairs;
mod restore;

pub(crate) use restore::restore;

use crate::transaction::{Counters, Custody, Route, Transaction, Zone};
use crate::{
    Inspection, Lease, MAX_PAGE, MAX_QUARANTINED, Reply, Request, Roster, Row, StoreError, Survey, World,
};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, ZoneId};

/// Whether `request` can write, so that a store need not lock others out for one that cannot.
pub(crate) fn writes(request: &Request) -> bool {
    match request {
        Request::ReadWorld | Request::Survey | Request::ReadMap | Request::Census => false,
        Request::Inspect | Request::ReadRow(_) | Request::ReadKeyed(_) => false,
        Request::ReadJournal { .. } | Request::ReadQuarantined { .. } => false,
        Request::ReadDeadLetters { .. } | Request::ReadMailbox { .. } => false,
        Request::CreateWorld(..)
        | Request::Register
        | Request::Commit(_)
        | Request::Bury { .. }
        | Request::Lead { .. }
        | Request::SaveMap { .. }
        | Request::Login(_)
        | Request::Release(_)
        | Request::Patch { .. }
        | Request::Post(_)
        | Request::DeleteQuarantined(_)
        | Request::DeleteDeadLetter(_)
        | Request::Redeliver { .. } => true,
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
        Request::Lead { holder, seen } => lead(tx, *holder, *seen),
        Request::Bury { zone, commit } => bury(tx, *zone, *commit),
        Request::ReadMap => tx.map().map(Reply::Map),
        Request::SaveMap { holder, map } => {
            Ok(Reply::Saved(*holder != 0 && tx.lease()?.holder == *holder && tx.advance_map(map)?))
        }
        Request::Census => orphans::census(tx).map(Reply::Census),
        Request::Inspect => inspect(tx).map(Reply::Inspection),
        Request::ReadRow(id) => tx.row(*id).map(Reply::Row),
        Request::ReadKeyed(key) => tx.keyed(key)?.map_or(Ok(None), |(id, _)| tx.row(id)).map(Reply::Row),
        Request::Login(login) => login::execute(tx, login).map(Reply::LoggedIn),
        Request::Release(id) => repairs::release(tx, *id),
        Request::Patch { from, schema, history } => patch(tx, from, schema, history),
        Request::Post(order) => orders::post(tx, order).map(Reply::Posted),
        Request::ReadJournal { from, limit } => journal::read(tx, *from, page(*limit)).map(Reply::Journal),
        Request::ReadQuarantined { after, limit } => {
            let ids = tx.quarantined(*after, page(*limit))?;
            ids.into_iter().filter_map(|id| tx.row(id).transpose()).collect::<Result<_, _>>().map(Reply::Rows)
        }
        Request::ReadDeadLetters { after, limit } => {
            tx.dead_letters(*after, page(*limit)).map(Reply::Letters)
        }
        Request::ReadMailbox { of, limit } => tx.mailbox(*of, page(*limit)).map(Reply::Letters),
        Request::DeleteQuarantined(id) => repairs::delete_quarantined(tx, *id).map(Reply::Deleted),
        Request::DeleteDeadLetter(id) => tx.delete_dead_letter(*id).map(Reply::Deleted),
        Request::Redeliver { id, to } => repairs::redeliver(tx, *id, *to).map(Reply::Redelivered),
    }
}

fn page(limit: u32) -> usize {
    limit.min(MAX_PAGE) as usize
}

fn create_world<T: Transaction>(tx: &mut T, world: &World, rows: &[Row]) -> Result<Reply, T::Error> {
    if let Some(winner) = tx.world()? {
        return Ok(Reply::World(Some(winner)));
    }
    tx.put_world(world)?;
    let mut counters = tx.counters()?;
    for row in rows {
        if row.id.issuer() != ZoneId::WORLD {
            return refuse(format!("generated entity {:?} has an id that belongs to a zone", row.id));
        }
        require_usable(row.id)?;
        if !tx.insert(row, None, None)? {
            return refuse(format!("entity {:?} was generated twice", row.id));
        }
        counters.world_serial = counters.world_serial.max(row.id.serial());
    }
    tx.set_counters(counters)?;
    Ok(Reply::World(Some(world.clone())))
}

fn patch<T: Transaction>(tx: &mut T, from: &str, schema: &str, history: &str) -> Result<Reply, T::Error> {
    let mut stored = tx.world()?;
    if let Some(world) = &mut stored
        && world.schema == from
        && tx.live_zones()?.is_empty()
    {
        (world.schema, world.history) = (schema.into(), history.into());
        tx.put_world(world)?;
    }
    Ok(Reply::World(stored))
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
    tx.put_zone(Zone {
        id,
        commit: 0,
        deaths_seen: counters.deaths,
        spawned: 0,
        death: None,
        exited: false,
    })?;
    Ok(Reply::Registered(id, roster(&tx.live_zones()?, counters)))
}

fn survey<T: Transaction>(tx: &T) -> Result<Reply, T::Error> {
    let (live, counters) = (tx.live_zones()?, tx.counters()?);
    let commits = live.iter().map(|zone| zone.commit).collect();
    Ok(Reply::Survey(Survey {
        roster: roster(&live, counters),
        commits,
        tick: counters.tick,
        lease: tx.lease()?,
    }))
}

fn inspect<T: Transaction>(tx: &T) -> Result<Inspection, T::Error> {
    let unclaimed = orphans::absent_owners(tx, &tx.live_zones()?)?.into_iter().flatten().collect();
    Ok(Inspection { quarantined: tx.quarantined(None, MAX_QUARANTINED)?, unclaimed })
}

fn lead<T: Transaction>(tx: &mut T, holder: u64, seen: Lease) -> Result<Reply, T::Error> {
    if holder == 0 {
        return refuse("0 cannot hold the lease, because it stands for nobody".into());
    }
    let lease = tx.lease()?;
    if lease.holder == holder || lease == seen {
        let term = lease.term + u64::from(lease.holder != holder);
        tx.set_lease(Lease { holder, term, beat: lease.beat + 1 })?;
    }
    survey(tx)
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

/// Inserts the empty row for a key that nobody has.
fn insert_empty<T: Transaction>(
    tx: &mut T,
    key: &str,
    seed: u64,
    session: SessionNumber,
) -> Result<(EntityId, Custody), T::Error> {
    let mut counters = tx.counters()?;
    if counters.world_serial + 1 >= EntityId::OUTSIDE.serial() {
        return refuse("the ids for keyed entities of this world are used up".into());
    }
    counters.world_serial += 1;
    tx.set_counters(counters)?;
    let row = Row {
        id: EntityId::new(ZoneId::WORLD, counters.world_serial),
        kind: KindId(0),
        generation: Generation(0),
        cell: Cell::default(),
        seed,
        session,
        last_input: 0,
        state: Vec::new(),
    };
    if !tx.insert(&row, None, Some(key))? {
        return refuse(format!("the next id for a keyed entity, {:?}, is taken", row.id));
    }
    tx.reroute(row.id, Route::Ownerless)?;
    Ok((row.id, Custody { owner: None, generation: row.generation, parked: false, login: SessionNumber(0) }))
}

fn require_usable(id: EntityId) -> Result<(), StoreError> {
    match id {
        EntityId::OUTSIDE => {
            refuse(format!("no entity may have the id {id:?}, which stands for the outside"))
        }
        _ => Ok(()),
    }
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
