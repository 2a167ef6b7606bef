//! The SQL composite types of a stamp, a commit, its reply and the cluster state, field for field.
//!
//! Names are matched when a statement runs, so a field whose SQL name differs needs `#[postgres(name)]`.

use super::columns::{BigInt, clamp};
use super::row_types::{
    EmittedEvent, Entity, Mail, Orphan, OutgoingLetter, RowWrite, Strike, convert_all, unwrap_numbers,
};
use crate::{self as contract, Lease, MAX_MAIL, MAX_ORPHANS, MAX_WAKES, MailOutcome, Strikes};
use postgres_types::{FromSql, ToSql};
use worldmesh_model::{EntityId, Generation, Tick, ZoneId};

#[derive(Debug, ToSql)]
#[postgres(name = "commit_request")]
pub(super) struct CommitRequest<'a> {
    zone: BigInt<ZoneId>,
    number: BigInt<u64>,
    tick: BigInt<u64>,
    deaths_seen: BigInt<u64>,
    spawned: BigInt<u64>,
    after_zones: Vec<BigInt<ZoneId>>,
    after_commits: Vec<BigInt<u64>>,
    accepted: Vec<BigInt<u64>>,
    refused: Vec<BigInt<u64>>,
    reasons: Vec<&'a [u8]>,
    deferred: Vec<BigInt<u64>>,
    retried: Vec<BigInt<EntityId>>,
    writes: Vec<RowWrite<'a>>,
    sent: Vec<OutgoingLetter<'a>>,
    claims: Vec<Orphan>,
    orphans_after: Option<BigInt<EntityId>>,
    exits: bool,
    spaces: Vec<BigInt<u64>>,
    keepers: Vec<Option<BigInt<EntityId>>>,
    emitted: Vec<EmittedEvent>,
    strikes: Vec<Strike>,
    strikes_seen: BigInt<u64>,
    released: Vec<BigInt<EntityId>>,
    journal_kept: i64,
    max_orphans: i64,
    max_mail: i64,
    max_wakes: i64,
    max_trimmed: i64,
}

impl<'a> From<&'a contract::Commit> for CommitRequest<'a> {
    fn from(commit: &'a contract::Commit) -> Self {
        let mut accepted = Vec::new();
        let mut refused = Vec::new();
        let mut reasons = Vec::new();
        let mut deferred = Vec::new();
        for (id, outcome) in &commit.consumed {
            match outcome {
                MailOutcome::Accepted => accepted.push(BigInt(id.0)),
                MailOutcome::Refused(reason) => {
                    refused.push(BigInt(id.0));
                    reasons.push(reason.as_bytes());
                }
                MailOutcome::Deferred => deferred.push(BigInt(id.0)),
            }
        }
        Self {
            zone: BigInt(commit.zone),
            number: BigInt(commit.number),
            tick: BigInt(commit.tick.0),
            deaths_seen: BigInt(commit.deaths_seen),
            spawned: BigInt(commit.last_spawn()),
            after_zones: commit.after.iter().map(|(zone, _)| BigInt(*zone)).collect(),
            after_commits: commit.after.iter().map(|(_, number)| BigInt(*number)).collect(),
            accepted,
            refused,
            reasons,
            deferred,
            retried: commit.retried.iter().copied().map(BigInt).collect(),
            writes: commit.writes.iter().map(Into::into).collect(),
            sent: commit.sent.iter().map(|(to, letter)| OutgoingLetter::new(to, letter)).collect(),
            claims: commit.claims.iter().map(Into::into).collect(),
            orphans_after: commit.orphans_after.map(BigInt),
            exits: commit.exit,
            spaces: commit.spaces.iter().map(|space| BigInt(space.0)).collect(),
            keepers: commit.spaces.iter().map(|space| space.keeper().map(BigInt)).collect(),
            emitted: commit.emitted.iter().map(Into::into).collect(),
            strikes: commit.strikes.iter().map(Into::into).collect(),
            strikes_seen: BigInt(commit.strikes_seen),
            released: commit.released.iter().copied().map(BigInt).collect(),
            journal_kept: clamp(commit.journal_kept),
            max_orphans: MAX_ORPHANS as i64,
            max_mail: MAX_MAIL as i64,
            max_wakes: MAX_WAKES as i64,
            max_trimmed: commit.max_trimmed() as i64,
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "membership")]
pub(super) struct Membership {
    live: Vec<BigInt<ZoneId>>,
    newest: BigInt<ZoneId>,
    deaths: BigInt<u64>,
}

impl From<Membership> for contract::Membership {
    fn from(Membership { live, newest, deaths }: Membership) -> Self {
        Self { live: unwrap_numbers(live), newest: newest.0, deaths: deaths.0 }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "cluster_state")]
pub(super) struct ClusterState {
    membership: Membership,
    commits: Vec<BigInt<u64>>,
    tick: BigInt<u64>,
    holder: BigInt<u64>,
    term: BigInt<u64>,
    beat: BigInt<u64>,
    epoch: BigInt<u64>,
    blocking: Vec<BigInt<ZoneId>>,
}

impl From<ClusterState> for contract::ClusterState {
    fn from(
        ClusterState { membership, commits, tick, holder, term, beat, epoch, blocking }: ClusterState,
    ) -> Self {
        let lease = Lease { holder: holder.0, term: term.0, beat: beat.0 };
        Self {
            membership: membership.into(),
            commits: unwrap_numbers(commits),
            tick: Tick(tick.0),
            lease,
            epoch: epoch.0,
            blocking: unwrap_numbers(blocking),
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "delivery")]
struct Delivery {
    generation: BigInt<u64>,
    mail: Mail,
}

#[derive(Debug, FromSql)]
#[postgres(name = "instance_status", rename_all = "lowercase")]
enum InstanceStatus {
    Closed,
    Empty,
    Occupied,
}

impl From<InstanceStatus> for contract::InstanceStatus {
    fn from(status: InstanceStatus) -> Self {
        match status {
            InstanceStatus::Closed => Self::Closed,
            InstanceStatus::Empty => Self::Empty,
            InstanceStatus::Occupied => Self::Occupied,
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "commit_reply")]
pub(super) struct CommitReply {
    claimed: Vec<Entity>,
    skipped: Vec<BigInt<EntityId>>,
    strikes_version: BigInt<u64>,
    strikes: Option<Vec<Strike>>,
    orphans: Vec<Orphan>,
    mail: Vec<Delivery>,
    addressed: Vec<BigInt<ZoneId>>,
    membership: Membership,
    spaces: Vec<InstanceStatus>,
}

impl From<CommitReply> for contract::Committed {
    fn from(reply: CommitReply) -> Self {
        let CommitReply {
            claimed,
            skipped,
            strikes_version,
            strikes,
            orphans,
            mail,
            addressed,
            membership,
            spaces,
        } = reply;
        Self {
            claimed: convert_all(claimed),
            skipped: unwrap_numbers(skipped),
            strikes: strikes.map(|list| Strikes { version: strikes_version.0, list: convert_all(list) }),
            orphans: convert_all(orphans),
            mail: mail
                .into_iter()
                .map(|delivery| (Generation(delivery.generation.0), delivery.mail.into()))
                .collect(),
            addressed: unwrap_numbers(addressed),
            membership: membership.into(),
            spaces: convert_all(spaces),
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "stamp")]
pub(super) struct WriteStamp {
    world: BigInt<u64>,
    epoch: BigInt<u64>,
    writer: BigInt<u64>,
    acknowledged: BigInt<u64>,
    number: BigInt<u64>,
}

impl From<contract::WriteStamp> for WriteStamp {
    fn from(
        contract::WriteStamp { world, epoch, writer, acknowledged, number }: contract::WriteStamp,
    ) -> Self {
        Self {
            world: BigInt(world),
            epoch: BigInt(epoch),
            writer: BigInt(writer),
            acknowledged: BigInt(acknowledged),
            number: BigInt(number),
        }
    }
}
