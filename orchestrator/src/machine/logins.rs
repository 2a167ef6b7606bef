//! Logins, on their way from a gateway to the store and back. They have a connection of their own, which takes one
//! at a time.
//!
//! A result with neither an avatar nor a denial defers the login: the gateway asks again.

use super::io::{MemberKey, Outbox, Output, StoreTag};
use super::members::Members;
use super::store_writer::StoreWriter;
use std::collections::VecDeque;
use worldmesh_model::{Rng, Time};
use worldmesh_proto::control::v1::{self as control, LoginResult};
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Denial, Login, Reply, Request, StoreError, WorldRecord};
use worldmesh_telemetry::{TraceSpan, start_span};

/// The most logins that may wait for the store. Any more are deferred.
pub(super) const MAX_WAITING: usize = 4096;

#[derive(Debug)]
struct WaitingLogin {
    gateway: MemberKey,
    client: u64,
    login: Login,
    span: TraceSpan,
}

#[derive(Debug, Default)]
pub(super) struct Logins {
    writer: StoreWriter,
    waiting: VecDeque<WaitingLogin>,
    /// The span of the login that the store has.
    in_flight: Option<TraceSpan>,
}

fn span_of(login: &control::Login) -> TraceSpan {
    login.trace.as_ref().map(|trace| start_span!("open session", Some(trace))).unwrap_or_default()
}

/// The result for a login that cannot be queued.
pub(super) fn defer(login: &control::Login) -> LoginResult {
    span_of(login).fail("the store is failing, or too many logins are waiting");
    LoginResult { client: login.client, ..LoginResult::default() }
}

impl Logins {
    pub(super) fn start_writing(&mut self, world: &WorldRecord, entropy: u64) {
        self.writer.start(world, entropy);
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING
    }

    pub(super) fn drop_waiting(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn enqueue(&mut self, gateway: MemberKey, login: control::Login, world_id: u64) {
        let span = span_of(&login);
        let control::Login { client, account, spellings, token, attempt, resume, .. } = login;
        let seed_parts: Vec<u64> = account.bytes().map(u64::from).chain([world_id]).collect();
        let seed = Rng::from_parts(&seed_parts).bits();
        let key_of = |account: &String| format!("{ACCOUNT_KEY_PREFIX}{account}");
        let preferred_keys = spellings.iter().map(key_of).collect();
        let login = Login { key: key_of(&account), preferred_keys, seed, token, attempt, resume };
        self.waiting.push_back(WaitingLogin { gateway, client, login, span });
    }

    /// Gives the store the next login, if the connection is free.
    pub(super) fn start_next(&mut self, members: &Members, outbox: &mut Outbox) {
        while !self.writer.is_writing()
            && let Some(WaitingLogin { gateway, client, login, span }) = self.waiting.pop_front()
        {
            // A gateway whose link has ended asks again on its next.
            if members.has_link(gateway) {
                self.in_flight = Some(span);
                self.submit(StoreTag::Login(gateway, client), Request::Login(login), outbox);
            }
        }
    }

    /// Turns the store's answer into the gateway's. A failure is logged unless the store is already known to fail.
    pub(super) fn finish(
        &mut self,
        now: Time,
        client: u64,
        outcome: Result<Reply, StoreError>,
        is_store_failing: bool,
    ) -> LoginResult {
        self.writer.answered(now, &outcome);
        let span = self.in_flight.take().expect("the store answers what it was asked");
        let mut result = LoginResult { client, ..LoginResult::default() };
        match outcome {
            Ok(Reply::LoggedIn(Ok(session))) => {
                result.avatar = session.avatar.to_bits();
                result.session = session.number.0;
                result.since = session.since.0;
            }
            Ok(Reply::LoggedIn(Err(Denial::Replaced))) => result.set_denial(control::Denial::Replaced),
            Ok(Reply::LoggedIn(Err(Denial::Quarantined))) => result.set_denial(control::Denial::Quarantined),
            Ok(Reply::LoggedIn(Err(Denial::Locked))) => {}
            Ok(reply) => unreachable!("the store answered another question: {reply:?}"),
            Err(error) => {
                span.fail(&error);
                if !is_store_failing {
                    tracing::warn!("a login failed: {error}");
                }
            }
        }
        result
    }

    pub(super) fn keep_alive_at(&self) -> Option<Time> {
        self.writer.keep_alive_at()
    }

    pub(super) fn keep_alive_if_due(&mut self, now: Time, outbox: &mut Outbox) {
        if self.writer.is_keep_alive_due(now) {
            self.submit(StoreTag::KeepAlive, Request::KeepAlive, outbox);
        }
    }

    pub(super) fn finish_keep_alive(&mut self, now: Time, outcome: &Result<Reply, StoreError>) {
        self.writer.answered(now, outcome);
    }

    fn submit(&mut self, tag: StoreTag, request: Request, outbox: &mut Outbox) {
        let stamp = self.writer.stamp(&request);
        outbox.push(Output::Store(tag, stamp, request.into()));
    }
}
