//! Spreads clients over shards, and has the shards build their snapshots on a thread each.

use super::shard::Shard;
use super::{Ack, Viewer};
use crate::feed::{Key, Subscriber};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use worldmesh_model::{Catalog, Cell, EntityId, Tick};

/// A further shard is put to use only when each has this many clients. Fewer would not pay for waking a thread, nor
/// for the encodings that shards do not share.
const CLIENTS_PER_SHARD: usize = 256;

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

/// Turns a [`Subscriber`]'s table into snapshots for any number of [`Viewer`]s.
#[derive(Debug)]
pub struct Encoder {
    catalog: Arc<Catalog>,
    shards: Vec<Shard>,
    /// For how many clients' sake each entity is followed.
    followed: FxHashMap<Key, usize>,
}

impl Encoder {
    /// An encoder with the interest radius and budget of the catalog's settings, that uses at most `threads`.
    pub fn new(catalog: Arc<Catalog>, threads: NonZeroUsize) -> Self {
        let shards = (0..threads.get()).map(|_| Shard::new(catalog.clone())).collect();
        Self { catalog, shards, followed: FxHashMap::default() }
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.shards.iter().fold(Stats::default(), |sum, Shard { stats, baselines, .. }| Stats {
            updates: sum.updates + stats.updates,
            encodings: sum.encodings + baselines.encodings,
            bytes: sum.bytes + stats.bytes,
            delivered: sum.delivered + stats.delivered,
            lost: sum.lost + stats.lost,
            samples: sum.samples + baselines.held(),
        })
    }

    /// Takes in a client's acknowledgement, which may be late, repeated or false.
    pub fn acknowledge(&mut self, viewer: &mut Viewer, ack: &Ack) {
        if let Some(shard) = viewer.shard {
            viewer.acknowledge(ack, self.shards[shard].baselines.counts());
        }
    }

    /// Frees what a departed client held.
    pub fn close(&mut self, mut viewer: Viewer) {
        let Some(shard) = viewer.shard.map(|shard| &mut self.shards[shard]) else { return };
        shard.viewers -= 1;
        shard.refollow(&mut viewer, Vec::new());
        let mut counts = shard.baselines.counts();
        viewer.into_samples().for_each(|sample| counts.release(sample));
    }

    /// Starts or stops sending changes in the outer half of each view a third as often. Entries and leaves are
    /// never held back.
    pub fn thin_distant_updates(&mut self, thinning: bool) {
        self.shards.iter_mut().for_each(|shard| shard.thinning = thinning);
    }

    /// Builds a tick later than the last, and gives `send` each client's packets together: at least one datagram.
    /// Then it has `world` follow the entities that clients control or have in their relevant sets.
    pub fn build<'a, K: Copy + Send>(
        &mut self,
        tick: Tick,
        world: &mut Subscriber,
        clients: impl IntoIterator<Item = (K, &'a mut Viewer, Link)>,
        mut send: impl FnMut(K, Route, Bytes),
    ) {
        let mut jobs: Vec<Job<'a, K>> =
            self.shards.iter().map(|_| Job { turns: Vec::new(), packets: Vec::new() }).collect();
        for (key, viewer, link) in clients {
            let (shard, turn) = (*viewer.shard.get_or_insert_with(|| self.seat()), self.turn(viewer));
            jobs[shard].turns.push(((turn, viewer.avatar), key, viewer, link));
        }
        self.shards.iter_mut().for_each(|shard| shard.begin(tick));
        let mut busy: Vec<_> =
            self.shards.iter_mut().zip(&mut jobs).filter(|(_, job)| !job.turns.is_empty()).collect();
        let world_now = &*world;
        match &mut busy[..] {
            [] => {}
            [(shard, job)] => job.run(shard, world_now),
            [(shard, job), others @ ..] => rayon_core::in_place_scope(|scope| {
                others.iter_mut().for_each(|(shard, job)| scope.spawn(move |_| job.run(shard, world_now)));
                job.run(shard, world_now);
            }),
        }
        jobs.into_iter()
            .flat_map(|job| job.packets)
            .for_each(|(key, route, packet)| send(key, route, packet));
        self.refollow(world);
    }

    /// Finds a new client its shard.
    fn seat(&mut self) -> usize {
        let counts = self.shards.iter().map(|shard| shard.viewers).enumerate();
        let (shard, _) =
            counts.min_by_key(|(_, viewers)| (viewers + 1).max(CLIENTS_PER_SHARD)).expect("there is a shard");
        self.shards[shard].viewers += 1;
        shard
    }

    /// Clients are built in the order of this key. Neighbours see the same entities, so taking them one after
    /// the other finds their samples in cache.
    fn turn(&self, viewer: &Viewer) -> (Cell, i32) {
        viewer.focus.map_or_else(Default::default, |(space, point)| {
            let cell = self.catalog.grid().cell(space, point);
            (Cell { x: cell.x >> 1, ..cell }, point[2])
        })
    }

    fn refollow(&mut self, world: &mut Subscriber) {
        let changes: Vec<_> = self.shards.iter_mut().flat_map(|shard| shard.refollowed.drain(..)).collect();
        for &(key, wanted) in &changes {
            let count = self.followed.entry(key).or_default();
            *count = if wanted { *count + 1 } else { *count - 1 };
        }
        for (key, _) in changes {
            let wanted = self.followed.get(&key).is_some_and(|count| *count > 0);
            world.follow(key, wanted);
            if !wanted {
                self.followed.remove(&key);
            }
        }
    }
}

type Turn = ((Cell, i32), EntityId);

/// One shard's part of a tick.
struct Job<'a, K> {
    turns: Vec<(Turn, K, &'a mut Viewer, Link)>,
    packets: Vec<(K, Route, Bytes)>,
}

impl<K: Copy> Job<'_, K> {
    fn run(&mut self, shard: &mut Shard, world: &Subscriber) {
        self.turns.sort_unstable_by_key(|(turn, ..)| *turn);
        self.packets.reserve(self.turns.len());
        let mut turns = self.turns.drain(..).peekable();
        while let Some((_, key, viewer, link)) = turns.next() {
            let next = turns.peek().map(|(_, _, next, _)| next.upcoming()).unwrap_or_default();
            // A slice of one buffer for all would let a client that does not read keep every tick's buffer alive.
            shard.build(world, viewer, next, link, &mut |route, packet| {
                self.packets.push((key, route, Bytes::copy_from_slice(packet)))
            });
        }
    }
}
