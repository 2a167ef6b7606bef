//! From a new connection to a logged-in player. Nothing that a client sends is trusted.

use super::play::Admission;
use super::timing::Arrival;
use super::{ClientKey, Gateway, Output};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_model::{EntityId, Rng, SessionNumber, Time};
use worldmesh_proto::control::v1::{Denial, Login, LoginResult, Shedding, member_frame};
use worldmesh_replication::wire::{Close, Frame, Hello, PROTOCOL, Welcome, is_name};

pub(crate) const MAX_CLIENTS: usize = 10_000;
const HELLO_WITHIN: Duration = Duration::from_secs(10);
const LOAD_WITHIN: Duration = Duration::from_secs(120);
/// How long a kicked client has to read the reason before its connection is closed.
const FAREWELL: Duration = Duration::from_secs(2);
/// How long a client waits for its login, unless it is waiting its turn in a queue that moves.
const LOGIN_WITHIN: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Guest {
    /// `None` until its hello.
    hello: Option<Hello>,
    /// When to ask again, if its login has failed.
    retry_at: Option<Time>,
    redirected: bool,
    /// Whether it has been sent the world, to load.
    shown: bool,
    /// It was a player, and is only waiting to be closed.
    kicked: bool,
    deadline: Time,
    /// `None` until the orchestrator is first asked.
    pub(super) arrival: Option<Arrival>,
}

/// Whether a client carries on with its session. One from another epoch cannot: the store may never have heard of it.
fn resumes_in(epoch: u64, hello: &Hello) -> bool {
    hello.resume && hello.epoch == epoch
}

impl Gateway {
    pub(super) fn greet(&mut self, now: Time, key: ClientKey) {
        if self.lobby.len() + self.players.len() >= MAX_CLIENTS {
            return self.close(now, key, Close::Full);
        }
        self.lobby.insert(key, Guest { deadline: now + HELLO_WITHIN, ..Guest::default() });
    }

    pub(super) fn frame(&mut self, now: Time, key: ClientKey, frame: &Bytes) {
        let outcome = match Frame::decode(frame) {
            _ if self.lobby.get(&key).is_some_and(|guest| guest.kicked) => Ok(()),
            Ok(Frame::Hello(hello)) => self.hello(now, key, hello),
            Ok(Frame::Loaded) => self.loaded(now, key),
            Ok(Frame::Ready) => {
                self.players.get_mut(&key).ok_or(Close::Protocol).and_then(|player| player.ready())
            }
            Ok(Frame::Heard(number)) => {
                self.players.get_mut(&key).map(|player| player.heard(number)).ok_or(Close::Protocol)
            }
            _ => Err(Close::Protocol),
        };
        outcome.unwrap_or_else(|reason| self.close(now, key, reason));
    }

    fn hello(&mut self, now: Time, key: ClientKey, hello: Hello) -> Result<(), Close> {
        let Hello { protocol, ref account, .. } = hello;
        let guest = self.lobby.get_mut(&key).filter(|guest| guest.hello.is_none()).ok_or(Close::Protocol)?;
        if protocol != PROTOCOL {
            return Err(Close::Version);
        }
        if !is_name(account) {
            return Err(Close::Account);
        }
        (guest.hello, guest.deadline) = (Some(hello), now + LOGIN_WITHIN);
        self.ask_for_login(now, key);
        Ok(())
    }

    fn loaded(&mut self, now: Time, key: ClientKey) -> Result<(), Close> {
        let guest = self.lobby.get_mut(&key).filter(|guest| guest.shown).ok_or(Close::Protocol)?;
        guest.hello.as_mut().filter(|hello| hello.loading).ok_or(Close::Protocol)?.loading = false;
        guest.deadline = now + LOGIN_WITHIN;
        self.ask_for_login(now, key);
        Ok(())
    }

    /// Logs a player out, and tells it why.
    pub(super) fn kick(&mut self, now: Time, key: ClientKey, reason: String) {
        self.unseat(now, key, true);
        self.outputs.push_back(Output::Frame(key, Frame::Kicked(reason).encode()));
        self.lobby.insert(key, Guest { kicked: true, deadline: now + FAREWELL, ..Guest::default() });
    }

    /// Whether a guest must go elsewhere or wait. One that resumes is a player already, and is not shed.
    fn turns_away(&self, hello: &Hello) -> bool {
        self.drain.is_some() || self.shedding() == Shedding::NewLogins && !hello.resume
    }

    fn ask_for_login(&mut self, now: Time, key: ClientKey) {
        let Some(guest) = self.lobby.get(&key).filter(|guest| !guest.redirected && self.admitted) else {
            return;
        };
        let Some(hello) = &guest.hello else { return };
        if self.logins.is_asked(key) || guest.retry_at.is_some_and(|at| now < at) {
            return;
        }
        let (is_loading, resumes) = (hello.loading, hello.resume);
        if self.turns_away(hello) {
            self.logins.leave(key);
            let redirected = self.redirect(key);
            self.lobby.entry(key).and_modify(|guest| guest.redirected = redirected);
        } else if let (true, Some(cluster), Some(guest)) =
            (is_loading, &self.cluster, self.lobby.get_mut(&key))
        {
            if !std::mem::replace(&mut guest.shown, true) {
                guest.deadline = now + LOAD_WITHIN;
                self.outputs.push_back(Output::Frame(
                    key,
                    Frame::World(cluster.catalog.schema().clone().into()).encode(),
                ));
            }
        } else {
            self.logins.join(key, resumes);
            self.start_logins(now);
        }
    }

    fn start_logins(&mut self, now: Time) {
        let Some(epoch) = self.cluster.as_ref().map(|cluster| cluster.epoch) else { return };
        while self.admitted
            && self.is_ready()
            && let Some(key) = self.logins.next()
        {
            let guest = self.lobby.get_mut(&key).expect("a client leaves the queue with the lobby");
            let hello = guest.hello.as_ref().expect("it joined the queue with its hello");
            let resume = resumes_in(epoch, hello);
            // In each epoch the store sees a new client, so the avatar's count of orders starts again.
            let token = Rng::from_parts(&[hello.nonce, epoch]).bits();
            let trace =
                guest.arrival.get_or_insert_with(|| Arrival::begin(now, resume)).login.context().cloned();
            let login = Login {
                client: key.0,
                account: hello.account.clone(),
                token,
                attempt: hello.attempt,
                resume,
                trace,
            };
            self.tell_orchestrator(member_frame::Body::Login(login));
        }
    }

    pub(super) fn tend_lobby(&mut self, now: Time) {
        let overdue = |guest: &Guest| match &guest.hello {
            _ if now < guest.deadline => None,
            None => Some(if guest.kicked { Close::Kicked } else { Close::TooSlow }),
            Some(hello) if hello.loading && guest.shown => Some(Close::TooSlow),
            Some(hello)
                if guest.retry_at.is_none()
                    && !self.turns_away(hello)
                    && now < self.last_login + LOGIN_WITHIN =>
            {
                None
            }
            Some(hello) => Some(if self.turns_away(hello) { Close::Full } else { Close::Unavailable }),
        };
        for (key, overdue) in self.lobby.iter().map(|(key, guest)| (*key, overdue(guest))).collect::<Vec<_>>()
        {
            match overdue {
                None => self.ask_for_login(now, key),
                Some(reason) => self.close(now, key, reason),
            }
        }
    }

    pub(super) fn logged_in(&mut self, now: Time, result: &LoginResult) {
        let key = ClientKey(result.client);
        self.logins.answered(key);
        if result.avatar != 0 {
            self.last_login = now;
        }
        self.take_login(now, key, result);
        self.start_logins(now);
    }

    fn take_login(&mut self, now: Time, key: ClientKey, result: &LoginResult) {
        let (Some(guest), Some(cluster)) = (self.lobby.get_mut(&key), &self.cluster) else { return };
        let Some(avatar) = EntityId::from_bits(result.avatar) else {
            return match result.denial() {
                Denial::Unspecified => guest.retry_at = Some(now + RETRY_AFTER),
                Denial::Replaced => self.close(now, key, Close::Replaced),
                Denial::Quarantined => self.close(now, key, Close::Quarantined),
            };
        };
        let arrival = guest.arrival.take().map(Arrival::seated);
        let Some(hello) = guest.hello.take() else { return };
        self.lobby.remove(&key);
        self.logins.leave(key);
        let welcome = Welcome {
            schema: cluster.catalog.schema().clone(),
            avatar,
            session: SessionNumber(result.session),
            tick: cluster.ticker.last().unwrap_or_default(),
            epoch: cluster.epoch,
        };
        let admission = Admission {
            avatar,
            session: welcome.session,
            since: SessionNumber(result.since),
            last_sent: if resumes_in(cluster.epoch, &hello) { hello.last_sent } else { 0 },
            wants_zones: hello.zones,
            arrival,
        };
        self.outputs.push_back(Output::Frame(key, Frame::Welcome(Box::new(welcome)).encode()));
        self.seat(now, key, admission);
    }
}
