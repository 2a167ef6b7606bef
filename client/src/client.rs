//! One player as a state machine: what arrives goes to `handle_*`, and `poll_*` says what to send.
//!
//! It reads no clock. It sends when it has a new input, and otherwise answers each tick's snapshot. Every
//! datagram repeats the inputs that have not been seen applied. `orders.rs` has what it does in the world.

use crate::clock::Clock;
use crate::events::Inbox;
use crate::pace::Pace;
use crate::prediction::Predictor;
use crate::{Change, Error, Heard, Seen, Skipped};
use bytes::Bytes;
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Catalog, EntityId, Moment, Progress, Role, Schema, SessionNumber, Settings, Tick};
use worldmesh_replication::snapshot::{Decoder, HEADER_BYTES, Route};
use worldmesh_replication::wire::{Frame, Hello, MAX_INPUTS, MAX_TOKEN, PROTOCOL, Token, Upstream, Welcome};

/// The room for inputs and RPCs in a datagram, which then fits on any path, and how much of it the unreliable ones
/// may take.
const INPUT_BYTES: usize = 1000;
const UNRELIABLE_BYTES: usize = 400;
/// How long after a resume's welcome the earlier view is held to have left. By then the present one has entered.
const REFILL_S: u64 = 1;

pub(crate) struct Session {
    pub(crate) avatar: EntityId,
    number: SessionNumber,
    /// The number of this client's first.
    pub(crate) since: SessionNumber,
    pub(crate) view: Decoder,
}

/// What a client has received.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Ticks for which a snapshot came.
    pub ticks: u64,
    /// The packets of those snapshots.
    pub packets: u64,
    /// Snapshot bytes, without the transport's headers.
    pub bytes: u64,
    /// The same, without the packets' own headers either.
    pub record_bytes: u64,
    /// The datagrams that it has made.
    pub sent_packets: u64,
    /// Their bytes.
    pub sent_bytes: u64,
}

/// A player's session, and its view of the world.
pub struct Client {
    pub(crate) catalog: Arc<Catalog>,
    hello: Hello,
    knows_world: bool,
    /// Whether it has no schema of its own, and takes the first that it is sent.
    pub(crate) takes_any_schema: bool,
    /// Whether the present connection has been sent the world, and waits for it to be loaded.
    awaited: bool,
    /// Whether the present connection has had its welcome. Until then `session` is that of an earlier one.
    welcomed: bool,
    pub(crate) has_snapshot: bool,
    pub(crate) session: Option<Session>,
    /// What is in view in the Autonomous role.
    pub(crate) controlled: Vec<EntityId>,
    events: Inbox,
    frames: VecDeque<Bytes>,
    pub(crate) applied: u32,
    /// The inputs after `applied`.
    pub(crate) unapplied: VecDeque<Bytes>,
    /// The number of the last of them that was put in a datagram.
    last_sent: u32,
    /// Whether the game has yet to be told of a rollback.
    rolled_back: bool,
    /// The unreliable RPCs for the next datagram, and how many went before.
    pub(crate) unreliable: Vec<Bytes>,
    unreliable_before: u32,
    pub(crate) pace: Pace,
    pub(crate) clock: Clock,
    pub(crate) seen: Option<Moment>,
    pub(crate) predictor: Predictor,
    pub(crate) datagram_due: bool,
    pub(crate) input_since_snapshot: bool,
    traffic: Traffic,
}

impl Client {
    /// A client of the game with this schema, which logs in as the guest `account` unless it is
    /// [given a token](Self::set_token).
    pub fn new(schema: Schema, account: &str) -> Result<Self, Error> {
        Self::start(schema, account, false)
    }

    /// One that has something to load first. Once it [knows the world](Self::knows_world) it has two minutes to call
    /// [`Self::loaded`], and only then does its avatar enter the world.
    pub fn loading(schema: Schema, account: &str) -> Result<Self, Error> {
        Self::start(schema, account, true)
    }

    pub(crate) fn start(schema: Schema, account: &str, loading: bool) -> Result<Self, Error> {
        // 53 bits, which JSON carries exactly.
        let nonce = RandomState::new().hash_one(account) >> 11;
        let hello = Hello {
            protocol: PROTOCOL,
            account: account.to_owned(),
            token: None,
            nonce,
            attempt: 0,
            resume: false,
            epoch: 0,
            last_sent: 0,
            loading,
            zones: false,
        };
        Ok(Self {
            catalog: Arc::new(Catalog::new(schema)?),
            frames: [Frame::Hello(hello.clone()).encode()].into(),
            hello,
            knows_world: false,
            takes_any_schema: false,
            awaited: false,
            welcomed: false,
            has_snapshot: false,
            session: None,
            controlled: Vec::new(),
            events: Inbox::default(),
            applied: 0,
            unapplied: VecDeque::new(),
            last_sent: 0,
            rolled_back: false,
            unreliable: Vec::new(),
            unreliable_before: 0,
            pace: Pace::default(),
            clock: Clock::default(),
            seen: None,
            predictor: Predictor::default(),
            datagram_due: false,
            input_since_snapshot: false,
            traffic: Traffic::default(),
        })
    }

    /// Has it log in with a token from the game's login service, in place of its guest name. Every resume is a login,
    /// so give it a fresh one before the last expires. One that no gateway could take is refused.
    pub fn set_token(&mut self, token: &str) -> Result<(), Error> {
        let token = token.trim();
        let is_fit = token.len() <= MAX_TOKEN
            && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if token.is_empty() || !is_fit {
            return Err(Error::Credentials(format!("a token is a JWT of at most {MAX_TOKEN} bytes")));
        }
        let unsent = Frame::Hello(self.hello.clone()).encode();
        self.hello.token = Some(Token(token.to_owned()));
        if let Some(frame) = self.frames.front_mut().filter(|frame| **frame == unsent) {
            *frame = Frame::Hello(self.hello.clone()).encode();
        }
        Ok(())
    }

    /// Whether [`Self::settings`] and the constants are the server's. Until then they are this client's own.
    pub fn knows_world(&self) -> bool {
        self.knows_world
    }

    /// Says that a [loading](Self::loading) client is ready to join. It does nothing until it knows the world.
    pub fn loaded(&mut self) {
        self.hello.loading &= !self.knows_world;
        if std::mem::take(&mut self.awaited) {
            self.frames.push_back(Frame::Loaded.encode());
        }
    }

    /// Starts again on a new connection, to any gateway. Inputs, RPCs and events carry on where they were. The
    /// view holds still until the welcome, when everything in it leaves and the present enters. Those leaves are
    /// dated a second ahead, so a [`Scene`](crate::Scene) hides only what is not back by then.
    ///
    /// If the world has been [rolled back](Self::poll_rollback) meanwhile, nothing carries on.
    pub fn resume(&mut self) {
        self.hello.last_sent = self.last_sent;
        (self.hello.attempt, self.hello.resume) = (self.hello.attempt + 1, self.session.is_some());
        (self.frames, self.welcomed, self.awaited) =
            ([Frame::Hello(self.hello.clone()).encode()].into(), false, false);
    }

    /// Whether the gateway has logged it in on the present connection.
    pub fn is_welcomed(&self) -> bool {
        self.welcomed
    }

    /// The world's epoch as of the last welcome, or 0 before the first. It changes when the world is rolled back.
    pub fn epoch(&self) -> u64 {
        self.hello.epoch
    }

    /// Gives the new epoch, once, after a welcome has shown that the world went back to an earlier state. Whatever the
    /// game was told before may have been undone, even by a committed event. The client has logged in afresh: it has
    /// dropped its unapplied orders and the events that were waiting, and counts its inputs from 1 again.
    pub fn poll_rollback(&mut self) -> Option<u64> {
        std::mem::take(&mut self.rolled_back).then_some(self.hello.epoch)
    }

    /// The constants of the world.
    pub fn settings(&self) -> &Settings {
        self.catalog.settings()
    }

    /// The tick of the newest snapshot.
    pub fn tick(&self) -> Tick {
        self.session.as_ref().map_or(Tick(0), |session| session.view.tick())
    }

    /// Its account's entity, once it is in the world and obeys this session.
    pub fn avatar(&self) -> Option<Seen<'_>> {
        let Session { avatar, number, view, .. } = self.session.as_ref()?;
        view.get(*avatar)
            .filter(|seen| seen.role() == Role::Autonomous && Progress::of(seen.lanes()).session == *number)
    }

    /// The entity with this id, if it is in view.
    pub fn entity(&self, id: EntityId) -> Option<Seen<'_>> {
        self.session.as_ref()?.view.get(id)
    }

    /// What it controls besides its avatar.
    pub fn controlled(&self) -> impl Iterator<Item = Seen<'_>> {
        let avatar = self.session.as_ref().map(|session| session.avatar);
        self.controlled.iter().filter(move |id| Some(**id) != avatar).filter_map(|id| self.entity(*id))
    }

    /// Everything in view.
    pub fn entities(&self) -> impl Iterator<Item = Seen<'_>> {
        self.session.iter().flat_map(|session| session.view.entities())
    }

    /// What has been received so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// The next event.
    pub fn poll_event(&mut self) -> Option<Heard> {
        self.events.waiting.pop_front()
    }

    /// The next RPC that a zone did not run. Only the last 256 are kept.
    pub fn poll_skipped(&mut self) -> Option<Skipped> {
        self.events.skipped.pop_front()
    }

    /// Forgets all that it had under way in an earlier epoch. `tick` is the present in the new one.
    fn start_afresh(&mut self, tick: Tick) {
        self.session = None;
        self.events = Inbox::default();
        self.applied = 0;
        self.unapplied.clear();
        self.last_sent = 0;
        self.unreliable.clear();
        self.unreliable_before = 0;
        self.pace = Pace::default();
        self.clock.restart(tick);
        self.seen = None;
        self.predictor.retain(|_| false);
        self.rolled_back = true;
    }

    /// Takes on the server's settings and constants, if its types are the same.
    fn adopt(&mut self, schema: Schema) -> Result<(), Error> {
        if (self.knows_world || !self.takes_any_schema)
            && let Some(difference) =
                without_messages(self.catalog.schema()).difference_in_types(&without_messages(&schema))
        {
            return Err(Error::Mismatch(difference));
        }
        if *self.catalog.schema() != schema {
            self.catalog = Arc::new(Catalog::new(schema)?);
        }
        self.knows_world = true;
        Ok(())
    }

    /// Takes a frame from the stream, and reports what it changed.
    pub fn handle_frame(&mut self, frame: &Bytes, mut report: impl FnMut(Change<'_>)) -> Result<(), Error> {
        match (Frame::decode(frame)?, self.welcomed) {
            (Frame::World(schema), false) => {
                self.adopt(*schema)?;
                self.awaited = true;
                // It finished loading on an earlier connection, after this one had said hello.
                if !self.hello.loading {
                    self.loaded();
                }
                Ok(())
            }
            (Frame::Welcome(welcome), false) => {
                let Welcome { schema, avatar, session: number, tick, epoch } = *welcome;
                self.adopt(schema)?;
                let refilled = tick + REFILL_S * u64::from(self.settings().tick_rate);
                self.entities().for_each(|seen| report(Change::Left(seen.id(), refilled)));
                self.controlled.clear();
                if self.session.is_some() && epoch != self.hello.epoch {
                    self.start_afresh(tick);
                }
                self.hello.epoch = epoch;
                self.predictor.doubt(self.applied + self.unapplied.len() as u32);
                let since = self.session.as_ref().map_or(number, |earlier| earlier.since);
                self.session =
                    Some(Session { avatar, number, since, view: Decoder::new(self.catalog.clone(), tick) });
                (self.welcomed, self.has_snapshot) = (true, false);
                self.frames.push_back(Frame::Ready.encode());
                Ok(())
            }
            (Frame::Kicked(reason), true) => Err(Error::Kicked(reason)),
            (Frame::Oversize(packet), true) => self.snapshot(Route::Stream, &packet, report),
            (Frame::Events(events), true) => {
                let heard = self.events.receive(&self.catalog, &events)?;
                self.frames.push_back(Frame::Heard(heard).encode());
                Ok(())
            }
            (Frame::Redirect(address), _) => Err(Error::Redirected(address)),
            _ => Err(Malformed("a frame is out of turn").into()),
        }
    }

    /// Takes a datagram, and reports what it changed.
    pub fn handle_datagram(&mut self, datagram: &[u8], report: impl FnMut(Change<'_>)) -> Result<(), Error> {
        self.snapshot(Route::Datagram, datagram, report)
    }

    fn snapshot(
        &mut self,
        route: Route,
        packet: &[u8],
        mut report: impl FnMut(Change<'_>),
    ) -> Result<(), Error> {
        let (Some(Session { view, .. }), true) = (&mut self.session, self.welcomed) else {
            return Err(Malformed("a snapshot is out of turn").into());
        };
        let before = view.tick();
        self.has_snapshot |= view.receive(route, packet, |change| {
            let (id, is_own) = match change {
                Change::Entered(seen) | Change::Changed(seen) => (seen.id(), seen.role() == Role::Autonomous),
                Change::Left(id, _) => (id, false),
            };
            if let Change::Entered(seen) | Change::Changed(seen) = change
                && seen.is_whole()
            {
                self.predictor.forget_other_kinds(seen);
            }
            if is_own != self.controlled.contains(&id) {
                self.controlled.retain(|other| *other != id);
                self.controlled.extend(is_own.then_some(id));
            }
            report(change);
        })? && route == Route::Datagram;
        view.notices().iter().try_for_each(|event| self.events.notice(&self.catalog, event))?;
        self.traffic.packets += 1;
        self.traffic.bytes += packet.len() as u64;
        self.traffic.record_bytes += (packet.len() - HEADER_BYTES) as u64;
        if view.tick() > before {
            self.traffic.ticks += 1;
            self.datagram_due |= !std::mem::take(&mut self.input_since_snapshot);
        }
        let applied = self.avatar().map_or(0, |avatar| Progress::of(avatar.lanes()).applied);
        let newly = applied.saturating_sub(self.applied);
        if newly as usize > self.unapplied.len() {
            return Err(Malformed("an input was applied that was never sent").into());
        }
        if newly > 0 {
            self.pace.acknowledged(self.unapplied.len());
        }
        self.unapplied.drain(..newly as usize);
        self.applied += newly;
        self.reconcile();
        Ok(())
    }

    /// The next frame for the stream.
    pub fn poll_frame(&mut self) -> Option<Bytes> {
        self.frames.pop_front()
    }

    /// The next datagram.
    pub fn poll_datagram(&mut self) -> Option<Bytes> {
        let session = self.session.as_ref().filter(|_| self.datagram_due && self.welcomed)?;
        self.datagram_due = false;
        let mut bytes = 0;
        let mut fits = |order: &Bytes, room: usize| {
            let fits = bytes + order.len() + 2 <= room;
            bytes += if fits { order.len() + 2 } else { 0 };
            fits
        };
        let unreliable: Vec<_> =
            self.unreliable.drain(..).filter(|order| fits(order, UNRELIABLE_BYTES)).collect();
        let inputs: Vec<_> = self
            .unapplied
            .iter()
            .take(MAX_INPUTS)
            .take_while(|order| fits(order, INPUT_BYTES))
            .cloned()
            .collect();
        self.last_sent = self.last_sent.max(self.applied + inputs.len() as u32);
        let (ack, unreliable_before) = (session.view.ack().clone(), self.unreliable_before);
        self.unreliable_before = unreliable_before.saturating_add(unreliable.len() as u32);
        let datagram =
            Upstream { ack, first_input: self.applied + 1, inputs, unreliable_before, unreliable }.encode();
        self.traffic.sent_packets += 1;
        self.traffic.sent_bytes += datagram.len() as u64;
        Some(datagram)
    }
}

/// Clients never see messages, so a game may declare them in its server alone.
fn without_messages(schema: &Schema) -> Schema {
    let mut schema = schema.clone();
    schema.messages.clear();
    schema
}
