//! Spreads clients over shards, and has the shards build their snapshots on a thread each.

use super::ack::Ack;
use super::link::{Link, Route};
use super::shard::Shard;
use super::stats::Stats;
use super::viewer::Viewer;
use crate::feed::Subscriber;
use crate::view_key::ViewKey;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use worldmesh_model::{Catalog, Cell, EntityId, Tick};

/// A further shard is put to use only when each has this many clients. Fewer would not pay for waking a thread, nor
/// for the encodings that shards do not share.
const CLIENTS_PER_SHARD: usize = 256;

/// Turns a [`Subscriber`]'s table into snapshots for any number of [`Viewer`]s.
#[derive(Debug)]
pub struct Encoder {
    catalog: Arc<Catalog>,
    shards: Vec<Shard>,
    /// For each entity that is followed, how many clients need it.
    followed: FxHashMap<ViewKey, usize>,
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
        shard.set_followed(&mut viewer, Vec::new());
        let mut counts = shard.baselines.counts();
        for sample in viewer.into_samples() {
            counts.release(sample);
        }
    }

    /// Starts or stops sending changes in the outer half of each view a third as often. Entries and leaves are
    /// never held back.
    pub fn thin_distant_updates(&mut self, thinning: bool) {
        for shard in &mut self.shards {
            shard.thinning = thinning;
        }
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
        let mut jobs: Vec<ShardJob<'a, K>> =
            self.shards.iter().map(|_| ShardJob { client_jobs: Vec::new(), packets: Vec::new() }).collect();
        for (key, viewer, link) in clients {
            let shard = *viewer.shard.get_or_insert_with(|| self.assign_shard());
            let locality = self.locality(viewer);
            jobs[shard].client_jobs.push(ClientJob {
                sort_key: (locality, viewer.avatar),
                key,
                viewer,
                link,
            });
        }
        for shard in &mut self.shards {
            shard.begin(tick);
        }
        let mut busy: Vec<_> =
            self.shards.iter_mut().zip(&mut jobs).filter(|(_, job)| !job.client_jobs.is_empty()).collect();
        let world_now = &*world;
        match &mut busy[..] {
            [] => {}
            [(shard, job)] => job.run(shard, world_now),
            [(shard, job), others @ ..] => rayon_core::in_place_scope(|scope| {
                for (shard, job) in others.iter_mut() {
                    scope.spawn(move |_| job.run(shard, world_now));
                }
                job.run(shard, world_now);
            }),
        }
        for (key, route, packet) in jobs.into_iter().flat_map(|job| job.packets) {
            send(key, route, packet);
        }
        self.apply_follow_changes(world);
    }

    /// Chooses the shard for a new client.
    fn assign_shard(&mut self) -> usize {
        let counts = self.shards.iter().map(|shard| shard.viewers).enumerate();
        let (shard, _) =
            counts.min_by_key(|(_, viewers)| (viewers + 1).max(CLIENTS_PER_SHARD)).expect("there is a shard");
        self.shards[shard].viewers += 1;
        shard
    }

    /// Clients are built in the order of this key. Neighbours see the same entities, so taking them one after
    /// the other finds their samples in cache.
    fn locality(&self, viewer: &Viewer) -> (Cell, i32) {
        viewer.focus.map_or_else(Default::default, |(space, point)| {
            let cell = self.catalog.grid().cell(space, point);
            (Cell { x: cell.x >> 1, ..cell }, point[2])
        })
    }

    fn apply_follow_changes(&mut self, world: &mut Subscriber) {
        let changes: Vec<_> =
            self.shards.iter_mut().flat_map(|shard| shard.follow_changes.drain(..)).collect();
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

/// One client's part of a tick.
struct ClientJob<'a, K> {
    sort_key: ((Cell, i32), EntityId),
    key: K,
    viewer: &'a mut Viewer,
    link: Link,
}

/// One shard's part of a tick.
struct ShardJob<'a, K> {
    client_jobs: Vec<ClientJob<'a, K>>,
    packets: Vec<(K, Route, Bytes)>,
}

impl<K: Copy> ShardJob<'_, K> {
    fn run(&mut self, shard: &mut Shard, world: &Subscriber) {
        self.client_jobs.sort_unstable_by_key(|client| client.sort_key);
        self.packets.reserve(self.client_jobs.len());
        let mut client_jobs = self.client_jobs.drain(..).peekable();
        while let Some(ClientJob { key, viewer, link, .. }) = client_jobs.next() {
            let next = client_jobs.peek().map(|next| next.viewer.as_next()).unwrap_or_default();
            // A slice of one buffer for all would let a client that does not read keep every tick's buffer alive.
            shard.build(world, viewer, next, link, &mut |route, packet| {
                self.packets.push((key, route, Bytes::copy_from_slice(packet)))
            });
        }
    }
}
