//! Builds each client's packets for a tick, in three stages: find what is due, select what fits, write it.
//!
//! An encoder has all that changes while it does so, and only reads the table. So a gateway has one for each thread.

use super::ack::Ack;
use super::baselines::Baselines;
use super::bits::BitWriter;
use super::interest::Interest;
use super::link::{Link, Route};
use super::packet::{
    Cursor, HEADER_BYTES, MAX_FRAMING_BITS, event_bytes, is_oversize, put_event, put_header,
};
use super::record::{OutgoingRecord, RecordKind};
use super::selection::{Selection, SelectionContext};
use super::stats::Stats;
use super::viewer::{NextViewer, SlotState, Viewer};
use crate::feed::{FollowChange, Subscriber};
use crate::prefetch::prefetch_lines;
use crate::view_key::ViewKey;
use std::ops::Range;
use std::sync::Arc;
use worldmesh_model::{Catalog, Cell, Role, Tick, Time, distance_squared};

/// The most datagrams for one client in one tick, whatever its budget. It keeps what is in flight well
/// within the range of a sequence number.
const MAX_DATAGRAMS_PER_TICK: usize = 256;
/// How many ticks of unused budget can be saved up.
const BURST_TICKS: f64 = 2.0;
/// The distance that counts as far, for priorities, when the whole space is in view.
const DEFAULT_FAR_M: f64 = 100.0;
/// While distant updates are thinned, they go in one of this many ticks. It is odd, so that a client which gets
/// every other snapshot still meets each entity's turn.
const THINNED_ONE_IN: u64 = 3;

/// Turns a [`Subscriber`]'s table into snapshots for any number of [`Viewer`]s.
#[derive(Debug)]
pub struct Encoder {
    catalog: Arc<Catalog>,
    follows_links: bool,
    /// The length of a tick.
    tick_s: f32,
    /// The start of the tick that is being built.
    now: Time,
    interest: Interest,
    baselines: Baselines,
    /// The aliases that have something to send.
    due: Vec<u32>,
    selection: Selection,
    out: BitWriter,
    oversize: BitWriter,
    stats: Stats,
    /// The ticks that were begun, which unlike their numbers skip none.
    ticks: u64,
    thinning: bool,
    follow_changes: Vec<FollowChange>,
}

impl Encoder {
    /// An encoder with the interest radius and budget of the catalog's settings.
    pub fn new(catalog: Arc<Catalog>) -> Self {
        let interest = Interest::new(catalog.settings());
        Self {
            tick_s: 1.0 / catalog.settings().tick_rate as f32,
            now: Time::ZERO,
            catalog,
            follows_links: true,
            interest,
            baselines: Baselines::default(),
            due: Vec::new(),
            selection: Selection::default(),
            out: BitWriter::default(),
            oversize: BitWriter::default(),
            stats: Stats::default(),
            ticks: 0,
            thinning: false,
            follow_changes: Vec::new(),
        }
    }

    /// Says whether a client's budget follows what its network carries, as it does by default.
    pub fn following_links(self, follows_links: bool) -> Self {
        Self { follows_links, ..self }
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        Stats { encodings: self.baselines.encodings, samples: self.baselines.held(), ..self.stats }
    }

    /// Takes in a client's acknowledgement, which may be late, repeated or false.
    pub fn acknowledge(&mut self, now: Time, viewer: &mut Viewer, ack: &Ack) {
        if let Some(newest) = viewer.acknowledge(ack, self.baselines.counts()) {
            viewer.budget.acknowledge(now, self.tick_s, newest, ack);
        }
    }

    /// Frees what a departed client held.
    pub fn close(&mut self, mut viewer: Viewer) {
        self.set_followed(&mut viewer, Vec::new());
        let mut counts = self.baselines.counts();
        for sample in viewer.into_samples() {
            counts.release(sample);
        }
    }

    /// Starts or stops sending changes in the outer half of each view a third as often. Entries and leaves are
    /// never held back.
    pub fn thin_distant_updates(&mut self, thinning: bool) {
        self.thinning = thinning;
    }

    /// Builds a tick later than the last, and gives `send` each client's packets together: at least one datagram.
    /// A viewer stays with the encoder that first built for it. Afterwards, give [`Self::take_follow_changes`] to the
    /// world.
    pub fn build<'a, K: Copy>(
        &mut self,
        now: Time,
        tick: Tick,
        world: &Subscriber,
        clients: impl IntoIterator<Item = (K, &'a mut Viewer, Link)>,
        mut send: impl FnMut(K, Route, &[u8]),
    ) {
        self.baselines.begin(tick);
        self.now = now;
        self.ticks += 1;
        let mut jobs: Vec<_> =
            clients.into_iter().map(|client| ((self.locality(client.1), client.1.avatar), client)).collect();
        jobs.sort_unstable_by_key(|(order, _)| *order);
        let mut rest = &mut jobs[..];
        while let [(_, (key, viewer, link)), later @ ..] = rest {
            // Finding what the next client will read means reading its viewer, so that is fetched one client earlier.
            if let Some((_, (_, after_next, _))) = later.get(1) {
                prefetch_lines(&raw const **after_next);
            }
            let next = later.first().map(|(_, (_, next, _))| next.as_next()).unwrap_or_default();
            self.build_for(world, viewer, next, *link, &mut |route, packet| send(*key, route, packet));
            rest = later;
        }
    }

    /// How the entities that clients control, or have in their relevant sets, have changed since the last call.
    pub fn take_follow_changes(&mut self) -> Vec<FollowChange> {
        std::mem::take(&mut self.follow_changes)
    }

    /// Clients are built in the order of this key. Neighbours see the same entities, so taking them one after
    /// the other finds their samples in cache.
    fn locality(&self, viewer: &Viewer) -> (Cell, i32) {
        viewer.focus.map_or_else(Default::default, |(space, point)| {
            let cell = self.catalog.grid().cell(space, point);
            (Cell { x: cell.x >> 1, ..cell }, point[2])
        })
    }

    fn set_followed(&mut self, viewer: &mut Viewer, followed: Vec<ViewKey>) {
        self.follow_changes.extend(followed.iter().map(|&key| FollowChange { key, is_wanted: true }));
        let earlier = std::mem::replace(&mut viewer.followed, followed);
        self.follow_changes.extend(earlier.into_iter().map(|key| FollowChange { key, is_wanted: false }));
    }

    fn build_for(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        next: NextViewer<'_>,
        link: Link,
        send: &mut dyn FnMut(Route, &[u8]),
    ) {
        // The first header is sent whatever happens, so it is paid for up front and can run up no debt.
        let allowance = (self.allowance(viewer, link) - HEADER_BYTES as f64).max(1.0);
        let room = link.max_datagram * 8 - MAX_FRAMING_BITS;
        viewer.credit = (viewer.credit + allowance).min(allowance * BURST_TICKS);
        viewer.process_acks(self.baselines.tick, self.baselines.counts(), &mut self.stats);
        self.interest.refresh(world.table(), viewer, next, &mut self.due);
        if viewer.followed != self.interest.relevancy.followed {
            self.set_followed(viewer, self.interest.relevancy.followed.clone());
        }
        let far_steps = self.interest.radius.unwrap_or(self.catalog.grid().steps(DEFAULT_FAR_M));
        if self.thinning {
            self.hold_back_distant_updates(world, viewer, far_steps);
        }
        // Events take at most half of the budget, and of the first datagram.
        let mut spare = (viewer.credit as usize).min(room / 8) / 2;
        viewer.unreliable_events.retain(|event| {
            let fits = event_bytes(event) <= spare;
            if fits {
                spare -= event_bytes(event);
            }
            fits
        });
        let context = SelectionContext {
            catalog: &self.catalog,
            world,
            full_snapshots: self.interest.full_snapshots,
            far_steps,
        };
        if viewer.window_is_full() {
            self.selection.records.clear();
        } else {
            self.selection.select(context, &mut self.baselines, viewer, &self.due, room);
        }
        self.stats.updates += self.selection.records.len() as u64;
        let mut bytes = 0;
        let mut send = |route, packet: &[u8]| {
            bytes += packet.len() as u64;
            send(route, packet);
        };
        let first = self.first_record(viewer, room);
        self.write(world, viewer, first..self.selection.records.len(), room, &mut send);
        if first > 0 {
            self.write(world, viewer, 0..first, room, &mut send);
        }
        viewer.budget.end_tick(self.now, self.tick_s);
        viewer.credit -= (bytes - HEADER_BYTES as u64) as f64;
        self.stats.bytes += bytes;
    }

    /// The bytes that a client earns this tick.
    fn allowance(&self, viewer: &Viewer, link: Link) -> f64 {
        let settings = self.catalog.settings();
        let mut carried = link.bytes.min(link.max_datagram * MAX_DATAGRAMS_PER_TICK) as f64;
        if self.follows_links {
            carried = carried.min(viewer.budget.allowance(self.now, self.tick_s, link.max_datagram).into());
        }
        match settings.client_kbit_per_s {
            0 => carried,
            kbit => carried.min(f64::from(kbit) * 125.0 / f64::from(settings.tick_rate)),
        }
    }

    /// An entity's turn is the same for every client, so its encoding is still shared.
    fn hold_back_distant_updates(&mut self, world: &Subscriber, viewer: &Viewer, far_steps: i32) {
        let centre = viewer.focus.map_or([0; 3], |(_, point)| point);
        let near = (far_steps as u64 / 2).pow(2);
        self.due.retain(|alias| {
            let slot = &viewer.slots[*alias as usize];
            let hot = &world.table().hot[slot.row as usize];
            slot.state != SlotState::Visible
                || !slot.is_known()
                || hot.revision.is_special() && world.table().rows[slot.row].role == Role::Autonomous
                || (u64::from(slot.row) + self.ticks).is_multiple_of(THINNED_ONE_IN)
                || distance_squared(hot.point, centre) <= near
        });
    }

    /// The index of the selected record to send first. A full router drops the end of a burst, so while much is being
    /// lost the avatar must not come after the first datagram. Starting from it may take one datagram more.
    fn first_record(&self, viewer: &Viewer, room: usize) -> usize {
        let records = &self.selection.records;
        let Some(alias) = viewer.avatar_alias.filter(|_| viewer.budget.is_losing()) else { return 0 };
        let Ok(index) = records.binary_search_by_key(&alias, |record| record.alias) else { return 0 };
        let bits_before: usize = records[..index].iter().map(|record| record.encoding.len as usize).sum();
        if bits_before > room / 2 { index } else { 0 }
    }

    /// Writes a `range` of the selected records. `room` is the bits of a datagram that they may fill.
    fn write(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        range: Range<usize>,
        room: usize,
        mut send: impl FnMut(Route, &[u8]),
    ) {
        let Self { baselines, selection, out, oversize, stats, now, follows_links, .. } = self;
        let tick = baselines.tick;
        let mut records = &selection.records[range];
        loop {
            let mut datagram = viewer.begin_datagram(tick);
            let mut cursor = Cursor::default();
            put_header(out, datagram.sequence, tick);
            for event in viewer.unreliable_events.drain(..) {
                put_event(out, &event);
            }
            loop {
                let (fitting, rest) =
                    records.split_at(pack(baselines, records, &mut cursor, room, out, stats));
                records = rest;
                viewer.add_records(&mut datagram, fitting, baselines.counts());
                let Some(large) = records.first().filter(|next| is_oversize(next, room)) else { break };
                viewer.add_streamed_record(large, world.table(), baselines.counts());
                put_header(oversize, 0, tick);
                Cursor::default().start(oversize, large.alias, large.kind());
                baselines.write(&large.encoding, oversize);
                let packet = oversize.bytes();
                if *follows_links {
                    viewer.budget.record_stream_packet(packet.len());
                }
                send(Route::Stream, packet);
                records = &records[1..];
            }
            let packet = out.bytes();
            if *follows_links {
                viewer.budget.record_datagram(*now, datagram.sequence, packet.len());
            }
            send(Route::Datagram, packet);
            viewer.finish_datagram(datagram);
            if records.is_empty() {
                return;
            }
        }
    }
}

/// Writes `records` up to the first that does not fit in `room` bits, and says how many that was.
fn pack(
    baselines: &Baselines,
    records: &[OutgoingRecord],
    cursor: &mut Cursor,
    room: usize,
    out: &mut BitWriter,
    stats: &mut Stats,
) -> usize {
    let mut done = 0;
    loop {
        done += cursor.put_deltas(out, &records[done..], room);
        let Some(next) = records.get(done).filter(|next| out.len() + next.encoding.len as usize <= room)
        else {
            return done;
        };
        stats.updates -= u64::from(next.kind() == RecordKind::Leave);
        cursor.start(out, next.alias, next.kind());
        baselines.write(&next.encoding, out);
        done += 1;
    }
}
