//! Logins, on their way from a gateway to the store and back.

use super::{Orchestrator, Output, StoreTag};
use crate::members::{MemberKey, Peer};
use std::collections::VecDeque;
use worldmesh_model::Rng;
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_proto::control::v1::{self as control, LoginResult};
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Denial, Login, Reply, Request, StoreError};
use worldmesh_telemetry::{TraceSpan, start_span};

/// The most that may wait. Gateways ask again for any that are turned away.
pub(super) const MAX_WAITING: usize = 4096;
#[derive(Debug, Default)]
pub(super) struct Logins {
    pub(super) waiting: VecDeque<(StoreTag, Login, TraceSpan)>,
    in_flight: Option<TraceSpan>,
}

impl Orchestrator {
    pub(super) fn log_in(&mut self, key: MemberKey, login: control::Login) {
        let control::Login { client, account, token, attempt, resume, trace } = login;
        let step = trace.map(|trace| start_span!("open session", Some(&trace))).unwrap_or_default();
        match (self.members.links.get(&key), &self.known) {
            (Some(Peer::Gateway(_)), Some(known))
                if self.logins.waiting.len() < MAX_WAITING && !self.store_failing =>
            {
                let parts: Vec<u64> = account.bytes().map(u64::from).chain([known.world.id]).collect();
                let (name, seed) = (format!("{ACCOUNT_KEY_PREFIX}{account}"), Rng::from_parts(&parts).bits());
                let login = Login { key: name, seed, token, attempt, resume };
                self.logins.waiting.push_back((StoreTag::Login(key, client), login, step));
                self.start_login();
            }
            _ => {
                step.fail("the store is failing, or too many logins are waiting");
                self.figures.deferred.add(1);
                self.send(key, Body::Login(LoginResult { client, ..LoginResult::default() }));
            }
        }
    }

    pub(super) fn start_login(&mut self) {
        while !self.login_lane.is_writing()
            && let Some((tag, login, step)) = self.logins.waiting.pop_front()
        {
            // Its gateway asks again on its next link.
            if matches!(tag, StoreTag::Login(key, _) if self.members.links.contains_key(&key)) {
                let request = Request::Login(login);
                self.logins.in_flight = Some(step);
                self.outputs.push_back(Output::Store(tag, self.login_lane.stamp(&request), request.into()));
            }
        }
    }

    pub(super) fn logged_in(&mut self, key: MemberKey, client: u64, outcome: Result<Reply, StoreError>) {
        let mut result = LoginResult { client, ..LoginResult::default() };
        let step = self.logins.in_flight.take().expect("the store answers what it was asked");
        if let Err(error) = &outcome {
            step.fail(error);
        }
        match outcome {
            Ok(Reply::LoggedIn(Ok(session))) => {
                (result.avatar, result.session, result.since) =
                    (session.avatar.to_bits(), session.number.0, session.since.0);
            }
            Ok(Reply::LoggedIn(Err(Denial::Replaced))) => result.set_denial(control::Denial::Replaced),
            Ok(Reply::LoggedIn(Err(Denial::Quarantined))) => result.set_denial(control::Denial::Quarantined),
            Ok(Reply::LoggedIn(Err(Denial::Locked))) => {}
            Ok(reply) => unreachable!("the store answered another question: {reply:?}"),
            Err(error) if !self.store_failing => tracing::warn!("a login failed: {error}"),
            Err(_) => {}
        }
        let counter = match result.denial() {
            _ if result.avatar != 0 => &self.figures.opened,
            control::Denial::Replaced => &self.figures.replaced,
            control::Denial::Quarantined => &self.figures.quarantined_logins,
            control::Denial::Unspecified => &self.figures.deferred,
        };
        counter.add(1);
        self.send(key, Body::Login(result));
        self.start_login();
    }
}
