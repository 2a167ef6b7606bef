//! From a new connection to a logged-in player. Nothing that a client sends is trusted.

use super::{ClientKey, Gateway, Output};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_model::{EntityId, SessionNumber, Time};
use worldmesh_proto::control::v1::{Denial, Login, LoginResult, Shedding, member_frame};
use worldmesh_replication::wire::{Close, Frame, Hello, PROTOCOL, Welcome, is_name};

pub(crate) const MAX_CLIENTS: usize = 10_000;
const HELLO_WITHIN: Duration = Duration::from_secs(10);
const LOGIN_WITHIN: Duration = Duration::from_secs(30);

pub(super) struct Guest {
    /// `None` until its hello.
    hello: Option<Hello>,
    /// Whether the orchestrator has its login.
    pub(super) asked: bool,
    redirected: bool,
    deadline: Time,
}

impl Gateway {
    pub(super) fn greet(&mut self, now: Time, key: ClientKey) {
        if self.lobby.len() + self.players.len() >= MAX_CLIENTS {
            return self.close(now, key, Close::Full);
        }
        self.lobby.insert(
            key,
            Guest { hello: None, asked: false, redirected: false, deadline: now + HELLO_WITHIN },
        );
    }

    pub(super) fn frame(&mut self, now: Time, key: ClientKey, frame: &Bytes) {
        let outcome = match Frame::decode(frame) {
            Ok(Frame::Hello(hello)) => self.hello(now, key, hello),
            Ok(Frame::Loaded) => {
                self.players.get_mut(&key).ok_or(Close::Protocol).and_then(|player| player.loaded())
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
        self.ask_for_login(key);
        Ok(())
    }

    /// Whether a guest must go elsewhere or wait. One that resumes is a player already, and is not shed.
    fn turns_away(&self, hello: &Hello) -> bool {
        self.drain.is_some() || self.shedding() == Shedding::NewLogins && !hello.resume
    }

    fn ask_for_login(&mut self, key: ClientKey) {
        let guest = self.lobby.get(&key).filter(|guest| !guest.asked && !guest.redirected && self.admitted);
        let Some(hello) = guest.and_then(|guest| guest.hello.clone()) else { return };
        let (mut asked, mut redirected) = (false, false);
        if self.turns_away(&hello) {
            redirected = self.redirect(key);
        } else if self.is_ready() {
            asked = true;
            let Hello { account, token, attempt, resume, .. } = hello;
            let login = Login { client: key.0, account, token, attempt, resume, trace: None };
            self.tell_orchestrator(member_frame::Body::Login(login));
        }
        self.lobby.entry(key).and_modify(|guest| (guest.asked, guest.redirected) = (asked, redirected));
    }

    pub(super) fn tend_lobby(&mut self, now: Time) {
        let overdue = |guest: &Guest| match &guest.hello {
            _ if now < guest.deadline => None,
            None => Some(Close::TooSlow),
            Some(hello) => Some(if self.turns_away(hello) { Close::Full } else { Close::Unavailable }),
        };
        for (key, overdue) in self.lobby.iter().map(|(key, guest)| (*key, overdue(guest))).collect::<Vec<_>>()
        {
            match overdue {
                None => self.ask_for_login(key),
                Some(reason) => self.close(now, key, reason),
            }
        }
    }

    pub(super) fn logged_in(&mut self, now: Time, result: &LoginResult) {
        let key = ClientKey(result.client);
        let (Some(guest), Some(cluster)) = (self.lobby.get_mut(&key), &self.cluster) else { return };
        let Some(avatar) = EntityId::from_bits(result.avatar) else {
            return match result.denial() {
                Denial::Unspecified => guest.asked = false,
                Denial::Replaced => self.close(now, key, Close::Replaced),
                Denial::Quarantined => self.close(now, key, Close::Quarantined),
            };
        };
        self.lobby.remove(&key);
        let (schema, tick) = (cluster.catalog.schema().clone(), cluster.ticker.last().unwrap_or_default());
        let session = SessionNumber(result.session);
        self.outputs.push_back(Output::Frame(
            key,
            Frame::Welcome(Box::new(Welcome { schema, avatar, session, tick })).encode(),
        ));
        self.seat(now, key, avatar, [session, SessionNumber(result.since)]);
    }
}
