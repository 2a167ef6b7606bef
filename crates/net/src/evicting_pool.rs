//! A bound on the unfinished work of unauthenticated peers, such as handshakes.
//!
//! If a full pool refused newcomers, a few peers could fill it and wait. So the one that has been there longest is
//! evicted, and an honest peer, which is done in a round trip or two, is rarely that one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Debug, Default)]
struct Slots {
    taken: BTreeMap<u64, DropGuard>,
    next: u64,
}

/// A pool of a fixed size, which makes room by evicting its oldest.
#[derive(Clone, Debug)]
pub struct EvictingPool {
    capacity: usize,
    slots: Arc<Mutex<Slots>>,
}

/// One slot in an [`EvictingPool`], until it is dropped.
#[derive(Debug)]
pub struct PoolSlot {
    pool: EvictingPool,
    number: u64,
    evicted: CancellationToken,
}

impl EvictingPool {
    /// A pool with this many slots.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, slots: Arc::default() }
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many slots are taken.
    pub fn taken(&self) -> usize {
        self.slots().taken.len()
    }

    /// Takes a slot. If none is free, the oldest is evicted.
    pub fn enter(&self) -> PoolSlot {
        let Slots { taken, next } = &mut *self.slots();
        let evicted = CancellationToken::new();
        *next += 1;
        taken.insert(*next, evicted.clone().drop_guard());
        if taken.len() > self.capacity {
            taken.pop_first();
        }
        PoolSlot { pool: self.clone(), number: *next, evicted }
    }
}

impl PoolSlot {
    /// Runs `work`, unless the slot is evicted first.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> Option<T> {
        self.evicted.run_until_cancelled(work).await
    }
}

impl Drop for PoolSlot {
    fn drop(&mut self) {
        self.pool.slots().taken.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_only_wait_make_room_for_a_newcomer() {
        let pool = EvictingPool::new(2);
        let [first, second, third] = [(); 3].map(|()| pool.enter());
        assert_eq!((first.run(std::future::pending::<()>()).await, pool.taken()), (None, 2));
        assert_eq!(third.run(async { 3 }).await, Some(3));
        let _fourth = pool.enter();
        assert_eq!((second.run(async { 2 }).await, pool.taken()), (Some(2), 1));
    }
}
