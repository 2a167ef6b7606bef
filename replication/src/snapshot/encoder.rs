//! Builds one client's packets for one tick, in three steps: find what is due, choose what fits, write it.

use super::baselines::{Baselines, Encoding, NO_SAMPLE};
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

/// While distant updates are thinned, they go in one of this many ticks. It is odd, so that a client which gets
/// every other snapshot still meets each entity's turn.
const THINNED: u64 = 3;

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

#[derive(Clone, Copy, Debug)]
struct Chosen {
    alias: u32,
    record: Record,
    /// Empty for a leave.
    encoding: Encoding,
}

/// Turns a [`Subscriber`]'s table into snapshots for any number of [`Viewer`]s.
#[derive(Debug)]
pub struct Encoder {
    catalog: Arc<Catalog>,
    interest: Interest,
    baselines: Baselines,
    /// The aliases that have something to send, and the records of those that fit.
    due: Vec<u32>,
    chosen: Vec<Chosen>,
    out: BitWriter,
    oversize: BitWriter,
    stats: Stats,
    /// The ticks that were begun, which unlike their numbers skip none.
    ticks: u64,
    thinning: bool,
}

impl Encoder {
    /// An encoder with the interest radius and budget of the catalog's settings.
    pub fn new(catalog: Arc<Catalog>) -> Self {
        let (baselines, due, chosen, out, oversize, stats) = Default::default();
        Self {
            interest: Interest::new(catalog.settings()),
            catalog,
            baselines,
            due,
            chosen,
            out,
            oversize,
            stats,
            ticks: 0,
            thinning: false,
        }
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
        self.ticks += 1;
    }

    /// Starts or stops sending changes in the outer half of each view a third as often. Entries and leaves are
    /// never held back.
    pub fn thin_distant_updates(&mut self, thinning: bool) {
        self.thinning = thinning;
    }

    fn rim(&self) -> i32 {
        self.interest.radius.unwrap_or(self.catalog.grid().steps(DEFAULT_RIM_M))
    }

    /// An entity's turn is the same for every client, so its encoding is still shared.
    fn thin(&mut self, world: &Subscriber, viewer: &Viewer) {
        let (centre, near) =
            (viewer.focus.map_or([0; 3], |(_, point)| point), (self.rim() as u64 / 2).pow(2));
        self.due.retain(|alias| {
            let slot = &viewer.slots[*alias as usize];
            slot.state != State::Visible
                || !slot.is_known()
                || (u64::from(slot.row) + self.ticks).is_multiple_of(THINNED)
                || distance_squared(world.table().hot[slot.row as usize].point, centre) <= near
        });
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
        if self.thinning {
            self.thin(world, viewer);
        }
        match viewer.window_is_full() {
            true => self.chosen.clear(),
            false => self.choose(world, viewer, room),
        }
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

    /// Encodes `due`, in its present order, for as long as the client has credit. Returns whether that was
    /// all of it.
    fn fill(&mut self, world: &Subscriber, viewer: &Viewer, room: usize) -> bool {
        let Self { catalog, baselines, due, chosen, .. } = self;
        let (mut bits, mut streaming) = ((viewer.credit * 8.0) as i64, viewer.streaming.len());
        chosen.clear();
        for &alias in due.iter() {
            if bits <= 0 {
                return false;
            }
            let slot = &viewer.slots[alias as usize];
            bits -= TYPICAL_FRAMING_BITS;
            if slot.state == State::Leaving {
                chosen.push(Chosen { alias, record: Record::Leave, encoding: Encoding::default() });
                continue;
            }
            let (encoding, age) = baselines.encoding(catalog, world, slot.row, slot.base);
            if HEADER_BITS + encoding.len as usize > room {
                // The stream and the datagrams overtake each other, so an alias uses one at a time.
                if slot.is_in_flight() || streaming >= MAX_STREAMING {
                    bits += TYPICAL_FRAMING_BITS;
                    continue;
                }
                streaming += 1;
            }
            bits -= i64::from(encoding.len);
            chosen.push(Chosen {
                alias,
                record: age.map_or(Record::Entry, Record::Delta),
                encoding: *encoding,
            });
        }
        true
    }

    /// Chooses as much of `due` as the budget allows. What is left out keeps its priority and gains more, so
    /// nothing starves.
    fn choose(&mut self, world: &Subscriber, viewer: &mut Viewer, room: usize) {
        // A client that was short last tick probably is again: rank first, and encode only what is sent.
        if viewer.priorities.is_empty() && self.fill(world, viewer, room) {
            return;
        }
        let table = world.table();
        let centre = viewer.focus.map_or([0; 3], |(_, point)| point);
        let rim = self.rim() as f32;
        viewer.priorities.resize(viewer.slots.len(), 0.0);
        for &alias in &self.due {
            let slot = &viewer.slots[alias as usize];
            viewer.priorities[alias as usize] += if slot.state == State::Leaving {
                NEARNESS
            } else {
                let distance = (distance_squared(table.hot[slot.row as usize].point, centre) as f32).sqrt();
                let nearness = NEARNESS / (1.0 + (NEARNESS - 1.0) * (distance / rim).min(1.0));
                let importance = self.catalog[table.rows[slot.row].kind].def().importance as f32;
                importance * if viewer.own == Some(alias) { NEARNESS * NEARNESS } else { nearness }
            };
        }
        // The bits of a positive float sort as it does.
        self.due.sort_unstable_by_key(|alias| (!viewer.priorities[*alias as usize].to_bits(), *alias));
        if self.fill(world, viewer, room) {
            viewer.priorities.clear();
        } else {
            self.chosen.iter().for_each(|chosen| viewer.priorities[chosen.alias as usize] = 0.0);
        }
        self.chosen.sort_unstable_by_key(|chosen| chosen.alias);
    }

    /// `room` is the bits of a datagram that records may fill.
    fn write(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        room: usize,
        mut send: impl FnMut(Route, &[u8]),
    ) {
        let Self { baselines, chosen, out, oversize, stats, .. } = self;
        let tick = baselines.tick;
        let open = |viewer: &mut Viewer, out: &mut BitWriter| {
            viewer.sequence += 1;
            put_header(out, viewer.sequence, tick);
            (Flight { sequence: viewer.sequence, tick, records: viewer.record_list() }, Cursor::default())
        };
        let (mut flight, mut cursor) = open(viewer, out);
        stats.updates += chosen.len() as u64;
        for &Chosen { alias, record, ref encoding } in chosen.iter() {
            if out.len() + encoding.len as usize > room {
                if HEADER_BITS + encoding.len as usize > room {
                    let slot = &mut viewer.slots[alias as usize];
                    slot.paid(false);
                    slot.state = State::Streaming;
                    baselines.hold(encoding.to);
                    viewer.streaming.push_back((alias, encoding.to, world.table().rows[slot.row].id));
                    put_header(oversize, 0, tick);
                    baselines.write(Cursor::default().start(oversize, alias, record), encoding, oversize);
                    send(Route::Stream, oversize.bytes());
                    continue;
                }
                send(Route::Datagram, out.bytes());
                viewer.launch(flight);
                (flight, cursor) = open(viewer, out);
            }
            let sample = if record == Record::Leave {
                stats.updates -= 1;
                NO_SAMPLE
            } else {
                baselines.hold(encoding.to);
                encoding.to
            };
            viewer.slots[alias as usize].paid(sample != NO_SAMPLE);
            flight.records.push((alias, sample));
            baselines.write(cursor.start(out, alias, record), encoding, out);
        }
        send(Route::Datagram, out.bytes());
        viewer.launch(flight);
    }
}
