//! The orchestrator as a state machine: events and the time go in, and outputs come out.

mod admin;
mod chronicle;
mod figures;
mod lanes;
mod logins;
mod mapping;
mod membership;
mod observing;
mod polls;

pub use admin::{Edit, Edited, Refusal};
pub use lanes::StoreLane;

use crate::liveness::Liveness;
use crate::members::{MemberKey, Members};
use crate::office::Office;
use crate::timekeeper::Timekeeper;
use lanes::LaneWriter;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{Schema, Time};
use worldmesh_proto::LinkEvent;
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame};
use worldmesh_store::{Membership, Reply, Request, StoreError, WorldRecord, WriteStamp};

/// Says which request a reply from the store is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreTag {
    /// The orchestrator's own, of which there is one at a time.
    Poll,
    /// A login, for this gateway's client.
    Login(MemberKey, u64),
    /// In place of a login, when there has been none for a while.
    KeepAlive,
    /// For the next observation. There is one at a time.
    Inspection,
}

impl StoreTag {
    /// The connection that it must use.
    pub fn lane(self) -> StoreLane {
        match self {
            Self::Poll | Self::Inspection => StoreLane::Control,
            Self::Login(..) | Self::KeepAlive => StoreLane::Logins,
        }
    }
}

/// What can happen to the orchestrator.
#[derive(Debug)]
pub enum Event {
    /// The outcome of an [`Output::Store`].
    Store(StoreTag, Result<Reply, StoreError>),
    /// On a member's link.
    Member(MemberKey, LinkEvent<MemberFrame>),
}

/// What the orchestrator asks of its driver.
#[derive(Debug)]
pub enum Output {
    /// Run this.
    Store(StoreTag, Option<WriteStamp>, Arc<Request>),
    /// Send this to a member.
    Member(MemberKey, OrchestratorFrame),
    /// End this member's link, so that it tries another orchestrator.
    Dismiss(MemberKey),
    /// The outcome of the [`Orchestrator::edit`] with this ticket.
    Edited(u64, Result<Edited, Refusal>),
    /// It cannot go on, for this reason.
    Exit(String),
}

#[derive(Debug)]
struct Known {
    world: WorldRecord,
    schema: Arc<Schema>,
    clock: Timekeeper,
}

/// An orchestrator: the leader, or a standby.
#[derive(Debug)]
pub struct Orchestrator {
    unix_at_start: Duration,
    known: Option<Known>,
    /// Whether a member has shown that the world was patched or rolled back since it was read.
    is_outdated: bool,
    /// `None` until the first survey.
    membership: Option<Membership>,
    office: Office,
    /// The term in which `members` and `mapping` were filled.
    term: u64,
    members: Members,
    /// Whether zones have come or gone since members were last told.
    directory_changed: bool,
    mapping: mapping::Mapping,
    liveness: Liveness,
    control_lane: LaneWriter,
    login_lane: LaneWriter,
    logins: logins::Logins,
    chronicle: chronicle::Chronicle,
    /// `None` while a poll is with the store.
    poll_at: Option<Time>,
    surveyed_at: Time,
    store_failing: bool,
    figures: figures::Figures,
    outputs: VecDeque<Output>,
}

impl Orchestrator {
    /// `unix_at_start` is the wall-clock time at which its own clock read zero, since 1970. `entropy` is random,
    /// and names this process in the lease.
    pub fn new(unix_at_start: Duration, entropy: u64) -> Self {
        Self {
            unix_at_start,
            known: None,
            is_outdated: false,
            membership: None,
            office: Office::new(entropy),
            term: 0,
            members: Members::default(),
            directory_changed: false,
            mapping: mapping::Mapping::default(),
            liveness: Liveness::default(),
            control_lane: LaneWriter::default(),
            login_lane: LaneWriter::default(),
            logins: logins::Logins::default(),
            chronicle: chronicle::Chronicle::default(),
            poll_at: Some(Time::ZERO),
            surveyed_at: Time::ZERO,
            store_failing: false,
            figures: figures::Figures::default(),
            outputs: VecDeque::new(),
        }
    }

    /// Takes in one event.
    pub fn handle(&mut self, now: Time, event: Event) {
        if let Event::Store(_, Err(_)) = event {
            self.figures.store_failures.add(1);
        }
        match event {
            Event::Store(StoreTag::Poll, outcome) => self.polled(now, outcome),
            Event::Store(StoreTag::Login(key, client), outcome) => {
                self.login_lane.answered(now, &outcome);
                self.logged_in(key, client, outcome);
            }
            // The polls tell of the store's failures, and of a rollback.
            Event::Store(StoreTag::KeepAlive, outcome) => {
                self.login_lane.answered(now, &outcome);
                self.start_login();
            }
            Event::Store(StoreTag::Inspection, outcome) => self.inspected(now, outcome),
            Event::Member(key, link) => self.member(now, key, link),
        }
    }

    /// Does what is due by `now`.
    pub fn handle_timeout(&mut self, now: Time) {
        if self.office.resigns_at().is_some_and(|at| at <= now) {
            tracing::warn!("the lease could not be renewed, so this orchestrator stands by");
            self.note_standing_by(now, "it could not renew its lease");
            self.office.resign();
            self.dismiss_all();
        }
        if self.poll_at.is_some_and(|at| at <= now) {
            self.poll(self.next_poll(now));
        }
        if self.login_lane.vouch_at().is_some_and(|at| at <= now) {
            let stamp = self.login_lane.stamp(&Request::KeepAlive);
            self.outputs.push_back(Output::Store(StoreTag::KeepAlive, stamp, Request::KeepAlive.into()));
        }
    }

    /// When [`Self::handle_timeout`] next has something to do.
    pub fn poll_timeout(&self) -> Option<Time> {
        [self.poll_at, self.office.resigns_at(), self.login_lane.vouch_at()].into_iter().flatten().min()
    }

    /// The next thing for the driver to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// Whether it has the lease, and so admits members.
    pub fn leads(&self) -> bool {
        self.office.leads()
    }

    /// Whether it has found a world and the lease, but does not hold the lease.
    pub fn stands_by(&self) -> bool {
        self.membership.is_some() && !self.leads()
    }

    fn send(&mut self, key: MemberKey, body: Body) {
        self.outputs.push_back(Output::Member(key, OrchestratorFrame { body: Some(body) }));
    }
}
