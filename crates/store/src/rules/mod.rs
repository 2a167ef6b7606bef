//! The contract's rules, written once for every store that can run a [`Transaction`].
//!
//! A rule may refuse after it has written, since the transaction is then undone. What is written depends only
//! on the request and the tables, so all stores give the same replies.

mod checks;
mod cluster;
mod commit;
mod continuity;
mod journal;
mod keys;
mod login;
mod mail;
mod orders;
mod orphans;
mod repairs;
mod restore;
mod strikes;
mod world;

pub(crate) use restore::restore;

use crate::transaction::Transaction;
use crate::{MAX_PAGE, Reply, Request, StoreError, WriteStamp};
use continuity::Admission;

/// How a request ended, when its transaction is to be committed.
pub(crate) enum Outcome {
    Answered(Reply),
    /// The request did not run because of its stamp. What the check wrote, such as a rollback, must be kept.
    StampRejected(StoreError),
}

impl Outcome {
    pub fn into_result(self) -> Result<Reply, StoreError> {
        match self {
            Self::Answered(reply) => Ok(reply),
            Self::StampRejected(error) => Err(error),
        }
    }
}

/// Runs `request`. The caller commits the transaction unless this returns an error.
pub(crate) fn execute<T: Transaction>(
    tx: &mut T,
    stamp: Option<WriteStamp>,
    request: &Request,
) -> Result<Outcome, T::Error> {
    let stamp = stamp.filter(|_| request.writes());
    if let Some(stamp) = stamp
        && let Admission::Rejected(error) = continuity::admit(tx, stamp, request)?
    {
        return Ok(Outcome::StampRejected(error));
    }
    run(tx, stamp, request).map(Outcome::Answered)
}

fn run<T: Transaction>(tx: &mut T, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, T::Error> {
    match request {
        Request::ReadWorld => tx.world().map(Reply::World),
        Request::CreateWorld(world, rows) => world::create(tx, world, rows),
        Request::Register => cluster::register(tx, stamp),
        Request::KeepAlive => Ok(Reply::Done),
        Request::Strike(strike) => strikes::record(tx, std::slice::from_ref(strike)).map(|()| Reply::Done),
        Request::AnnounceBuild(build) => repairs::announce_build(tx, *build).map(Reply::Released),
        Request::Commit(commit) => commit::execute(tx, commit).map(Reply::Committed),
        Request::ReadClusterState => cluster::read_state(tx),
        Request::RenewLease { holder, seen } => cluster::renew_lease(tx, *holder, *seen),
        Request::MarkDead { zone, commit } => cluster::mark_dead_if_silent(tx, *zone, *commit),
        Request::ReadMap => tx.map().map(Reply::Map),
        Request::SaveMap { holder, map } => cluster::save_map(tx, *holder, map).map(Reply::Saved),
        Request::CountUnowned => orphans::count_unowned(tx).map(Reply::Unowned),
        Request::ReadHealth => repairs::health_report(tx).map(Reply::Health),
        Request::ReadRow(id) => tx.row(*id).map(Reply::Row),
        Request::ReadKeyed(key) => match tx.keyed(key)? {
            Some((id, _)) => tx.row(id).map(Reply::Row),
            None => Ok(Reply::Row(None)),
        },
        Request::Login(logins) => login::execute(tx, logins),
        Request::Release(id) => repairs::release(tx, *id),
        Request::Patch { from, schema, history } => world::patch(tx, from, schema, history),
        Request::PostOrder(order) => orders::post(tx, order).map(Reply::Posted),
        Request::ReadJournal { from, limit } => {
            journal::read(tx, *from, page_size(*limit)).map(Reply::Journal)
        }
        Request::ReadQuarantined { after, limit } => {
            let ids = tx.quarantined(*after, page_size(*limit))?;
            ids.into_iter().filter_map(|id| tx.row(id).transpose()).collect::<Result<_, _>>().map(Reply::Rows)
        }
        Request::ReadDeadLetters { after, limit } => {
            tx.dead_letters(*after, page_size(*limit)).map(Reply::Letters)
        }
        Request::ReadMailbox { of, limit } => tx.mailbox(*of, page_size(*limit)).map(Reply::Letters),
        Request::DeleteQuarantined(id) => repairs::delete_quarantined(tx, *id).map(Reply::Deleted),
        Request::DeleteDeadLetter(id) => tx.delete_dead_letter(*id).map(Reply::Deleted),
        Request::Redeliver { id, to } => repairs::redeliver(tx, *id, *to),
    }
}

fn page_size(limit: u32) -> usize {
    limit.min(MAX_PAGE) as usize
}
