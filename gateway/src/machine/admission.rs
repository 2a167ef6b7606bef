//! From a new connection to a logged-in player. Nothing that a client sends is trusted.

use super::{ClientKey, Gateway, Output};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_model::{EntityId, SessionNumber, Time};
use worldmesh_proto::control::v1::{Denial, Login, LoginResult, member_frame};
use worldmesh_replication::wire::{Close, Frame, Hello, PROTOCOL, Welcome, is_name};

pub(crate) const MAX_CLIENTS: usize = 10_000;
const HELLO_WITHIN: Duration = Duration::from_secs(10);
const LOGIN_WITHIN: Duration = Duration::from_secs(30);

pub(super) struct Guest {
    /// `None` until its hello.
    hello: Option<Hello>,
    /// Whether the orchestrator has its login.
    pub(super) asked: bool,
    deadline: Time,
}

impl Gateway {
    pub(super) fn greet(&mut self, now: Time, key: ClientKey) {
        if self.lobby.len() + self.players.len() >= MAX_CLIENTS {
            return self.close(now, key, Close::Full);
        }
        self.lobby.insert(key, Guest { hello: None, asked: false, deadline: now + HELLO_WITHIN });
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

    fn ask_for_login(&mut self, key: ClientKey) {
        if self.admitted
            && self.is_ready()
            && let Some(Guest { hello: Some(hello), asked: asked @ false, .. }) = self.lobby.get_mut(&key)
        {
            *asked = true;
            let Hello { account, token, attempt, resume, .. } = hello.clone();
            let login = Login { client: key.0, account, token, attempt, resume, trace: None };
            self.tell_orchestrator(member_frame::Body::Login(login));
        }
    }

    pub(super) fn tend_lobby(&mut self, now: Time) {
        let guests: Vec<_> =
            self.lobby.iter().map(|(key, guest)| (*key, guest.deadline, guest.hello.is_some())).collect();
        for (key, deadline, greeted) in guests {
            match now < deadline {
                true => self.ask_for_login(key),
                false => self.close(now, key, if greeted { Close::Unavailable } else { Close::TooSlow }),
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
