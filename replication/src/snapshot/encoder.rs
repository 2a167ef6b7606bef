//! Builds one client's packets for one tick, in three steps: find what is due, choose what fits, write it.

use super::baselines::{Baselines, NO_SAMPLE};
use super::bits::BitWriter;
use super::interest::Interest;
use super::packet::{Cursor, HEADER_BITS, MAX_FRAMING_BITS, Record, put_header};
use super::viewer::{Flight, State, Viewer};
use super::{Ack, HEADER_BYTES};
use crate::feed::Subscriber;
use std::sync::Arc;
use worldmesh_model::{Catalog, Cell, Tick, distance_squared};

/// The most datagrams for one client in one tick, whatever its budget. It keeps what is in flight well
/// within the range of a sequence number.
const MAX_DATAGRAMS_PER_TICK: usize = 256;
/// The most oversize records on one client's stream.
const MAX_STREAMING: usize = 16;
/// How many ticks of unused budget can be saved up.
const BURST_TICKS: f64 = 2.0;
/// What a record's framing is reckoned at while choosing. Its real size is charged afterwards.
const TYPICAL_FRAMING_BITS: i64 = 8;
/// An entity at the rim of the view gains priority this many times slower than one at its centre.
const NEARNESS: f32 = 16.0;
/// The rim, for nearness, when the whole space is in view.
const DEFAULT_RIM_M: f64 = 100.0;

/// What a client's connection can take this tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The largest datagram, in bytes. At least [`Self::MIN_DATAGRAM`].
    pub max_datagram: usize,
    /// The bytes that it can carry without queueing.
    pub bytes: usize,
}

impl Link {
    /// The least that the encoder can work with.
    pub const MIN_DATAGRAM: usize = 64;
}

/// How a packet must travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// As a datagram.
    Datagram,
    /// On the reliable stream: it holds one record that is too large for a datagram.
    Stream,
}

/// Totals since the encoder was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Deltas and entries sent.
    pub updates: u64,
    /// How many of those had to be encoded, and were not copied from another client's.
    pub encodings: u64,
    /// Bytes sent, headers included.
    pub bytes: u64,
    /// Samples held now as baselines or in flight.
    pub samples: usize,
}

/// Turns a [`Subscriber`]'s table into snapshots for any number of [`Viewer`]s.
#[derive(Debug)]
pub struct Encoder {
    catalog: Arc<Catalog>,
    interest: Interest,
    baselines: Baselines,
    due: Vec<u32>,
    out: BitWriter,
    oversize: BitWriter,
    stats: Stats,
}

impl Encoder {
    /// An encoder with the interest radius and budget of the catalog's settings.
    pub fn new(catalog: Arc<Catalog>) -> Self {
        let (baselines, due, out, oversize, stats) = Default::default();
        Self { interest: Interest::new(catalog.settings()), catalog, baselines, due, out, oversize, stats }
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        Stats { encodings: self.baselines.encodings, samples: self.baselines.held(), ..self.stats }
    }

    /// Takes in a client's acknowledgement, which may be late, repeated or false.
    pub fn acknowledge(&mut self, viewer: &mut Viewer, ack: &Ack) {
        viewer.acknowledge(ack, &mut self.baselines);
    }

    /// Frees what a departed client held.
    pub fn close(&mut self, viewer: Viewer) {
        viewer.into_samples().for_each(|sample| self.baselines.release(sample));
    }

    /// Build viewers in the order of this key. Neighbours see the same entities, so taking them one after
    /// the other finds their samples in cache.
    pub fn turn(&self, viewer: &Viewer) -> (Cell, i32) {
        viewer.focus.map_or_else(Default::default, |(space, point)| {
            let cell = self.catalog.grid().cell(space, point);
            (Cell { x: cell.x >> 1, ..cell }, point[2])
        })
    }

    /// Starts a tick later than the last. `world` must not change until its packets are built.
    pub fn begin(&mut self, tick: Tick, world: &Subscriber) {
        self.baselines.begin(tick, world.table().hot.len());
    }

    /// Gives `send` the client's packets for this tick: at least one datagram. Once for each client.
    pub fn build(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        link: Link,
        mut send: impl FnMut(Route, &[u8]),
    ) {
        // The first header is sent whatever happens, so it is paid for up front and can run up no debt.
        let allowance = (self.allowance(link) - HEADER_BYTES as f64).max(1.0);
        let room = link.max_datagram * 8 - MAX_FRAMING_BITS;
        viewer.credit = (viewer.credit + allowance).min(allowance * BURST_TICKS);
        viewer.settle(&mut self.baselines);
        self.interest.refresh(world.table(), viewer, &mut self.baselines, &mut self.due);
        if viewer.window_is_full() {
            self.due.clear();
        }
        self.choose(world, viewer, room);
        let mut bytes = 0;
        self.write(world, viewer, room, |route, packet| {
            bytes += packet.len() as u64;
            send(route, packet);
        });
        viewer.credit -= (bytes - HEADER_BYTES as u64) as f64;
        self.stats.bytes += bytes;
    }

    /// The bytes that a client earns this tick.
    fn allowance(&self, link: Link) -> f64 {
        let settings = self.catalog.settings();
        let carried = link.bytes.min(link.max_datagram * MAX_DATAGRAMS_PER_TICK) as f64;
        match settings.client_kbit_per_s {
            0 => carried,
            kbit => carried.min(f64::from(kbit) * 125.0 / f64::from(settings.tick_rate)),
        }
    }

    /// How many of `due`, in its present order, start within the client's credit. On the way it drops the
    /// records above `room` bits that cannot go by stream yet, so that they take no other's place.
    fn fitting(&mut self, world: &Subscriber, viewer: &Viewer, room: usize) -> usize {
        let (mut bits, mut streaming, mut index) = ((viewer.credit * 8.0) as i64, viewer.streaming.len(), 0);
        while let Some(alias) = self.due.get(index).filter(|_| bits > 0) {
            let slot = &viewer.slots[*alias as usize];
            let len = match slot.state {
                State::Visible => self.baselines.encoding(&self.catalog, world, slot.row, slot.base).len,
                _ => 0,
            };
            if HEADER_BITS + len as usize > room {
                // The stream and the datagrams overtake each other, so an alias uses one at a time.
                if slot.latest != NO_SAMPLE || streaming >= MAX_STREAMING {
                    self.due.remove(index);
                    continue;
                }
                streaming += 1;
            }
            bits -= TYPICAL_FRAMING_BITS + i64::from(len);
            index += 1;
        }
        index
    }

    /// Cuts `due` down to what the budget allows. What is left out keeps its priority and gains more, so
    /// nothing starves.
    fn choose(&mut self, world: &Subscriber, viewer: &mut Viewer, room: usize) {
        // A client that was short last tick probably is again: rank first, and encode only what is sent.
        if !viewer.tight && self.fitting(world, viewer, room) == self.due.len() {
            return;
        }
        let table = world.table();
        let centre = viewer.focus.map_or([0; 3], |(_, point)| point);
        let rim = self.interest.radius.unwrap_or(self.catalog.grid().steps(DEFAULT_RIM_M)) as f32;
        for alias in &self.due {
            let slot = &mut viewer.slots[*alias as usize];
            slot.priority += if slot.state == State::Leaving {
                NEARNESS
            } else {
                let distance = (distance_squared(table.hot[slot.row as usize].point, centre) as f32).sqrt();
                let nearness = NEARNESS / (1.0 + (NEARNESS - 1.0) * (distance / rim).min(1.0));
                let importance = self.catalog[table.rows[slot.row].kind].def().importance as f32;
                importance * if viewer.own == Some(*alias) { NEARNESS * NEARNESS } else { nearness }
            };
        }
        // The bits of a positive float sort as it does.
        self.due.sort_unstable_by_key(|alias| (!viewer.slots[*alias as usize].priority.to_bits(), *alias));
        let fitting = self.fitting(world, viewer, room);
        viewer.tight = fitting < self.due.len();
        self.due.truncate(fitting);
        self.due.sort_unstable();
    }

    fn write(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        room: usize,
        mut send: impl FnMut(Route, &[u8]),
    ) {
        let Self { catalog, baselines, due, out, oversize, stats, .. } = self;
        let tick = baselines.tick;
        let open = |viewer: &mut Viewer, out: &mut BitWriter| {
            viewer.sequence += 1;
            put_header(out, viewer.sequence, tick);
            (Flight { sequence: viewer.sequence, tick, records: viewer.record_list() }, Cursor::default())
        };
        let (mut flight, mut cursor) = open(viewer, out);
        for &alias in due.iter() {
            let slot = &viewer.slots[alias as usize];
            let encoding = (slot.state == State::Visible)
                .then(|| baselines.encoding(catalog, world, slot.row, slot.base));
            let len = encoding.map_or(0, |encoding| encoding.len as usize);
            let streamed = HEADER_BITS + len > room;
            if !streamed && out.len() + len > room {
                send(Route::Datagram, out.bytes());
                viewer.launch(flight);
                (flight, cursor) = open(viewer, out);
            }
            let slot = &mut viewer.slots[alias as usize];
            (slot.owed, slot.known, slot.priority) = (false, true, 0.0);
            let Some(encoding) = encoding else {
                cursor.start(out, alias, Record::Leave);
                flight.records.push((alias, NO_SAMPLE));
                continue;
            };
            let record = baselines.age(slot.base).map_or(Record::Entry, Record::Delta);
            slot.version = world.table().hot[slot.row as usize].version;
            baselines.hold(encoding.to);
            stats.updates += 1;
            if streamed {
                slot.state = State::Streaming;
                viewer.streaming.push_back((alias, encoding.to, world.table().rows[slot.row].id));
                put_header(oversize, 0, tick);
                baselines.write(Cursor::default().start(oversize, alias, record), &encoding, oversize);
                send(Route::Stream, oversize.bytes());
            } else {
                slot.latest = encoding.to;
                flight.records.push((alias, encoding.to));
                baselines.write(cursor.start(out, alias, record), &encoding, out);
            }
        }
        send(Route::Datagram, out.bytes());
        viewer.launch(flight);
    }
}
