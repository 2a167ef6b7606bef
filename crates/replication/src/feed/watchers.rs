//! Which subscriber watches which cell and follows which entity, on the publishing side.
//!
//! A subscriber *wants* a cell from its request on, and *watches* it once the cell's entities have been
//! sent whole. Only watchers get changes, so a change never arrives before the state it applies to.
//!
//! One that wants everything watches no cell. It follows every entity, and so gets the records in the order of the
//! publisher's entries. Its rows are made in that order too, and it then writes them one after the other.

use super::records::{self, put_cell};
use super::{Key, MAX_LAG, Request};
use crate::Slab;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Cell, EntityId, Tick};

/// The most cells, and the most single entities, in one subscription.
const MAX_WANTED: usize = 1 << 20;

/// A cell that has entities, or a watcher that named it.
#[derive(Debug, Default)]
pub(super) struct Bucket {
    pub(super) cell: Cell,
    pub(super) members: Vec<u32>,
    pub(super) watchers: Vec<u32>,
    /// How many of `watchers` have the Client role, and how many the Server role.
    pub(super) watched: [u32; 2],
    /// This tick's samples, for each of those roles.
    pub(super) samples: [Vec<u8>; 2],
    pub(super) removals: Vec<u8>,
    touched: bool,
}

#[derive(Debug, Default)]
pub(super) struct Subscription {
    /// 0 for Client and 1 for Server.
    pub(super) role: usize,
    everywhere: bool,
    cells: FxHashSet<Cell>,
    /// What it asked to follow, what the avatars among those control, and both together.
    asked: FxHashSet<Key>,
    implied: BTreeSet<EntityId>,
    followed: FxHashSet<Key>,
    pending_cells: VecDeque<Cell>,
    /// If it wants everything, the first of the publisher's entries that it has yet to be sent whole.
    pub(super) pending_from: Option<u32>,
    /// Followed, and not yet sent whole.
    pub(super) pending_entities: Vec<Key>,
    /// Whether the same goes for all the always-relevant ones.
    pub(super) pending_relevant: bool,
    /// Since the last batch.
    pub(super) unfollowed: BTreeSet<Key>,
    pub(super) dropped_cells: Vec<Cell>,
    pub(super) unacknowledged: VecDeque<Tick>,
    pub(super) lagging: bool,
    /// Whether a reset awaits its `SYNCED`.
    syncing: bool,
    /// The parts of the next batch.
    pub(super) samples: Vec<u8>,
    pub(super) removals: Vec<u8>,
    pub(super) markers: Vec<u8>,
}

#[derive(Debug, Default)]
pub(super) struct Watchers {
    pub(super) subscriptions: Slab<Subscription>,
    pub(super) buckets: Slab<Bucket>,
    pub(super) cells: FxHashMap<Cell, u32>,
    /// Of public views, and of Autonomous ones.
    pub(super) followers: [FxHashMap<EntityId, Vec<u32>>; 2],
    /// The subscriptions to everything that are keeping up.
    everywhere: Vec<u32>,
    /// The buckets that have records this tick, or may be idle after it.
    touched: Vec<u32>,
}

impl Bucket {
    fn watch(&mut self, index: u32, subscription: &Subscription) {
        self.watchers.push(index);
        self.watched[subscription.role] += 1;
    }
}

impl Subscription {
    /// Whether it gets the public view of an entity wherever that is.
    pub(super) fn follows(&self, id: EntityId, always_relevant: bool) -> bool {
        self.everywhere || always_relevant && self.follows_relevant() || self.followed.contains(&(id, false))
    }

    fn follows_relevant(&self) -> bool {
        self.role == 0 && !self.everywhere && !self.lagging
    }
}

impl Watchers {
    /// Visits each subscription that follows this view of an entity. It may also be watching the entity's cell: a
    /// repeated record harms nothing.
    #[inline]
    pub(super) fn each_follower(
        &mut self,
        (id, own): Key,
        always_relevant: bool,
        mut visit: impl FnMut(&mut Subscription),
    ) {
        if !own {
            self.everywhere.iter().for_each(|index| visit(&mut self.subscriptions[*index]));
        }
        if always_relevant && !own {
            let all = self.subscriptions.iter_mut().map(|(_, subscription)| subscription);
            all.filter(|subscription| subscription.follows_relevant()).for_each(visit);
        } else if let Some(followers) = self.followers[usize::from(own)].get(&id) {
            followers.iter().for_each(|index| visit(&mut self.subscriptions[*index]));
        }
    }

    pub(super) fn open(&mut self, role: usize, first: &Request) -> u32 {
        let index = self.subscriptions.insert(Subscription {
            role,
            everywhere: first.everywhere,
            ..Default::default()
        });
        self.attach(index);
        index
    }

    pub(super) fn close(&mut self, index: u32) {
        self.detach(index);
        self.subscriptions.remove(index);
    }

    pub(super) fn request(&mut self, index: u32, request: &Request) -> Result<(), Malformed> {
        request.cells.iter().for_each(|(cell, wanted)| self.want_cell(index, *cell, *wanted));
        for &(key, wanted) in &request.followed {
            let asked = &mut self.subscriptions[index].asked;
            _ = if wanted { asked.insert(key) } else { asked.remove(&key) };
            self.refollow(index, key);
        }
        let subscription = &mut self.subscriptions[index];
        if subscription.cells.len().max(subscription.followed.len()) > MAX_WANTED {
            return Err(Malformed("a subscription names too many cells or entities"));
        }
        subscription.unacknowledged.retain(|tick| *tick > request.applied);
        if subscription.lagging && subscription.unacknowledged.is_empty() {
            self.attach(index);
        }
        Ok(())
    }

    fn want_cell(&mut self, index: u32, cell: Cell, wanted: bool) {
        let subscription = &mut self.subscriptions[index];
        let changed = !subscription.everywhere
            && if wanted { subscription.cells.insert(cell) } else { subscription.cells.remove(&cell) };
        if !changed || subscription.lagging {
            return;
        }
        if wanted {
            subscription.pending_cells.push_back(cell);
        } else if let Some(&bucket) = self.cells.get(&cell) {
            subscription.markers.push(records::CELL_DROPPED);
            put_cell(&mut subscription.markers, cell);
            subscription.dropped_cells.push(cell);
            self.unwatch(index, bucket);
        }
    }

    /// Has a subscriber follow what the avatars that it follows control. `controllers` has those by entity.
    pub(super) fn imply(&mut self, index: u32, controllers: &BTreeMap<EntityId, EntityId>) {
        let Subscription { asked, implied, .. } = &mut self.subscriptions[index];
        let wanted = controllers.iter().filter(|(_, avatar)| asked.contains(&(**avatar, true)));
        let before = std::mem::replace(implied, wanted.map(|(id, _)| *id).collect());
        let changed: Vec<_> = before.symmetric_difference(implied).copied().collect();
        changed.into_iter().for_each(|id| self.refollow(index, (id, false)));
    }

    fn refollow(&mut self, index: u32, key: Key) {
        let subscription = &mut self.subscriptions[index];
        let wanted = subscription.asked.contains(&key) || !key.1 && subscription.implied.contains(&key.0);
        let wanted = wanted && (key.1 || !subscription.everywhere);
        let changed =
            if wanted { subscription.followed.insert(key) } else { subscription.followed.remove(&key) };
        if !changed || subscription.lagging {
            return;
        }
        if wanted {
            subscription.pending_entities.push(key);
            self.followers[usize::from(key.1)].entry(key.0).or_default().push(index);
        } else {
            subscription.pending_entities.retain(|pending| *pending != key);
            subscription.unfollowed.insert(key);
            self.unfollow(index, key);
        }
    }

    /// Starts, or starts again, from nothing.
    fn attach(&mut self, index: u32) {
        let subscription = &mut self.subscriptions[index];
        (subscription.lagging, subscription.syncing) = (false, true);
        subscription.samples.push(records::RESET);
        subscription.pending_from = subscription.everywhere.then_some(0);
        self.everywhere.extend(subscription.everywhere.then_some(index));
        let mut cells: Vec<Cell> = subscription.cells.iter().copied().collect();
        cells.sort_unstable();
        subscription.pending_cells = cells.into();
        subscription.pending_relevant = subscription.follows_relevant();
        subscription.pending_entities = subscription.followed.iter().copied().collect();
        subscription.pending_entities.sort_unstable();
        for (id, own) in &subscription.followed {
            self.followers[usize::from(*own)].entry(*id).or_default().push(index);
        }
    }

    fn detach(&mut self, index: u32) {
        self.everywhere.retain(|other| *other != index);
        let watched = self.buckets.iter().filter(|(_, bucket)| bucket.watchers.contains(&index));
        for bucket in watched.map(|(bucket, _)| bucket).collect::<Vec<_>>() {
            self.unwatch(index, bucket);
        }
        for key in self.subscriptions[index].followed.clone() {
            self.unfollow(index, key);
        }
    }

    fn unwatch(&mut self, index: u32, bucket: u32) {
        let role = self.subscriptions[index].role;
        let bucket = self.touch(bucket);
        if let Some(at) = bucket.watchers.iter().position(|watcher| *watcher == index) {
            bucket.watchers.swap_remove(at);
            bucket.watched[role] -= 1;
        }
    }

    fn unfollow(&mut self, index: u32, (id, own): Key) {
        if let Some(followers) = self.followers[usize::from(own)].get_mut(&id) {
            followers.retain(|follower| *follower != index);
            if followers.is_empty() {
                self.followers[usize::from(own)].remove(&id);
            }
        }
    }

    pub(super) fn bucket_of(&mut self, cell: Cell) -> u32 {
        *self.cells.entry(cell).or_insert_with(|| self.buckets.insert(Bucket { cell, ..Bucket::default() }))
    }

    #[inline]
    pub(super) fn touch(&mut self, index: u32) -> &mut Bucket {
        let bucket = &mut self.buckets[index];
        if !std::mem::replace(&mut bucket.touched, true) {
            self.touched.push(index);
        }
        bucket
    }

    /// Copies each cell's records to its watchers, and frees the buckets that serve no one.
    pub(super) fn distribute(&mut self) {
        for index in self.touched.drain(..) {
            let bucket = &mut self.buckets[index];
            for watcher in &bucket.watchers {
                let subscription = &mut self.subscriptions[*watcher];
                subscription.samples.extend_from_slice(&bucket.samples[subscription.role]);
                subscription.removals.extend_from_slice(&bucket.removals);
            }
            bucket.samples.iter_mut().for_each(Vec::clear);
            bucket.removals.clear();
            bucket.touched = false;
            if bucket.members.is_empty() && bucket.watchers.is_empty() {
                self.cells.remove(&self.buckets.remove(index).cell);
            }
        }
    }

    /// Makes the subscriber a watcher of its next pending cell, whose entities must now be sent whole.
    pub(super) fn next_pending(&mut self, index: u32) -> Option<u32> {
        loop {
            let subscription = &mut self.subscriptions[index];
            let cell = subscription.pending_cells.pop_front()?;
            if subscription.cells.contains(&cell) {
                let bucket = self.bucket_of(cell);
                if !self.buckets[bucket].watchers.contains(&index) {
                    self.buckets[bucket].watch(index, &self.subscriptions[index]);
                    return Some(bucket);
                }
            }
        }
    }

    /// Joins the parts of a subscriber's batch, and cuts it off if it is too far behind for another.
    pub(super) fn finish(&mut self, index: u32, tick: Tick) -> Vec<u8> {
        let subscription = &mut self.subscriptions[index];
        let is_stated = subscription.pending_cells.is_empty() && subscription.pending_from.is_none();
        if is_stated && std::mem::take(&mut subscription.syncing) {
            subscription.markers.push(records::SYNCED);
        }
        let Subscription { samples, removals, markers, .. } = subscription;
        samples.append(removals);
        samples.append(markers);
        let records = std::mem::replace(samples, Vec::with_capacity(samples.len() + samples.len() / 8));
        subscription.unacknowledged.push_back(tick);
        if subscription.unacknowledged.len() >= MAX_LAG {
            subscription.lagging = true;
            self.detach(index);
        }
        records
    }

    pub(super) fn is_watching(&self, index: u32, cell: Cell) -> bool {
        self.everywhere.contains(&index) && self.subscriptions[index].pending_from.is_none()
            || self.cells.get(&cell).is_some_and(|bucket| self.buckets[*bucket].watchers.contains(&index))
    }
}
