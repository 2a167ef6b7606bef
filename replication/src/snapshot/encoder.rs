//! Builds one client's packets for one tick, in three steps: find what is due, choose what fits, write it.

use super::baselines::{Baselines, Encoding, NO_SAMPLE};
use super::bits::BitWriter;
use super::interest::Interest;
use super::packet::{Cursor, HEADER_BITS, MAX_FRAMING_BITS, Record, notice_bytes, put_header, put_notice};
use super::viewer::{Flight, State, Viewer};
use super::{Ack, HEADER_BYTES, priority};
use crate::feed::{Key, Subscriber};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use worldmesh_model::{Catalog, Cell, Role, Tick, distance_squared};

/// The most datagrams for one client in one tick, whatever its budget. It keeps what is in flight well
/// within the range of a sequence number.
const MAX_DATAGRAMS_PER_TICK: usize = 256;
/// The most oversize records on one client's stream.
const MAX_STREAMING: usize = 16;
/// How many ticks of unused budget can be saved up.
const BURST_TICKS: f64 = 2.0;
/// What a record's framing is reckoned at while choosing. Its real size is charged afterwards.
const TYPICAL_FRAMING_BITS: i64 = 8;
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
    /// Datagrams with records that clients acknowledged.
    pub delivered: u64,
    /// Those that they did not, or got out of order.
    pub lost: u64,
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
    /// For how many clients' sake each entity is followed, and those whose count has changed.
    followed: FxHashMap<Key, usize>,
    refollowed: Vec<Key>,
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
            followed: FxHashMap::default(),
            refollowed: Vec::new(),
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
    pub fn close(&mut self, mut viewer: Viewer) {
        self.refollow(&mut viewer, Vec::new());
        viewer.into_samples().for_each(|sample| self.baselines.release(sample));
    }

    fn refollow(&mut self, viewer: &mut Viewer, followed: Vec<Key>) {
        followed.iter().for_each(|key| *self.followed.entry(*key).or_default() += 1);
        self.refollowed.extend(&followed);
        for key in std::mem::replace(&mut viewer.followed, followed) {
            *self.followed.get_mut(&key).expect("it was counted") -= 1;
            self.refollowed.push(key);
        }
    }

    /// Has `world` follow the entities that clients control or have in their relevant sets. It ends each tick.
    pub fn end(&mut self, world: &mut Subscriber) {
        for key in self.refollowed.drain(..) {
            let wanted = self.followed.get(&key).is_some_and(|count| *count > 0);
            world.follow(key, wanted);
            if !wanted {
                self.followed.remove(&key);
            }
        }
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
                || world.table().hot[slot.row as usize].special
                    && world.table().rows[slot.row].role == Role::Autonomous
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
        viewer.settle(&mut self.baselines, &mut self.stats);
        self.interest.refresh(world.table(), viewer, &mut self.baselines, &mut self.due);
        if viewer.followed != self.interest.lens.followed {
            self.refollow(viewer, self.interest.lens.followed.clone());
        }
        if self.thinning {
            self.thin(world, viewer);
        }
        // Events take at most half of the budget, and of the first datagram.
        let mut spare = (viewer.credit as usize).min(room / 8) / 2;
        viewer
            .notices
            .retain(|event| spare.checked_sub(notice_bytes(event)).map(|left| spare = left).is_some());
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
        let Self { catalog, baselines, due, chosen, interest, .. } = self;
        let notices: usize = viewer.notices.iter().map(|event| notice_bytes(event)).sum();
        let (mut bits, mut streaming) =
            (((viewer.credit - notices as f64) * 8.0) as i64, viewer.streaming.len());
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
            let base = if interest.full_snapshots { NO_SAMPLE } else { slot.base };
            let (encoding, age) = baselines.encoding(catalog, world, slot.row, base);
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
        priority::rank(&self.catalog, world.table(), viewer, self.rim(), &mut self.due);
        if self.fill(world, viewer, room) {
            viewer.priorities.clear();
        } else {
            self.chosen.iter().for_each(|chosen| viewer.priorities[chosen.alias as usize] = (0.0, 0));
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
        viewer.notices.drain(..).for_each(|event| put_notice(out, &event));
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
