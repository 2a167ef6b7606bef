//! Clients from their connection until their login. Nothing that a client sends is trusted.
//!
//! A client says hello, loads the world if it asks to, and waits in the login queue until the orchestrator has given
//! it a session. Each stage has a deadline. A kicked player also waits here, until its connection is closed.

use super::io::{ClientKey, Outputs};
use super::latency::LoginTrace;
use super::login_queue::LoginQueue;
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::{EntityId, Rng, SessionNumber, Time};
use worldmesh_proto::control::v1::{Denial, Login, LoginResult, member_frame};
use worldmesh_replication::wire::{Close, Hello, PROTOCOL, is_name};

/// In the lobby and playing, together.
pub(crate) const MAX_CLIENTS: usize = 10_000;
const HELLO_WITHIN: Duration = Duration::from_secs(10);
const LOAD_WITHIN: Duration = Duration::from_secs(120);
/// How long a client waits for its login, unless it is waiting its turn in a queue that moves.
const LOGIN_WITHIN: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// How long a kicked client has to read the reason before its connection is closed.
const CLOSE_KICKED_AFTER: Duration = Duration::from_secs(2);

/// Who may log in at this gateway now. The others must go elsewhere, or wait.
#[derive(Clone, Copy)]
pub(super) enum AdmissionPolicy {
    Everyone,
    /// It is shedding logins. A client that resumes is a player already, and is not shed.
    OnlyResumes,
    /// It is draining.
    Nobody,
}

impl AdmissionPolicy {
    fn admits(self, hello: &Hello) -> bool {
        match self {
            Self::Everyone => true,
            Self::OnlyResumes => hello.resume,
            Self::Nobody => false,
        }
    }
}

/// What the gateway should do next for a client in the lobby.
pub(super) enum AdmissionAction {
    Wait,
    /// Send it to another gateway, if there is one.
    Redirect,
    /// Send it the schema, to load.
    SendWorld,
    /// It is in the login queue.
    RequestLogins,
}

/// What the orchestrator's answer to a login comes to.
pub(super) enum LoginOutcome {
    /// The client has gone, or its login will be tried again.
    Nothing,
    Denied(Close),
    /// The client has left the lobby.
    LoggedIn(CompletedLogin),
}

pub(super) struct CompletedLogin {
    pub(super) avatar: EntityId,
    pub(super) session: SessionNumber,
    /// The client's first session, from which its actions count.
    pub(super) first_session: SessionNumber,
    /// The last action that it sent in an earlier session.
    pub(super) last_sent: u32,
    pub(super) wants_zones: bool,
    pub(super) trace: Option<LoginTrace>,
}

#[derive(Default)]
struct WaitingClient {
    /// `None` until it has sent one.
    hello: Option<Hello>,
    deadline: Time,
    /// When to ask again, if its login has failed.
    retry_at: Option<Time>,
    is_redirected: bool,
    was_sent_world: bool,
    /// It was a player, and is only waiting to be closed.
    is_kicked: bool,
    /// `None` until the orchestrator is first asked.
    trace: Option<LoginTrace>,
}

#[derive(Default)]
pub(super) struct Lobby {
    clients: BTreeMap<ClientKey, WaitingClient>,
    queue: LoginQueue,
    /// When a login last succeeded.
    last_login: Time,
}

/// Whether a client carries on with its session. One from another epoch cannot: the store may never have heard of it.
fn resumes_in(epoch: u64, hello: &Hello) -> bool {
    hello.resume && hello.epoch == epoch
}

impl Lobby {
    pub(super) fn count(&self) -> usize {
        self.clients.len()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = ClientKey> {
        self.clients.keys().copied()
    }

    pub(super) fn is_kicked(&self, key: ClientKey) -> bool {
        self.clients.get(&key).is_some_and(|client| client.is_kicked)
    }

    pub(super) fn add(&mut self, now: Time, key: ClientKey) {
        self.clients.insert(key, WaitingClient { deadline: now + HELLO_WITHIN, ..WaitingClient::default() });
    }

    pub(super) fn add_kicked(&mut self, now: Time, key: ClientKey) {
        let deadline = now + CLOSE_KICKED_AFTER;
        self.clients.insert(key, WaitingClient { is_kicked: true, deadline, ..WaitingClient::default() });
    }

    pub(super) fn remove(&mut self, key: ClientKey, reason: Close) {
        self.queue.leave(key);
        if let Some(trace) = self.clients.remove(&key).and_then(|client| client.trace) {
            trace.fail(reason);
        }
    }

    pub(super) fn on_hello(&mut self, now: Time, key: ClientKey, hello: Hello) -> Result<(), Close> {
        let client =
            self.clients.get_mut(&key).filter(|client| client.hello.is_none()).ok_or(Close::Protocol)?;
        if hello.protocol != PROTOCOL {
            return Err(Close::Version);
        }
        if !is_name(&hello.account) {
            return Err(Close::Account);
        }
        client.hello = Some(hello);
        client.deadline = now + LOGIN_WITHIN;
        Ok(())
    }

    pub(super) fn on_loaded(&mut self, now: Time, key: ClientKey) -> Result<(), Close> {
        let client =
            self.clients.get_mut(&key).filter(|client| client.was_sent_world).ok_or(Close::Protocol)?;
        let hello = client.hello.as_mut().filter(|hello| hello.loading).ok_or(Close::Protocol)?;
        hello.loading = false;
        client.deadline = now + LOGIN_WITHIN;
        Ok(())
    }

    /// Moves a client on to its next stage, if it can go. Repeating this does no harm.
    pub(super) fn advance(&mut self, now: Time, key: ClientKey, policy: AdmissionPolicy) -> AdmissionAction {
        let Some(client) = self.clients.get_mut(&key) else { return AdmissionAction::Wait };
        let Some(hello) = &client.hello else { return AdmissionAction::Wait };
        if client.is_redirected || self.queue.is_requested(key) || client.retry_at.is_some_and(|at| now < at)
        {
            return AdmissionAction::Wait;
        }
        if !policy.admits(hello) {
            self.queue.leave(key);
            return AdmissionAction::Redirect;
        }
        if !hello.loading {
            self.queue.join(key, hello.resume);
            return AdmissionAction::RequestLogins;
        }
        if client.was_sent_world {
            return AdmissionAction::Wait;
        }
        client.was_sent_world = true;
        client.deadline = now + LOAD_WITHIN;
        AdmissionAction::SendWorld
    }

    pub(super) fn mark_redirected(&mut self, key: ClientKey) {
        if let Some(client) = self.clients.get_mut(&key) {
            client.is_redirected = true;
        }
    }

    /// Every client, with the reason to close it if it has waited too long.
    pub(super) fn check_deadlines(
        &self,
        now: Time,
        policy: AdmissionPolicy,
    ) -> Vec<(ClientKey, Option<Close>)> {
        self.clients.iter().map(|(key, client)| (*key, self.overdue(now, client, policy))).collect()
    }

    fn overdue(&self, now: Time, client: &WaitingClient, policy: AdmissionPolicy) -> Option<Close> {
        if now < client.deadline {
            return None;
        }
        let Some(hello) = &client.hello else {
            return Some(if client.is_kicked { Close::Kicked } else { Close::TooSlow });
        };
        let is_queue_moving = now < self.last_login + LOGIN_WITHIN;
        if hello.loading && client.was_sent_world {
            Some(Close::TooSlow)
        } else if !policy.admits(hello) {
            Some(Close::Full)
        } else if client.retry_at.is_none() && is_queue_moving {
            None
        } else {
            Some(Close::Unavailable)
        }
    }

    /// Asks the orchestrator for as many logins as the queue lets through.
    pub(super) fn request_logins(&mut self, now: Time, epoch: u64, outputs: &mut Outputs) {
        while let Some(key) = self.queue.next_request() {
            let client = self.clients.get_mut(&key).expect("a client leaves the queue with the lobby");
            let hello = client.hello.as_ref().expect("it joined the queue with its hello");
            let resume = resumes_in(epoch, hello);
            let trace = client.trace.get_or_insert_with(|| LoginTrace::begin(now, resume));
            outputs.send_to_orchestrator(member_frame::Body::Login(Login {
                client: key.0,
                account: hello.account.clone(),
                spellings: hello.spellings.clone(),
                // In each epoch the store sees a new client, so the avatar's count of actions starts again.
                token: Rng::from_parts(&[hello.nonce, epoch]).bits(),
                attempt: hello.attempt,
                resume,
                trace: trace.context().cloned(),
            }));
        }
    }

    /// The link to the orchestrator has ended, so no answer will come.
    pub(super) fn forget_requested_logins(&mut self) {
        self.queue.forget_requests();
    }

    pub(super) fn on_login_result(&mut self, now: Time, result: &LoginResult, epoch: u64) -> LoginOutcome {
        let key = ClientKey(result.client);
        self.queue.answered(key);
        if result.avatar != 0 {
            self.last_login = now;
        }
        let Some(client) = self.clients.get_mut(&key) else { return LoginOutcome::Nothing };
        let Some(avatar) = EntityId::from_bits(result.avatar) else {
            return match result.denial() {
                Denial::Unspecified => {
                    client.retry_at = Some(now + RETRY_AFTER);
                    LoginOutcome::Nothing
                }
                Denial::Replaced => LoginOutcome::Denied(Close::Replaced),
                Denial::Quarantined => LoginOutcome::Denied(Close::Quarantined),
            };
        };
        let trace = client.trace.take().map(LoginTrace::session_granted);
        let Some(hello) = client.hello.take() else { return LoginOutcome::Nothing };
        self.clients.remove(&key);
        self.queue.leave(key);
        LoginOutcome::LoggedIn(CompletedLogin {
            avatar,
            session: SessionNumber(result.session),
            first_session: SessionNumber(result.since),
            last_sent: if resumes_in(epoch, &hello) { hello.last_sent } else { 0 },
            wants_zones: hello.zones,
            trace,
        })
    }
}
