//! Builds one client's packets for one tick, in three stages: find what is due, select what fits, write it.
//!
//! A shard has all that changes while it does so, and only reads the table. So shards can work side by side.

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
use crate::feed::Subscriber;
use crate::view_key::ViewKey;
use std::sync::Arc;
use worldmesh_model::{Catalog, Role, Tick, distance_squared};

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

#[derive(Debug)]
#[repr(align(128))]
pub(super) struct Shard {
    catalog: Arc<Catalog>,
    interest: Interest,
    pub(super) baselines: Baselines,
    /// The aliases that have something to send.
    due: Vec<u32>,
    selection: Selection,
    out: BitWriter,
    oversize: BitWriter,
    pub(super) stats: Stats,
    /// The ticks that were begun, which unlike their numbers skip none.
    ticks: u64,
    pub(super) thinning: bool,
    pub(super) viewers: usize,
    /// Each entity that a viewer has begun to follow (true), or has stopped.
    pub(super) follow_changes: Vec<(ViewKey, bool)>,
}

impl Shard {
    pub(super) fn new(catalog: Arc<Catalog>) -> Self {
        let interest = Interest::new(catalog.settings());
        Self {
            catalog,
            interest,
            baselines: Baselines::default(),
            due: Vec::new(),
            selection: Selection::default(),
            out: BitWriter::default(),
            oversize: BitWriter::default(),
            stats: Stats::default(),
            ticks: 0,
            thinning: false,
            viewers: 0,
            follow_changes: Vec::new(),
        }
    }

    pub(super) fn begin(&mut self, tick: Tick) {
        self.baselines.begin(tick);
        self.ticks += 1;
    }

    pub(super) fn set_followed(&mut self, viewer: &mut Viewer, followed: Vec<ViewKey>) {
        self.follow_changes.extend(followed.iter().map(|key| (*key, true)));
        self.follow_changes
            .extend(std::mem::replace(&mut viewer.followed, followed).into_iter().map(|key| (key, false)));
    }

    pub(super) fn build(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        next: NextViewer<'_>,
        link: Link,
        send: &mut dyn FnMut(Route, &[u8]),
    ) {
        // The first header is sent whatever happens, so it is paid for up front and can run up no debt.
        let allowance = (self.allowance(link) - HEADER_BYTES as f64).max(1.0);
        let room = link.max_datagram * 8 - MAX_FRAMING_BITS;
        viewer.credit = (viewer.credit + allowance).min(allowance * BURST_TICKS);
        viewer.process_acks(self.baselines.counts(), &mut self.stats);
        self.interest.refresh(world.table(), viewer, next, &mut self.due);
        if viewer.followed != self.interest.relevancy.followed {
            self.set_followed(viewer, self.interest.relevancy.followed.clone());
        }
        let far_steps = self.interest.radius.unwrap_or(self.catalog.grid().steps(DEFAULT_FAR_M));
        if self.thinning {
            self.thin_distant_updates(world, viewer, far_steps);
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

    /// An entity's turn is the same for every client, so its encoding is still shared.
    fn thin_distant_updates(&mut self, world: &Subscriber, viewer: &Viewer, far_steps: i32) {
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

    /// `room` is the bits of a datagram that records may fill.
    fn write(
        &mut self,
        world: &Subscriber,
        viewer: &mut Viewer,
        room: usize,
        mut send: impl FnMut(Route, &[u8]),
    ) {
        let Self { baselines, selection, out, oversize, stats, .. } = self;
        let tick = baselines.tick;
        let mut records = &selection.records[..];
        stats.updates += records.len() as u64;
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
                send(Route::Stream, oversize.bytes());
                records = &records[1..];
            }
            send(Route::Datagram, out.bytes());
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
