//! The contract's rules, written once for every store that can run a [`Transaction`].
//!
//! A rule may refuse after it has written, since the transaction is then undone. What is written depends only
//! on the request and the tables, so all stores give the same replies.

mod commit;
mod continuity;
mod journal;
mod login;
mod mail;
mod orders;
mod orphans;
mod repairs;
mod restore;
mod strikes;

pub(crate) use restore::restore;

use crate::ids::{Age, FIRST_KEY_CEILING};
use crate::transaction::{Counters, Custody, Route, Transaction, Witness, Zone};
use crate::{
    ClusterState, HealthReport, Lease, MAX_PAGE, MAX_QUARANTINED, Membership, Reply, Request, Row,
    StoreError, WorldRecord, WriteStamp,
};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, ZoneId};

/// Runs `request`. The caller keeps the writes unless the outer result is an error.
pub(crate) fn execute<T: Transaction>(
    tx: &mut T,
    stamp: Option<WriteStamp>,
    request: &Request,
) -> Result<Result<Reply, StoreError>, T::Error> {
    let stamp = stamp.filter(|_| request.writes());
    if let Some(stamp) = stamp
        && let Some(verdict) = continuity::admit(tx, stamp, request)?
    {
        return Ok(Err(verdict));
    }
    run(tx, stamp, request).map(Ok)
}

fn run<T: Transaction>(tx: &mut T, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, T::Error> {
    match request {
        Request::ReadWorld => tx.world().map(Reply::World),
        Request::CreateWorld(world, rows) => create_world(tx, world, rows),
        Request::Register => register(tx, stamp),
        Request::KeepAlive => Ok(Reply::Done),
        Request::Strike(strike) => strikes::record(tx, std::slice::from_ref(strike)).map(|()| Reply::Done),
        Request::AnnounceBuild(build) => strikes::announce_build(tx, *build).map(Reply::Released),
        Request::Commit(commit) => commit::execute(tx, commit).map(Reply::Committed),
        Request::ReadClusterState => survey(tx),
        Request::RenewLease { holder, seen } => lead(tx, *holder, *seen),
        Request::MarkDead { zone, commit } => bury(tx, *zone, *commit),
        Request::ReadMap => tx.map().map(Reply::Map),
        Request::SaveMap { holder, map } => {
            Ok(Reply::Saved(*holder != 0 && tx.lease()?.holder == *holder && tx.advance_map(map)?))
        }
        Request::CountUnowned => orphans::census(tx).map(Reply::Unowned),
        Request::ReadHealth => inspect(tx).map(Reply::Health),
        Request::ReadRow(id) => tx.row(*id).map(Reply::Row),
        Request::ReadKeyed(key) => tx.keyed(key)?.map_or(Ok(None), |(id, _)| tx.row(id)).map(Reply::Row),
        Request::Login(login) => login::execute(tx, login).map(Reply::LoggedIn),
        Request::Release(id) => repairs::release(tx, *id),
        Request::Patch { from, schema, history } => patch(tx, from, schema, history),
        Request::PostOrder(order) => orders::post(tx, order).map(Reply::Posted),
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

fn create_world<T: Transaction>(tx: &mut T, world: &WorldRecord, rows: &[Row]) -> Result<Reply, T::Error> {
    if let Some(winner) = tx.world()? {
        return Ok(Reply::World(Some(winner)));
    }
    tx.put_world(world)?;
    continuity::record_identity(tx)?;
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

fn register<T: Transaction>(tx: &mut T, stamp: Option<WriteStamp>) -> Result<Reply, T::Error> {
    let age = age(tx)?;
    let mut counters = tx.counters()?;
    if counters.newest_zone >= ZoneId::MAX {
        return refuse(format!("all {} zone ids of this world are used up", ZoneId::MAX));
    }
    let id = ZoneId(counters.newest_zone.0 + 1);
    counters.newest_zone = id;
    tx.set_counters(counters)?;
    let has_jumped = counters.world_serial >= FIRST_KEY_CEILING;
    let spawned = if has_jumped && stamp.is_some() { age.spawn_ceiling() } else { 0 };
    tx.put_zone(Zone { id, commit: 0, deaths_seen: counters.deaths, spawned, death: None, exited: false })?;
    if let Some(stamp) = stamp
        && let Some(witness) = tx.witness(stamp.writer)?
    {
        tx.put_witness(Witness { zone: Some(id), ..witness })?;
    }
    Ok(Reply::Registered(id, membership(&tx.live_zones()?, counters), spawned))
}

fn survey<T: Transaction>(tx: &T) -> Result<Reply, T::Error> {
    let (live, counters) = (tx.live_zones()?, tx.counters()?);
    let commits = live.iter().map(|zone| zone.commit).collect();
    Ok(Reply::ClusterState(ClusterState {
        membership: membership(&live, counters),
        commits,
        tick: counters.tick,
        lease: tx.lease()?,
        epoch: tx.header()?.map_or(0, |world| world.epoch),
        blocking: orphans::blocking(tx, &live, counters.deaths)?,
    }))
}

fn inspect<T: Transaction>(tx: &T) -> Result<HealthReport, T::Error> {
    let unclaimed = orphans::absent_owners(tx, &tx.live_zones()?)?.into_iter().flatten().collect();
    let (build, mut strikes) = (tx.counters()?.build, tx.strikes()?);
    strikes.retain(|strike| strike.build == build);
    Ok(HealthReport {
        quarantined: tx.quarantined(None, MAX_QUARANTINED)?,
        unclaimed,
        dead_letters: tx.dead_letters(None, MAX_QUARANTINED)?.len() as u64,
        strikes,
    })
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
    if age(tx)?.is_too_soon_for(counters.world_serial) {
        return Err(StoreError::Unavailable(
            "new accounts and keys are using ids faster than the clock allows".into(),
        )
        .into());
    }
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
        client: Vec::new(),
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
    age(tx).map(drop)
}

fn age<T: Transaction>(tx: &T) -> Result<Age, T::Error> {
    match tx.header()? {
        Some(world) => Ok(Age::new(world.created_unix_us, tx.now())),
        None => refuse("no world has been generated yet".into()),
    }
}

fn membership(live: &[Zone], counters: Counters) -> Membership {
    let live = live.iter().map(|zone| zone.id).collect();
    Membership { live, newest: counters.newest_zone, deaths: counters.deaths }
}

fn refuse<V, E: From<StoreError>>(reason: String) -> Result<V, E> {
    Err(StoreError::Refused(reason).into())
}
