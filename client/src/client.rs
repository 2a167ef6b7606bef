//! One player as a state machine: what arrives goes to `handle_*`, and `poll_*` says what to send.
//!
//! It needs no clock. It sends when it has a new input, and otherwise answers each tick's snapshot. Every
//! datagram repeats the inputs that have not been seen applied.

use crate::events::Inbox;
use crate::pace::Pace;
use crate::{Change, Error, Heard, InputError, Seen};
use bytes::Bytes;
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{
    Catalog, Command, EntityId, Field, Input, Role, Rpc, Schema, SessionNumber, Settings, Tick, to_words,
    trailer_of,
};
use worldmesh_replication::snapshot::{Decoder, HEADER_BYTES, Route};
use worldmesh_replication::wire::{Frame, Hello, MAX_INPUTS, PROTOCOL, Upstream};

/// The most inputs that may be waiting to be applied.
const MAX_UNAPPLIED: usize = 256;
/// The room for inputs in a datagram, which then fits on any path.
const INPUT_BYTES: usize = 1000;

struct Session {
    avatar: EntityId,
    number: SessionNumber,
    view: Decoder,
}

/// What a client has received.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Ticks for which a snapshot came.
    pub ticks: u64,
    /// Snapshot bytes, without the transport's headers.
    pub bytes: u64,
    /// The same, without the packets' own headers either.
    pub record_bytes: u64,
}

/// A player's session, and its view of the world.
pub struct Client {
    catalog: Arc<Catalog>,
    hello: Hello,
    /// Whether the present connection has had its welcome. Until then `session` is that of an earlier one.
    welcomed: bool,
    session: Option<Session>,
    events: Inbox,
    frames: VecDeque<Bytes>,
    applied: u32,
    /// The inputs after `applied`.
    unapplied: VecDeque<Bytes>,
    pace: Pace,
    datagram_due: bool,
    input_since_snapshot: bool,
    traffic: Traffic,
}

impl Client {
    /// A client of the game with this schema, which logs in as the guest `account`.
    pub fn new(schema: Schema, account: &str) -> Result<Self, Error> {
        // 53 bits, which JSON carries exactly.
        let token = RandomState::new().hash_one(account) >> 11;
        let hello =
            Hello { protocol: PROTOCOL, account: account.to_owned(), token, attempt: 0, resume: false };
        Ok(Self {
            catalog: Arc::new(Catalog::new(schema)?),
            frames: [Frame::Hello(hello.clone()).encode()].into(),
            hello,
            welcomed: false,
            session: None,
            events: Inbox::default(),
            applied: 0,
            unapplied: VecDeque::new(),
            pace: Pace::default(),
            datagram_due: false,
            input_since_snapshot: false,
            traffic: Traffic::default(),
        })
    }

    /// Starts again on a new connection, to any gateway. Inputs, RPCs and events carry on where they were. The
    /// view holds still until the welcome, when everything in it leaves and the present enters.
    pub fn resume(&mut self) {
        (self.hello.attempt, self.hello.resume) = (self.hello.attempt + 1, self.session.is_some());
        (self.frames, self.welcomed) = ([Frame::Hello(self.hello.clone()).encode()].into(), false);
    }

    /// Whether the gateway has logged it in on the present connection.
    pub fn is_welcomed(&self) -> bool {
        self.welcomed
    }

    /// The constants of the world.
    pub fn settings(&self) -> &Settings {
        self.catalog.settings()
    }

    /// The tick of the newest snapshot.
    pub fn tick(&self) -> Tick {
        self.session.as_ref().map_or(Tick(0), |session| session.view.tick())
    }

    /// The entity that this client controls, once it is in the world and obeys this session.
    pub fn avatar(&self) -> Option<Seen<'_>> {
        let Session { avatar, number, view } = self.session.as_ref()?;
        view.get(*avatar)
            .filter(|seen| seen.role() == Role::Autonomous && trailer_of(seen.lanes())[0] == number.0)
    }

    /// The entity with this id, if it is in view.
    pub fn entity(&self, id: EntityId) -> Option<Seen<'_>> {
        self.session.as_ref()?.view.get(id)
    }

    /// Everything in view.
    pub fn entities(&self) -> impl Iterator<Item = Seen<'_>> {
        self.session.iter().flat_map(|session| session.view.entities())
    }

    /// What has been received so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// Queues an input, which the avatar will apply once, in order. Returns it as the server will see it,
    /// quantised, which is what prediction must use.
    pub fn send_input<I: Input>(&mut self, input: &I) -> Result<I, InputError> {
        if self.pace.is_behind(self.unapplied.len()) {
            return Err(InputError::Behind);
        }
        self.send(Command::Input(I::ID), input)
    }

    /// Queues an RPC, which the avatar will handle once, in order with the inputs. It is counted as one.
    pub fn call<R: Rpc>(&mut self, rpc: &R) -> Result<(), InputError> {
        self.send(Command::Rpc(R::ID), rpc).map(drop)
    }

    fn send<T: Field>(&mut self, command: Command, value: &T) -> Result<T, InputError> {
        if self.unapplied.len() >= MAX_UNAPPLIED {
            return Err(InputError::Backlog);
        }
        let packed = self.catalog.write_command(command, &to_words(value))?;
        let (_, words) = self.catalog.read_command(&packed).expect("a checked input is valid once quantised");
        self.unapplied.push_back(packed.into());
        (self.datagram_due, self.input_since_snapshot) = (true, true);
        Ok(T::read(&words))
    }

    /// The next event from the avatar.
    pub fn poll_event(&mut self) -> Option<Heard> {
        self.events.waiting.pop_front()
    }

    /// How many of its inputs it has seen applied. A crash can undo the last of them.
    pub fn applied_inputs(&self) -> u32 {
        self.applied
    }

    /// How many inputs were sent and are not yet seen applied.
    pub fn unapplied_inputs(&self) -> usize {
        self.unapplied.len()
    }

    /// Takes a frame from the stream, and reports what it changed.
    pub fn handle_frame(&mut self, frame: &Bytes, mut report: impl FnMut(Change<'_>)) -> Result<(), Error> {
        match (Frame::decode(frame)?, self.welcomed) {
            (Frame::Welcome(welcome), false) => {
                if let Some(difference) = self.catalog.schema().difference(&welcome.schema) {
                    return Err(Error::Mismatch(difference));
                }
                self.entities().for_each(|seen| report(Change::Left(seen.id(), welcome.tick)));
                self.welcomed = true;
                let view = Decoder::new(self.catalog.clone(), welcome.tick);
                self.session = Some(Session { avatar: welcome.avatar, number: welcome.session, view });
                self.frames.push_back(Frame::Loaded.encode());
                Ok(())
            }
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

    fn snapshot(&mut self, route: Route, packet: &[u8], report: impl FnMut(Change<'_>)) -> Result<(), Error> {
        let (Some(Session { view, .. }), true) = (&mut self.session, self.welcomed) else {
            return Err(Malformed("a snapshot is out of turn").into());
        };
        let before = view.tick();
        view.receive(route, packet, report)?;
        self.traffic.bytes += packet.len() as u64;
        self.traffic.record_bytes += (packet.len() - HEADER_BYTES) as u64;
        if view.tick() > before {
            self.traffic.ticks += 1;
            self.datagram_due |= !std::mem::take(&mut self.input_since_snapshot);
        }
        let applied = self.avatar().map_or(0, |avatar| trailer_of(avatar.lanes())[1]);
        let newly = applied.saturating_sub(self.applied);
        if newly as usize > self.unapplied.len() {
            return Err(Malformed("an input was applied that was never sent").into());
        }
        if newly > 0 {
            self.pace.acknowledged(self.unapplied.len());
        }
        self.unapplied.drain(..newly as usize);
        self.applied += newly;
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
        let fits = |input: &&Bytes| {
            bytes += input.len() + 2;
            bytes <= INPUT_BYTES
        };
        let inputs = self.unapplied.iter().take(MAX_INPUTS).take_while(fits).cloned().collect();
        Some(Upstream { ack: session.view.ack().clone(), first_input: self.applied + 1, inputs }.encode())
    }
}
