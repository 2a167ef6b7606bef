//! A stand-in for a gateway whose queue never runs dry. Like a real one, it has at most a batch of logins with the
//! orchestrator, and asks again after a pause for those that are deferred.

use super::round::Round;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::Instant;
use tonic::transport::Endpoint;
use worldmesh_net::{ClusterTls, OrchestratorLink};
use worldmesh_proto::control::v1::{
    Denial, Hello, LoginResult, Logins, MemberFrame, OrchestratorFrame, member_frame, orchestrator_frame,
};
use worldmesh_proto::{LinkEvent, PROTOCOL};
use worldmesh_store::MAX_LOGINS;

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) struct PlayedGateway {
    link: OrchestratorLink,
    is_admitted: bool,
    /// The accounts whose logins are with the orchestrator.
    requested: BTreeSet<u64>,
    to_retry: BTreeSet<u64>,
    paused_until: Instant,
}

impl PlayedGateway {
    pub(super) fn dial(orchestrator: &Endpoint) -> Self {
        Self {
            link: OrchestratorLink::join(vec![orchestrator.clone()], ClusterTls::OPEN),
            is_admitted: false,
            requested: BTreeSet::new(),
            to_retry: BTreeSet::new(),
            paused_until: Instant::now(),
        }
    }

    fn send(&mut self, body: member_frame::Body) {
        self.link.send((), MemberFrame { body: Some(body) });
    }

    /// Sends as many logins as it has room for.
    pub(super) fn ask(&mut self, round: &mut Round) {
        if !self.is_admitted || Instant::now() < self.paused_until {
            return;
        }
        let mut logins = Vec::new();
        while self.requested.len() < MAX_LOGINS
            && let Some(account) = self.to_retry.pop_first().or_else(|| round.next_account())
        {
            self.requested.insert(account);
            logins.push(round.login(account));
        }
        if !logins.is_empty() {
            self.send(member_frame::Body::Logins(Logins { logins }));
        }
    }

    /// It is cancel-safe.
    pub(super) async fn next_event(&mut self) -> LinkEvent<OrchestratorFrame> {
        self.link.next().await.1
    }

    pub(super) fn handle(&mut self, event: LinkEvent<OrchestratorFrame>, round: &mut Round) {
        match event {
            LinkEvent::Up => {
                self.send(member_frame::Body::Hello(Hello { protocol: PROTOCOL, ..Hello::default() }))
            }
            LinkEvent::Down => {
                self.is_admitted = false;
                round.count_retries(self.requested.len());
                self.to_retry.append(&mut self.requested);
            }
            LinkEvent::Frame(frame) => match frame.body {
                Some(orchestrator_frame::Body::World(_)) => self.is_admitted = true,
                Some(orchestrator_frame::Body::Logins(answer)) => {
                    for result in answer.results {
                        self.on_result(result, round);
                    }
                }
                _ => {}
            },
        }
    }

    fn on_result(&mut self, result: LoginResult, round: &mut Round) {
        if !self.requested.remove(&result.client) {
            round.count_unexpected(result.client);
        } else if result.avatar == 0 && matches!(result.denial(), Denial::Unspecified | Denial::Locked) {
            round.count_retries(1);
            self.to_retry.insert(result.client);
            self.paused_until = Instant::now() + RETRY_AFTER;
        } else {
            round.settle(result);
        }
    }

    /// Forgets the logins that a round has left unsettled. Their answers could be taken for the next round's, so it
    /// starts a new link if there are any.
    pub(super) fn abandon_logins(&mut self) {
        if !self.requested.is_empty() {
            self.link.reset(());
            self.is_admitted = false;
        }
        self.requested.clear();
        self.to_retry.clear();
    }
}
