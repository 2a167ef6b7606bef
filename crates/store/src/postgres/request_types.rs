//! The types in which a stamp, a commit and a survey travel, field for field as `routines/types.sql` has them.

use super::columns::{Big, clamp};
use super::types::{EmittedEvent, Entity, Mail, Orphan, Posting, RowWrite, Strike, convert, plain};
use crate::{self as contract, Lease, MAX_MAIL, MAX_ORPHANS, MAX_WAKES, MailOutcome, Strikes};
use postgres_types::{FromSql, ToSql};
use worldmesh_model::{EntityId, Generation, Tick, ZoneId};

#[derive(Debug, ToSql)]
#[postgres(name = "commit_request")]
pub(super) struct CommitRequest<'a> {
    zone: Big<ZoneId>,
    number: Big<u64>,
    tick: Big<u64>,
    deaths_seen: Big<u64>,
    spawned: Big<u64>,
    after_zones: Vec<Big<ZoneId>>,
    after_commits: Vec<Big<u64>>,
    accepted: Vec<Big<u64>>,
    refused: Vec<Big<u64>>,
    reasons: Vec<&'a [u8]>,
    deferred: Vec<Big<u64>>,
    retried: Vec<Big<EntityId>>,
    writes: Vec<RowWrite<'a>>,
    sent: Vec<Posting<'a>>,
    claims: Vec<Orphan>,
    orphans_after: Option<Big<EntityId>>,
    exits: bool,
    spaces: Vec<Big<u64>>,
    keepers: Vec<Option<Big<EntityId>>>,
    emitted: Vec<EmittedEvent>,
    strikes: Vec<Strike>,
    strikes_seen: Big<u64>,
    released: Vec<Big<EntityId>>,
    journal_kept: i64,
    max_orphans: i64,
    max_mail: i64,
    max_wakes: i64,
    max_trimmed: i64,
}

impl<'a> From<&'a contract::Commit> for CommitRequest<'a> {
    fn from(commit: &'a contract::Commit) -> Self {
        let (mut accepted, mut refused, mut reasons, mut deferred) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (id, verdict) in &commit.consumed {
            match verdict {
                MailOutcome::Accepted => accepted.push(Big(id.0)),
                MailOutcome::Refused(reason) => {
                    refused.push(Big(id.0));
                    reasons.push(reason.as_bytes());
                }
                MailOutcome::Deferred => deferred.push(Big(id.0)),
            }
        }
        Self {
            zone: Big(commit.zone),
            number: Big(commit.number),
            tick: Big(commit.tick.0),
            deaths_seen: Big(commit.deaths_seen),
            spawned: Big(commit.last_spawn()),
            after_zones: commit.after.iter().map(|(zone, _)| Big(*zone)).collect(),
            after_commits: commit.after.iter().map(|(_, number)| Big(*number)).collect(),
            accepted,
            refused,
            reasons,
            deferred,
            retried: commit.retried.iter().copied().map(Big).collect(),
            writes: commit.writes.iter().map(Into::into).collect(),
            sent: commit.sent.iter().map(|(to, letter)| Posting::new(to, letter)).collect(),
            claims: commit.claims.iter().map(Into::into).collect(),
            orphans_after: commit.orphans_after.map(Big),
            exits: commit.exit,
            spaces: commit.spaces.iter().map(|space| Big(space.0)).collect(),
            keepers: commit.spaces.iter().map(|space| space.keeper().map(Big)).collect(),
            emitted: commit.emitted.iter().map(Into::into).collect(),
            strikes: commit.strikes.iter().map(Into::into).collect(),
            strikes_seen: Big(commit.strikes_seen),
            released: commit.released.iter().copied().map(Big).collect(),
            journal_kept: clamp(commit.journal_kept),
            max_orphans: MAX_ORPHANS as i64,
            max_mail: MAX_MAIL as i64,
            max_wakes: MAX_WAKES as i64,
            max_trimmed: commit.max_trimmed() as i64,
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "roster")]
pub(super) struct Membership {
    live: Vec<Big<ZoneId>>,
    newest: Big<ZoneId>,
    deaths: Big<u64>,
}

impl From<Membership> for contract::Membership {
    fn from(Membership { live, newest, deaths }: Membership) -> Self {
        Self { live: plain(live), newest: newest.0, deaths: deaths.0 }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "survey")]
pub(super) struct Survey {
    membership: Membership,
    commits: Vec<Big<u64>>,
    tick: Big<u64>,
    holder: Big<u64>,
    term: Big<u64>,
    beat: Big<u64>,
    epoch: Big<u64>,
    blocking: Vec<Big<ZoneId>>,
}

impl From<Survey> for contract::ClusterState {
    fn from(Survey { membership, commits, tick, holder, term, beat, epoch, blocking }: Survey) -> Self {
        let lease = Lease { holder: holder.0, term: term.0, beat: beat.0 };
        Self {
            membership: membership.into(),
            commits: plain(commits),
            tick: Tick(tick.0),
            lease,
            epoch: epoch.0,
            blocking: plain(blocking),
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "delivery")]
struct Delivery {
    generation: Big<u64>,
    mail: Mail,
}

#[derive(Debug, FromSql)]
#[postgres(name = "attendance", rename_all = "lowercase")]
enum InstanceStatus {
    Closed,
    Empty,
    Occupied,
}

impl From<InstanceStatus> for contract::InstanceStatus {
    fn from(attendance: InstanceStatus) -> Self {
        match attendance {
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
    skipped: Vec<Big<EntityId>>,
    strikes_version: Big<u64>,
    strikes: Option<Vec<Strike>>,
    orphans: Vec<Orphan>,
    mail: Vec<Delivery>,
    addressed: Vec<Big<ZoneId>>,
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
            claimed: convert(claimed),
            skipped: plain(skipped),
            strikes: strikes.map(|list| Strikes { version: strikes_version.0, list: convert(list) }),
            orphans: convert(orphans),
            mail: mail.into_iter().map(|found| (Generation(found.generation.0), found.mail.into())).collect(),
            addressed: plain(addressed),
            membership: membership.into(),
            spaces: convert(spaces),
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "stamp")]
pub(super) struct Stamp {
    world: Big<u64>,
    epoch: Big<u64>,
    writer: Big<u64>,
    acknowledged: Big<u64>,
    number: Big<u64>,
}

impl From<contract::WriteStamp> for Stamp {
    fn from(
        contract::WriteStamp { world, epoch, writer, acknowledged, number }: contract::WriteStamp,
    ) -> Self {
        Self {
            world: Big(world),
            epoch: Big(epoch),
            writer: Big(writer),
            acknowledged: Big(acknowledged),
            number: Big(number),
        }
    }
}
