//! One worker's connections, and when each is next flushed.
//!
//! A connection that gets snapshots is flushed with them and at no other time, so that its acknowledgements, frames and
//! timers cost no packet and no visit of their own. Any other is flushed as soon as it has something to send.

use super::admission::Seat;
use super::connection_ids::Place;
use super::rate_limit::Limiter;
use crate::machine::ClientKey;
use slab::Slab;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;
use worldmesh_net::AddressPermit;
use worldmesh_replication::prefetch_lines;
use worldmesh_replication::snapshot::Link;
use worldmesh_transport::{QuicSession, Session, WebSocketSession};

/// A key has room for this many bits of a connection's place in the table.
const INDEX_BITS: u32 = 20;
const NO_ROOM: Link = Link { max_datagram: Link::MIN_DATAGRAM, bytes: 0 };

#[allow(clippy::large_enum_variant, reason = "a connection is boxed, and most are QUIC")]
pub(super) enum AnySession {
    /// With the number of the port's address that it came to.
    Quic(QuicSession, usize),
    WebSocket(WebSocketSession),
}

impl AnySession {
    pub(super) fn get(&mut self) -> &mut dyn Session {
        match self {
            Self::Quic(session, _) => session,
            Self::WebSocket(session) => session,
        }
    }
}

pub(super) enum Stage {
    /// QUIC's handshakes are under way. It has a permit if its address is proven.
    Handshake(Option<Arc<AddressPermit>>),
    /// It has a seat, and the state machine has yet to hear of it.
    Seated(Seat),
    Open {
        _seat: Seat,
    },
    Closed,
}

pub(super) struct Connection {
    pub(super) stage: Stage,
    pub(super) limiter: Limiter,
    /// Whether it is left unread for now.
    pub(super) is_paused: bool,
    has_panicked: bool,
    pub(super) session: AnySession,
}

impl Connection {
    /// Runs what handles a client's bytes, which is mostly libraries' code. If that panics it costs this connection, and
    /// not the gateway: this gives `None` from then on, and the connection must be dropped.
    pub(super) fn contain<T>(&mut self, work: impl FnOnce(&mut AnySession) -> T) -> Option<T> {
        if self.has_panicked {
            return None;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut self.session)));
        self.has_panicked = outcome.is_err();
        outcome.ok()
    }
}

/// What is looked at for every connection in turn. It is apart from the connection, which is a hundred times its size.
struct Entry {
    key: ClientKey,
    /// As of its last flush.
    link: Link,
    flush_at: Option<Instant>,
    /// Until when it waits for its next snapshot, whatever else it has to send.
    held_until: Instant,
    connection: Box<Connection>,
}

pub(super) struct Connections {
    place: Place,
    entries: Slab<Entry>,
    next_serial: u64,
    /// No flush is due before this.
    earliest_flush: Option<Instant>,
}

fn earlier(one: Option<Instant>, other: Instant) -> Option<Instant> {
    Some(one.map_or(other, |one| one.min(other)))
}

impl Connections {
    pub(super) fn new(place: Place) -> Self {
        Self { place, entries: Slab::new(), next_serial: 0, earliest_flush: None }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Its keys rise, and each says where its connection is: in which worker, and at which place in this table.
    pub(super) fn insert(&mut self, now: Instant, session: AnySession, stage: Stage) -> ClientKey {
        let entry = self.entries.vacant_entry();
        let number = self.next_serial << INDEX_BITS | entry.key() as u64;
        let key = ClientKey(number * self.place.workers as u64 + self.place.index as u64);
        self.next_serial += 1;
        let connection = Box::new(Connection {
            stage,
            limiter: Limiter::new(),
            is_paused: false,
            has_panicked: false,
            session,
        });
        entry.insert(Entry { key, link: NO_ROOM, flush_at: None, held_until: now, connection });
        key
    }

    pub(super) fn remove(&mut self, key: ClientKey) -> Option<Box<Connection>> {
        self.entry(key)?;
        Some(self.entries.remove(self.index_of(key)).connection)
    }

    /// Its place in the table, which another connection may have after it.
    pub(super) fn index_of(&self, key: ClientKey) -> usize {
        (key.0 / self.place.workers as u64) as usize & ((1 << INDEX_BITS) - 1)
    }

    pub(super) fn key_at(&self, index: usize) -> Option<ClientKey> {
        self.entries.get(index).map(|entry| entry.key)
    }

    pub(super) fn keys(&self) -> Vec<ClientKey> {
        self.entries.iter().map(|(_, entry)| entry.key).collect()
    }

    pub(super) fn get(&mut self, key: ClientKey) -> Option<&mut Connection> {
        self.entry_mut(key).map(|entry| &mut *entry.connection)
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.entries.iter_mut().map(|(_, entry)| &mut *entry.connection)
    }

    pub(super) fn link(&self, key: ClientKey) -> Link {
        self.entry(key).map_or(NO_ROOM, |entry| entry.link)
    }

    /// Starts to bring a connection into the cache. A thousand do not stay there from one tick to the next.
    pub(super) fn prefetch(&self, key: ClientKey) {
        if let Some(entry) = self.entry(key) {
            prefetch_lines(&raw const *entry.connection);
        }
    }

    /// It may have something to send.
    pub(super) fn flush_soon(&mut self, now: Instant, key: ClientKey) {
        let Some(entry) = self.entry_mut(key) else { return };
        let at = now.max(entry.held_until);
        entry.flush_at = earlier(entry.flush_at, at);
        self.earliest_flush = earlier(self.earliest_flush, at);
    }

    /// It is closed, so no snapshot will come.
    pub(super) fn flush_now(&mut self, now: Instant, key: ClientKey) {
        self.hold(key, now);
        self.flush_soon(now, key);
    }

    /// It has been given a snapshot, and should have another by `until`.
    pub(super) fn hold(&mut self, key: ClientKey, until: Instant) {
        if let Some(entry) = self.entry_mut(key) {
            entry.held_until = until;
        }
    }

    /// It has just been flushed.
    pub(super) fn flushed(&mut self, key: ClientKey) {
        let Some(entry) = self.entry_mut(key) else { return };
        let session = entry.connection.session.get();
        entry.link = session.link();
        entry.flush_at = session.next_timeout().map(|at| at.max(entry.held_until));
        if let Some(at) = entry.flush_at {
            self.earliest_flush = earlier(self.earliest_flush, at);
        }
    }

    /// No later than the next flush that is due.
    pub(super) fn earliest_flush(&self) -> Option<Instant> {
        self.earliest_flush
    }

    /// The connections that must be flushed now.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<ClientKey> {
        let mut due = Vec::new();
        if self.earliest_flush.take_if(|at| *at <= now).is_none() {
            return due;
        }
        for (_, entry) in &mut self.entries {
            if entry.flush_at.take_if(|at| *at <= now).is_some() {
                due.push(entry.key);
            } else if let Some(at) = entry.flush_at {
                self.earliest_flush = earlier(self.earliest_flush, at);
            }
        }
        due
    }

    fn entry(&self, key: ClientKey) -> Option<&Entry> {
        self.entries.get(self.index_of(key)).filter(|entry| entry.key == key)
    }

    fn entry_mut(&mut self, key: ClientKey) -> Option<&mut Entry> {
        let index = self.index_of(key);
        self.entries.get_mut(index).filter(|entry| entry.key == key)
    }
}
